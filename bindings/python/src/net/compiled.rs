//! Running code that Numba compiled: the cursor that it moves over each batch, and its arguments.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::{ptr, slice};

use ixy::net::{self, Headers, Layout, Words};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::array::Array;
use super::flows::FlowTable;
use super::lookup::{RouteTable, RuleList};
use super::turn::Turn;
use crate::exclusive::Guard;
use crate::script;

pub(super) struct Cursor<'t, 'a, 'q> {
    // The packet at hand, which compiled code sets from the batch's arrays.
    pub(super) data: *mut u8,
    pub(super) len: usize,
    pub(super) index: usize,
    /// Its `layers` are 0 until a header is asked for, so that bytes alone cost no parsing.
    pub(super) layout: Layout,
    // The batch at hand, which compiled code reads, and where it puts the verdicts.
    pub(super) port: usize,
    pub(super) memory: *mut u8,
    pub(super) offsets: *const u32,
    pub(super) lengths: *const u16,
    pub(super) verdicts: *mut u16,
    turn: &'t mut Turn<'a, 'q>,
    /// Why a function failed. Compiled code can only raise errors whose text is constant.
    error: Option<PyErr>,
}

impl Cursor<'_, '_, '_> {
    /// Moves on to the next batch, and gives its length.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> i64 {
        let count = match self.turn.advance() {
            Ok(0) => return 0,
            Ok(count) => count,
            Err(error) => return self.fail(error),
        };
        (self.port, self.verdicts) = (self.turn.port(), self.turn.verdicts.as_mut_ptr());
        let batch = self.turn.batch();
        self.memory = batch.pool().map_or(ptr::null_mut(), |pool| pool.memory().as_ptr().cast());
        (self.offsets, self.lengths) = (batch.offsets().as_ptr(), batch.lengths().as_ptr());
        count as i64
    }

    /// Parses the packet, and gives its layers.
    #[inline(always)]
    pub(super) fn parse(&mut self) -> u16 {
        // SAFETY: these are the bytes of a packet of the batch, which the turn has to itself.
        let frame = unsafe { slice::from_raw_parts(self.data, self.len) };
        self.layout = Layout::parse(frame, || self.packet().wire_len());
        self.layout.layers
    }

    /// The packet's headers, as last parsed.
    #[inline(always)]
    pub(super) fn headers(&mut self) -> Headers<&mut [u8]> {
        // SAFETY: as above.
        Headers::with_layout(unsafe { slice::from_raw_parts_mut(self.data, self.len) }, self.layout)
    }

    pub(super) fn packet(&mut self) -> ixy::Packet<'_> {
        self.turn.batch().packet(self.index).expect("no packet leaves a batch that is being judged")
    }

    #[cold]
    pub(super) fn fail(&mut self, error: PyErr) -> i64 {
        self.error = Some(error);
        -1
    }

    /// Makes a change that may move the packet or its headers.
    pub(super) fn change(
        &mut self,
        change: impl FnOnce(&mut ixy::Packet<'_>) -> PyResult<()>,
    ) -> i64 {
        let mut packet = self.packet();
        let outcome = change(&mut packet);
        (self.data, self.len) = (packet.data_mut().as_mut_ptr(), packet.len());
        self.layout.layers = 0;
        outcome.map_or_else(|error| self.fail(error), |()| 0)
    }
}

/// A table, and where its words lie, which compiled code reads.
#[repr(C)]
pub(super) struct Lent<T> {
    start: *const AtomicU32,
    len: usize,
    words: Words,
    pub(super) table: T,
}

impl<T> Lent<T> {
    fn new(words: Words, table: T) -> Self {
        Self { start: words.as_slice().as_ptr(), len: words.as_slice().len(), words, table }
    }

    /// The table, once compiled code has been shown the words to which it may have moved.
    pub(super) fn follow(&mut self, words: impl FnOnce(&T) -> Words) -> &mut T {
        if self.words.is_retired() {
            self.words = words(&self.table);
            (self.start, self.len) = (self.words.as_slice().as_ptr(), self.words.as_slice().len());
        }
        &mut self.table
    }
}

pub(super) type Flows<'a> = Lent<Guard<'a, net::FlowTable>>;

/// An argument, kept for compiled code during one turn.
enum Held<'a> {
    Routes(Lent<net::RouteTable>),
    Rules(Lent<net::RuleList>),
    Flows(Flows<'a>),
    Array([usize; 2]),
    Other,
}

fn address<T>(value: &mut T) -> usize {
    ptr::from_mut(value).expose_provenance()
}

/// Calls `entry(cursor, arguments)`, with addresses in place of the cursor and the tables.
///
/// This alone keeps batches and queues entered without the GIL. Others who ask for them then get
/// `InUseError`.
pub(crate) fn call(
    entry: &Bound<'_, PyAny>,
    turn: &mut Turn<'_, '_>,
    arguments: &Bound<'_, PyTuple>,
) -> PyResult<()> {
    let (py, arguments) = (entry.py(), arguments.iter().collect::<Vec<_>>());
    let mut held = arguments.iter().map(hold).collect::<PyResult<Vec<_>>>()?;
    let mut cursor = Cursor {
        data: ptr::null_mut(),
        len: 0,
        index: 0,
        layout: Layout::default(),
        port: 0,
        memory: ptr::null_mut(),
        offsets: ptr::null(),
        lengths: ptr::null(),
        verdicts: ptr::null_mut(),
        turn,
        error: None,
    };
    let mut call = Vec::with_capacity(arguments.len());
    for (held, argument) in held.iter_mut().zip(&arguments) {
        call.push(match held {
            Held::Routes(table) => address(table).into_bound_py_any(py)?,
            Held::Rules(list) => address(list).into_bound_py_any(py)?,
            Held::Flows(table) => address(table).into_bound_py_any(py)?,
            Held::Array(span) => address(span).into_bound_py_any(py)?,
            Held::Other => argument.clone(),
        });
    }
    let outcome = script::call(entry, (address(&mut cursor), PyTuple::new(py, call)?));
    outcome.map(drop).map_err(|error| cursor.error.take().unwrap_or(error))
}

fn hold<'a>(argument: &'a Bound<'_, PyAny>) -> PyResult<Held<'a>> {
    Ok(if let Ok(table) = argument.cast_exact::<RouteTable>() {
        let table = table.get().handle();
        Held::Routes(Lent::new(table.words(), table))
    } else if let Ok(list) = argument.cast_exact::<RuleList>() {
        let list = list.get().handle();
        Held::Rules(Lent::new(list.words(), list))
    } else if let Ok(table) = argument.cast_exact::<FlowTable>() {
        let table = table.get().enter()?;
        Held::Flows(Lent::new(table.words(), table))
    } else if let Ok(array) = argument.cast_exact::<Array>() {
        Held::Array([array.get().0.as_ptr().expose_provenance(), array.get().0.len()])
    } else {
        Held::Other
    })
}
