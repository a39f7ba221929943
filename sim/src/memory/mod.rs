//! The NIC's view of host memory. Every DMA goes through here, and is checked.
#![allow(unsafe_code)]

mod burst;

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

pub use burst::BURST;
use burst::prefetch;

use crate::fault::{Failure, Outcome, violation};

const PAGE: usize = 2 << 20;
const RECENT: usize = 64;

/// What the NIC does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It fetches a descriptor or a frame.
    Read,
    /// It stores one.
    Write,
}

/// An IOMMU, or whatever else stands between the NIC and memory. It is asked anew in each burst.
///
/// # Safety
///
/// The memory that `translate` returns is valid for that access until the call into the NIC that
/// caused it returns.
pub unsafe trait Translate: Send {
    /// The memory from `address` to the end of its page, or `None` if the access is refused.
    fn translate(&mut self, address: u64, access: Access) -> Option<NonNull<[u8]>>;
}

/// Memory that is contiguous both to the NIC and to the host.
#[derive(Clone, Copy)]
struct Window {
    address: u64,
    len: u64,
    host: *mut u8,
}

impl Window {
    const NONE: Self = Self { address: 0, len: 0, host: std::ptr::null_mut() };

    #[inline(always)]
    fn holds(&self, address: u64, len: usize) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset < self.len && len as u64 <= self.len - offset
    }

    /// Where `address` lies in the host's memory, and how many bytes follow it.
    #[inline]
    fn find(&self, address: u64) -> Option<(*mut u8, usize)> {
        let offset = address.wrapping_sub(self.address);
        (offset < self.len)
            .then(|| (self.host.wrapping_add(offset as usize), (self.len - offset) as usize))
    }
}

pub(crate) struct Memory {
    /// The window last used for each 2 MiB of addresses, direct-mapped.
    recent: [Window; RECENT],
    /// Each window, with the start of the mapping that it is part of.
    windows: Vec<(NonNull<u8>, Window)>,
    translate: Option<Box<dyn Translate>>,
    scatter: bool,
    /// The buffers of the burst at hand.
    found: Box<[(*mut u8, usize); BURST]>,
    /// What was written since the last eviction, if that is wanted.
    written: Option<Vec<(*mut u8, usize)>>,
}

// SAFETY: the pointers are to memory that was lent to the NIC, whichever thread runs it.
unsafe impl Send for Memory {}

/// Device addresses for `pages` pages that no mapping of this process has had, so that a stale
/// address, or another NIC's, is always caught. The first mappings straddle a multiple of 4 GiB.
fn fresh_addresses(pages: usize, host: NonNull<u8>) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new((64 << 30) - 4 * PAGE as u64);
    let len = ((pages + 1) * PAGE) as u64;
    loop {
        let start = NEXT.fetch_add(len, Ordering::Relaxed);
        if start.abs_diff(host.addr().get() as u64) > len {
            return start;
        }
    }
}

fn slot_of(address: u64) -> usize {
    address as usize / PAGE % RECENT
}

#[cold]
fn unmapped(address: u64, len: usize) -> Failure {
    violation(format_args!("DMA of {len} bytes at {address:#x} leaves the mapped memory"))
}

impl Memory {
    pub fn new(scatter: bool, evict: bool, translate: Option<Box<dyn Translate>>) -> Self {
        let written = evict.then(Vec::new);
        let (recent, found) =
            ([Window::NONE; RECENT], Box::new([(std::ptr::null_mut(), 0); BURST]));
        Self { recent, windows: Vec::new(), translate, scatter, found, written }
    }

    /// # Safety
    ///
    /// As for [`crate::Nic::map`].
    pub unsafe fn map(&mut self, host: NonNull<u8>, len: usize) -> Vec<u64> {
        let pages = len.div_ceil(PAGE);
        if !self.scatter {
            let start = fresh_addresses(pages, host);
            // SAFETY: the caller's promise.
            unsafe { self.map_at(host, len, start) };
            return (0..pages).map(|page| start + (page * PAGE) as u64).collect();
        }
        // Backwards, with holes between: running off the end of a page never hits another.
        let start = fresh_addresses(3 * pages, host);
        let place = |page: usize| {
            let address = start + (3 * (pages - 1 - page) * PAGE) as u64;
            let len = PAGE.min(len - page * PAGE) as u64;
            let window = Window { address, len, host: host.as_ptr().wrapping_add(page * PAGE) };
            self.windows.push((host, window));
            address
        };
        (0..pages).map(place).collect()
    }

    /// # Safety
    ///
    /// As for [`crate::Nic::map`].
    pub unsafe fn map_at(&mut self, host: NonNull<u8>, len: usize, address: u64) {
        self.windows.push((host, Window { address, len: len as u64, host: host.as_ptr() }));
    }

    pub fn unmap(&mut self, host: NonNull<u8>) {
        self.evict();
        self.windows.retain(|(mapping, _)| *mapping != host);
        self.recent = [Window::NONE; RECENT];
    }

    /// Whether `address` lies in the mapping that starts at `host`.
    pub fn mapping_holds(&self, host: NonNull<u8>, address: u64) -> bool {
        self.windows.iter().any(|(start, window)| *start == host && window.find(address).is_some())
    }

    #[inline]
    fn find(&mut self, address: u64, access: Access) -> Option<(*mut u8, usize)> {
        let slot = slot_of(address);
        self.recent[slot].find(address).or_else(|| self.search(slot, address, access))
    }

