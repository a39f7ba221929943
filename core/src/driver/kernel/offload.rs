//! The work that the kernel leaves to a NIC, and that nobody has done for a frame from a veth:
//! finishing its checksum, and cutting it to the MTU.

use std::ops::Range;

pub(in crate::driver) const TCP: u8 = 6;
pub(in crate::driver) const UDP: u8 = 17;
const GRE: u8 = 47;
const SCTP: u8 = 132;
const HOP_BY_HOP: u8 = 0;
const DESTINATION_OPTIONS: u8 = 60;
/// What may carry another IP packet: IP in IP, IPv6's routing header (SRv6), GRE and UDP.
const TUNNELS: [u8; 5] = [4, 41, 43, GRE, UDP];
/// The most bytes that are looked through for that packet. VXLAN has 30 before it.
const TUNNEL_HEADERS: usize = 128;

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const VLAN_TAGS: [u16; 2] = [0x8100, 0x88a8];
const FIN: u8 = 0x01;
const PSH: u8 = 0x08;
const CWR: u8 = 0x80;
const GRE_HAS_CHECKSUM: u8 = 0x80;
/// Where SCTP has its checksum, which is a CRC. No other protocol has one at this offset.
const SCTP_CHECKSUM: usize = 8;

/// The headers of an IP packet that is not a fragment. They lie within the frame.
#[derive(Clone, Copy, Debug)]
struct Ip {
    start: usize,
    v4: bool,
    protocol: u8,
    /// Where the header of `protocol` starts.
    next: usize,
}

impl Ip {
    #[inline]
    fn outermost(frame: &[u8]) -> Option<Self> {
        let mut start = 14;
        while VLAN_TAGS.contains(&word(frame, start - 2)?) {
            start += 4;
        }
        match word(frame, start - 2)? {
            IPV4 => Self::v4(frame, start),
            IPV6 => Self::v6(frame, start),
            _ => None,
        }
    }

    #[inline]
    fn v4(frame: &[u8], start: usize) -> Option<Self> {
        let next = start + header_len(frame.get(start)? & 0xf)?;
        // A fragment's checksum covers bytes that are not here.
        (next <= frame.len() && read(frame, start + 6) & 0x3fff == 0).then(|| Self {
            start,
            v4: true,
            protocol: frame[start + 9],
            next,
        })
    }

    #[inline]
    fn v6(frame: &[u8], start: usize) -> Option<Self> {
        let (mut protocol, mut next) = (*frame.get(start + 6)?, start + 40);
        while [HOP_BY_HOP, DESTINATION_OPTIONS].contains(&protocol) {
            let [following, len] = *frame.get(next..)?.first_chunk()?;
            (protocol, next) = (following, next + 8 + 8 * usize::from(len));
        }
        (next <= frame.len()).then_some(Self { start, v4: false, protocol, next })
    }

    /// The packet that this one carries, if it looks like a tunnel's. A tunnel may use any UDP
    /// port, so the sign is an IP header whose packet ends just where this one does.
    #[inline]
    fn inner(&self, frame: &[u8]) -> Option<Headers> {
        if !TUNNELS.contains(&self.protocol) {
            return None;
        }
        let starts = self.next..frame.len().saturating_sub(20).min(self.next + TUNNEL_HEADERS);
        starts.step_by(2).find_map(|start| {
            let ip = match frame[start] >> 4 {
                4 => Self::v4(frame, start),
                6 => Self::v6(frame, start),
                _ => None,
            };
            Headers::on(frame, ip.filter(|ip| ip.end(frame) == frame.len())?)
        })
    }

    /// Where the header says that the packet ends.
    #[inline]
    fn end(&self, frame: &[u8]) -> usize {
        match self.v4 {
            true => self.start + usize::from(read(frame, self.start + 2)),
            false => self.start + 40 + usize::from(read(frame, self.start + 4)),
        }
    }

    /// Makes this the header of the segment at `index`.
    fn fit(&self, segment: &mut [u8], index: usize) {
        let (ip, len) = (self.start, segment.len());
        if self.v4 {
            write(segment, ip + 2, (len - ip) as u16);
            write(segment, ip + 4, read(segment, ip + 4).wrapping_add(index as u16));
            write(segment, ip + 10, 0);
            write(segment, ip + 10, !sum(&segment[ip..self.next], 0));
        } else {
            write(segment, ip + 4, (len - ip - 40) as u16);
        }
    }

