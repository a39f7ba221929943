//! Connection tracking and NAT, in one table that all workers share.
//!
//! Read `event` for what a packet says and `state` for what follows from it; then `records` for
//! the look-up, which takes no lock, and `tracker` for the changes, which do.

mod ageing;
mod event;
mod eviction;
#[cfg(fuzzing)]
mod fuzzing;
mod nat;
mod ports;
mod records;
mod state;
#[cfg(test)]
mod tests;
mod tracker;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use event::{Event, Side};
pub use nat::{Nat, NatMapping};
use records::LookUp;
use tracker::{Miss, Tracker};

use super::{FlowKeys, Words, prefetch};
use crate::net::{Headers, Layout};
use crate::{Batch, Result};

/// The connections between an inside and an outside. Its clones are one table, for any thread.
///
/// A `side` is where a packet came from: 0 for the inside, and any other number for the outside.
#[derive(Debug)]
pub struct Connections(
    Tracker,
    /// For each packet of the batch that this handle last prefetched, the hint for its look-up.
    Words,
);

impl Clone for Connections {
    fn clone(&self) -> Self {
        Self::of(self.0.clone())
    }
}

impl Connections {
    /// A table for `capacity` connections, which takes all its memory now. It forgets one that has
    /// been idle for `timeout`, or with `None` for as long as the RFCs ask of its state.
    pub fn new(capacity: usize, timeout: Option<Duration>) -> Result<Self> {
        Tracker::new(capacity, timeout, false).map(Self::of)
    }

    fn of(tracker: Tracker) -> Self {
        Self(tracker, Words::zeroed(Batch::CAPACITY).expect("it is small"))
    }

    /// Whether the packet belongs to a connection, or is an ICMP error about one. The connection's
    /// state follows it. A fragment belongs to none: reassemble it first.
    #[inline(always)]
    pub fn follow(&self, headers: &Headers<impl AsRef<[u8]>>, side: usize) -> bool {
        self.follow_by(headers, side, &self.1.as_slice()[headers.index()])
    }

    /// The same with a `hint` from [`prefetch_keys`](Self::prefetch_keys), or 0.
    #[inline(always)]
    #[doc(hidden)]
    pub fn follow_by(
        &self,
        headers: &Headers<impl AsRef<[u8]>>,
        side: usize,
        hint: &AtomicU32,
    ) -> bool {
        let (side, hint) = (Side::of(side), hint.load(Relaxed));
        if let Some(key) = event::ordinary_key(headers) {
            match self.0.records.look_up(&side.outgoing(key), side, event::is_plain(headers), hint)
            {
                LookUp::Steady(_) => return true,
                LookUp::Missing => return false,
                LookUp::Unsettled => {}
            }
        }
        self.track(headers.frame(), headers.layout(), side, false).is_ok()
    }

    /// Opens a connection for a packet that the program has allowed, so that the rest can
    /// [`follow`](Self::follow). False if the table is full of established connections. A packet
    /// that can open none, such as ARP or an ICMP error, changes nothing and gives true.
    #[inline]
    pub fn open(&self, headers: &Headers<impl AsRef<[u8]>>, side: usize) -> bool {
        self.track(headers.frame(), headers.layout(), Side::of(side), true) != Err(Miss::Full)
    }

    /// Starts to load the connections of the packets of `batch`, so that the look-ups that follow
    /// wait for memory together, and not in turn.
    #[inline]
    pub fn prefetch(&self, batch: &Batch) {
        self.prefetch_keys(batch, self.1.as_slice());
    }

    /// The same for up to a batch of any keys, whose `hints` it sets.
    #[inline(always)]
    #[doc(hidden)]
    pub fn prefetch_keys(&self, keys: impl FlowKeys, hints: &[AtomicU32]) {
        prefetch::connections(&self.0.records.words, keys, hints);
    }

    /// How many connections there are. One that has timed out counts for a few seconds more.
    pub fn len(&self) -> usize {
        self.0.counts().len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many there can be.
    pub fn capacity(&self) -> usize {
        self.0.records.capacity()
    }

    /// How many that were not established have had to make room for a new one.
    pub fn evicted(&self) -> u64 {
        self.0.counts().evicted
    }

    /// How often a new one found the table full of established ones.
    pub fn refused(&self) -> u64 {
        self.0.counts().refused
    }

    /// The table's memory, to look up in. It never moves.
    #[doc(hidden)]
    pub fn words(&self) -> Words {
        self.0.records.words.clone()
    }

    /// This handle's hints, by the index of the packet.
    #[doc(hidden)]
    pub fn hints(&self) -> Words {
        self.1.clone()
    }

    #[inline(never)]
    fn track(
        &self,
        frame: &[u8],
        layout: Layout,
        side: Side,
        may_open: bool,
    ) -> std::result::Result<(), Miss> {
        let (key, event) = Event::of(&Headers::with_layout(frame, layout)).ok_or(Miss::Unknown)?;
        self.0.track(&side.outgoing(key), event, side, may_open, None).map(drop)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../../../docs/reference/connections.md")]
struct Manual;
