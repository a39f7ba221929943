//! `packet.ipv4.ttl` and `batch.ipv4.ttl`. The attributes are made from the core's table of fields.

use ixy::net::{self, FIELDS, Kind, Layer};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::column::{self, Column, Operand, Values};
use super::inner::{self, Inner};
use super::value;
use crate::batch::Batch;
use crate::error::{InvalidArgumentError, StaleError, exception};
use crate::packet::Packet;
use crate::quick::{self, Answer, Class, Name, Names, Small, Spares};

/// One header of a packet, such as `packet.ipv4`, or that header of all the packets of a batch. Its
/// attributes are the header's fields, and `repr` shows them all as text. Setters keep the
/// checksums right, and raise `ValueError` for a value out of range.
#[pyclass(frozen, subclass, generic, module = "ixy._ixy")]
pub(crate) struct Header {
    layer: Layer,
    of: Owner,
}

enum Owner {
    Packet(Packet),
    Batch(Rows),
    Inner(Py<Inner>),
}

struct Rows {
    batch: Py<Batch>,
    generation: u64,
    /// The packets that setters change, if not all.
    mask: Option<Py<Column>>,
}

macro_rules! classes {
    ($($layer:ident)*) => {
        $(#[doc = concat!("The fields of ", stringify!($layer), ".")]
        #[pyclass(frozen, extends = Header, module = "ixy._ixy")]
        struct $layer;)*

        fn class_of(py: Python<'_>, layer: Layer) -> Bound<'_, PyType> {
            match layer {
                $(Layer::$layer => py.get_type::<$layer>(),)*
                _ => unreachable!("each layer has a class"),
            }
        }
    };
}

classes!(Eth Vlan InnerVlan Arp Ipv4 Ipv6 Fragment Tcp Udp Icmp Icmpv6);

static CLASSES: [Class<Header>; Layer::ALL.len()] = [const { Class::new() }; _];
static NAMES: [Names<&net::Field>; Layer::ALL.len()] = [const { Names::new() }; _];

pub(crate) fn add_classes(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let mut classes = Layer::ALL.iter().map(|&layer| class_of(module.py(), layer));
    classes.try_for_each(|class| module.add(class.name()?, class))
}

/// Gives packets and batches their headers, and headers their fields.
pub(crate) fn install(py: Python<'_>) -> PyResult<()> {
    for &layer in Layer::ALL {
        let class = class_of(py, layer);
        let fields = FIELDS.iter().filter(|field| field.layer == layer);
        for field in fields.clone() {
            class.setattr(field.name, Field(field))?;
        }
        NAMES[layer as usize].fill(py, fields.map(|field| (field.name, field)));
        quick::attributes::<Header>(&class);
        quick::assignments::<Header>(&class);
        CLASSES[layer as usize].adopt(&class)?;
        py.get_type::<Packet>().setattr(layer.name(), HeaderOf(layer))?;
        py.get_type::<Batch>().setattr(layer.name(), HeaderOf(layer))?;
        py.get_type::<Inner>().setattr(layer.name(), HeaderOf(layer))?;
    }
    Ok(())
}

impl Header {
    #[inline(always)]
    fn into_object(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        CLASSES[self.layer as usize].make(py, self)
    }

    /// That of `packet`, or `None`.
    #[inline(always)]
    pub(crate) fn of_packet<'py>(
        py: Python<'py>,
        packet: &Packet,
        layer: Layer,
    ) -> PyResult<Bound<'py, PyAny>> {
        match packet.with_headers(|headers| headers.has(layer))? {
            true => Self { layer, of: Owner::Packet(packet.clone_ref(py)) }.into_object(py),
            false => Ok(py.None().into_bound(py)),
        }
    }

    pub(crate) fn of_inner<'py>(
        inner: &Bound<'py, Inner>,
        layer: Layer,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self { layer, of: Owner::Inner(inner.clone().unbind()) }.into_object(inner.py())
    }

    /// Runs `action` on the headers of its one packet. `None` for a batch's.
    fn with_one<T>(&self, action: impl FnOnce(net::Headers<&[u8]>) -> T) -> Option<PyResult<T>> {
        match &self.of {
            Owner::Packet(packet) => Some(packet.with_headers(|headers| {
                action(net::Headers::with_layout(headers.frame(), headers.layout()))
            })),
            Owner::Inner(inner) => Some(inner.get().with_headers(action)),
            Owner::Batch(_) => None,
        }
    }

    #[inline(always)]
    fn read<'py>(&self, py: Python<'py>, field: &net::Field) -> PyResult<Bound<'py, PyAny>> {
        match &self.of {
            Owner::Packet(packet) => {
                let number = packet.with_headers(
                    #[inline(always)]
                    |headers| headers.get(*field),
                )?;
                value::to_python(py, field.kind, number.ok_or_else(|| gone(field.layer))?)
            }
            Owner::Batch(rows) => rows.read(field)?.into_bound_py_any(py),
            Owner::Inner(inner) => read_inner(py, inner.get(), field),
        }
    }

    #[inline(always)]
    fn write(&self, field: &net::Field, value: &Bound<'_, PyAny>) -> PyResult<()> {
        match &self.of {
            Owner::Packet(packet) => match field.width {
                1 => write::<1>(packet, field, value),
                2 => write::<2>(packet, field, value),
                4 => write::<4>(packet, field, value),
                6 => write::<6>(packet, field, value),
                _ => write::<16>(packet, field, value),
            },
            Owner::Batch(rows) => rows.write(field, value),
            Owner::Inner(inner) => write_inner(inner.get(), field, value),
        }
    }
}

