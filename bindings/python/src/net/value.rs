//! Field values and addresses, to and from Python.
//!
//! MAC and IPv4 addresses are numbers, which all three speeds can compute with. IPv6 addresses are
//! `ipaddress.IPv6Address`, so that `::1` is never taken for `0.0.0.1`.

use std::net::{IpAddr, Ipv4Addr};

use ixy::net::{self, Field, Kind, eth, ipv4};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString, PyTuple};

use crate::error::{InvalidArgumentError, exception};
use crate::{quick, script};

#[inline(always)]
pub(crate) fn to_python(py: Python<'_>, kind: Kind, number: u128) -> PyResult<Bound<'_, PyAny>> {
    match kind {
        Kind::Flag => (number != 0).into_bound_py_any(py),
        Kind::Ipv6 => ipv6_address(py, number),
        _ => (number as i64).into_bound_py_any(py),
    }
}

#[inline(never)]
fn ipv6_address(py: Python<'_>, bits: u128) -> PyResult<Bound<'_, PyAny>> {
    static CLASS: script::Import = script::Import::new("ipaddress", "IPv6Address");
    CLASS.call(py, (bits,))
}

/// A value that fits `field`: a number, or an address as text, bytes or an `ipaddress` object.
#[inline(always)]
pub(crate) fn for_field(field: &Field, value: &Bound<'_, PyAny>) -> PyResult<u128> {
    if let Some(number) = quick::natural(value)
        && number as u128 <= field.max()
    {
        return Ok(number as u128);
    }
    unusual(field, value)
}

#[inline(never)]
fn unusual(field: &Field, value: &Bound<'_, PyAny>) -> PyResult<u128> {
    let is_address = !matches!(field.kind, Kind::Number | Kind::Flag);
    if is_address && (value.is_instance_of::<PyString>() || value.get_type().hasattr("packed")?) {
        return field.parse(&script::text(value)?).map_err(exception);
    }
    if is_address && let Ok(bytes) = value.cast::<PyBytes>() {
        let (bytes, width) = (bytes.as_bytes(), usize::from(field.width));
        if bytes.len() != width {
            let message = format!("{field} has {width} bytes, not {}", bytes.len());
            return Err(InvalidArgumentError::new_err(message));
        }
        return Ok(bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)));
    }
    if !value.hasattr("__index__")? {
        let kind = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!("{field} cannot be a {kind}")));
    }
    let number =
        script::call(&value.getattr("__index__")?, PyTuple::empty(value.py()))?.extract().ok();
    number.filter(|&number| number <= field.max()).ok_or_else(|| out_of_range(field, value))
}

#[cold]
pub(crate) fn out_of_range(field: &Field, value: impl std::fmt::Display) -> PyErr {
    InvalidArgumentError::new_err(format!("{field} is from 0 to {}, not {value}", field.max()))
}

/// An address of either version. A number is IPv4's.
#[inline(always)]
pub(crate) fn address(value: &Bound<'_, PyAny>) -> PyResult<IpAddr> {
    match quick::natural(value).map(u32::try_from) {
        Some(Ok(bits)) => Ok(Ipv4Addr::from_bits(bits).into()),
        _ => unusual_address(value),
    }
}

#[inline(never)]
fn unusual_address(value: &Bound<'_, PyAny>) -> PyResult<IpAddr> {
    if value.is_instance_of::<PyInt>() {
        let refuse = |_| InvalidArgumentError::new_err(format!("{value} is not an IPv4 address"));
        return Ok(Ipv4Addr::from_bits(value.extract().map_err(refuse)?).into());
    }
    if let Ok(bytes) = value.extract::<&[u8]>() {
        let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
        if let Ok(address) = ipv4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)) {
            return Ok(address);
        }
    }
    net::parse_ip(&script::text(value)?).map_err(exception)
}

#[inline(always)]
pub(crate) fn from_address(py: Python<'_>, address: IpAddr) -> PyResult<Bound<'_, PyAny>> {
    match address {
        IpAddr::V4(address) => address.to_bits().into_bound_py_any(py),
        IpAddr::V6(address) => ipv6_address(py, address.to_bits()),
    }
}

/// An IPv4 address as the number that fields hold.
#[pyfunction]
pub(crate) fn parse_ipv4(address: &Bound<'_, PyAny>) -> PyResult<u32> {
    for_field(&Field::untyped(ipv4::DST), address).map(|number| number as u32)
}

/// A MAC address as the number that fields hold.
#[pyfunction]
pub(crate) fn parse_mac(address: &Bound<'_, PyAny>) -> PyResult<u64> {
    for_field(&Field::untyped(eth::DST), address).map(|number| number as u64)
}
