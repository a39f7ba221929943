//! Overlapping the cache misses of a batch's look-ups, which a function of one packet would wait
//! for in turn. Nothing here changes an answer, so a wrong guess at a key costs only time.
//!
//! Each table has a pass over the batch that comes before the function. It takes keys from where
//! plain IPv4 has them, without parsing, and does one level or step for all packets before the
//! next. What it leaves is checked against the function's real key.
//!
//! - Routes and flows are prefetched a level at a time.
//! - Connections hash all keys in vectors and pick each one's record by its ports. That leaves a
//!   hint for each packet, which saves the hash and the chain.
//! - Rules ask one group at a time about all keys, without a branch, and leave each key with its
//!   answer.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::guess::{FlowKeys, Guesses};
use super::hash::{bucket_of, buckets_of};
use super::offsets::{connection, record, table};
use super::{FlowKey, Words};
use crate::Batch;
use crate::memory::vectorised;

/// Fewer entries than this stay in the nearest cache, and prefetching them would only cost time.
pub(super) const WORTHWHILE: usize = 1024;

/// Loads the buckets of a flow table for up to a batch of `items`, then the first record of each
/// chain, and then the second. A record lies across cache lines.
#[inline(always)]
pub(super) fn flows(words: &Words, items: impl FlowKeys) {
    with_buckets(
        words,
        items,
        #[inline(always)]
        |_, places| {
            let all = words.as_slice();
            for _ in 0..2 {
                for place in &mut *places {
                    let link = all.get(*place as usize).map_or(0, |link| link.load(Relaxed));
                    let start = table::RECORDS - record::SIZE + link as usize * record::SIZE;
                    words.prefetch(start);
                    words.prefetch(start + record::DST);
                    *place = if link == 0 { u32::MAX } else { (start + record::NEXT) as u32 };
                }
            }
        },
    );
}

/// The same for a connection table. It also gives each item a hint: the link to the record that is
/// most likely its own, or 0.
#[inline(always)]
pub(super) fn connections(words: &Words, items: impl FlowKeys, hints: &[AtomicU32]) {
    with_buckets(
        words,
        items,
        #[inline(always)]
        |keys, places| {
            let all = words.as_slice();
            // The end of a chain is negative.
            let link_at = |place: usize| (all[place].load(Relaxed) as i32).max(0) as usize;
            for place in &mut *places {
                *place = link_at(*place as usize) as u32;
                words.prefetch(*place as usize);
            }
            for ((&first, &ports), hint) in places.iter().zip(&keys.words[1]).zip(hints) {
                let first = first as usize;
                let own = all[first + connection::PORTS].load(Relaxed);
                let is_first = (own == ports) | (own == ports.rotate_left(16)) | (first == 0);
                let link = select_unpredictable(is_first, first, link_at(first + connection::NEXT));
                words.prefetch(link);
                hint.store(link as u32, Relaxed);
            }
        },
    );
}

/// Starts to load the bucket of each item, and calls `next` with their keys and those places.
#[inline(always)]
fn with_buckets(words: &Words, items: impl FlowKeys, next: impl FnOnce(&Guesses, &mut [u32])) {
    if (words.get(table::LEN) as usize) < WORTHWHILE {
        return;
    }
    vectorised(
        #[inline(always)]
        || {
            let (mut keys, mut places) = (Guesses::new(), [0; Batch::CAPACITY]);
            keys.fill(&items);
            buckets_of(words, &keys, &mut places);
            let places = &mut places[..keys.len()];
            if FlowKey::is_ipv6_kind(
                keys.words[0][..keys.len()].iter().fold(0, |all, kind| all | kind),
            ) {
                for (index, place) in places.iter_mut().enumerate() {
                    *place = items.key(index).map_or(*place, |key| bucket_of(words, &key) as u32);
                }
            }
            places.iter().for_each(|&place| words.prefetch(place as usize));
            next(&keys, places);
        },
    );
}
