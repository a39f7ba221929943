//! An AF_XDP socket on one queue of an interface, with the pool as its memory (its UMEM).
#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::xdp::{
    SocketAddrXdp, SocketAddrXdpFlags as BindFlags, SocketAddrXdpWithSharedUmem, XDP_PGOFF_RX_RING,
    XDP_PGOFF_TX_RING, XDP_UMEM_PGOFF_COMPLETION_RING, XDP_UMEM_PGOFF_FILL_RING, XdpOptionsFlags,
    XdpUmemReg, XdpUmemRegFlags,
};
use rustix::net::{AddressFamily, bind, sockopt};

use super::ring::{Descriptor, Ring};
use crate::driver::kernel::socket::{close_in_place, enlarge_buffers, open, set_at};
use crate::memory::{Placement, Pool, Region};
use crate::process::SharedParentOnly;
use crate::{Error, ErrorKind, Result};

/// The kernel takes buffers of at most a page, headroom included.
pub(super) const LARGEST_CHUNK: usize = 4096;
/// How long the kernel may take to let go of an interface, which it does in the background.
const RELEASE_TIME: Duration = Duration::from_secs(2);
/// From Linux 6.17 on: how many packets one system call sends in copy mode.
const XDP_MAX_TX_SKB_BUDGET: libc::c_int = 9;

pub(super) struct Socket {
    fd: SharedParentOnly,
    /// Empty buffers for the kernel, which come back through `rx`.
    pub(super) fill: Ring<u64>,
    pub(super) rx: Ring<Descriptor>,
    /// Packets for the kernel, whose buffers come back through `completion`.
    pub(super) tx: Ring<Descriptor>,
    pub(super) completion: Ring<u64>,
    /// The frames that came while the port was being opened.
    missed_at_open: OnceLock<u64>,
}

impl Socket {
    /// Later sockets share the `first` one's registration of the pool, and get its mode.
    pub(super) fn bind(
        interface: u32,
        queue: u32,
        flags: BindFlags,
        first: Option<&Socket>,
        pool: &Pool,
        (rx_len, tx_len): (u32, u32),
    ) -> Result<Self> {
        // A socket that failed to bind may have lost its rings, so each try has a new one.
        while_busy(|| {
            let fd = with_rings(rx_len, tx_len)?;
            enlarge_buffers(&fd);
            let _ = set_at(&fd, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, &tx_len);
            let at = sockopt::xdp_mmap_offsets(&fd).map_err(failure)?;
            let socket = Self {
                fill: Ring::map(&fd, XDP_UMEM_PGOFF_FILL_RING, at.fr, rx_len)?,
                rx: Ring::map(&fd, XDP_PGOFF_RX_RING, at.rx, rx_len)?,
                tx: Ring::map(&fd, XDP_PGOFF_TX_RING, at.tx, tx_len)?,
                completion: Ring::map(&fd, XDP_UMEM_PGOFF_COMPLETION_RING, at.cr, tx_len)?,
                fd,
                missed_at_open: OnceLock::new(),
            };
            let bound = if let Some(first) = first {
                let addr = SocketAddrXdp::new(BindFlags::XDP_SHARED_UMEM, interface, queue);
                let shared_umem_fd = first.fd.as_fd();
                bind(&socket.fd, &SocketAddrXdpWithSharedUmem { addr, shared_umem_fd })
            } else {
                register(&socket.fd, pool.region(), pool.stride().min(LARGEST_CHUNK))?;
                bind(&socket.fd, &SocketAddrXdp::new(flags, interface, queue))
            };
            bound.map(|()| socket).map_err(failure)
        })
    }

    #[inline]
    pub(super) fn fd(&self) -> &Arc<OwnedFd> {
        &self.fd
    }

    pub(super) fn is_zero_copy(&self) -> bool {
        let options = sockopt::xdp_options(&self.fd);
        options.is_ok_and(|options| options.contains(XdpOptionsFlags::XDP_OPTIONS_ZEROCOPY))
    }

    /// The frames that found no buffer or no room in the ring, or were longer than a buffer, since
    /// the first call.
    pub(super) fn missed(&self) -> u64 {
        let stats = sockopt::xdp_statistics(&self.fd);
        let all = stats.map_or(0, |stats| stats.rx_dropped + stats.rx_ring_full.unwrap_or(0));
        all.saturating_sub(*self.missed_at_open.get_or_init(|| all))
    }

