//! The keys that a batch's packets most likely have, taken without parsing them.

use std::hint::select_unpredictable;

use super::FlowKey;
use super::key::IPV4_KEY;
use crate::Batch;
use crate::memory::Column;
use crate::net::Headers;

/// Up to a batch of packets or keys.
pub trait FlowKeys {
    /// For each of them, the first words of the key that it most likely has, which are all of IPv4's.
    /// Gives how many there are.
    fn guess(&self, columns: &mut [Column; IPV4_KEY]) -> usize;

    /// The key of the one at `index`, if it has one.
    fn key(&self, index: usize) -> Option<FlowKey>;
}

/// So many keys, which the function gives by their index.
impl<F: Fn(usize) -> Option<FlowKey>> FlowKeys for (usize, F) {
    #[inline(always)]
    fn guess(&self, [kinds, ports, sources, destinations]: &mut [Column; IPV4_KEY]) -> usize {
        let len = self.0.min(Batch::CAPACITY);
        for at in 0..len {
            [kinds[at], ports[at], sources[at], destinations[at]] = first_words(self.key(at));
        }
        len
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<FlowKey> {
        self.1(index)
    }
}

#[doc(hidden)]
impl FlowKeys for &Batch {
    fn guess(&self, columns: &mut [Column; IPV4_KEY]) -> usize {
        self.map_heads(
            columns,
            #[inline(always)]
            |head| {
                let kind = select_unpredictable(head.is_plain_ipv4(), 4 << 8 | head.byte(23), 0);
                [kind, head.word(34), head.word(26), head.word(30)]
            },
        );
        let [kinds, ports, sources, destinations] = columns;
        if kinds[..self.len()].iter().fold(4 << 8, |all, kind| all & kind) == 0 {
            for at in 0..self.len() {
                if kinds[at] == 0 {
                    [kinds[at], ports[at], sources[at], destinations[at]] =
                        first_words(self.key(at));
                }
            }
        }
        self.len()
    }

    #[inline(never)]
    fn key(&self, index: usize) -> Option<FlowKey> {
        Headers::new(self.frame(index)).flow_key()
    }
}

#[inline(always)]
fn first_words(key: Option<FlowKey>) -> [u32; IPV4_KEY] {
    key.map_or([0; IPV4_KEY], |key| key.first_words())
}

/// The guesses for up to a batch of keys, as a column for each word.
pub(super) struct Guesses {
    pub(super) words: [Column; IPV4_KEY],
    len: usize,
}

impl Guesses {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { words: [[0; _]; _], len: 0 }
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, items: &impl FlowKeys) {
        self.len = items.guess(&mut self.words);
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len.min(Batch::CAPACITY)
    }

    #[inline(always)]
    pub(super) fn at(&self, index: usize) -> [u32; IPV4_KEY] {
        let [kinds, ports, sources, destinations] = &self.words;
        [kinds[index], ports[index], sources[index], destinations[index]]
    }
}