impl quick::Attributes for Header {
    #[inline(always)]
    fn get<'py>(&self, py: Python<'py>, name: Name) -> Answer<'py> {
        Some(self.read(py, NAMES[self.layer as usize].get(name)?))
    }
}

impl quick::Assignments for Header {
    #[inline(always)]
    fn set(&self, name: Name, value: &Bound<'_, PyAny>) -> Option<PyResult<()>> {
        Some(self.write(NAMES[self.layer as usize].get(name)?, value))
    }
}

impl Small for Header {
    fn spares() -> &'static Spares<Self> {
        static SPARES: Spares<Header> = Spares::new();
        &SPARES
    }

    #[inline(always)]
    fn release(self, py: Python<'_>) {
        match self.of {
            Owner::Packet(packet) => packet.release(py),
            Owner::Inner(inner) => inner.drop_ref(py),
            Owner::Batch(Rows { batch, mask, .. }) => {
                batch.drop_ref(py);
                drop(mask.map(|mask| mask.into_bound(py)));
            }
        }
    }
}

#[pymethods]
impl Header {
    /// For a batch, a mask of the packets that have this header.
    #[getter]
    fn valid(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.of {
            Owner::Packet(packet) => {
                packet.with_headers(|headers| headers.has(self.layer))?.into_py_any(py)
            }
            Owner::Inner(inner) => inner.get().with(|it| it.has(self.layer))?.into_py_any(py),
            Owner::Batch(rows) => {
                let has = |headers: net::Headers<&mut [u8]>| headers.has(self.layer);
                let flags = rows.batch.get().enter_at(rows.generation)?.map(has);
                Column(Values::Flags(flags)).into_py_any(py)
            }
        }
    }

    /// A copy of the options of IPv4 or TCP, or of IPv6's extension headers.
    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        self.with_one(|headers| PyBytes::new(py, headers.options(self.layer))).unwrap_or_else(
            || Err(PyAttributeError::new_err("options are no column: ask one packet")),
        )
    }

    /// The same columns, whose setters change only the packets that `mask` picks.
    #[pyo3(name = "where")]
    fn masked<'py>(&self, py: Python<'py>, mask: &Bound<'_, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let Owner::Batch(rows) = &self.of else {
            return Err(PyTypeError::new_err("where is for a batch: for one packet, use if"));
        };
        let mut mask = Column::of(mask)?;
        mask.get().flags()?;
        if let Some(earlier) = &rows.mask {
            mask = mask.bitand(earlier)?.cast_into()?;
        }
        let (batch, mask) = (rows.batch.clone_ref(py), Some(mask.unbind()));
        let of = Owner::Batch(Rows { batch, generation: rows.generation, mask });
        Self { layer: self.layer, of }.into_object(py)
    }

    fn __repr__(&self) -> String {
        let fields = self.with_one(|headers| {
            let show = |field: &net::Field| {
                Some(format!(" {}={}", field.name, field.format(headers.get(*field)?)))
            };
            FIELDS.iter().filter(|field| field.layer == self.layer).filter_map(show).collect()
        });
        let Some(fields) = fields else { return format!("<{} columns>", self.layer.name()) };
        format!("<{}{}>", self.layer.name(), fields.unwrap_or_else(|_| String::from(", stale")))
    }
}

impl Rows {
    #[inline(never)]
    fn read(&self, field: &net::Field) -> PyResult<Column> {
        let mut state = self.batch.get().enter_at(self.generation)?;
        let (batch, columns) = state.parsed();
        macro_rules! read {
            ($zero:expr) => {{
                let mut values = vec![$zero; batch.len()];
                columns.read(batch, *field, &mut values);
                values
            }};
        }
        Ok(Column(match field.kind {
            Kind::Flag => Values::Flags(read!(false)),
            Kind::Ipv6 => Values::Ipv6(read!(0)),
            Kind::Ipv4 | Kind::Mac => Values::Addresses(field.kind, read!(0)),
            _ => Values::Numbers(read!(0)),
        }))
    }

