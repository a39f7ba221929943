//! A hash table of flows, with chains.
//!
//! `offsets::table` names its first words and `offsets::record` those of a record. A link is an ID
//! plus 1, or 0 for none, and counters have their low word first.
//!
//! ```text
//! bucket:  words[words[BUCKETS] + (hash >> words[BUCKET_SHIFT])], a link
//! count:   record[IDLE] = 0, and add to the counters
//! add:     if LEN == CAPACITY, count a refusal. Else take the record that FREE links to (FREE =
//!          its link), or failing that the ID USED++. Write the key and the tag, zero the rest,
//!          put it at the head of its bucket, and LEN++
//! ```

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::ageing::Sweep;
use super::hash::{bucket_of, place_buckets};
use super::key::{IPV4_KEY, KEY, KIND};
use super::offsets::record::{self, BYTES, IDLE, NEXT, PACKETS, VALUES};
use super::offsets::table::*;
use super::{FlowKey, FlowKeys, Words, prefetch};
use crate::error::warning;
use crate::named::{Fill, Gauge, listed};
use crate::{Batch, Error, Result};

/// One worker's flows: up to a fixed number, each with counters and four values of the program's.
#[derive(Debug)]
pub struct FlowTable {
    words: Words,
    timeout: u32,
    /// Changes take `&self`, so that flows can be held meanwhile. This cell also keeps them to one
    /// thread at a time.
    pub(super) sweep: Cell<Sweep>,
    _gauge: Arc<FlowGauge>,
}

/// The table's words, for another thread to read its counts.
#[derive(Debug)]
struct FlowGauge(Words);

impl Gauge for FlowGauge {
    fn fill(&self) -> Fill {
        let [entries, capacity] = [LEN, CAPACITY].map(|word| self.0.get(word) as usize);
        let refused = load_wide(&self.0.as_slice()[REFUSED..]);
        Fill { kind: "flows", entries, capacity: Some(capacity), refused }
    }
}

/// A flow of a [`FlowTable`]. Once it is gone and a new flow has its ID, every use of it but
/// [`id`](Self::id) panics.
#[derive(Clone, Copy, Debug)]
pub struct Flow<'a> {
    id: u32,
    tag: u32,
    record: &'a [AtomicU32; record::SIZE],
}