    /// Likewise for the headers of a tunnel, whose inner packet is complete.
    fn fit_tunnel(&self, segment: &mut [u8], index: usize) {
        let next = self.next;
        self.fit(segment, index);
        if self.protocol == UDP {
            write(segment, next + 4, (segment.len() - next) as u16);
            if read(segment, next + 6) != 0 {
                self.fill_checksum(segment, next + 6);
            }
        } else if self.protocol == GRE && segment[next] & GRE_HAS_CHECKSUM != 0 {
            write(segment, next + 4, 0);
            finish_sum(segment, next, next + 4);
        }
    }

    fn fill_checksum(&self, frame: &mut [u8], field: usize) {
        write(frame, field, self.pseudo_header_sum(frame));
        finish_sum(frame, self.next, field);
    }

    /// What the kernel leaves in the checksum's place, for a packet that ends with `frame`.
    #[inline]
    fn pseudo_header_sum(&self, frame: &[u8]) -> u16 {
        let addresses = &frame[self.start..][if self.v4 { 12..20 } else { 8..40 }];
        sum(addresses, u64::from(self.protocol) + (frame.len() - self.next) as u64)
    }
}

/// Where the headers lie in a frame with TCP or UDP. All lie within the frame.
#[derive(Clone, Copy, Debug)]
pub(in crate::driver) struct Headers {
    /// The packet that carries `ip`.
    tunnel: Option<Ip>,
    ip: Ip,
    pub(in crate::driver) payload: usize,
    /// Whether TCP's CWR belongs to the first segment alone (RFC 3168). With Accurate ECN it is a
    /// bit of a counter, which every segment carries.
    pub(in crate::driver) has_classic_ecn: bool,
}

impl Headers {
    /// Those of the TCP or UDP header at `transport`, which may be in a tunnel; or of the first.
    pub(in crate::driver) fn of(frame: &[u8], transport: Option<usize>) -> Option<Self> {
        let outer = Ip::outermost(frame)?;
        match transport {
            Some(start) if start != outer.next => {
                let inner = outer.inner(frame).filter(|inner| inner.ip.next == start)?;
                Some(Self { tunnel: Some(outer), ..inner })
            }
            _ => Self::on(frame, outer),
        }
    }

    #[inline]
    fn on(frame: &[u8], ip: Ip) -> Option<Self> {
        let payload = match ip.protocol {
            TCP => ip.next + header_len(frame.get(ip.next + 12)? >> 4)?,
            UDP => ip.next + 8,
            _ => return None,
        };
        (payload <= frame.len()).then_some(Self {
            tunnel: None,
            ip,
            payload,
            has_classic_ecn: false,
        })
    }

    pub(in crate::driver) fn protocol(&self) -> u8 {
        self.ip.protocol
    }

    /// Makes the headers of a merged frame, which `segment` starts with, those of that segment.
    /// It is the one at `index`, and holds `part` of the `total` bytes of payload.
    pub(in crate::driver) fn fit(
        &self,
        segment: &mut [u8],
        index: usize,
        part: Range<usize>,
        total: usize,
    ) {
        let transport = self.ip.next;
        self.ip.fit(segment, index);
        if self.ip.protocol == TCP {
            let (high, low) = (read(segment, transport + 4), read(segment, transport + 6));
            let sequence = (u32::from(high) << 16 | u32::from(low)).wrapping_add(part.start as u32);
            segment[transport + 4..][..4].copy_from_slice(&sequence.to_be_bytes());
            let only_in_first = if index > 0 && self.has_classic_ecn { CWR } else { 0 };
            let only_in_last = if part.end < total { FIN | PSH } else { 0 };
            segment[transport + 13] &= !(only_in_first | only_in_last);
        } else {
            write(segment, transport + 4, (segment.len() - transport) as u16);
        }
        self.ip.fill_checksum(segment, self.checksum());
        if let Some(tunnel) = self.tunnel {
            tunnel.fit_tunnel(segment, index);
        }
    }

    #[inline]
    fn checksum(&self) -> usize {
        self.ip.next + if self.ip.protocol == TCP { 16 } else { 6 }
    }

