//! `ixy.Column`: a value for each packet of a batch, with operators that work on all at once.

use std::borrow::Cow;
use std::net::IpAddr;

use ixy::net::{self, Kind};
use pyo3::IntoPyObjectExt;
use pyo3::basic::CompareOp;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyZeroDivisionError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyInt, PyIterator, PyList, PyString};

use super::key::FlowKey;
use super::value;
use crate::error::InvalidArgumentError;
use crate::script;

pub(crate) enum Values {
    Flags(Vec<bool>),
    /// The bits of signed numbers, in the type that the core reads and writes.
    Numbers(Vec<u64>),
    Ipv6(Vec<u128>),
    Keys(Vec<Option<net::FlowKey>>),
}

/// A copy of one value of each packet of a batch. It never changes.
#[pyclass(frozen, sequence, module = "ixy")]
pub(crate) struct Column(pub(crate) Values);

#[inline]
pub(crate) fn signed(bits: u64) -> i64 {
    bits as i64
}

/// What a column may be combined with.
pub(crate) enum Operand<'py> {
    Column(Bound<'py, Column>),
    /// One value for all packets.
    Single(Bound<'py, PyAny>),
}

impl<'py> Operand<'py> {
    pub(crate) fn of(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(column) = value.cast_exact::<Column>() {
            return Ok(Self::Column(column.clone()));
        }
        let single = value.is_instance_of::<PyInt>()
            || value.is_instance_of::<PyString>()
            || value.is_instance_of::<PyBytes>()
            || !value.hasattr("__len__")?;
        Ok(if single { Self::Single(value.clone()) } else { Self::Column(Column::of(value)?) })
    }

    /// A number for each of `len` packets.
    pub(crate) fn numbers(&self, len: usize) -> PyResult<Cow<'_, [u64]>> {
        match self {
            Self::Column(column) => column.get().fits(len)?.numbers(),
            Self::Single(value) => Ok(vec![single(value)? as u64; len].into()),
        }
    }
}

/// A number, or a MAC or IPv4 address as one.
fn single(value: &Bound<'_, PyAny>) -> PyResult<i64> {
    value.extract().or_else(|error| {
        if value.is_instance_of::<PyInt>() {
            return Err(error);
        }
        value::parse_mac(value).map(signed).or_else(|_| value::parse_ipv4(value).map(i64::from))
    })
}

impl Column {
    /// A column itself, or one made from any numbers.
    pub(crate) fn of<'py>(values: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        match values.cast_exact::<Self>() {
            Ok(column) => Ok(column.clone()),
            Err(_) => Bound::new(values.py(), Self::new(values)?),
        }
    }

    pub(crate) fn from_numbers(numbers: impl Iterator<Item = i64>) -> Self {
        Self(Values::Numbers(numbers.map(|number| number as u64).collect()))
    }

    pub(crate) fn fits(&self, len: usize) -> PyResult<&Self> {
        match self.__len__() {
            own if own == len => Ok(self),
            own => {
                Err(InvalidArgumentError::new_err(format!("a column of {own} for {len} packets")))
            }
        }
    }

    pub(crate) fn flags(&self) -> PyResult<&[bool]> {
        match &self.0 {
            Values::Flags(flags) => Ok(flags),
            Values::Numbers(numbers) if numbers.is_empty() => Ok(&[]),
            _ => Err(PyTypeError::new_err("a mask is a column of booleans, such as column != 0")),
        }
    }

    pub(crate) fn numbers(&self) -> PyResult<Cow<'_, [u64]>> {
        match &self.0 {
            Values::Numbers(numbers) => Ok(numbers.into()),
            Values::Flags(flags) => Ok(flags.iter().map(|&flag| u64::from(flag)).collect()),
            _ => Err(PyTypeError::new_err("IPv6 addresses and flow keys are not numbers")),
        }
    }

    pub(crate) fn keys(&self) -> PyResult<&[Option<net::FlowKey>]> {
        let Values::Keys(keys) = &self.0 else {
            return Err(PyTypeError::new_err("this takes flow keys, such as batch.flow_key"));
        };
        Ok(keys)
    }

    #[inline]
    fn zip<T>(
        &self,
        other: &Bound<'_, PyAny>,
        mut op: impl FnMut(i64, i64) -> T,
    ) -> PyResult<Vec<T>> {
        let numbers = self.numbers()?;
        let left = numbers.iter().copied().map(signed);
        Ok(match Operand::of(other)? {
            Operand::Single(value) => {
                let right = single(&value)?;
                left.map(|left| op(left, right)).collect()
            }
            column => {
                let right = column.numbers(numbers.len())?;
                left.zip(right.iter()).map(|(left, &right)| op(left, signed(right))).collect()
            }
        })
    }

    /// `op` also says whether it failed, which raises `error()`.
    #[inline]
    fn checked(
        &self,
        other: &Bound<'_, PyAny>,
        op: impl Fn(i64, i64) -> (i64, bool),
        error: fn() -> PyErr,
    ) -> PyResult<Self> {
        let mut failed = false;
        let numbers = self.zip(other, |left, right| {
            let (number, failure) = op(left, right);
            failed |= failure;
            number as u64
        })?;
        if failed { Err(error()) } else { Ok(Self(Values::Numbers(numbers))) }
    }

    #[inline]
    fn bitwise(&self, other: &Bound<'_, PyAny>, op: impl Fn(i64, i64) -> i64) -> PyResult<Self> {
        let Values::Flags(left) = &self.0 else {
            return Ok(Self(Values::Numbers(self.zip(other, |a, b| op(a, b) as u64)?)));
        };
        let both = |a: bool, b: bool| op(a.into(), b.into()) != 0;
        Ok(Self(Values::Flags(match other.extract() {
            Ok(right) if other.is_instance_of::<PyBool>() => {
                left.iter().map(|&left| both(left, right)).collect()
            }
            _ => {
                let other = Self::of(other)?;
                let right = other.get().fits(left.len())?.flags()?;
                left.iter().zip(right).map(|(&left, &right)| both(left, right)).collect()
            }
        })))
    }
}

