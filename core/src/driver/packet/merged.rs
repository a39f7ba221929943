//! A frame that stands for several, because its sender (TSO) or the kernel (GRO) merged them; or
//! one that is longer than any packet, as on a loopback interface.

use std::os::fd::OwnedFd;

use rustix::net::{RecvFlags, recv};

use super::ring::OFFLOAD_HEADER;
use crate::driver::kernel::offload::{self, Headers, TCP, UDP};

/// The kernel merges up to 64 KiB, or with BIG TCP up to 512. Only the pages in use cost memory.
const LONGEST: usize = 512 << 10;
/// The most bytes that a packet can have.
pub(super) const LONGEST_PACKET: usize = u16::MAX as usize;

/// What the kernel left to the NIC: a `virtio_net_hdr`.
#[derive(Clone, Copy)]
pub(super) struct Offloads {
    /// Where an unfinished checksum starts, and where it goes from there.
    pub(super) checksum: Option<(usize, usize)>,
    kind: u8,
    has_classic_ecn: bool,
    segment_size: usize,
}

impl Offloads {
    const NEEDS_CHECKSUM: u8 = 1;
    const TCP_V4: u8 = 1;
    const TCP_V6: u8 = 4;
    const UDP: u8 = 5;
    const ECN: u8 = 0x80;

    #[inline]
    pub(super) fn parse(header: &[u8; OFFLOAD_HEADER]) -> Self {
        let word = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
        Self {
            checksum: (header[0] & Self::NEEDS_CHECKSUM != 0).then(|| (word(6), word(8))),
            kind: header[1] & !Self::ECN,
            has_classic_ecn: header[1] & Self::ECN != 0,
            segment_size: word(4),
        }
    }

    #[inline]
    pub(super) fn is_merged(self) -> bool {
        self.kind != 0
    }

    /// For a frame whose link header of `old` bytes has become one of `new`.
    pub(super) fn relinked(self, old: usize, new: usize) -> Self {
        let checksum = self.checksum.map(|(start, at)| ((start + new).saturating_sub(old), at));
        Self { checksum, ..self }
    }

    fn protocol(self) -> Option<u8> {
        match self.kind {
            Self::TCP_V4 | Self::TCP_V6 => Some(TCP),
            Self::UDP => Some(UDP),
            _ => None,
        }
    }
}

/// Holds one merged frame, and hands out the frames that a wire would have carried.
pub(super) struct Merged {
    /// The frame starts at `OFFLOAD_HEADER`, as the socket delivers it.
    bytes: Box<[u8]>,
    len: usize,
    /// `None` once all have been handed out.
    headers: Option<Headers>,
    segment_size: usize,
    next: usize,
}

impl Merged {
    pub(super) fn new() -> Self {
        let bytes = vec![0; OFFLOAD_HEADER + LONGEST].into();
        Self { bytes, len: 0, headers: None, segment_size: 1, next: 0 }
    }

    /// Takes a frame that did fit its slot.
    pub(super) fn load(&mut self, frame: &[u8]) {
        self.len = frame.len();
        self.bytes[OFFLOAD_HEADER..][..frame.len().min(LONGEST)]
            .copy_from_slice(&frame[..frame.len().min(LONGEST)]);
    }

    /// Takes the oldest of the frames that were too long for their slots.
    pub(super) fn load_from(&mut self, socket: &OwnedFd) {
        let mut read = || recv(socket, &mut self.bytes[..], RecvFlags::TRUNC);
        // After the interface was down, the first call reports that instead.
        let read = read().or_else(|_| read());
        self.len = read.map_or(0, |(_, len)| len.saturating_sub(OFFLOAD_HEADER));
    }

