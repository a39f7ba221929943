//! Many buffers at a time, where they lie. These loops are not inlined, since among their callers'
//! variables they would run out of registers.

use super::{Access, Memory, Window, slot_of};
use crate::fault::Outcome;

/// The most descriptors that are handled together. Doing each stage for all of them before the
/// next lets their cache misses overlap, as a NIC's fetches do.
pub const BURST: usize = 256;
/// How many buffers are on their way into the cache while one is worked on.
const AHEAD: usize = 24;

#[inline]
pub fn prefetch(line: *mut u8, access: Access) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and cannot fault.
    unsafe {
        use std::arch::asm;
        match access {
            Access::Read => asm!("prefetcht0 [{}]", in(reg) line.addr(), options(nomem, nostack)),
            Access::Write => asm!("prefetchw [{}]", in(reg) line.addr(), options(nomem, nostack)),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (line, access);
}

/// Fetches for writing even what is only read: a sent buffer is the next to be received into, and
/// would otherwise cross between the cores twice.
#[inline(always)]
fn fetching_ahead(buffers: &[(*mut u8, usize)]) -> impl Iterator<Item = (*mut u8, usize)> {
    buffers.iter().enumerate().map(|(n, &buffer)| {
        if let Some(&(later, _)) = buffers.get(n + AHEAD) {
            prefetch(later, Access::Write);
        }
        buffer
    })
}

impl Memory {
    /// Finds buffers, given as address and length, for as long as they are contiguous to the
    /// host, and starts to fetch the first. Returns how many it has put in `found`.
    #[inline(never)]
    fn find_all(&mut self, buffers: impl Iterator<Item = (u64, usize)>, access: Access) -> usize {
        let (mut count, mut last) = (0, Window::NONE);
        for (address, len) in buffers {
            if !last.holds(address, len) {
                last = self.window_at(address, access);
                if !last.holds(address, len) {
                    break;
                }
            }
            let Some(found) = self.found.get_mut(count) else { break };
            *found = (last.host.wrapping_add((address - last.address) as usize), len);
            count += 1;
        }
        self.found[..count.min(AHEAD)].iter().for_each(|&(host, _)| prefetch(host, Access::Write));
        count
    }

    /// A window that has `address`, or an empty one.
    #[inline]
    fn window_at(&mut self, address: u64, access: Access) -> Window {
        let recent = self.recent[slot_of(address)];
        if recent.holds(address, 1) {
            return recent;
        }
        let from_here = |(host, len): (*mut u8, usize)| Window { address, len: len as u64, host };
        self.find(address, access).map_or(Window::NONE, from_here)
    }

    /// Shows buffers to `read` where they lie, until that declines one or one is not contiguous.
    /// Returns how many it took.
    #[inline(never)]
    pub fn read_each(
        &mut self,
        buffers: impl Iterator<Item = (u64, usize)>,
        mut read: impl FnMut(&[u8]) -> Outcome<bool>,
    ) -> Outcome<usize> {
        let count = self.find_all(buffers, Access::Read);
        for (taken, (host, len)) in fetching_ahead(&self.found[..count]).enumerate() {
            // SAFETY: the range is mapped, and stays so while `self` is borrowed.
            if !read(unsafe { std::slice::from_raw_parts(host, len) })? {
                return Ok(taken);
            }
        }
        Ok(count)
    }

    /// Has `fill` write `len` bytes at each address, until one does not have `room` contiguous
    /// bytes. Returns how many were filled.
    #[inline(never)]
    pub fn fill_each(
        &mut self,
        addresses: impl Iterator<Item = u64>,
        len: usize,
        room: usize,
        mut fill: impl FnMut(&mut [u8]),
    ) -> usize {
        let room = room.max(len);
        let buffers = addresses.map(move |address| (address, room));
        let count = self.find_all(buffers, Access::Write);
        for (host, _) in fetching_ahead(&self.found[..count]) {
            // SAFETY: as in `read_each`; a buffer in a ring belongs to the NIC.
            fill(unsafe { std::slice::from_raw_parts_mut(host, len) });
        }
        if let Some(written) = &mut self.written {
            written.extend(self.found[..count].iter().map(|&(host, _)| (host, len)));
        }
        count
    }
}
