//! `ixy._ixy`: the core's nouns as Python classes.
//!
//! Python shares objects freely, so what Rust checks at compile time is checked here at run time.
//! One rule keeps that simple: while a queue or batch is entered (see [`exclusive`]), no Python code
//! runs and the GIL is not released. Only a compiled function runs otherwise: see [`net::compiled`].

mod batch;
mod error;
mod exclusive;
mod frame;
mod loans;
mod logging;
mod metrics;
mod net;
mod packet;
mod port;
mod queue;
mod quick;
mod script;
mod send;
mod view;
mod wait;

use pyo3::prelude::*;

/// Completes the classes of `module`, and seals them.
fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    error::import_classes(py);
    packet::install(py)?;
    net::array::install(py);
    net::flows::install(py)?;
    net::header::install(py)?;
    net::key::install(py)?;
    let exported = module.dict().values().into_iter().filter_map(|value| value.cast_into().ok());
    exported.chain([py.get_type::<batch::Packets>()]).for_each(|class| quick::seal(&class));
    Ok(())
}

/// The native part of ixy. Import `ixy` instead.
#[pymodule(gil_used = false)]
mod _ixy {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use pyo3::sync::PyOnceLock;

    #[pymodule_export]
    use crate::{
        batch::Batch,
        metrics::Server,
        net::{
            array::Array,
            build::{Template, build},
            calls::compiled_interface,
            column::Column,
            flows::{Flow, FlowTable},
            handler::Verdicts,
            header::{Field, Header, HeaderOf},
            key::FlowKey,
            lookup::{NextHop, RouteTable, RuleList},
            value::{parse_ipv4, parse_mac},
        },
        packet::Packet,
        port::{Pool, Port, at_exit, open},
        queue::Queue,
        send::send_by_verdict,
        wait::{Alarm, wait},
    };

    #[pymodule_export]
    const DROP: u16 = ixy::DROP;
    #[pymodule_export]
    const VERSION: &str = ixy::VERSION;
    #[pymodule_export]
    const DEFER: u16 = crate::net::handler::DEFER;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        static INSTALLED: PyOnceLock<()> = PyOnceLock::new();
        crate::net::header::add_classes(module)?;
        // The classes outlive the module, which may be imported again.
        INSTALLED.get_or_try_init(module.py(), || crate::install(module)).copied()
    }

    /// Runs the `ixy` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: crate::script::Few<OsString>) -> u8 {
        py.detach(|| ixy_cli::run(arguments.0))
    }
}
