//! Running code that Numba compiled: the cursor that it moves over each batch, and its arguments.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};
use std::{mem, ptr, slice};

use ixy::internal::{Place, Words};
use ixy::net::{self, Headers, Layer, Layout};
use pyo3::intern;
use pyo3::prelude::*;

use super::array::Array;
use super::connections::{CompiledNat, Connections, Nat};
use super::filter::Filter;
use super::flows::FlowTable;
use super::inner::TunnelHeader;
use super::keyed::{CompiledMap, KeyMap, Limiter};
use super::lookup::{RouteTable, RuleList};
use crate::error::exception;
use crate::exclusive::Guard;
use crate::run::Stepper;

/// How long a function's loops run before they look for signals.
const POLL_PERIOD: Duration = Duration::from_millis(20);

thread_local! {
    /// The address of the cursor of the compiled code that this thread is running.
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// The bit among a cursor's `layers` that says that its `inner` is current.
pub(super) const INNER_FOUND: u16 = 1 << 15;

/// An inner packet. It starts as a cursor does, so that compiled code reads both alike.
#[repr(C)]
#[derive(Default)]
pub(super) struct InnerView {
    data: usize,
    len: usize,
    pub(super) depth: usize,
    pub(super) layout: Layout,
    pub(super) tunnel: usize,
    /// -1 for none.
    pub(super) id: i64,
}

const _: () = assert!(
    mem::offset_of!(InnerView, data) == mem::offset_of!(Cursor, data)
        && mem::offset_of!(InnerView, len) == mem::offset_of!(Cursor, len)
        && mem::offset_of!(InnerView, layout) == mem::offset_of!(Cursor, layout)
        && Layer::ALL.len() < 16
);

#[repr(C)]
pub(super) struct Cursor<'t, 'a, 'q> {
    // The packet at hand, which compiled code sets from the batch's arrays.
    pub(super) data: *mut u8,
    pub(super) len: usize,
    pub(super) index: usize,
    /// Its `layers` are 0 until a header is asked for, so that bytes alone cost no parsing.
    pub(super) layout: Layout,
    /// The lowest address of the payloads that the function has taken for copies since the last of
    /// the `changes`, or 0.
    pub(super) copied: usize,
    /// Counts the changes that make such a copy, which compiled code reads in place, untrue.
    pub(super) changes: usize,
    /// Holds a new payload, which may be made of the old one.
    pub(super) staged: Vec<u8>,
    // The batch at hand, which compiled code reads, and where it puts the verdicts.
    pub(super) port: usize,
    pub(super) first: usize,
    pub(super) memory: *mut u8,
    pub(super) offsets: *const u32,
    pub(super) lengths: *const u16,
    pub(super) verdicts: *mut u16,
    /// Those of its packets, if compiled code has asked for them.
    pub(super) summaries: [u32; ixy::Batch::CAPACITY],
    /// The distance between the pool's buffers.
    pub(super) stride: usize,
    /// The inner packet that was found last.
    pub(super) inner: InnerView,
    /// The IPv4 ID of this thread's next tunnel header.
    pub(super) next_id: *mut u16,
    stepper: &'t mut Stepper<'a, 'q>,
    /// Each loads what a batch will look up in one of the function's tables.
    prefetchers: Vec<Prefetcher>,
    /// Why a function failed. Compiled code can only raise errors whose text is constant.
    error: Option<PyErr>,
    /// Whether that is no fault of the function's, but a signal's or a stop's.
    is_interrupted: bool,
    entry: &'t Py<PyAny>,
    batches: usize,
    /// When a loop last looked for signals.
    polled: Option<Instant>,
}