    /// Puts `header` in the place of the first `old` bytes of the loaded frame.
    pub(super) fn relink(&mut self, old: usize, header: &[u8]) {
        let (frame, len) = (&mut self.bytes[OFFLOAD_HEADER..], std::mem::take(&mut self.len));
        if old <= len && len + header.len() <= LONGEST {
            frame.copy_within(old..len, header.len());
            frame[..header.len()].copy_from_slice(header);
            self.len = len - old + header.len();
        }
    }

    /// Prepares to cut the loaded frame into frames of at most `longest` bytes. If that cannot be
    /// done, there is nothing to hand out. With `may_shorten`, TCP's segments may be shorter than
    /// their sender made them.
    pub(super) fn start(&mut self, offloads: Offloads, longest: usize, may_shorten: bool) {
        (self.headers, self.next) = (None, 0);
        let Some(frame) = self.bytes[OFFLOAD_HEADER..].get_mut(..self.len) else { return };
        let removed = if offloads.is_merged() { offload::remove_jumbo_option(frame) } else { 0 };
        self.len -= removed;
        let transport = offloads.checksum.map(|(start, _)| start.saturating_sub(removed));
        let Some(mut headers) = Headers::of(&frame[..self.len], transport) else { return };
        headers.has_classic_ecn = offloads.has_classic_ecn;

        let room = longest.saturating_sub(headers.payload);
        let (protocol, size) = match offloads.is_merged() {
            true => (offloads.protocol(), offloads.segment_size),
            false => (Some(TCP), self.len),
        };
        self.segment_size =
            if may_shorten && protocol == Some(TCP) { size.min(room) } else { size };
        if protocol == Some(headers.protocol()) && (1..=room).contains(&self.segment_size) {
            self.headers = Some(headers);
        }
    }

    /// The loaded frame, if all of it is there.
    pub(super) fn frame(&mut self) -> Option<&mut [u8]> {
        self.bytes[OFFLOAD_HEADER..].get_mut(..self.len).filter(|frame| !frame.is_empty())
    }

    /// How many frames have yet to be handed out.
    #[inline]
    pub(super) fn left(&self) -> usize {
        let count = |headers: Headers| (self.len - headers.payload).div_ceil(self.segment_size);
        self.headers.map_or(0, |headers| count(headers).max(1) - self.next)
    }

    /// Writes the next frame to `buffer`, and says how long it is.
    #[inline]
    pub(super) fn cut(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let headers = self.headers?;
        let (front, payload) = self.bytes[OFFLOAD_HEADER..][..self.len].split_at(headers.payload);
        let start = self.next * self.segment_size;
        let part = start..payload.len().min(start + self.segment_size);
        let segment = &mut buffer[..front.len() + part.len()];
        segment[..front.len()].copy_from_slice(front);
        segment[front.len()..].copy_from_slice(&payload[part.clone()]);
        self.headers.take_if(|_| part.end == payload.len());
        headers.fit(segment, self.next, part, payload.len());
        self.next += 1;
        Some(segment.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{Builder, ipv4, tcp};

    #[test]
    fn cwr_stays_in_every_segment_unless_the_kernel_asks_for_classic_ecn() {
        const FLAGS: usize = 47;
        const CWR: u8 = 0x80;
        let headers = Builder::new().with(ipv4::DST, [10, 0, 0, 1].into()).with(tcp::DPORT, 80);
        let mut frame = headers.to_vec(&[0; 300]).unwrap();
        frame[FLAGS] = CWR;
        for (ecn, expected) in [(Offloads::ECN, [CWR, 0, 0]), (0, [CWR; 3])] {
            let header = [1, Offloads::TCP_V4 | ecn, 0, 0, 100, 0, 34, 0, 16, 0];
            let (mut merged, mut segment) = (Merged::new(), [0; 200]);
            merged.load(&frame);
            merged.start(Offloads::parse(&header), segment.len(), false);
            let flags = [(); 3].map(|()| merged.cut(&mut segment).map(|_| segment[FLAGS]));
            assert_eq!(flags, expected.map(Some));
        }
    }
}
