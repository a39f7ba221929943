//! All that is public only for ixy's own bindings and command. It is no promise: they depend on
//! this exact version. The hidden methods and fields of public types serve them too.

pub use crate::arrow::{
    ArrowSchema, ArrowStream, CaptureTable, RecordBatch, Rows, Schema, flows as flows_as_table,
};
pub use crate::bus::pci::PciFunction;
pub use crate::capture::{
    Direction, Frame, Note, Rotation, Style, Writer, empty_undecided_outputs,
};
pub use crate::error::Outcome;
pub use crate::inspect::{Event, Origin, Program, View, Watcher};
pub use crate::memory::{HUGE_PAGE, Lease};
pub use crate::named::{MAX_NAMES, counters, thread_cells};
pub use crate::net::columns::Columns;
pub use crate::net::field::covered;
pub use crate::net::inner::{OuterChecksum, Place};
pub use crate::net::table::{AgeingStep, FlowKeys, OFFSETS, Offsets, Words};
pub use crate::port::{Alarm, Backoff};
pub use crate::process::{ForkSafe, ForkSafeGuard, Level as LockLevel, Process};
pub use crate::verdict::{MAX_QUEUES, MAX_TOO_BIG, MAX_WORKERS, TO_WORKER, TOO_BIG};
pub use crate::worker::{Group, Sending, Step, Worker, no_such_queue, pin};

/// What the fuzz targets cannot reach through the public interface.
#[cfg(fuzzing)]
pub mod fuzzing {
    pub use crate::driver::virtio::hostile::play as virtio_device;
    pub use crate::driver::xdp::fuzzing::bpf_to_ebpf;
    pub use crate::filter::fuzzing::{BpfInstruction, load_bpf};
    pub use crate::host::fuzzing::{Reassembled, Stages};
    pub use crate::inspect::fuzzing::{Inspected, RingReader};
    pub use crate::port::fuzzing::{Reading, read_address};
}