impl FlowTable {
    /// The greatest capacity.
    pub const MAX_CAPACITY: usize = 1 << 24;
    /// The longest timeout: 24 days.
    pub const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 86400);

    /// A table for `capacity` flows, of which [`age`](Self::age) and [`expire`](Self::expire)
    /// remove those idle for `timeout`. It takes all its memory now, under 100 bytes a flow.
    pub fn new(capacity: usize, timeout: Duration) -> Result<Self> {
        if !(1..=Self::MAX_CAPACITY).contains(&capacity) {
            let max = Self::MAX_CAPACITY;
            return Err(Error::invalid(format!(
                "a flow table holds 1 to {max} flows, not {capacity}"
            )));
        }
        if timeout > Self::MAX_TIMEOUT {
            return Err(Error::invalid(format!(
                "a flow's timeout is at most 24 days, not {timeout:?}"
            )));
        }
        let (start, buckets) =
            (RECORDS + capacity * record::SIZE, 2 * capacity.next_power_of_two());
        let words = Words::zeroed(start + buckets)?;
        words.set(CAPACITY, capacity as u32);
        place_buckets(&words, start, buckets);
        let _gauge = listed(FlowGauge(words.clone()));
        Ok(Self { words, timeout: timeout.as_millis() as u32, sweep: Cell::default(), _gauge })
    }

    /// The flow of `key`.
    #[inline(always)]
    pub fn get(&self, key: &FlowKey) -> Option<Flow<'_>> {
        let mut link = self.words.get(self.bucket(key));
        loop {
            let flow = self.record(link.checked_sub(1)?)?;
            if flow.has(key) {
                return Some(flow);
            }
            link = flow.word(NEXT);
        }
    }

    /// The flow of `key`, which is added if it is new. If the table is full, that is
    /// [`refused`](Self::refused).
    #[inline(always)]
    pub fn insert(&self, key: &FlowKey) -> Option<Flow<'_>> {
        self.get(key).or_else(|| self.add(*key))
    }

    /// Starts to load the flows of the packets of `batch`, in either direction, so that the look-ups
    /// that follow wait for memory together, and not in turn.
    #[inline]
    pub fn prefetch(&self, batch: &Batch) {
        prefetch::flows(&self.words, batch);
    }

    /// The same for up to a batch of any keys.
    #[inline(always)]
    #[doc(hidden)]
    pub fn prefetch_keys(&self, keys: impl FlowKeys) {
        prefetch::flows(&self.words, keys);
    }

    /// The flow of this [`id`](Flow::id).
    #[inline(always)]
    pub fn flow(&self, id: u32) -> Option<Flow<'_>> {
        self.record(id).filter(|flow| id < self.words.get(USED) && flow.tag & KIND != 0)
    }

    /// All flows, by ID.
    pub fn iter(&self) -> impl Iterator<Item = Flow<'_>> {
        (0..self.words.get(USED)).filter_map(|id| self.flow(id))
    }

    /// Removes the flow of `key`, and says whether there was one.
    pub fn remove(&self, key: &FlowKey) -> bool {
        let Some(flow) = self.get(key) else { return false };
        let mut before = self.bucket(key);
        while self.words.get(before) != flow.id + 1 {
            before = RECORDS + (self.words.get(before) as usize - 1) * record::SIZE + NEXT;
        }
        self.words.set(before, flow.word(NEXT));
        flow.set_word(record::KEY, flow.tag & !KIND);
        flow.set_word(NEXT, self.words.get(FREE));
        self.words.set(FREE, flow.id + 1);
        self.words.set(LEN, self.words.get(LEN) - 1);
        true
    }

    /// Removes the flows that have not been [counted](Flow::count) for the timeout, each after
    /// showing it to `last_look`, and says how many. Call it from a timer, with the time since any
    /// fixed moment. A flow goes at most two of the timer's periods late, and never early.
    ///
    /// It visits every flow, and no packet moves meanwhile. Under traffic, use [`age`](Self::age).
    pub fn expire(&self, now: Duration, mut last_look: impl FnMut(Flow<'_>)) -> usize {
        // 0 is taken, and stamps that are all odd differ as their times do.
        let (now, mut removed) = (now.as_millis() as u32 | 1, 0);
        for flow in self.iter() {
            if flow.word(IDLE) == 0 {
                flow.set_word(IDLE, now);
            } else if now.wrapping_sub(flow.word(IDLE)) as i32 >= self.timeout as i32 {
                let key = flow.key();
                last_look(flow);
                removed += usize::from(self.remove(&key));
            }
        }
        removed
    }

    /// How many flows there are.
    pub fn len(&self) -> usize {
        self.words.get(LEN) as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many there can be.
    pub fn capacity(&self) -> usize {
        self.words.get(CAPACITY) as usize
    }

    /// How often a new flow found the table full.
    pub fn refused(&self) -> u64 {
        load_wide(&self.words.as_slice()[REFUSED..])
    }

    /// The table's memory, to read and change. It never moves.
    #[doc(hidden)]
    pub fn words(&self) -> Words {
        self.words.clone()
    }

    /// Counts a new flow that found the table full, and warns of the first.
    #[cold]
    #[doc(hidden)]
    pub fn refuse(&self) {
        if self.refused() == 0 {
            warning!(
                "a flow table is full with {} flows, and refuses new ones\n  \
                 give it a larger capacity, or expire its idle flows sooner",
                self.capacity()
            );
        }
        add_wide(&self.words.as_slice()[REFUSED..], 1);
    }

    /// How many IDs have ever been given out.
    pub(super) fn used(&self) -> u32 {
        self.words.get(USED)
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout.into())
    }

    #[inline(never)]
    fn add(&self, key: FlowKey) -> Option<Flow<'_>> {
        let (words, bucket) = (&self.words, self.bucket(&key));
        if self.len() == self.capacity() {
            self.refuse();
            return None;
        }
        let mut flow = self.record(words.get(FREE).checked_sub(1).unwrap_or(words.get(USED)))?;
        match words.get(FREE) {
            0 => words.set(USED, flow.id + 1),
            _ => words.set(FREE, flow.word(NEXT)),
        }
        (0..record::KEY).for_each(|index| flow.set_word(index, 0));
        (1..KEY).for_each(|index| flow.set_word(record::KEY + index, key.0[index]));
        flow.tag = flow.tag.wrapping_add(KIND + 1) | key.kind();
        flow.set_word(record::KEY, flow.tag);
        flow.set_word(NEXT, words.get(bucket));
        words.set(bucket, flow.id + 1);
        words.set(LEN, words.get(LEN) + 1);
        Some(flow)
    }

    #[inline(always)]
    fn bucket(&self, key: &FlowKey) -> usize {
        bucket_of(&self.words, key)
    }

    #[inline(always)]
    fn record(&self, id: u32) -> Option<Flow<'_>> {
        let start = RECORDS + id as usize * record::SIZE;
        let record: &[_; record::SIZE] =
            self.words.as_slice().get(start..start + record::SIZE)?.first_chunk()?;
        Some(Flow { id, tag: record[record::KEY].load(Relaxed), record })
    }
}

