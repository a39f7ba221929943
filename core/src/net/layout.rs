//! The parser: which headers a frame has, and where. It reads no field that it does not need.

use super::extensions::{
    AUTHENTICATION, FRAGMENT, NO_NEXT_HEADER, ROUTING, extension_at, is_extension, source_route,
};

/// A header that a frame may have.
//
// C programs have each one's bit compiled in, so a new one goes last here, wherever it lies in `ALL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// Ethernet.
    Eth,
    /// The outermost VLAN tag.
    Vlan,
    /// The second tag, of QinQ.
    InnerVlan,
    /// ARP, for IPv4 over Ethernet.
    Arp,
    /// IPv4.
    Ipv4,
    /// IPv6.
    Ipv6,
    /// IPv6's fragment header.
    Fragment,
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
    /// ICMP, over IPv4.
    Icmp,
    /// ICMPv6, over IPv6.
    Icmpv6,
}

use Layer::*;

impl Layer {
    /// All layers, in the order in which they lie in a frame.
    pub const ALL: &[Layer] =
        &[Eth, Vlan, InnerVlan, Arp, Ipv4, Ipv6, Fragment, Tcp, Udp, Icmp, Icmpv6];

    /// Its name in every language, such as `inner_vlan`.
    pub const fn name(self) -> &'static str {
        [
            "eth",
            "vlan",
            "inner_vlan",
            "arp",
            "ipv4",
            "ipv6",
            "fragment",
            "tcp",
            "udp",
            "icmp",
            "icmpv6",
        ][self as usize]
    }

    /// Its bit in [`Layout::layers`].
    #[inline(always)]
    #[doc(hidden)]
    pub const fn bit(self) -> u16 {
        1 << self as u16
    }

    /// Its size without options.
    pub(super) const fn size(self) -> usize {
        [14, 4, 4, 28, 20, 40, 8, 20, 8, 8, 8][self as usize]
    }
}

pub(super) const IP: u16 = Ipv4.bit() | Ipv6.bit();
pub(super) const TRANSPORT: u16 = Tcp.bit() | Udp.bit() | Icmp.bit() | Icmpv6.bit();

/// Where a frame's headers lie, in bytes from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The bit of each layer that is there.
    #[doc(hidden)]
    pub layers: u16,
    /// Where ARP, IPv4 or IPv6 starts.
    #[doc(hidden)]
    pub network: u16,
    /// Where IPv6's fragment header starts.
    #[doc(hidden)]
    pub fragment: u16,
    /// Where IP's options and extension headers end, and TCP, UDP or ICMP starts.
    #[doc(hidden)]
    pub transport: u16,
    /// Where the last header that is there ends.
    pub payload: u16,
    /// Where the payload ends, and Ethernet's padding starts.
    pub end: u16,
    /// IP's protocol number, after any extension headers.
    pub proto: u8,
    /// Whether a source route holds the final destination, which the transport checksum then
    /// covers in place of the IP header's.
    #[doc(hidden)]
    pub routed: bool,
    /// Whether the frame has only part of the datagram: it is a fragment, or a capture cut it.
    pub partial: bool,
    /// Whether a frame without IP or ARP is cut short, so that a packet within it may be.
    #[doc(hidden)]
    pub cut: bool,
}

impl Layout {
    /// Parses `frame`. `wire_len` gives the length that a capture recorded for it, or 0 if it is
    /// from no capture. It is not asked for an IP packet whose length fits the frame.
    #[inline(always)]
    #[doc(hidden)]
    pub fn parse(frame: &[u8], wire_len: impl FnOnce() -> usize) -> Self {
        let plain = match frame.get(12..14) {
            Some([0x86, 0xdd]) => Self::of_plain_ipv6(frame),
            _ => Self::of_plain(frame),
        };
        match plain {
            Some(layout) => layout,
            None => Self::any(&frame[..frame.len().min(u16::MAX.into())], wire_len),
        }
    }

    #[inline(never)]
    fn any(frame: &[u8], wire_len: impl FnOnce() -> usize) -> Self {
        let mut layout = Self { end: frame.len() as u16, ..Self::default() };
        let Some(header) = frame.first_chunk::<14>() else { return layout };
        let (mut kind, mut at) = (word(header, 12), 14);
        layout.layers = Eth.bit();
        while matches!(kind, 0x8100 | 0x88a8 | 0x9100)
            && let Some(tag) = header_at::<4>(frame, at)
        {
            layout.layers |= if at == 14 { Vlan.bit() } else { InnerVlan.bit() };
            (kind, at) = (word(tag, 2), at + 4);
        }
        layout.network(frame, kind, at, wire_len);
        layout
    }

