//! What a rule list has looked up ahead for a batch. An answer is given only for its very key, so
//! a wrong guess at one costs only time.
//!
//! For JavaScript the core looks up a whole batch, and leaves five words for each packet: a key of
//! IPv4, and its value or -1. An answer holds for that key, whichever packet has it, until the
//! list's word 0 says that it has moved.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Words;
use super::classifier::Classifier;
use super::guess::{FlowKeys, Guesses};
use super::key::IPV4_KEY;
use super::offsets::answer::{SIZE, VALUE};
use crate::Batch;
use crate::memory::vectorised;

/// After so many keys of a batch that have no answer, the rest are not searched for.
const MAX_MISSES: usize = 16;

/// One handle's answers, in the order of the packets.
#[derive(Debug, Default)]
pub(super) struct RuleAnswers {
    /// JavaScript reads them too. They are made at the first use.
    words: Option<Words>,
    len: usize,
    /// The one after that which was last given.
    next: usize,
    misses: usize,
}

impl RuleAnswers {
    pub(super) fn words(&mut self) -> &Words {
        self.words
            .get_or_insert_with(|| Words::zeroed(Batch::CAPACITY * SIZE).expect("it is small"))
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, rules: &Classifier<IPV4_KEY>, items: impl FlowKeys) {
        let all = &self.words().as_slice().as_chunks::<SIZE>().0[..Batch::CAPACITY];
        let len = vectorised(
            #[inline(always)]
            || {
                let mut keys = Guesses::new();
                keys.fill(&items);
                rules.find_each(
                    &keys,
                    #[inline(always)]
                    |index, key, value| {
                        all[index]
                            .iter()
                            .zip(key)
                            .for_each(|(place, word)| place.store(word, Relaxed));
                        all[index][VALUE].store(value, Relaxed);
                    },
                );
                keys.len()
            },
        );
        (self.len, self.next, self.misses) = (len, 0, 0);
    }

    /// The value for the `key` of a packet that comes after the last one that was asked for.
    #[inline(always)]
    pub(super) fn take(&mut self, key: [u32; IPV4_KEY]) -> Option<u32> {
        let all =
            self.words.as_ref()?.as_slice().get(..Batch::CAPACITY * SIZE)?.as_chunks::<SIZE>().0;
        let is_its = |answer: &[AtomicU32; SIZE]| {
            (0..IPV4_KEY).all(|word| answer[word].load(Relaxed) == key[word])
        };
        for index in self.next..self.len {
            let answer = all.get(index)?;
            if is_its(answer) {
                self.next = index + 1;
                return Some(answer[VALUE].load(Relaxed));
            }
        }
        // Keys that were not guessed must not each cost a search through all.
        self.misses += 1;
        if self.misses > MAX_MISSES {
            self.len = 0;
        }
        None
    }

    /// Forgets them all.
    pub(super) fn clear(&mut self) {
        let all = self.words.iter().flat_map(Words::as_slice);
        all.for_each(|word| word.store(0, Relaxed));
        self.len = 0;
    }
}
