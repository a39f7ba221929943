//! Makes numbered frames.

use super::{FILLERS, FLOW_BITS, MAGIC, MAX_FLOWS, MAX_SIZE, MIN_SIZE};
use super::{filler, filler_index, label, ledger, seal};
use crate::Error;
use crate::headers::{CRC_LEN, MIN_FRAME, UDP, checksum, put16, sum};

const SOURCE_MAC: [u8; 6] = [0x02, 0, 0, 0, 0xFF, 0xFE];
const FIRST_SOURCE: u32 = u32::from_be_bytes([10, 0, 0, 1]);
const FIRST_DESTINATION: u32 = u32::from_be_bytes([10, 128, 0, 1]);
const FIRST_SOURCE_PORT: u16 = 49152;
const DISCARD_PORT: u16 = 9;

/// What tells a flow's frames from the others'.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    /// The IPv4 source.
    pub source: u32,
    /// The IPv4 destination.
    pub destination: u32,
    /// The UDP source port.
    pub port: u16,
}

/// Writes the frames of one stream, in order.
pub struct Writer {
    /// The first bytes of every frame, with zeros where they differ.
    template: [u8; MIN_FRAME],
    len: usize,
    stream: u16,
    flows: u32,
    flow: u32,
    number: u64,
    label: u64,
    /// The checksums' sums over the template.
    ip_sum: u64,
    udp_sum: u64,
    filler_sums: [u16; FILLERS],
}

impl Writer {
    /// A stream of frames of `size` bytes, CRC included, to the address `destination`.
    ///
    /// Flow *n* comes from 10.0.0.1 + *n* and goes to UDP port 9 of a host in 10.128.0.0/11.
    pub fn new(size: usize, flows: u32, destination: [u8; 6]) -> Result<Self, Error> {
        if !(MIN_SIZE..=MAX_SIZE).contains(&size) {
            return Err(Error::Size(size));
        }
        if !(1..=MAX_FLOWS).contains(&flows) {
            return Err(Error::Flows(flows));
        }
        let (len, stream) = (size - CRC_LEN, ledger::open(flows));
        let udp_len = len as u16 - 34;
        let mut template = [0; MIN_FRAME];
        template[..6].copy_from_slice(&destination);
        template[6..12].copy_from_slice(&SOURCE_MAC);
        template[12..15].copy_from_slice(&[0x08, 0x00, 0x45]);
        put16(&mut template, 16, udp_len + 20);
        template[22..24].copy_from_slice(&[64, UDP]);
        put16(&mut template, 36, DISCARD_PORT);
        put16(&mut template, 38, udp_len);
        template[42..44].copy_from_slice(&(len as u16).to_le_bytes());
        template[44..47].copy_from_slice(&MAGIC);
        template[47] = destination[1];
        template[56..58].copy_from_slice(&stream.to_le_bytes());
        let filler_sum = |index| !checksum(sum(filler(index, len).unwrap_or_default()));
        Ok(Self {
            template,
            len,
            stream,
            flows,
            flow: 0,
            number: 0,
            label: label(&template),
            ip_sum: sum(&template[14..34]),
            udp_sum: sum(&template[34..]) + u64::from(UDP) + u64::from(udp_len),
            filler_sums: std::array::from_fn(filler_sum),
        })
    }

    /// Changes the source MAC address and the UDP destination port of all frames.
    #[must_use]
    pub fn with_ends(mut self, source: [u8; 6], port: u16) -> Self {
        self.template[6..12].copy_from_slice(&source);
        self.udp_sum -= sum(&self.template[34..]);
        put16(&mut self.template, 36, port);
        self.udp_sum += sum(&self.template[34..]);
        self
    }

    /// The bytes in each frame, without the CRC.
    #[inline]
    pub fn frame_len(&self) -> usize {
        self.len
    }

    /// Writes the next frame to the start of `buffer`.
    ///
    /// # Panics
    ///
    /// If `buffer` is shorter than [`frame_len`](Self::frame_len).
    #[inline(always)]
    pub fn write(&mut self, buffer: &mut [u8]) {
        self.peek(buffer);
        self.advance();
    }

    /// The same for a stream of one flow, whose addresses the compiler can then work out once.
    #[inline(always)]
    pub(crate) fn write_only_flow(&mut self, buffer: &mut [u8]) {
        self.flow = 0;
        self.peek(buffer);
        self.number += 1;
    }

    /// Like [`write`](Self::write), with the caller's addresses for each flow.
    ///
    /// # Panics
    ///
    /// Also if `flows` has too few.
    #[inline(always)]
    pub fn write_with(&mut self, flows: &[Addresses], buffer: &mut [u8]) {
        self.peek_with(flows[self.flow as usize], buffer);
        self.advance();
    }

    /// Says that the stream is complete, so that checkers in this process count what has not
    /// arrived as lost. A stream that is merely interrupted is never finished.
    pub fn finish(&self) {
        ledger::finish(self.stream, self.number * u64::from(self.flows) + u64::from(self.flow));
    }

    pub(crate) fn flows(&self) -> u32 {
        self.flows
    }

    pub(crate) fn stream(&self) -> u16 {
        self.stream
    }

    /// The next frame's number and flow, as one word that grows from frame to frame.
    #[inline(always)]
    pub(crate) fn place(&self) -> u64 {
        self.number << FLOW_BITS | u64::from(self.flow)
    }

    /// Writes the next frame, which stays the next.
    #[inline(always)]
    pub(crate) fn peek(&self, buffer: &mut [u8]) {
        let source = FIRST_SOURCE + self.flow;
        // Scrambled, since a symmetric RSS key would cancel two addresses that count in step.
        let destination = FIRST_DESTINATION + (self.flow.wrapping_mul(0x9E37_79B1) >> 12);
        let port = FIRST_SOURCE_PORT | self.flow as u16;
        self.peek_with(Addresses { source, destination, port }, buffer);
    }

    #[inline(always)]
    fn peek_with(&self, Addresses { source, destination, port }: Addresses, buffer: &mut [u8]) {
        let (head, rest) = buffer[..self.len].split_at_mut(MIN_FRAME);
        let place = self.place();
        let seal = seal(self.label, place, self.stream);

        let addresses = u64::from(source) + u64::from(destination);
        let big_endian = place.swap_bytes();
        let mut udp_sum = self.udp_sum + addresses + u64::from(port) + u64::from(seal.swap_bytes());
        udp_sum += (big_endian >> 32) + (big_endian & 0xFFFF_FFFF);
        if !rest.is_empty() {
            let index = filler_index(place);
            rest.copy_from_slice(filler(index, self.len).unwrap_or_default());
            udp_sum += u64::from(self.filler_sums[index]);
        }

        head.copy_from_slice(&self.template);
        put16(head, 24, checksum(self.ip_sum + addresses));
        let both = u64::from(source) << 32 | u64::from(destination);
        head[26..34].copy_from_slice(&both.to_be_bytes());
        put16(head, 34, port);
        // To UDP, a checksum of 0 means that there is none.
        put16(head, 40, Some(checksum(udp_sum)).filter(|&sum| sum != 0).unwrap_or(0xFFFF));
        head[48..56].copy_from_slice(&place.to_le_bytes());
        head[58..60].copy_from_slice(&seal.to_le_bytes());
    }

    #[inline]
    pub(crate) fn advance(&mut self) {
        self.flow += 1;
        if self.flow == self.flows {
            self.flow = 0;
            self.number += 1;
        }
    }
}