    /// Parses a packet that has no Ethernet header, and would have the EtherType `kind` in one.
    pub(super) fn without_link(
        packet: &[u8],
        kind: usize,
        wire_len: impl FnOnce() -> usize,
    ) -> Self {
        let mut layout = Self { end: packet.len() as u16, ..Self::default() };
        layout.network(packet, kind, 0, wire_len);
        layout
    }

    #[inline(always)]
    fn network(&mut self, frame: &[u8], kind: usize, at: usize, wire_len: impl FnOnce() -> usize) {
        (self.network, self.payload) = (at as u16, at as u16);
        match kind {
            0x0800 => self.ipv4(frame, at, wire_len),
            0x86dd => self.ipv6(frame, at, wire_len),
            0x0806 => self.arp(frame, at),
            _ => {
                self.cut = wire_len() > frame.len();
                None
            }
        };
    }

    /// Whether `layer` is there.
    #[inline(always)]
    pub fn has(&self, layer: Layer) -> bool {
        self.layers & layer.bit() != 0
    }

    /// Where `layer` starts, if it is there. A VLAN tag starts at its priority and ID.
    #[inline(always)]
    pub fn start(&self, layer: Layer) -> Option<usize> {
        let start = match layer {
            Eth => 0,
            Vlan => 14,
            InnerVlan => 18,
            Arp | Ipv4 | Ipv6 => self.network,
            Fragment => self.fragment,
            Tcp | Udp | Icmp | Icmpv6 => self.transport,
        };
        self.has(layer).then_some(start.into())
    }

    #[inline(always)]
    fn arp(&mut self, frame: &[u8], at: usize) -> Option<()> {
        if header_at::<28>(frame, at)?.starts_with(&[0, 1, 8, 0, 6, 4]) {
            self.found(Arp, at + 28, at + 28);
        }
        None
    }

    #[inline(always)]
    fn ipv4(&mut self, frame: &[u8], at: usize, wire_len: impl FnOnce() -> usize) -> Option<()> {
        let header = header_at::<20>(frame, at)?;
        let (mut next, length) = (at + usize::from(header[0] & 15) * 4, word(header, 2));
        let end = datagram_end(frame, (length != 0).then_some(at + length), wire_len)?;
        if !matches!(header[0], 0x45..=0x4f) || next > end.min(frame.len()) {
            return None;
        }
        let datagram = self.datagram(frame, end);
        self.found(Ipv4, next, datagram.len());
        (self.transport, self.proto) = (next as u16, header[9]);
        self.routed = header[0] != 0x45 && source_route(&frame[at + 20..next]).is_some();
        let fragment = word(header, 6) & 0x3fff;
        self.partial |= fragment != 0;
        if fragment & 0x1fff != 0 {
            return None;
        }
        while self.proto == AUTHENTICATION {
            next = self.extension(datagram, next)?;
        }
        self.transport(datagram, next, if fragment == 0 { end } else { usize::MAX })
    }

    #[inline(always)]
    fn ipv6(&mut self, frame: &[u8], at: usize, wire_len: impl FnOnce() -> usize) -> Option<()> {
        let header = header_at::<40>(frame, at).filter(|header| header[0] >> 4 == 6)?;
        let (mut next, length) = (at + 40, word(header, 4));
        let claimed = (length != 0 || header[6] == NO_NEXT_HEADER).then_some(next + length);
        // On a wire, a length of 0 means that nothing follows.
        let mut end = datagram_end(frame, claimed, wire_len).or((length == 0).then_some(next))?;
        if end < next {
            return None;
        }
        let datagram = self.datagram(frame, end);
        self.found(Ipv6, next, datagram.len());
        (self.transport, self.proto) = (next as u16, header[6]);
        while is_extension(self.proto) {
            let (kind, start, header) = (self.proto, next, header_at::<8>(datagram, next)?);
            next = self.extension(datagram, start)?;
            self.routed |= kind == ROUTING && header[3] != 0;
            if kind == FRAGMENT {
                self.layers |= Fragment.bit();
                self.fragment = start as u16;
                if word(header, 2) & 0xfff9 != 0 {
                    (self.partial, end) = (true, usize::MAX);
                }
                if word(header, 2) & 0xfff8 != 0 {
                    return None;
                }
            }
        }
        self.transport(datagram, next, end)
    }

    /// Passes the extension header at `start`, if it is whole, and says where it ends.
    #[inline(always)]
    fn extension(&mut self, datagram: &[u8], start: usize) -> Option<usize> {
        let header = extension_at(datagram, start, self.proto)?;
        let next = start + header.len();
        (self.transport, self.payload, self.proto) = (next as u16, next as u16, header[0]);
        Some(next)
    }