    /// Whether the checksum looks unfinished. One that is right, and only happens to look so,
    /// comes out the same when it is finished.
    #[inline]
    fn looks_open(&self, frame: &[u8]) -> bool {
        read(frame, self.checksum()) == self.ip.pseudo_header_sum(frame)
    }
}

/// Takes out the jumbo payload option that the kernel gives a merged IPv6 packet of over 64 KiB
/// (BIG TCP), and says how many bytes shorter that has made the frame.
pub(in crate::driver) fn remove_jumbo_option(frame: &mut [u8]) -> usize {
    const LEN: usize = 8;
    let Some(Ip { start, v4: false, .. }) = Ip::outermost(frame) else { return 0 };
    let option = start + 40;
    if frame[start + 6] != HOP_BY_HOP || frame[option + 1..option + 4] != [0, 0xc2, 4] {
        return 0;
    }
    frame[start + 6] = frame[option];
    frame.copy_within(option + LEN.., option);
    LEN
}

/// Finishes the checksum that covers the frame from `start` on, and lies `offset` bytes after
/// that. `None` if that is outside the frame.
#[inline]
pub(in crate::driver) fn finish_checksum(
    frame: &mut [u8],
    start: usize,
    offset: usize,
) -> Option<()> {
    if offset == SCTP_CHECKSUM {
        return finish_sctp(frame.get_mut(start..)?);
    }
    (start + offset + 2 <= frame.len()).then(|| finish_sum(frame, start, start + offset))
}

/// Finishes a checksum that looks unfinished, for XDP is not told which are. Says whether that was
/// one inside a tunnel.
#[inline]
pub(in crate::driver) fn finish_checksum_if_open(frame: &mut [u8]) -> bool {
    let Some(ip) = Ip::outermost(frame) else { return false };
    let end = ip.end(frame);
    let Some(frame) = frame.get_mut(..end).filter(|_| end >= ip.next) else { return false };
    if ip.protocol == SCTP && frame[ip.next..].get(SCTP_CHECKSUM..12) == Some(&[0; 4]) {
        finish_sctp(&mut frame[ip.next..]);
    }
    let outer = Headers::on(frame, ip);
    if let Some(outer) = outer.filter(|outer| outer.looks_open(frame)) {
        finish_sum(frame, ip.next, outer.checksum());
        return false;
    }
    let Some(inner) = ip.inner(frame).filter(|inner| inner.looks_open(frame)) else { return false };
    // The kernel gives a tunnel the checksum that is right once the inner one is finished. If it is
    // right already, the datagram merely quotes a packet.
    let is_right = |udp: Headers| {
        read(frame, udp.checksum()) != 0
            && sum(&frame[ip.next..], ip.pseudo_header_sum(frame).into()) == 0xffff
    };
    if outer.is_some_and(is_right) {
        return false;
    }
    finish_sum(frame, inner.ip.next, inner.checksum());
    true
}

/// Finishes the Internet checksum at `field`, which covers the frame from `start` on.
fn finish_sum(frame: &mut [u8], start: usize, field: usize) {
    let checksum = !sum(&frame[start..], 0);
    // To UDP, 0 means "none". Both are the same number to every protocol.
    write(frame, field, if checksum == 0 { 0xffff } else { checksum });
}

/// Fills in the CRC32c of an SCTP packet (RFC 9260, appendix A).
fn finish_sctp(packet: &mut [u8]) -> Option<()> {
    const TABLE: [u32; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 8 * 256 {
            let crc = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
            table[step / 8] = (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
            step += 1;
        }
        table
    };
    packet.get_mut(SCTP_CHECKSUM..12)?.fill(0);
    let crc = packet.iter().fold(!0, |crc, byte| (crc >> 8) ^ TABLE[usize::from(crc as u8 ^ byte)]);
    packet[SCTP_CHECKSUM..12].copy_from_slice(&(!crc).to_le_bytes());
    Some(())
}

/// The one's-complement sum of `start` and the big-endian words of `bytes` (RFC 1071).
#[inline]
fn sum(bytes: &[u8], start: u64) -> u16 {
    let (words, rest) = bytes.as_chunks();
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
    let words = words.iter().chain([&last]).map(|word| u64::from(u32::from_be_bytes(*word)));
    let mut total = start + words.sum::<u64>();
    while total > 0xffff {
        total = (total >> 16) + (total & 0xffff);
    }
    total as u16
}

/// The bytes of an IPv4 or TCP header of so many words.
#[inline]
fn header_len(words: u8) -> Option<usize> {
    (words >= 5).then_some(4 * usize::from(words))
}

#[inline]
fn word(frame: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*frame.get(at..)?.first_chunk()?))
}

