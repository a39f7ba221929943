//! The parser's short cut, for a frame like most: a whole datagram of TCP or UDP in IPv4 without tags
//! or options. All that there is to know of its layout fits one word, its *summary*:
//! `end << 16 | payload << 8 | protocol`. Any other frame has the summary 0.
//!
//! A network function is compiled twice, in Rust and by Numba: once for TCP and UDP over plain
//! IPv4, whose layout is then a constant, and once for all else. Nothing in the parser, the
//! look-ups or the sorting by verdict branches on what the CPU cannot foresee in plain traffic,
//! such as TCP or UDP, or the port by which a packet leaves.

use std::hint::select_unpredictable;

use super::Layer::{Eth, Ipv4, Ipv6, Tcp, Udp};
use super::Layout;
use crate::Batch;
use crate::memory::Head;

impl Layout {
    /// A frame that has a summary is at least this long.
    #[doc(hidden)]
    pub const SHORTEST_PLAIN: usize = 54;

    /// Gives the summary of each packet of `batch`.
    #[doc(hidden)]
    pub fn summarise(batch: &Batch, summaries: &mut [u32; Batch::CAPACITY]) {
        batch.map_heads(
            std::array::from_mut(summaries),
            #[inline(always)]
            |head| [summary(head)],
        );
    }

    /// The layout for a `summary` other than 0. A caller that treats such frames apart is compiled for
    /// them alone.
    #[inline(always)]
    #[doc(hidden)]
    pub fn of_summary(summary: u32) -> Self {
        let transport = select_unpredictable(summary as u8 == 6, Tcp.bit(), Udp.bit());
        Self {
            layers: Eth.bit() | Ipv4.bit() | transport,
            network: 14,
            transport: 34,
            payload: (summary >> 8 & 0xff) as u16,
            end: (summary >> 16) as u16,
            proto: summary as u8,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(super) fn of_plain(frame: &[u8]) -> Option<Self> {
        let len = frame.len().try_into().ok()?;
        let summary = summary(&Head::new::<{ Self::SHORTEST_PLAIN }>(frame.first_chunk()?, len));
        (summary != 0).then(|| Self::of_summary(summary))
    }

    /// The same for a frame with IPv6's EtherType and no extension headers. It has no summary.
    #[inline(always)]
    pub(super) fn of_plain_ipv6(frame: &[u8]) -> Option<Self> {
        let head = frame.first_chunk::<62>().filter(|head| head[14] >> 4 == 6)?;
        let half = |at: usize| u32::from(u16::from_be_bytes([head[at], head[at + 1]]));
        let (proto, length, is_tcp) = (head[20], half(18), head[20] == 6);
        let tcp_size = u32::from(frame.get(66).unwrap_or(&0) >> 4 << 2);
        let (layer, size, least, claimed, end) = select_unpredictable(
            is_tcp,
            (Tcp.bit(), tcp_size, 20, tcp_size, length),
            (Udp.bit(), 8, 8, half(58), half(58)),
        );
        let is_plain = (is_tcp | (proto == 17))
            & (least <= claimed)
            & (claimed <= length)
            & (54 + length as usize <= frame.len().min(u16::MAX.into()));
        is_plain.then(|| Self {
            layers: Eth.bit() | Ipv6.bit() | layer,
            network: 14,
            transport: 54,
            payload: 54 + size as u16,
            end: 54 + end as u16,
            proto,
            ..Self::default()
        })
    }
}

/// No branch tells TCP from UDP, since the CPU cannot foresee which comes.
#[inline(always)]
fn summary(head: &Head) -> u32 {
    let (proto, length) = (head.byte(23), head.half(16));
    // TCP says how long its header is, and UDP how long it is in all.
    let (tcp_size, udp_length) = (head.byte(46) >> 4 << 2, head.half(38));
    let is_tcp = proto == 6;
    let (size, least, end) =
        select_unpredictable(is_tcp, (tcp_size, 20, 14 + length), (8, 8, 34 + udp_length));
    let claimed = select_unpredictable(is_tcp, tcp_size, udp_length);
    let is_plain = head.is_plain_ipv4()
        & (head.little(18) & 0xff3f_0000 == 0)
        & (is_tcp | (proto == 17))
        & (least <= claimed)
        & (20 + claimed <= length)
        & ((14 + length).max(Layout::SHORTEST_PLAIN as u32) <= head.len);
    select_unpredictable(is_plain, end << 16 | (34 + size) << 8 | proto, 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn nearly_plain() -> impl Strategy<Value = Vec<u8>> {
        let protos = prop::sample::select(&[1u8, 6, 17][..]);
        let damage = prop::option::weighted(0.2, (12..24usize, any::<u8>()));
        let bytes = prop::collection::vec(any::<u8>(), 50..100);
        (bytes, protos, [20..70u8, 0..40], damage).prop_map(
            |(mut frame, proto, lengths, damage)| {
                frame[12..18].copy_from_slice(&[8, 0, 0x45, 0, 0, lengths[0]]);
                frame[20..24].copy_from_slice(&[0x40, 0, 64, proto]);
                frame[38..40].copy_from_slice(&[0, lengths[1]]);
                damage.into_iter().for_each(|(at, byte)| frame[at] = byte);
                frame
            },
        )
    }

    proptest! {
        #[test]
        fn vector_code_summarises_as_scalar_code_does(
            frames in prop::collection::vec(nearly_plain(), 1..40),
            dropped in 0..80usize,
        ) {
            let (mut batch, mut summaries) = (Batch::new(), [1; Batch::CAPACITY]);
            batch.load(&frames).unwrap();
            batch.packet(dropped).into_iter().for_each(|mut packet| packet.drop());
            Layout::summarise(&batch, &mut summaries);
            for (index, (frame, summary)) in frames.iter().zip(summaries).enumerate() {
                let found = (summary != 0).then(|| Layout::of_summary(summary));
                prop_assert_eq!(found, Layout::of_plain(frame).filter(|_| index != dropped));
            }
        }
    }
}