    /// What the frame has of a datagram that reaches to `end`.
    #[inline(always)]
    fn datagram<'a>(&mut self, frame: &'a [u8], end: usize) -> &'a [u8] {
        self.partial = end > frame.len();
        &frame[..end.min(frame.len())]
    }

    /// Where the packet's bytes lie in its fragmented datagram: 0 unless it is a later fragment.
    #[inline(always)]
    pub(super) fn fragment_offset(&self, frame: &[u8]) -> usize {
        let offset = |start, at| Some(word(header_at::<8>(frame, start)?, at));
        let ipv4 = self.start(Ipv4).and_then(|start| Some(8 * (offset(start, 6)? & 0x1fff)));
        ipv4.or_else(|| Some(offset(self.start(Fragment)?, 2)? & 0xfff8)).unwrap_or(0)
    }

    /// `limit` is how far the datagram reaches, in this frame or beyond.
    #[inline(always)]
    fn transport(&mut self, datagram: &[u8], at: usize, limit: usize) -> Option<()> {
        let (header, len) = (header_at::<8>(datagram, at)?, datagram.len());
        match self.proto {
            17 if word(header, 4) >= 8 && at + word(header, 4) <= limit => {
                self.found(Udp, at + 8, len.min(at + word(header, 4)));
            }
            6 => {
                let size = usize::from(header_at::<20>(datagram, at)?[12] >> 4) * 4;
                // The options may go on in the next fragment, or past what a capture kept.
                if size >= 20 && at + size <= limit {
                    self.found(Tcp, len.min(at + size), len);
                }
            }
            1 if self.has(Ipv4) => self.found(Icmp, at + 8, len),
            58 if self.has(Ipv6) => self.found(Icmpv6, at + 8, len),
            _ => {}
        }
        None
    }

    #[inline(always)]
    fn found(&mut self, layer: Layer, payload: usize, end: usize) {
        self.layers |= layer.bit();
        (self.payload, self.end) = (payload as u16, end as u16);
    }
}

/// Where a datagram ends whose header `claimed` so, or gave a length of 0. A capture may have cut
/// it; and one taken above segmentation offload has a length of 0 that the NIC was to fill in.
#[inline(always)]
fn datagram_end(
    frame: &[u8],
    claimed: Option<usize>,
    wire_len: impl FnOnce() -> usize,
) -> Option<usize> {
    match claimed {
        Some(end) => (end <= frame.len() || end <= wire_len()).then_some(end),
        None => Some(wire_len()).filter(|&len| len > 0),
    }
}

#[inline(always)]
pub(super) fn header_at<const SIZE: usize>(frame: &[u8], at: usize) -> Option<&[u8; SIZE]> {
    frame.get(at..at + SIZE)?.first_chunk()
}

#[inline(always)]
pub(super) fn word<const SIZE: usize>(header: &[u8; SIZE], at: usize) -> usize {
    u16::from_be_bytes([header[at], header[at + 1]]).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Layout;

    proptest! {
        #[test]
        fn short_cut_gives_what_the_whole_parser_does(
            mut frame in prop::collection::vec(any::<u8>(), 54..90),
            proto in prop::sample::select(&[1u8, 6, 17, 51, 58][..]),
            lengths in [0..80u8, 0..60u8],
        ) {
            frame[12..18].copy_from_slice(&[8, 0, 0x45, 0, 0, lengths[0]]);
            frame[20..24].copy_from_slice(&[0x40, 0, 64, proto]);
            frame[38..40].copy_from_slice(&[0, lengths[1]]);
            prop_assert_eq!(Layout::parse(&frame, || 0), Layout::any(&frame, || 0));
        }

        #[test]
        fn short_cut_for_ipv6_gives_what_the_whole_parser_does(
            mut frame in prop::collection::vec(any::<u8>(), 60..130),
            version in prop::sample::select(&[4u8, 6, 6, 6][..]),
            proto in prop::sample::select(&[0u8, 6, 6, 17, 17, 44, 58][..]),
            wire_len in prop::sample::select(&[0usize, 200][..]),
        ) {
            frame[12..15].copy_from_slice(&[0x86, 0xdd, version << 4]);
            frame[20] = proto;
            for (length, udp_length) in (0..80).flat_map(|it| (0..80).map(move |udp| (it, udp))) {
                frame[18..20].copy_from_slice(&[0, length]);
                frame[58..60].copy_from_slice(&[0, udp_length]);
                assert_eq!(Layout::parse(&frame, || wire_len), Layout::any(&frame, || wire_len));
            }
        }
    }
}