    /// Closes the socket now, though rings and alarms still hold its memory and its descriptor.
    pub(super) fn close(&self) -> Result<()> {
        let rings = [self.fill.memory(), self.rx.memory(), self.tx.memory()];
        rings.into_iter().chain([self.completion.memory()]).try_for_each(|ring| ring.blank())?;
        close_in_place(&self.fd, "an AF_XDP socket")
    }
}

/// Waits until the kernel has released a queue, which shows in that it can be bound again.
pub(super) fn await_release(interface: u32, queue: u32) -> Result<()> {
    let scratch = Region::new(LARGEST_CHUNK, Placement::default())?;
    while_busy(|| match try_bind(interface, queue, &scratch)? {
        // The queue may be gone: virtio_net removes those that it added for the program.
        Ok(()) | Err(Errno::NODEV | Errno::INVAL) => Ok(()),
        Err(cause) => Err(failure(cause)),
    })
}

/// How many of `most` queues an interface uses, for a driver that does not tell `ethtool`.
pub(super) fn count_queues(interface: u32, most: usize) -> Result<usize> {
    let scratch = Region::new(LARGEST_CHUNK, Placement::default())?;
    for queue in (1..most).rev() {
        if try_bind(interface, queue as u32, &scratch)? != Err(Errno::INVAL) {
            return Ok(queue + 1);
        }
    }
    Ok(1)
}

/// What the kernel says to a socket on `queue`, which is closed again at once.
fn try_bind(interface: u32, queue: u32, scratch: &Region) -> Result<Result<(), Errno>> {
    let fd = with_rings(1, 1)?;
    register(&fd, scratch, LARGEST_CHUNK)?;
    Ok(bind(&fd, &SocketAddrXdp::new(BindFlags::XDP_COPY, interface, queue)))
}

/// Repeats `attempt` for as long as the kernel may still be releasing what it needs.
pub(super) fn while_busy<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::InUse && start.elapsed() < RELEASE_TIME => {
                sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

fn with_rings(rx_len: u32, tx_len: u32) -> Result<SharedParentOnly> {
    let fd = open(AddressFamily::XDP, "AF_XDP")?;
    sockopt::set_xdp_umem_fill_ring_size(&fd, rx_len).map_err(failure)?;
    sockopt::set_xdp_rx_ring_size(&fd, rx_len).map_err(failure)?;
    sockopt::set_xdp_tx_ring_size(&fd, tx_len).map_err(failure)?;
    sockopt::set_xdp_umem_completion_ring_size(&fd, tx_len).map_err(failure)?;
    Ok(fd)
}

/// The kernel puts a frame 256 bytes into its chunk, which is just the pool's headroom.
fn register(fd: &OwnedFd, memory: &Region, chunk_size: usize) -> Result<()> {
    let umem = XdpUmemReg {
        addr: memory.base().as_ptr().expose_provenance() as u64,
        len: memory.len() as u64,
        chunk_size: chunk_size as u32,
        headroom: 0,
        flags: XdpUmemRegFlags::XDP_UMEM_UNALIGNED_CHUNK_FLAG,
        tx_metadata_len: 0,
    };
    sockopt::set_xdp_umem_reg(fd, umem).map_err(|cause| match cause {
        Errno::NOBUFS | Errno::NOMEM => {
            let message = format!("cannot lock the pool's {} MiB in memory", memory.len() >> 20);
            Error::new(ErrorKind::NoBuffers, message)
                .fix("raise the limit (ulimit -l unlimited), or ask for fewer buffers=")
        }
        _ => failure(cause),
    })
}

fn failure(cause: Errno) -> Error {
    match cause {
        Errno::BUSY => Error::new(ErrorKind::InUse, "the interface is in use by an AF_XDP socket")
            .fix("end the process that has it; `ss --xdp -p` lists such sockets"),
        _ => Error::os("cannot set up an AF_XDP socket", cause),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Write, stderr};

    use rustix::thread::{UnshareFlags, unshare_unsafe};

    use super::*;
    use crate::driver::kernel::rtnetlink::LOOPBACK;

    #[test]
    fn queue_that_the_interface_no_longer_has_counts_as_released() {
        let test = || {
            // SAFETY: only this thread moves, and it keeps its descriptors.
            let is_alone = unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.is_ok();
            if !is_alone || with_rings(1, 1).is_err() {
                assert!(std::env::var_os("CI").is_none(), "CI skips nothing");
                // Written directly, so that the harness does not swallow it.
                return writeln!(stderr(), "SKIPPED await_release: it needs root and AF_XDP")
                    .unwrap();
            }
            await_release(LOOPBACK, 1).unwrap();
        };
        std::thread::spawn(test).join().unwrap();
    }
}
