//! What a route table has looked up ahead for a batch. An answer is given only for its very address,
//! and only while the table is unchanged, so a wrong guess costs only time.
//!
//! Each handle has answers for the destinations of the batch that it last prefetched, with a
//! copy of the table's count of changes. While the two counts are equal, and the next answer is for
//! the address that is asked for, it saves the walk.

use std::net::Ipv6Addr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::offsets::ahead::{
    ADDRESSES, CHANGES, IPV6_CHANGES, IPV6_COUNT, IPV6_ENTRIES, IPV6_NETWORKS, IPV6_NEXT, NEXT,
    SIZE, VALUES,
};
use super::{Words, offsets, trie};
use crate::Batch;
use crate::memory::vectorised;

/// One handle's answers, in the order of each IP version's packets. Compiled Python and JavaScript
/// have twins of [`take`](Self::take) and [`take_ipv6`](Self::take_ipv6).
#[derive(Debug)]
pub(super) struct RouteAnswers(pub(super) Words);

impl RouteAnswers {
    pub(super) fn new() -> Self {
        Self(Words::zeroed(SIZE).expect("it is small"))
    }

    #[inline(always)]
    fn all(&self) -> &[AtomicU32; SIZE] {
        self.0.as_slice().first_chunk().expect("there are so many")
    }

    /// Looks up to a batch of `addresses` up in the trie of `words`.
    pub(super) fn fill(&self, words: &Words, addresses: &[u32]) {
        let (all, mut values) = (self.all(), [0; Batch::CAPACITY]);
        let (Some(&first), values) = (addresses.first(), &mut values[..addresses.len()]) else {
            return;
        };
        let changes = words.as_slice()[offsets::trie::CHANGES].load(Acquire);
        vectorised(
            #[inline(always)]
            || trie::find_each(words, addresses, values, u32::MAX),
        );
        let set = |index: usize, address: u32, value: u32| {
            all[ADDRESSES + index].store(address, Relaxed);
            all[VALUES + index].store(value, Relaxed);
        };
        (0..values.len()).for_each(|index| set(index, addresses[index], values[index]));
        // Those past the batch's end are still right, unless the table has changed.
        if all[CHANGES].load(Relaxed) != changes {
            (values.len()..Batch::CAPACITY).for_each(|index| set(index, first, values[0]));
            all[CHANGES].store(changes, Relaxed);
        }
        all[NEXT].store(0, Relaxed);
    }

    /// The same for IPv6, as far as the first 64 bits lead.
    #[inline(never)]
    pub(super) fn fill_ipv6(&self, words: &Words, addresses: impl Iterator<Item = Ipv6Addr>) {
        let (mut networks, mut entries, mut count) =
            ([0; Batch::CAPACITY], [0; Batch::CAPACITY], 0);
        for address in addresses.take(Batch::CAPACITY) {
            (networks[count], count) = ((address.to_bits() >> 64) as u64, count + 1);
        }
        let (all, changes) = (self.all(), words.as_slice()[offsets::trie::CHANGES].load(Acquire));
        vectorised(
            #[inline(always)]
            || trie::entries_for_64_bits(words, &networks[..count], &mut entries[..count]),
        );
        for index in 0..count {
            all[IPV6_NETWORKS + 2 * index].store(networks[index] as u32, Relaxed);
            all[IPV6_NETWORKS + 2 * index + 1].store((networks[index] >> 32) as u32, Relaxed);
            all[IPV6_ENTRIES + index].store(entries[index], Relaxed);
        }
        all[IPV6_CHANGES].store(changes, Relaxed);
        all[IPV6_COUNT].store(count as u32, Relaxed);
        all[IPV6_NEXT].store(0, Relaxed);
    }

    /// Forgets them all: no table has an even count of changes.
    pub(super) fn clear(&self) {
        self.all()[CHANGES].store(0, Relaxed);
        self.all()[IPV6_CHANGES].store(0, Relaxed);
    }

    /// What the trie of `words` has for `address`, if the next answer is for that.
    #[inline(always)]
    pub(super) fn take(&self, words: &Words, address: u32) -> Option<Option<u32>> {
        let all = self.all();
        let next = all[NEXT].load(Relaxed) as usize % Batch::CAPACITY;
        if all[ADDRESSES + next].load(Relaxed) != address
            || all[CHANGES].load(Relaxed) != words.get(offsets::trie::CHANGES)
        {
            return None;
        }
        all[NEXT].store(next as u32 + 1, Relaxed);
        Some(Some(all[VALUES + next].load(Relaxed)).filter(|&value| value != u32::MAX))
    }

    /// The same for IPv6. An address near a route of more than 64 bits has none.
    #[inline(always)]
    pub(super) fn take_ipv6(&self, words: &Words, address: u128) -> Option<Option<u32>> {
        let get = |index: usize| self.all()[index].load(Relaxed);
        let next = get(IPV6_NEXT) as usize;
        if next >= (get(IPV6_COUNT) as usize).min(Batch::CAPACITY)
            || get(IPV6_NETWORKS + 2 * next) != (address >> 64) as u32
            || get(IPV6_NETWORKS + 2 * next + 1) != (address >> 96) as u32
            || get(IPV6_CHANGES) != words.get(offsets::trie::CHANGES)
        {
            return None;
        }
        self.all()[IPV6_NEXT].store(next as u32 + 1, Relaxed);
        let entry = get(IPV6_ENTRIES + next);
        trie::node_of(entry).is_none().then(|| trie::value_of(entry))
    }
}