impl Flow<'_> {
    /// Its number, below the table's capacity. Another flow may get it once this one is gone.
    #[inline(always)]
    pub fn id(self) -> u32 {
        self.id
    }

    /// What tells it from the other flows that have had or will have its ID.
    #[inline(always)]
    #[doc(hidden)]
    pub fn tag(self) -> u32 {
        self.tag
    }

    /// Its key.
    #[inline(always)]
    pub fn key(self) -> FlowKey {
        self.check();
        let word =
            |index| if index == 0 { self.tag & KIND } else { self.word(record::KEY + index) };
        FlowKey(std::array::from_fn(word))
    }

    /// Counts a packet of `bytes`, which keeps the flow from expiring.
    #[inline(always)]
    pub fn count(self, bytes: usize) {
        self.check();
        self.set_word(IDLE, 0);
        add_wide(&self.record[PACKETS..], 1);
        add_wide(&self.record[BYTES..], bytes as u32);
    }

    /// How many packets were counted.
    pub fn packets(self) -> u64 {
        self.check();
        load_wide(&self.record[PACKETS..])
    }

    /// How many bytes.
    pub fn bytes(self) -> u64 {
        self.check();
        load_wide(&self.record[BYTES..])
    }

    /// The program's own values, 0 at first.
    #[inline(always)]
    pub fn values(self) -> [u32; 4] {
        self.check();
        std::array::from_fn(|index| self.word(VALUES + index))
    }

    /// Sets them.
    #[inline(always)]
    pub fn set_values(self, values: [u32; 4]) {
        self.check();
        for (index, &value) in values.iter().enumerate() {
            self.set_word(VALUES + index, value);
        }
    }

    /// Whether it has been idle for `timeout`, since the call that first found it so.
    #[inline(always)]
    pub(super) fn has_idled(self, now: Duration, timeout: Duration) -> bool {
        let now = now.as_millis() as u32 | 1;
        let idle = now.wrapping_sub(self.word(IDLE)) as i32;
        // A stamp from the future is of an earlier run's clock.
        if self.word(IDLE) == 0 || idle < 0 {
            self.set_word(IDLE, now);
            return false;
        }
        // The two stamps and the timeout are each rounded by up to a millisecond.
        idle > timeout.as_millis() as i32 + 2
    }

    #[inline(always)]
    fn check(self) {
        #[cold]
        fn check_id(now: u32, tag: u32) {
            assert!(
                now ^ tag <= KIND,
                "the flow has expired or was removed, and another has its ID"
            );
        }
        let now = self.word(record::KEY);
        if now != self.tag {
            check_id(now, self.tag);
        }
    }

    #[inline(always)]
    fn has(self, key: &FlowKey) -> bool {
        let same = |index| self.word(record::KEY + index) == key.0[index];
        (1..IPV4_KEY).all(same)
            && self.tag & KIND == key.kind()
            && (!key.is_ipv6() || (IPV4_KEY..KEY).all(same))
    }

    #[inline(always)]
    fn word(self, index: usize) -> u32 {
        self.record[index].load(Relaxed)
    }

    #[inline(always)]
    fn set_word(self, index: usize, value: u32) {
        self.record[index].store(value, Relaxed);
    }
}