    #[inline(never)]
    fn write(&self, field: &net::Field, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let len = self.batch.get().enter_at(self.generation)?.peek().len();
        let column = match Operand::of(value)? {
            Operand::Column(column) => column,
            Operand::Single(value) => {
                let number = value::for_field(field, &value)?;
                let values = match field.kind {
                    Kind::Ipv6 => Values::Ipv6(vec![number; len]),
                    _ => Values::Numbers(vec![number as u64; len]),
                };
                Bound::new(value.py(), Column(values))?
            }
        };
        let mask = self.mask.as_ref().map(|mask| mask.get().flags()).transpose()?;
        let mut state = self.batch.get().enter_at(self.generation)?;
        let (batch, columns) = state.parsed();
        if let (Values::Ipv6(addresses), Kind::Ipv6) = (&column.get().0, field.kind) {
            return columns.write(batch, *field, addresses, mask).map_err(exception);
        }
        let numbers = column.get().numbers()?;
        columns.write(batch, *field, &numbers, mask).map_err(|error| {
            // The core has no negative numbers, and names one by its bits.
            let named = |number: &&u64| error.to_string().contains(&format!("not {number}"));
            let negative = numbers.iter().filter(|&&number| column::signed(number) < 0).find(named);
            match negative {
                Some(&number) => value::out_of_range(field, column::signed(number)),
                None => exception(error),
            }
        })
    }
}

/// An attribute of packets and batches that gives one of their headers.
#[pyclass(frozen, generic, module = "ixy._ixy")]
pub(crate) struct HeaderOf(Layer);

#[pymethods]
impl HeaderOf {
    fn __get__<'py>(
        slf: Bound<'py, Self>,
        owner: &Bound<'py, PyAny>,
        _class: &Bound<'_, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, layer) = (slf.py(), slf.get().0);
        if let Ok(packet) = owner.cast_exact::<Packet>() {
            return Header::of_packet(py, packet.get(), layer);
        }
        if let Ok(inner) = owner.cast_exact::<Inner>() {
            return Inner::header(inner, layer);
        }
        let Ok(batch) = owner.cast_exact::<Batch>() else { return Ok(slf.into_any()) };
        let generation = batch.get().enter_own()?.peek().generation();
        let rows = Rows { batch: batch.clone().unbind(), generation, mask: None };
        Header { layer, of: Owner::Batch(rows) }.into_object(py)
    }
}

/// An attribute of a header.
#[pyclass(frozen, generic, module = "ixy._ixy")]
pub(crate) struct Field(&'static net::Field);

#[pymethods]
impl Field {
    fn __get__<'py>(
        slf: Bound<'py, Self>,
        header: &Bound<'_, PyAny>,
        _class: &Bound<'_, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match header.cast::<Header>() {
            Ok(header) => header.get().read(slf.py(), slf.get().0),
            Err(_) => Ok(slf.into_any()),
        }
    }

    fn __set__(&self, header: &Header, value: &Bound<'_, PyAny>) -> PyResult<()> {
        header.write(self.0, value)
    }

    fn __repr__(&self) -> String {
        format!("<{}: {}>", self.0, self.0.doc)
    }
}

/// With a constant width, a field is set in half the time.
#[inline(always)]
fn write<const WIDTH: u8>(
    packet: &Packet,
    field: &net::Field,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let number = value::for_field(field, value)?;
    packet.with_headers(
        #[inline(always)]
        |mut headers| {
            let mut sized = *field;
            sized.width = WIDTH;
            headers.set(sized, number).map_err(|error| match headers.has(field.layer) {
                true => InvalidArgumentError::new_err(error.to_string()),
                false => gone(field.layer),
            })
        },
    )?
}

#[inline(never)]
fn read_inner<'py>(
    py: Python<'py>,
    inner: &Inner,
    field: &net::Field,
) -> PyResult<Bound<'py, PyAny>> {
    value::to_python(py, field.kind, inner.read(field)?)
}

#[inline(never)]
fn write_inner(inner: &Inner, field: &net::Field, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let number = value::for_field(field, value)?;
    inner.with(|mut it| inner::write(&mut it, *field, number))?
}

#[cold]
pub(crate) fn gone(layer: Layer) -> PyErr {
    StaleError::new_err(format!("the packet no longer has its {} header", layer.name()))
}
