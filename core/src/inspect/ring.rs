//! A ring in shared memory, which all workers write and one reader reads. No writer ever waits, and
//! the reader has the rest and the count of what it missed even after the program has died.
//!
//! It holds chunks: a word with the length in bytes, and then those. That word is 0 until the chunk is
//! complete, for the reader clears what it has taken. Neither side can make the other leave the ring.
//! A program that dies within a chunk takes the later ones, of its other workers, with it.
#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, slice};

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};

use crate::driver::kernel::Mapping;
use crate::{Error, Result};

/// 16 MiB.
const WORDS: usize = 1 << 21;
/// The words before those, of which each side writes its own cache line.
const MISSED: usize = 0;
const TAIL: usize = 8;
const HEADER: usize = 16;
const BYTES: usize = 8 * (HEADER + WORDS);

pub(super) struct Ring {
    memory: Mapping,
    /// How many words writers have ever reserved. `TAIL` has how many the reader has taken.
    head: AtomicU64,
}

impl Ring {
    /// The reader makes the file, so that the memory is on its account.
    pub(super) fn create() -> io::Result<OwnedFd> {
        let file =
            rustix::fs::memfd_create("ixy-watch", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, BYTES as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(file)
    }

    pub(super) fn map(file: &OwnedFd) -> Result<Self> {
        if !Mapping::keeps_its_pages(file)
            || !rustix::fs::fstat(file).is_ok_and(|it| it.st_size == BYTES as i64)
        {
            return Err(Error::invalid("the reader is of another version of ixy"));
        }
        Ok(Self { memory: Mapping::new(file, 0, BYTES)?, head: 0.into() })
    }

    /// A forked child does not have the memory.
    fn words(&self) -> Option<&[AtomicU64; HEADER + WORDS]> {
        // SAFETY: in this process the words are mapped as long as `self` lives, and both sides use
        // them only as atomics.
        let all =
            || unsafe { slice::from_raw_parts(self.memory.at(0, HEADER + WORDS), HEADER + WORDS) };
        self.memory.is_ours().then(all)?.first_chunk()
    }

    /// How many more bytes fit.
    pub(super) fn room(&self) -> usize {
        self.words().map_or(0, |words| 8 * free_words(words, self.head.load(Relaxed)))
    }

    /// Adds a chunk that is not empty, or says that there is no room for it.
    pub(super) fn put(&self, chunk: &[u8]) -> bool {
        let (Some(words), len) = (self.words(), 1 + chunk.len().div_ceil(8)) else { return false };
        let reserve = |head| (len <= free_words(words, head)).then_some(head + len as u64);
        let Ok(start) = self.head.fetch_update(Relaxed, Relaxed, reserve) else { return false };
        let ((whole, rest), mut last) = (chunk.as_chunks(), [0; 8]);
        last[..rest.len()].copy_from_slice(rest);
        for (place, bytes) in (start + 1..start + len as u64).zip(whole.iter().chain([&last])) {
            at(words, place).store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        at(words, start).store(chunk.len() as u64, Release);
        true
    }

    /// Has `chunk` be the one at `tail`, or empty if none is complete. `None` if it is damaged.
    pub(super) fn take(&self, tail: &mut u64, chunk: &mut Vec<u8>) -> Option<()> {
        chunk.clear();
        let words = self.words()?;
        let len = Some(at(words, *tail).load(Acquire) as usize).filter(|&len| len < 8 * WORDS)?;
        if len > 0 {
            let end = *tail + 1 + len.div_ceil(8) as u64;
            for word in (*tail + 1..end).map(|place| at(words, place)) {
                chunk.extend_from_slice(&word.load(Relaxed).to_ne_bytes());
                word.store(0, Relaxed);
            }
            chunk.truncate(len);
            at(words, std::mem::replace(tail, end)).store(0, Relaxed);
            words[TAIL].store(end, Release);
        }
        Some(())
    }

    /// Takes all room of a new ring, as other writers might.
    #[cfg(fuzzing)]
    pub(super) fn fill(&self) {
        self.head.store(WORDS as u64, Relaxed);
    }

    pub(super) fn count_missed(&self, events: u64) {
        self.words().inspect(|words| _ = words[MISSED].fetch_add(events, Relaxed));
    }

    pub(super) fn missed(&self) -> u64 {
        self.words().map_or(0, |words| words[MISSED].load(Relaxed))
    }
}

#[inline]
fn at(words: &[AtomicU64; HEADER + WORDS], place: u64) -> &AtomicU64 {
    &words[HEADER + place as usize % WORDS]
}

/// The tail may have passed a `head` that was read before it, and then the reservation fails anyway.
fn free_words(words: &[AtomicU64; HEADER + WORDS], head: u64) -> usize {
    WORDS.saturating_sub(head.saturating_sub(words[TAIL].load(Acquire)) as usize)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn chunks_of_several_writers_arrive_whole_and_in_order_past_the_wrap() {
        let ring = &Ring::map(&Ring::create().unwrap()).unwrap();
        let chunk = |writer: u8, number: usize| vec![writer; 1 + number * 37 % 20_011];
        thread::scope(|scope| {
            for writer in 0..3 {
                scope.spawn(move || {
                    for number in 0..2000 {
                        while !ring.put(&chunk(writer, number)) {
                            thread::yield_now();
                        }
                    }
                });
            }
            let (mut tail, mut taken, mut counts) = (0, Vec::new(), [0; 3]);
            while counts != [2000; 3] {
                ring.take(&mut tail, &mut taken).unwrap();
                if let Some(&writer) = taken.first() {
                    assert!(taken == chunk(writer, counts[usize::from(writer)]));
                    counts[usize::from(writer)] += 1;
                }
            }
            assert!(tail > 2 * WORDS as u64);
        });
    }

    #[test]
    fn file_that_could_shrink_is_refused() {
        let file = rustix::fs::memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap();
        rustix::fs::ftruncate(&file, BYTES as u64).unwrap();
        assert!(Ring::map(&file).is_err());
    }
}
