//! Forwarding the plain packets that most traffic consists of. It is the twin of `forward`, which has
//! all cases.

use std::hint::select_unpredictable;
use std::net::IpAddr;

use super::Shared;
use super::datagram::{is_group, is_martian_network, mac_at};
use super::hops::Hop;
use super::interfaces::Egress;
use crate::Batch;
use crate::memory::Head;
use crate::verdict::{TO_HOP, needs_host};

impl Shared {
    /// Gives their ports to the packets that go to a known neighbour by the short cut, and says whether
    /// that was all that the host had to do. Its loop calls nothing, and so has all the registers.
    #[inline(never)]
    pub(super) fn forward_all_plain(&self, batch: &mut Batch, verdicts: &mut [u16]) -> bool {
        if batch.heads().is_none() {
            return false;
        }
        let mut words = [[0; Batch::CAPACITY]];
        batch.map_heads(
            &mut words,
            #[inline(always)]
            |head| [after_a_hop(head)],
        );
        let (neighbours, egresses) = (self.hops.neighbours(), &*self.interfaces.egresses);
        let (Some(packets), mut is_done) = (batch.heads_and_lengths(), true) else { return false };
        // A second pass can help only a packet that is left although its neighbour is known.
        let mut may_have_ipv6 = false;
        for ((packet, verdict), &word) in packets.zip(&mut *verdicts).zip(&words[0]) {
            let next = neighbours(verdict.wrapping_sub(TO_HOP));
            let known = next.filter(|&(interface, _)| interface < egresses.len());
            match known.map(|next| rewrite(packet, word, next, egresses)) {
                Some(Some(port)) => *verdict = port,
                Some(None) => may_have_ipv6 = true,
                None => is_done &= !needs_host(*verdict),
            }
        }
        if may_have_ipv6 { self.forward_all_ipv6(batch, verdicts) } else { is_done }
    }

    /// The same for IPv6, whose checks would take registers from IPv4's loop.
    #[inline(never)]
    fn forward_all_ipv6(&self, batch: &mut Batch, verdicts: &mut [u16]) -> bool {
        let (neighbours, egresses) = (self.hops.neighbours(), &*self.interfaces.egresses);
        let (Some(packets), mut is_done) = (batch.heads_and_lengths(), true) else { return false };
        for (packet, verdict) in packets.zip(verdicts) {
            let next = neighbours(verdict.wrapping_sub(TO_HOP));
            match next.and_then(|next| rewrite_ipv6(packet, next, egresses)) {
                Some(port) => *verdict = port,
                None => is_done &= !needs_host(*verdict),
            }
        }
        is_done
    }

    /// The short cut for most packets: IP without tags or options, to a known MAC address. It gives
    /// the port, and changes nothing if it does not apply.
    #[inline]
    pub(super) fn forward_plain(&self, frame: &mut [u8], hop: u16) -> Option<u16> {
        let len = frame.len().try_into().ok()?;
        let egresses = &self.interfaces.egresses;
        match frame.get(12..14)? {
            [0x08, 0x00] => {
                let head = frame.first_chunk_mut::<34>()?;
                let next = self.follow_plain::<4>(&head[..], 26, hop)?;
                let word = after_a_hop(&Head::new(head, len));
                rewrite((head, len), word, next, egresses)
            }
            [0x86, 0xdd] => {
                let head = frame.first_chunk_mut::<54>()?;
                let next = self.follow_plain::<16>(&head[..], 22, hop)?;
                rewrite_ipv6((head, len), next, egresses)
            }
            _ => None,
        }
    }

    /// The interface to which `hop` leads a frame whose two addresses of `SIZE` bytes lie from `at`,
    /// and a word whose low bytes are the MAC address.
    #[inline(always)]
    fn follow_plain<const SIZE: usize>(
        &self,
        head: &[u8],
        at: usize,
        hop: u16,
    ) -> Option<(usize, u64)>
    where
        IpAddr: From<[u8; SIZE]>,
    {
        let address = |at: usize| head[at..].first_chunk().copied().map(IpAddr::from);
        let (interface, [a, b, c, d, e, f]) =
            match self.hops.follow(hop, address(at)?, address(at + SIZE)?).1 {
                Hop::Known(interface, mac) => (interface, mac),
                Hop::Link(interface) => (interface, mac_at(head, 0)),
                _ => return None,
            };
        Some((interface, u64::from_le_bytes([a, b, c, d, e, f, 0, 0])))
    }
}

/// The TTL, the protocol and the checksum with which a packet leaves, as they lie in its header; or 0
/// unless it is plain and sound.
#[inline(always)]
fn after_a_hop(head: &Head) -> u32 {
    // A checksum is the same in either byte order, and this one needs no swapping.
    let halves = |at: usize| (head.little(at) & 0xffff) + (head.little(at) >> 16);
    let sum = halves(14) + halves(18) + halves(22) + halves(26) + halves(30);
    let is_sound = head.is_plain_ipv4()
        & (head.half(16) >= 20)
        & (14 + head.half(16) <= head.len)
        & (head.byte(22) > 1)
        & ((sum & 0xffff) + (sum >> 16) == 0xffff)
        & !is_martian_network(head.byte(26))
        & !is_martian_network(head.byte(30));
    // RFC 1624, for a word that shrinks by 1 in this byte order.
    let carry = u32::from(head.little(22) >> 16 >= 0xfffe);
    select_unpredictable(is_sound, head.little(22).wrapping_add(((1 + carry) << 16) - 1), 0)
}

/// Readies a packet of `len` bytes for an interface and a MAC address, if its `word` from
/// [`after_a_hop`] allows, and it fits.
#[inline(always)]
fn rewrite<const HEAD: usize>(
    (head, len): (&mut [u8; HEAD], u16),
    word: u32,
    (interface, mac): (usize, u64),
    egresses: &[Egress],
) -> Option<u16> {
    let egress = egresses.get(interface)?;
    (word != 0 && len <= egress.longest && !is_group(head)).then(|| {
        head[22..26].copy_from_slice(&word.to_le_bytes());
        readdress(head, mac, egress)
    })
}

/// The same for TCP and UDP over IPv6, between global or unique local addresses.
#[inline(always)]
fn rewrite_ipv6<const HEAD: usize>(
    (head, len): (&mut [u8; HEAD], u16),
    (interface, mac): (usize, u64),
    egresses: &[Egress],
) -> Option<u16> {
    let (egress, length) = (egresses.get(interface)?, u16::from_be_bytes([head[18], head[19]]));
    let is_routable = |first_byte: u8| matches!(first_byte, 0x20..=0x3f | 0xfc | 0xfd);
    let is_plain = head[12..14] == [0x86, 0xdd]
        && head[14] >> 4 == 6
        && (1..=len - 54).contains(&length)
        && len <= egress.longest
        && (head[20] == 6) | (head[20] == 17)
        && head[21] > 1
        && !is_group(head)
        && is_routable(head[22])
        && is_routable(head[38]);
    is_plain.then(|| {
        head[21] -= 1;
        readdress(head, mac, egress)
    })
}

#[inline(always)]
fn readdress(head: &mut [u8], mac: u64, egress: &Egress) -> u16 {
    head[..8].copy_from_slice(&mac.to_le_bytes());
    head[6..12].copy_from_slice(&egress.mac);
    egress.port
}