fn overflow() -> PyErr {
    PyOverflowError::new_err("a column holds signed numbers of 64 bits, and shifts by 0 to 63")
}

fn bad_divisor() -> PyErr {
    PyZeroDivisionError::new_err("a column's divisor must be above 0")
}

#[pymethods]
impl Column {
    #[new]
    fn new(values: &Bound<'_, PyAny>) -> PyResult<Self> {
        let items = script::items(values)?.take(ixy::Batch::CAPACITY + 1);
        let items = items.collect::<PyResult<Vec<_>>>()?;
        if items.len() > ixy::Batch::CAPACITY {
            return Err(InvalidArgumentError::new_err("a column has at most 256 values"));
        }
        if let Ok(flags) = items.iter().map(|item| item.extract::<bool>()).collect() {
            return Ok(Self(Values::Flags(flags)));
        }
        let numbers = items.iter().map(|item| single(item).map(|number| number as u64));
        Ok(Self(Values::Numbers(numbers.collect::<PyResult<_>>()?)))
    }

    /// Its values as a list.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        match &self.0 {
            Values::Flags(flags) => PyList::new(py, flags),
            Values::Numbers(numbers) => PyList::new(py, numbers.iter().copied().map(signed)),
            Values::Keys(keys) => PyList::new(py, keys.iter().map(|key| key.map(FlowKey))),
            Values::Ipv6(all) => {
                let all = all.iter().map(|&bits| value::to_python(py, Kind::Ipv6, bits));
                PyList::new(py, all.collect::<PyResult<Vec<_>>>()?)
            }
        }
    }

    /// For a mask: `yes` where it is true, and `no` elsewhere.
    fn choose(&self, yes: &Bound<'_, PyAny>, no: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (mask, yes, no) = (self.flags()?, Operand::of(yes)?, Operand::of(no)?);
        let (yes, no) = (yes.numbers(mask.len())?, no.numbers(mask.len())?);
        let rows = mask.iter().zip(yes.iter().zip(no.iter()));
        let chosen = rows.map(|(&flag, (&yes, &no))| if flag { yes } else { no });
        Ok(Self(Values::Numbers(chosen.collect())))
    }

    /// The sum of its numbers, or how many of its booleans are true.
    fn sum(&self) -> PyResult<i128> {
        if let Values::Flags(flags) = &self.0 {
            return Ok(flags.iter().map(|&flag| u16::from(flag)).sum::<u16>().into());
        }
        Ok(self.numbers()?.iter().map(|&number| i128::from(signed(number))).sum())
    }

    /// For flow keys: those of the replies.
    fn reversed(&self) -> PyResult<Self> {
        let keys = self.keys()?.iter().map(|key| key.map(|key| key.reversed()));
        Ok(Self(Values::Keys(keys.collect())))
    }

    /// For flow keys: the hash of each, or 0.
    #[pyo3(signature = (seed = 0))]
    fn hash(&self, seed: u32) -> PyResult<Self> {
        let hashes = self.keys()?.iter().map(|key| key.map_or(0, |key| key.hash_with(seed)));
        Ok(Self::from_numbers(hashes.map(i64::from)))
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (kind, bytes): (_, Vec<u8>) = match &self.0 {
            Values::Flags(flags) => ("|b1", flags.iter().map(|&flag| flag.into()).collect()),
            Values::Ipv6(all) => ("|V16", all.iter().flat_map(|bits| bits.to_be_bytes()).collect()),
            _ => ("<i8", self.numbers()?.iter().flat_map(|bits| bits.to_le_bytes()).collect()),
        };
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", (self.__len__(),))?;
        interface.set_item("typestr", kind)?;
        interface.set_item("data", PyBytes::new(py, &bytes))?;
        Ok(interface)
    }

    fn __len__(&self) -> usize {
        match &self.0 {
            Values::Flags(all) => all.len(),
            Values::Numbers(all) => all.len(),
            Values::Ipv6(all) => all.len(),
            Values::Keys(all) => all.len(),
        }
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        if let (Values::Numbers(numbers), Ok(index)) = (&self.0, index.extract::<usize>())
            && let Some(&number) = numbers.get(index)
        {
            return signed(number).into_bound_py_any(py);
        }
        self.tolist(py)?.as_any().get_item(index)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.tolist(py)?.try_iter()
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(PyTypeError::new_err(
            "a column is neither true nor false\n  use &, | and ~ for and, or and not; or any()",
        ))
    }

    fn __richcmp__(&self, other: &Bound<'_, PyAny>, op: CompareOp) -> PyResult<Self> {
        Ok(Self(Values::Flags(match (&self.0, op) {
            (Values::Ipv6(left), _) => {
                let right = match other.cast_exact::<Self>().map(|other| &other.get().0) {
                    Ok(Values::Ipv6(right)) if right.len() == left.len() => right.clone(),
                    _ => match value::address(other)? {
                        IpAddr::V6(address) => vec![address.to_bits(); left.len()],
                        IpAddr::V4(_) => {
                            return Err(PyTypeError::new_err("that is no IPv6 address"));
                        }
                    },
                };
                left.iter().zip(&right).map(|(left, right)| op.matches(left.cmp(right))).collect()
            }
            (_, CompareOp::Eq) => self.zip(other, |a, b| a == b)?,
            (_, CompareOp::Ne) => self.zip(other, |a, b| a != b)?,
            (_, CompareOp::Lt) => self.zip(other, |a, b| a < b)?,
            (_, CompareOp::Le) => self.zip(other, |a, b| a <= b)?,
            (_, CompareOp::Gt) => self.zip(other, |a, b| a > b)?,
            (_, CompareOp::Ge) => self.zip(other, |a, b| a >= b)?,
        })))
    }

    fn __invert__(&self) -> PyResult<Self> {
        Ok(Self(match &self.0 {
            Values::Flags(flags) => Values::Flags(flags.iter().map(|flag| !flag).collect()),
            _ => Values::Numbers(self.numbers()?.iter().map(|number| !number).collect()),
        }))
    }

    fn __and__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.bitwise(other, |a, b| a & b)
    }

    fn __or__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.bitwise(other, |a, b| a | b)
    }

    fn __xor__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.bitwise(other, |a, b| a ^ b)
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, i64::overflowing_add, overflow)
    }

    fn __radd__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.__add__(other)
    }

    fn __sub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, i64::overflowing_sub, overflow)
    }

    fn __rsub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, |a, b| b.overflowing_sub(a), overflow)
    }

    fn __mul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, i64::overflowing_mul, overflow)
    }

    fn __rmul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.__mul__(other)
    }

    fn __floordiv__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, |a, b| (a.div_euclid(b.max(1)), b < 1), bad_divisor)
    }

    fn __mod__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, |a, b| (a.rem_euclid(b.max(1)), b < 1), bad_divisor)
    }

    fn __lshift__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        let lost = |a: i64, b: i64| b & !63 != 0 || (a << (b & 63)) >> (b & 63) != a;
        self.checked(other, |a, b| (a << (b & 63), lost(a, b)), overflow)
    }

    fn __rshift__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.checked(other, |a, b| (a >> (b & 63), b & !63 != 0), overflow)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("ixy.Column({})", self.tolist(py)?.repr()?))
    }
}