    #[cold]
    fn search(&mut self, slot: usize, address: u64, access: Access) -> Option<(*mut u8, usize)> {
        if let Some((_, window)) = self.windows.iter().find(|(_, w)| w.find(address).is_some()) {
            self.recent[slot] = *window;
            return window.find(address);
        }
        let page = self.translate.as_mut()?.translate(address, access)?;
        (!page.is_empty()).then(|| (page.as_ptr().cast(), page.len()))
    }

    /// Splits a range where its pages part, and gives `piece` each host address and subrange.
    fn pieces(
        &mut self,
        address: u64,
        len: usize,
        access: Access,
        mut piece: impl FnMut(&mut Self, *mut u8, std::ops::Range<usize>),
    ) -> Outcome {
        let mut done = 0;
        while done < len {
            let at = address.wrapping_add(done as u64);
            let (host, room) = self.find(at, access).ok_or_else(|| unmapped(address, len))?;
            let end = len.min(done.saturating_add(room));
            piece(self, host, done..end);
            done = end;
        }
        Ok(())
    }

    /// Fails unless the NIC could write the whole range.
    pub fn probe(&mut self, address: u64, len: usize) -> Outcome {
        self.pieces(address, len, Access::Write, |_, _, _| {})
    }

    pub fn append_to(&mut self, frame: &mut Vec<u8>, address: u64, len: usize) -> Outcome {
        self.pieces(address, len, Access::Read, |_, host, range| {
            // SAFETY: the piece is mapped.
            frame.extend_from_slice(unsafe { std::slice::from_raw_parts(host, range.len()) });
        })
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Outcome {
        self.pieces(address, data.len(), Access::Write, |memory, host, range| {
            memory.note_written(host, range.len());
            // SAFETY: the piece is mapped, and a buffer in a ring belongs to the NIC.
            unsafe { host.copy_from(data[range.clone()].as_ptr(), range.len()) };
        })
    }

    #[inline]
    fn note_written(&mut self, host: *mut u8, len: usize) {
        if let Some(written) = &mut self.written {
            written.push((host, len));
        }
    }

    /// An aligned `T` at `address`, and how many of them are contiguous from there: at least one.
    #[inline]
    fn array<T>(&mut self, address: u64, access: Access) -> Outcome<(*mut T, usize)> {
        let size = size_of::<T>();
        match self.find(address, access) {
            Some((host, room)) if room >= size && host.addr().is_multiple_of(size) => {
                Ok((host.cast(), room / size))
            }
            _ => Err(unmapped(address, size)),
        }
    }

    /// Fetches descriptors into the start of `copies`, and returns those that were contiguous.
    /// `next` is what the NIC will do to them then.
    #[inline]
    pub fn descriptors<'a>(
        &mut self,
        address: u64,
        copies: &'a mut [[u64; 2]],
        next: Access,
    ) -> Outcome<&'a [[u64; 2]]> {
        let (host, count) = self.array::<[u64; 2]>(address, Access::Read)?;
        let count = count.min(copies.len());
        (0..count).step_by(4).for_each(|i| prefetch(host.wrapping_add(i).cast(), next));
        for (i, copy) in copies[..count].iter_mut().enumerate() {
            // SAFETY: mapped and aligned.
            *copy = unsafe { host.add(i).read_volatile() }.map(u64::from_le);
        }
        Ok(&copies[..count])
    }

    #[inline]
    pub fn descriptor(&mut self, address: u64) -> Outcome<[u64; 2]> {
        Ok(self.descriptors(address, &mut [[0; 2]], Access::Read)?[0])
    }

    /// Gives `count` descriptors the same write-back. No reader sees the second half of one
    /// without its first, or without the frame.
    #[inline]
    pub fn write_back(&mut self, address: u64, count: usize, halves: [u64; 2]) -> Outcome {
        let (first, contiguous) = self.array::<[u64; 2]>(address, Access::Write)?;
        if contiguous < count {
            return Err(unmapped(address, count * 16));
        }
        self.note_written(first.cast(), count * 16);
        for host in (0..count).map(|i| first.wrapping_add(i)) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: mapped and aligned to 16 bytes; SSE2 is part of x86-64.
            unsafe {
                use std::arch::x86_64::{__m128i, _mm_set_epi64x};
                std::sync::atomic::fence(Ordering::Release);
                let both = _mm_set_epi64x(halves[1] as i64, halves[0] as i64);
                host.cast::<__m128i>().write_volatile(both);
            }
            #[cfg(not(target_arch = "x86_64"))]
            for (i, half) in halves.into_iter().enumerate() {
                // SAFETY: mapped and aligned.
                let word = unsafe { AtomicU64::from_ptr(host.cast::<u64>().add(i)) };
                word.store(half.to_le(), Ordering::Release);
            }
        }
        Ok(())
    }

    /// Stores a word after everything that the NIC has read or written so far.
    #[inline]
    pub fn publish(&mut self, address: u64, word: u32) -> Outcome {
        let (host, _) = self.array::<u32>(address, Access::Write)?;
        self.note_written(host.cast(), 4);
        // SAFETY: mapped and aligned.
        unsafe { AtomicU32::from_ptr(host) }.store(word.to_le(), Ordering::Release);
        Ok(())
    }

    /// Pushes what the NIC has written out of the CPU's caches, if that was asked for.
    pub fn evict(&mut self) {
        let Some(written) = &mut self.written else {
            return;
        };
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every range is mapped, since `unmap` and every step end by emptying the list.
        unsafe {
            use std::arch::x86_64::{_mm_clflush, _mm_mfence};
            for &(host, len) in written.iter() {
                for line in (host.addr() & !63..host.addr() + len).step_by(64) {
                    _mm_clflush(host.with_addr(line.max(host.addr())));
                }
            }
            _mm_mfence();
        }
        written.clear();
    }
}