impl Cursor<'_, '_, '_> {
    /// Moves on to the next batch, and gives its length.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> i64 {
        let Some((port, first, verdicts)) = self.stepper.advance() else { return 0 };
        let count = verdicts.len();
        (self.port, self.first, self.verdicts) = (port, first, verdicts.as_mut_ptr());
        let (_, batch) = self.stepper.parts();
        assert_eq!(count, batch.len());
        self.memory = batch.pool().map_or(ptr::null_mut(), |pool| pool.memory().as_ptr().cast());
        (self.offsets, self.lengths) = (batch.offsets().as_ptr(), batch.lengths().as_ptr());
        self.stride = batch.pool().map_or(0, |pool| pool.stride());
        if first == 0 {
            // SAFETY: `call` has paired them, and holds the tables.
            self.prefetchers
                .iter()
                .for_each(|&(table, prefetch)| unsafe { prefetch(table, batch) });
        }
        self.batches += 1;
        count as i64
    }

    pub(super) fn summarise(&mut self) {
        Layout::summarise(self.stepper.parts().1, &mut self.summaries);
    }

    /// For the calls of compiled code that have no cursor at hand.
    pub(super) fn with_running(action: impl FnOnce(&mut Self) -> i64) -> i64 {
        // SAFETY: only compiled code calls this, while `call` has lent it the cursor.
        action(unsafe { &mut *ptr::with_exposed_provenance_mut(RUNNING.get()) })
    }

    /// For the function's loops: lets Python handle signals now and then, and fails if a handler or
    /// the entry's `poll` raises.
    pub(super) fn poll(&mut self) -> i64 {
        let now = Instant::now();
        if now - *self.polled.get_or_insert(now) < POLL_PERIOD {
            return 0;
        }
        let outcome = Python::try_attach(|py| {
            py.check_signals()?;
            self.entry.call_method1(py, intern!(py, "poll"), (self.batches, self.index))
        });
        self.polled = Some(Instant::now());
        outcome.transpose().map_or_else(|error| self.interrupt(error), |_| 0)
    }

    /// Parses the packet, and gives its layers.
    #[inline(always)]
    pub(super) fn parse(&mut self) -> u16 {
        // SAFETY: these are the bytes of a packet of the batch, which the stepper has to itself.
        let frame = unsafe { slice::from_raw_parts(self.data, self.len) };
        self.layout = Layout::parse(frame, || self.packet().recorded_len());
        // Compiled code sets fields unchecked, so no copy may lie in a header.
        self.expire_copies_before(self.data.addr() + usize::from(self.layout.payload));
        self.layout.layers
    }

    /// Makes each payload that was taken for a copy raise when it is next read.
    pub(super) fn expire_copies(&mut self) {
        (self.changes, self.copied) = (self.changes + 1, 0);
    }

    /// The same if one of them starts below `address`.
    #[inline(always)]
    fn expire_copies_before(&mut self, address: usize) {
        if (1..address).contains(&self.copied) {
            self.expire_copies();
        }
    }

    /// Runs `write` on the headers, which it must not move.
    #[inline(always)]
    pub(super) fn write<T>(&mut self, write: impl FnOnce(&mut Headers<&mut [u8]>) -> T) -> T {
        let is_copied = self.copied != 0;
        let before = is_copied.then(|| payload_checksum(&self.headers())).flatten();
        let result = write(&mut self.headers());
        if before.is_some() && before != payload_checksum(&self.headers()) {
            self.expire_copies();
        }
        result
    }

    /// Runs `write` on the inner packet at `depth`, as [`with_inner`](Self::with_inner) does.
    pub(super) fn write_inner<T>(
        &mut self,
        depth: usize,
        write: impl FnOnce(&mut net::Inner<&mut [u8]>) -> T,
    ) -> Option<T> {
        let is_copied = self.copied != 0;
        let (result, has_changed) = self.with_inner(depth, |mut inner| {
            let before = is_copied.then(|| payload_checksum(&inner.headers())).flatten();
            let result = write(&mut inner);
            (result, before.is_some() && before != payload_checksum(&inner.headers()))
        })?;
        // Its headers lie in the payloads of the packets around it.
        self.expire_copies_before(self.inner.data + usize::from(self.inner.layout.payload));
        if has_changed {
            self.expire_copies();
        }
        Some(result)
    }

    /// The packet's headers, as last parsed.
    #[inline(always)]
    pub(super) fn headers(&mut self) -> Headers<&mut [u8]> {
        // SAFETY: as above.
        Headers::with_layout(unsafe { slice::from_raw_parts_mut(self.data, self.len) }, self.layout)
    }

    /// Runs `action` on the inner packet at `depth`, and makes that the cursor's.
    pub(super) fn with_inner<T>(
        &mut self,
        depth: usize,
        action: impl FnOnce(net::Inner<&mut [u8]>) -> T,
    ) -> Option<T> {
        if self.layout.layers == 0 {
            self.parse();
        }
        let data = self.data.expose_provenance();
        let mut headers = self.headers();
        let inner = headers.inner_at(depth)?;
        let Place { start, end, layout, tunnel, id, .. } = inner.place();
        let result = action(inner);
        let (data, len) = (data + usize::from(start), usize::from(end - start));
        let (tunnel, id) = (tunnel as usize, id.map_or(-1, i64::from));
        self.inner = InnerView { data, len, depth, layout, tunnel, id };
        self.layout.layers |= INNER_FOUND;
        Some(result)
    }

    pub(super) fn packet(&mut self) -> ixy::Packet<'_> {
        let (_, batch) = self.stepper.parts();
        batch.packet(self.index).expect("no packet leaves a batch that is being judged")
    }

    pub(super) fn send_copy(&mut self, to: u16) -> ixy::Result<()> {
        let (worker, batch) = self.stepper.parts();
        worker.send_copy(to.into(), &batch.packet(self.index)?)
    }

    #[cold]
    pub(super) fn fail(&mut self, error: PyErr) -> i64 {
        self.error = Some(error);
        -1
    }

    #[cold]
    fn interrupt(&mut self, error: PyErr) -> i64 {
        self.is_interrupted = true;
        self.fail(error)
    }

    /// Makes a change that may take bytes out of the payload.
    pub(super) fn cut(&mut self, change: impl FnOnce(&mut ixy::Packet<'_>) -> PyResult<()>) -> i64 {
        self.expire_copies();
        self.change(change)
    }

    /// Makes one with the staged bytes.
    pub(super) fn replace(
        &mut self,
        replace: impl FnOnce(&mut ixy::Packet<'_>, &[u8]) -> ixy::Result<()>,
    ) -> i64 {
        let staged = mem::take(&mut self.staged);
        let outcome = self.cut(|packet| replace(packet, &staged).map_err(exception));
        self.staged = staged;
        outcome
    }

    /// Makes a change that may move the packet or its headers.
    pub(super) fn change(
        &mut self,
        change: impl FnOnce(&mut ixy::Packet<'_>) -> PyResult<()>,
    ) -> i64 {
        if self.copied != 0 && self.layout.layers == 0 {
            // The change may write to headers that now lie where a copy does.
            self.parse();
        }
        let (data, len) = (self.data, self.len);
        let mut packet = self.packet();
        let outcome = change(&mut packet);
        (self.data, self.len) = (packet.data_mut().as_mut_ptr(), packet.len());
        self.layout.layers = 0;
        // Near the end of its buffer, a packet loses a header by moving its bytes to the front.
        if self.data == data && self.len < len {
            self.expire_copies();
        }
        outcome.map_or_else(|error| self.fail(error), |()| 0)
    }
}

/// The bytes of the payload that may hold a checksum over the addresses, as those of UDP-Lite and
/// VRRP do. None lies further on than that of a TCP header that is cut short.
#[inline(never)]
fn payload_checksum(headers: &Headers<impl AsRef<[u8]>>) -> Option<[u8; 18]> {
    if headers.has(Layer::Tcp) || headers.has(Layer::Udp) {
        return None;
    }
    Some(std::array::from_fn(|index| headers.payload().get(index).copied().unwrap_or(0)))
}

/// A table, and where its words lie, which compiled code reads.
#[repr(C)]
pub(super) struct TableRef<T> {
    start: *const AtomicU32,
    len: usize,
    words: Words,
    pub(super) table: T,
}

impl<T> TableRef<T> {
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

/// The same for a route table, and where this handle's answers lie.
#[repr(C)]
pub(super) struct RoutesRef {
    answers: *const AtomicU32,
    pub(super) routes: TableRef<net::RouteTable>,
}

/// A handle of a connection table, and where its words and its hints lie.
#[repr(C)]
pub(super) struct ConnectionsRef {
    start: *const AtomicU32,
    hints: *const AtomicU32,
    pub(super) table: net::Connections,
}

pub(super) type Flows<'a> = TableRef<Guard<'a, net::FlowTable>>;

/// A tunnel's header, and what compiled code needs to push it by itself.
#[repr(C)]
pub(super) struct HeaderRef<'a> {
    start: *const u8,
    len: usize,
    /// Where UDP starts, or 0 if only the core can push it.
    udp: usize,
    pub(super) header: &'a net::TunnelHeader,
}

/// An argument, kept for compiled code during one call.
enum Held<'a> {
    Routes(RoutesRef),
    Rules(net::RuleList),
    Flows(Flows<'a>),
    Connections(ConnectionsRef),
    Nat(TableRef<CompiledNat>),
    Map(CompiledMap<'a>),
    Array([usize; 2]),
    Header(HeaderRef<'a>),
    Word(usize),
}

/// The address that compiled code has of a table, and the function that prefetches in that.
type Prefetcher = (usize, unsafe fn(usize, &ixy::Batch));

impl Held<'_> {
    fn prefetch(&self) -> Option<unsafe fn(usize, &ixy::Batch)> {
        /// # Safety
        /// `address` is that of a `T`, which nothing else uses meanwhile.
        unsafe fn at<'a, T>(address: usize) -> &'a mut T {
            // SAFETY: the caller's promise.
            unsafe { &mut *ptr::with_exposed_provenance_mut(address) }
        }
        // SAFETY: each is called with the address of its own kind, while compiled code waits.
        Some(unsafe {
            match self {
                Self::Routes(_) => |it, batch| at::<RoutesRef>(it).routes.table.prefetch(batch),
                Self::Rules(_) => |it, batch| at::<net::RuleList>(it).prefetch(batch),
                Self::Flows(_) => |it, batch| at::<Flows<'_>>(it).table.prefetch(batch),
                Self::Connections(_) => |it, batch| at::<ConnectionsRef>(it).table.prefetch(batch),
                _ => return None,
            }
        })
    }
}

fn address<T>(value: &mut T) -> usize {
    ptr::from_mut(value).expose_provenance()
}

/// The start of Numba's record of an exception.
#[repr(C)]
struct Raised {
    pickle: *const u8,
    len: i32,
}

/// A function of two words in Numba's convention. A result above 0 says that it raised.
type Code = unsafe extern "C" fn(*mut usize, *mut *const Raised, usize, usize) -> i32;

/// Runs the code of `entry`, an `ixy._jit.entry.Entry`, on batch after batch. Its `words` are
/// numbers and tables, which the code gets as their addresses.
///
/// This alone keeps batches and queues entered without the GIL. Others who ask for them then get
/// `InUseError`.
pub(crate) fn call(entry: &Bound<'_, PyAny>, stepper: &mut Stepper<'_, '_>) -> PyResult<()> {
    let py = entry.py();
    let arguments: Vec<Bound<'_, PyAny>> = entry.getattr(intern!(py, "words"))?.extract()?;
    let mut held = arguments.iter().map(hold).collect::<PyResult<Vec<_>>>()?;
    let start = entry.call_method0(intern!(py, "start"))?;
    // SAFETY: `start` gives the address of such a function, which lives as long as the entry.
    let code = unsafe { mem::transmute::<usize, Code>(start.extract()?) };
    let mut cursor = Cursor {
        data: ptr::null_mut(),
        len: 0,
        index: 0,
        layout: Layout::default(),
        copied: 0,
        changes: 0,
        staged: Vec::new(),
        port: 0,
        first: 0,
        memory: ptr::null_mut(),
        offsets: ptr::null(),
        lengths: ptr::null(),
        verdicts: ptr::null_mut(),
        summaries: [0; _],
        stride: 0,
        inner: InnerView::default(),
        next_id: net::TunnelHeader::next_id(),
        stepper,
        prefetchers: Vec::new(),
        error: None,
        is_interrupted: false,
        entry: entry.as_unbound(),
        batches: 0,
        polled: None,
    };
    let prefetches: Vec<_> = held.iter().map(Held::prefetch).collect();
    let words = held.iter_mut().map(|held| match held {
        Held::Routes(table) => address(table),
        Held::Rules(list) => address(list),
        Held::Flows(table) => address(table),
        Held::Connections(table) => address(table),
        Held::Nat(table) => address(table),
        Held::Map(map) => address(map),
        Held::Array(span) => address(span),
        Held::Header(header) => address(header),
        Held::Word(word) => *word,
    });
    let words: Vec<_> = words.collect();
    cursor.prefetchers.extend(words.iter().zip(prefetches).filter_map(|(&at, it)| Some((at, it?))));
    let (at, words) = (address(&mut cursor), words.as_ptr().expose_provenance());
    // A signal's handler may run compiled code of its own.
    let outer = RUNNING.replace(at);
    let raised = py.detach(|| {
        let mut raised = ptr::null();
        // SAFETY: the code was compiled for this cursor, and for these words.
        let status = unsafe { code(&mut 0, &mut raised, at, words) };
        // SAFETY: if it raised, it has set `raised` to a constant record.
        let pickle = || unsafe { slice::from_raw_parts((*raised).pickle, (*raised).len as usize) };
        (status > 0).then(|| (status, pickle()))
    });
    RUNNING.set(outer);
    let Some((status, pickle)) = raised else { return PyErr::take(py).map_or(Ok(()), Err) };
    let cause = cursor.error.take().map(|error| error.into_value(py));
    if !cursor.is_interrupted {
        cursor.stepper.fail_at(cursor.index);
    }
    entry.call_method1(intern!(py, "fail"), (status, pickle, cause)).map(drop)
}

fn hold<'a>(argument: &'a Bound<'_, PyAny>) -> PyResult<Held<'a>> {
    Ok(if let Ok(table) = argument.cast_exact::<RouteTable>() {
        let table = table.get().handle();
        let answers = table.answers().as_slice().as_ptr();
        Held::Routes(RoutesRef { answers, routes: TableRef::new(table.words(), table) })
    } else if let Ok(list) = argument.cast_exact::<RuleList>() {
        Held::Rules(list.get().handle())
    } else if let Ok(table) = argument.cast_exact::<FlowTable>() {
        let table = table.get().enter()?;
        Held::Flows(TableRef::new(table.words(), table))
    } else if let Ok(table) = argument.cast_exact::<Connections>() {
        let table = table.get().0.clone();
        let [start, hints] = [table.words(), table.hints()].map(|words| words.as_slice().as_ptr());
        Held::Connections(ConnectionsRef { start, hints, table })
    } else if let Ok(nat) = argument.cast_exact::<Nat>() {
        Held::Nat(TableRef::new(nat.get().0.words(), CompiledNat::new(nat.get().0.clone())))
    } else if let Ok(map) = argument.cast_exact::<KeyMap>() {
        Held::Map(CompiledMap { found: 0, map: &map.get().0 })
    } else if let Ok(limiter) = argument.cast_exact::<Limiter>() {
        Held::Word(ptr::from_ref(&limiter.get().0).expose_provenance())
    } else if let Ok(filter) = argument.cast_exact::<Filter>() {
        Held::Word(ptr::from_ref(&filter.get().0).expose_provenance())
    } else if let Ok(array) = argument.cast_exact::<Array>() {
        Held::Array([array.get().0.as_ptr().expose_provenance(), array.get().0.len()])
    } else if let Ok(header) = argument.cast_exact::<TunnelHeader>() {
        let header = &header.get().0;
        let (bytes, udp) = (header.as_bytes(), header.plain_udp().unwrap_or(0));
        Held::Header(HeaderRef { start: bytes.as_ptr(), len: bytes.len(), udp, header })
    } else {
        Held::Word(argument.extract::<i64>()? as usize)
    })
}
