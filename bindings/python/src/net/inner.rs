//! `ixy.Inner` and `ixy.TunnelHeader`.

use ixy::net::{self, Headers, Layer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyTuple};

use super::header::{self, Header};
use super::key::FlowKey;
use crate::error::{StaleError, exception};
use crate::frame::Frame;
use crate::packet::Packet;

/// The packet that a tunnel carries or an ICMP error quotes. It has the headers that a packet has,
/// and setting their fields keeps the outer checksums right too. Once the outer packet has no inner
/// one, using it raises `StaleError`.
#[pyclass(frozen, module = "ixy")]
pub(crate) struct Inner {
    packet: Packet,
    /// How many levels down it lies. It is found anew at each use, as the packet may have changed.
    depth: usize,
}

impl Inner {
    /// That of `packet` at `depth`, if there is one.
    pub(crate) fn of(py: Python<'_>, packet: &Packet, depth: usize) -> PyResult<Option<Self>> {
        let is_there = packet.with_headers(|headers| headers.place_at(depth).is_some())?;
        Ok(is_there.then(|| Self { packet: packet.clone_ref(py), depth }))
    }

    /// Runs `action`, which must run no Python code, on it in place.
    pub(crate) fn with<T>(&self, action: impl FnOnce(net::Inner<&mut [u8]>) -> T) -> PyResult<T> {
        self.packet
            .with_headers(|mut headers| headers.inner_at(self.depth).map(action))?
            .ok_or_else(gone)
    }

    pub(crate) fn with_headers<T>(&self, action: impl FnOnce(Headers<&[u8]>) -> T) -> PyResult<T> {
        self.with(|inner| action(inner.headers()))
    }

    /// The value of `field`, which is 0 if it lies beyond the end of a quote.
    pub(crate) fn read(&self, field: &net::Field) -> PyResult<u128> {
        let read = |it: Headers<&[u8]>| it.has(field.layer).then(|| it.get(*field).unwrap_or(0));
        self.with_headers(read)?.ok_or_else(|| header::gone(field.layer))
    }

    /// Its header of `layer`, or `None`.
    pub(crate) fn header<'py>(slf: &Bound<'py, Self>, layer: Layer) -> PyResult<Bound<'py, PyAny>> {
        match slf.get().with(|inner| inner.has(layer))? {
            true => Header::of_inner(slf, layer),
            false => Ok(slf.py().None().into_bound(slf.py())),
        }
    }
}

/// Sets `field`, and fails as the setters of a packet's own fields do.
pub(crate) fn write(
    inner: &mut net::Inner<&mut [u8]>,
    field: net::Field,
    number: u128,
) -> PyResult<()> {
    match inner.has(field.layer) {
        true => inner.set(field, number).map_err(exception),
        false => Err(header::gone(field.layer)),
    }
}

#[cold]
pub(crate) fn gone() -> PyErr {
    StaleError::new_err("the packet no longer has this inner packet\n  take packet.inner anew")
}

#[pymethods]
impl Inner {
    /// What carries it.
    #[getter]
    fn tunnel<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static MEMBERS: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
        let members = MEMBERS.get_or_try_init(py, || {
            let class = py.import("ixy._tunnel")?.getattr("Tunnel")?;
            let member = |tunnel: &net::Tunnel| class.getattr(tunnel.name().to_uppercase());
            let all = net::Tunnel::ALL.iter().map(member).collect::<PyResult<Vec<_>>>()?;
            PyTuple::new(py, all).map(Bound::unbind)
        })?;
        members.bind(py).get_item(self.with(|inner| inner.tunnel())? as usize - 1)
    }

    /// The VNI of VXLAN or Geneve, GRE's key, MPLS's last label or PPPoE's session; or `None`.
    #[getter]
    fn tunnel_id(&self) -> PyResult<Option<u32>> {
        self.with(|inner| inner.tunnel_id())
    }

    /// The packet that it carries or quotes in turn, or `None`.
    #[getter]
    fn inner(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        self.with(|_| ())?;
        Self::of(py, &self.packet, self.depth + 1)
    }

    /// A copy of what follows its last header.
    #[getter]
    fn payload<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        self.with(|inner| PyBytes::new(py, inner.payload()))
    }

    /// Its protocol, addresses and ports; `None` unless it is IP.
    #[getter]
    fn flow_key<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.with(|inner| inner.flow_key())? {
            Some(key) => FlowKey(key).into_object(py),
            None => Ok(py.None().into_bound(py)),
        }
    }

    /// Whether it has an IPv4 header, and that one's checksum is right.
    #[getter]
    fn ipv4_checksum_ok(&self) -> PyResult<bool> {
        self.with_headers(|headers| headers.ipv4_checksum_ok())
    }

    /// Whether it is a fragment of a datagram of IPv4 or IPv6.
    #[getter]
    fn is_fragment(&self) -> PyResult<bool> {
        self.with_headers(|headers| headers.is_fragment())
    }

    fn __repr__(&self) -> String {
        let state = self.with(|inner| match inner.tunnel_id() {
            Some(id) => format!("{} {id}", inner.tunnel().name()),
            None => inner.tunnel().name().to_owned(),
        });
        format!("<ixy.Inner, {}>", state.as_deref().unwrap_or("stale"))
    }
}

/// The headers that `packet.push_tunnel` puts before a packet. `frame` ends where the inner packet
/// is to start, as `ixy.build` makes it with the tunnel's own header for a payload.
#[pyclass(frozen, module = "ixy")]
pub(crate) struct TunnelHeader(pub(crate) net::TunnelHeader);

#[pymethods]
impl TunnelHeader {
    #[new]
    fn new(frame: Frame) -> PyResult<Self> {
        net::TunnelHeader::new(&frame).map(Self).map_err(exception)
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.as_bytes())
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (self.__bytes__(py),)
    }
}