#[inline]
fn read(frame: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([frame[at], frame[at + 1]])
}

fn write(frame: &mut [u8], at: usize, value: u16) {
    frame[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Bytes that often get past the Ethernet and IP headers.
    fn frames() -> impl Strategy<Value = Vec<u8>> {
        let bytes = prop::collection::vec(any::<u8>(), 24..140);
        (bytes, any::<bool>(), prop_oneof![Just(TCP), Just(UDP)]).prop_map(|(mut frame, v4, on)| {
            write(&mut frame, 12, if v4 { IPV4 } else { IPV6 });
            write(&mut frame, 20, 0);
            frame[if v4 { 23 } else { 20 }] = on;
            frame
        })
    }

    #[test]
    fn sum_is_that_of_rfc_1071() {
        assert_eq!(sum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7], 0), 0xddf2);
        assert_eq!(sum(&[0x00, 0x01, 0xf2], 0xffff), 0xf201);
    }

    #[test]
    fn sctp_gets_the_crc_of_rfc_3720() {
        let mut packet = [0; 32];
        finish_checksum(&mut packet, 0, SCTP_CHECKSUM).unwrap();
        assert_eq!(packet[8..12], [0xaa, 0x36, 0x91, 0x8a]);
    }

    /// UDP that carries, after `gap` bytes, UDP with an unfinished checksum; both on IPv4.
    fn tunnel(gap: usize) -> Vec<u8> {
        let inner = 34 + gap;
        let mut frame = vec![0; inner + 40];
        write(&mut frame, 12, IPV4);
        for start in [inner, 14] {
            frame[start..][..16].copy_from_slice(b"\x45\0\0\0\0\0\0\0\x40\x11\0\0\x0a\0\0\x01");
            Ip::v4(&frame, start).unwrap().fit(&mut frame, 0);
        }
        let seed = Ip::v4(&frame, inner).unwrap().pseudo_header_sum(&frame);
        write(&mut frame, inner + 26, seed);
        frame
    }

    #[test]
    fn packet_that_a_datagram_with_a_right_checksum_quotes_is_left_alone() {
        let mut frame = tunnel(8);
        assert!(finish_checksum_if_open(&mut frame.clone()));
        Ip::outermost(&frame).unwrap().fill_checksum(&mut frame, 40);
        let before = frame.clone();
        assert!(!finish_checksum_if_open(&mut frame));
        assert_eq!(frame, before);
    }

    proptest! {
        #[test]
        fn no_damage_to_a_tunnels_frame_causes_a_panic(
            gap in 0..20usize,
            changes in prop::collection::vec((14..74usize, any::<u8>()), 0..3),
            protocol in prop::sample::select(&TUNNELS[..]),
        ) {
            let mut frame = tunnel(2 * gap);
            frame[23] = protocol;
            changes.into_iter().for_each(|(at, byte)| frame[at] = byte);
            if let Some(headers) = Headers::of(&frame, Some(54 + 2 * gap)) {
                headers.fit(&mut frame[..headers.payload], 1, 0..0, 1);
            }
            finish_checksum_if_open(&mut frame);
        }

        #[test]
        fn open_checksum_is_finished_and_a_right_one_is_left(mut frame in frames()) {
            finish_checksum_if_open(&mut frame);
            if let Some(headers) = Headers::of(&frame, None) {
                headers.fit(&mut frame, 0, 0..1, 1);
                let (right, seed) = (frame.clone(), headers.ip.pseudo_header_sum(&frame));
                prop_assert_eq!(sum(&frame[headers.ip.next..], seed.into()), 0xffff);
                write(&mut frame, headers.checksum(), seed);
                for _ in 0..2 {
                    finish_checksum_if_open(&mut frame);
                    prop_assert_eq!(&frame, &right);
                }
            }
        }
    }
}