/// A counter is two words, the low one first.
fn load_wide(words: &[AtomicU32]) -> u64 {
    u64::from(words[1].load(Relaxed)) << 32 | u64::from(words[0].load(Relaxed))
}

#[inline(always)]
fn add_wide(words: &[AtomicU32], amount: u32) {
    let (low, carry) = words[0].load(Relaxed).overflowing_add(amount);
    words[0].store(low, Relaxed);
    if carry {
        words[1].store(words[1].load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// A key of IPv4 or IPv6 with these pairs of bits flipped, as far as `choice` picks them.
    fn flipped(version: u32, flips: &[&[(usize, u32)]], choice: usize) -> FlowKey {
        let mut words = [version << 8 | 17, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        for (_, flip) in flips.iter().enumerate().filter(|(index, _)| choice >> index & 1 != 0) {
            flip.iter().for_each(|&(word, bits)| words[word] ^= bits);
        }
        FlowKey(words)
    }

    #[test]
    fn structured_keys_spread_over_the_buckets() {
        let (top, middle) = (1 << 31, 1 << 15);
        let neighbours: Vec<_> = (1..9).map(|at| [(at, top), (at + 1, top | 1 << 16)]).collect();
        let single: Vec<_> = (1..10).flat_map(|at| [[(at, top)], [(at, middle)]]).collect();
        let both_ends: Vec<_> = (20..32).map(|bit| [(2, 1 << bit), (3, 1 << bit)]).collect();
        let family = |version, flips: Vec<&[(usize, u32)]>| -> Vec<_> {
            (0..1 << flips.len()).map(|choice| flipped(version, &flips, choice)).collect()
        };
        let counting = |key: fn(u32) -> [u32; 3]| -> Vec<_> {
            let words = |[ports, src, dst]: [u32; 3]| [0x406, ports, src, dst, 0, 0, 0, 0, 0, 0];
            (0..4096).map(|number| FlowKey(words(key(number)))).collect()
        };
        for keys in [
            family(6, neighbours.iter().map(|it| &it[..]).collect()),
            family(6, single[..12].iter().map(|it| &it[..]).collect()),
            family(4, both_ends.iter().map(|it| &it[..]).collect()),
            counting(|number| [80, number, 0x0a00_0000 - number]),
            counting(|number| [number << 16 | (5000 - number), 1, 2]),
            counting(|number| [number << 16, 9000 - number, 2]),
        ] {
            let (table, mut chains) =
                (FlowTable::new(65536, Duration::ZERO).unwrap(), HashMap::new());
            for key in &keys {
                assert_eq!(table.bucket(key), table.bucket(&key.reversed()));
                *chains.entry(table.bucket(key)).or_insert(0) += 1;
            }
            // Nearly always it is 4 or less; the margin is for the rare secret that suits a family.
            let longest = chains.into_values().max().unwrap();
            assert!(longest <= 64, "a chain of {longest} from {:?}", keys[1]);
        }
    }
}
