//! The words of a route table: a trie that takes 16 bits of an address, then 8, and then 4 at a
//! time. So nearly all of the Internet's IPv4 routes cost one cache miss, and long ones little memory.
//!
//! An entry with the top bit set is the complement of the index of a node's first entry. Any
//! other is a leaf: `(value + 1) << 8 | prefix length`, or 0 for no route. Every change is one
//! store that leaves the trie whole, and no node is reused, so readers need no lock.
//!
//! The bindings look up with signed words:
//!
//! ```text
//! entry = words[the version's root + the first 16 bits]
//! if entry < 0: entry = words[~entry + the next 8 bits]
//! while entry < 0: entry = words[~entry + the next 4 bits]
//! value = (entry >> 8) - 1            # -1 for no route
//! ```
//!
//! A route that lies far from all others takes at most 1.2 kB, or 2.7 kB for IPv6.

use std::hint::select_unpredictable;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use super::offsets::trie::{CHANGES, IPV4_ROOT, IPV6_ROOT, NODES, USED};
use super::{Prefix, Words};
use crate::{Batch, Result};

/// The words that the nodes on the way to one route take at most.
const LONGEST_PATH: usize = 256 + (128 - 24) / 4 * 16;

#[inline(always)]
pub(super) fn find(words: &Words, address: Prefix) -> Option<u32> {
    let words = words.as_slice();
    let mut entry = words[root_slot(address)].load(Acquire);
    if let Some(node) = node_of(entry) {
        entry = words[node + branch(address, 16)].load(Acquire);
        let mut depth = 24;
        while let Some(node) = node_of(entry) {
            entry = words[node + branch(address, depth)].load(Acquire);
            depth += 4;
        }
    }
    value_of(entry)
}

/// Gives the entries for the first 24 bits of IPv4 addresses. It goes a level at a time, in loops so
/// short that the CPU has many cache misses under way.
#[inline(always)]
fn entries_for_24_bits(words: &Words, addresses: &[u32], entries: &mut [u32]) {
    let words = words.as_slice();
    let root: &[_; 1 << 16] = words[IPV4_ROOT..].first_chunk().expect("every trie has a root");
    for (entry, &address) in entries.iter_mut().zip(addresses) {
        *entry = root[address as usize >> 16].load(Acquire);
    }
    for (slot, &address) in entries.iter_mut().zip(addresses) {
        let (below, again) =
            ((!*slot).wrapping_add(address >> 8 & 255), IPV4_ROOT as u32 + (address >> 16));
        *slot = select_unpredictable(*slot >> 31 != 0, below, again);
    }
    for entry in entries {
        *entry = words[*entry as usize].load(Acquire);
    }
}

/// [`find`] for a column of IPv4 addresses. Those without a route get `default`.
#[inline(always)]
pub(super) fn find_each(words: &Words, addresses: &[u32], values: &mut [u32], default: u32) {
    entries_for_24_bits(words, addresses, values);
    if !has_node(values) {
        return values.iter_mut().for_each(|entry| *entry = value_of(*entry).unwrap_or(default));
    }
    for (entry, &address) in values.iter_mut().zip(addresses) {
        let longer = |_| find(words, IpAddr::V4(Ipv4Addr::from_bits(address)).into());
        *entry = node_of(*entry).map_or(value_of(*entry), longer).unwrap_or(default);
    }
}

/// Gives the entries for the first 64 bits of up to a batch of IPv6 addresses, a level at a time.
/// A look-up that has found its leaf reads the root meanwhile, which costs less than sorting it out.
#[inline(always)]
pub(super) fn entries_for_64_bits(words: &Words, networks: &[u64], entries: &mut [u32]) {
    let (all, mut below, mut depth) = (words.as_slice(), [0; Batch::CAPACITY], 16);
    let below = &mut below[..entries.len()];
    for (entry, &bits) in entries.iter_mut().zip(networks) {
        *entry = all[IPV6_ROOT + (bits >> 48) as usize].load(Acquire);
    }
    while depth < 64 && has_node(entries) {
        for ((slot, &entry), &bits) in below.iter_mut().zip(&*entries).zip(networks) {
            let next = (!entry).wrapping_add((bits << depth >> (64 - stride(depth))) as u32);
            *slot = select_unpredictable(entry >> 31 != 0, next, IPV6_ROOT as u32);
        }
        // The CPU keeps more prefetches under way than loads.
        below.iter().for_each(|&slot| words.prefetch(slot as usize));
        below.iter_mut().for_each(|slot| *slot = all[*slot as usize].load(Acquire));
        for (entry, &next) in entries.iter_mut().zip(&*below) {
            *entry = select_unpredictable(*entry >> 31 != 0, next, *entry);
        }
        depth += stride(depth);
    }
}

#[inline(always)]
fn has_node(entries: &[u32]) -> bool {
    node_of(entries.iter().fold(0, |any, entry| any | entry)).is_some()
}

/// A trie of `routes`, which are sorted. If its nodes take `n` words, it has `spare(n)` for more.
pub(super) fn build(
    routes: impl Iterator<Item = (Prefix, u32)> + Clone,
    spare: fn(usize) -> usize,
) -> Result<Words> {
    // Routes that share a node are neighbours.
    let (mut size, mut latest) = (0, [None; 32]);
    for (prefix, _) in routes.clone() {
        let mut depth = 16;
        while depth < prefix.length() {
            let node = Some(prefix.cut(depth));
            if std::mem::replace(&mut latest[usize::from(depth / 4)], node) != node {
                size += 1 << stride(depth);
            }
            depth += stride(depth);
        }
    }
    let words = Words::zeroed(NODES + size + spare(size))?;
    words.set(USED, NODES as u32);
    words.set(CHANGES, 1);
    for (prefix, value) in routes {
        paint(&words, prefix, leaf(prefix, value));
    }
    Ok(words)
}

/// Whether any one route can be added.
pub(super) fn has_room(words: &Words) -> bool {
    words.get(USED) as usize + LONGEST_PATH <= words.as_slice().len()
}

pub(super) fn leaf(prefix: Prefix, value: u32) -> u32 {
    (value + 1) << 8 | u32::from(prefix.length())
}

/// Writes `leaf` for all addresses in `prefix` that have no longer route.
pub(super) fn paint(words: &Words, prefix: Prefix, leaf: u32) {
    let (mut slot, mut depth) = (root_slot(prefix), 16);
    while depth < prefix.length() {
        slot = node_at(words, slot, depth) + branch(prefix, depth);
        depth += stride(depth);
    }
    let slots = slot..slot + (1 << (depth - prefix.length()));
    paint_slots(words, (slots, depth), prefix.length(), leaf);
    words.publish(CHANGES, words.get(CHANGES).wrapping_add(2));
}

/// Each of the `slots` stands for the first `depth` bits of an address.
fn paint_slots(words: &Words, (slots, depth): (Range<usize>, u8), len: u8, leaf: u32) {
    for slot in slots {
        let entry = words.get(slot);
        if let Some(node) = node_of(entry) {
            let below = (node..node + (1 << stride(depth)), depth + stride(depth));
            paint_slots(words, below, len, leaf);
        } else if entry as u8 <= len {
            words.set(slot, leaf);
        }
    }
}

/// The node that `slot` leads to. A leaf there becomes a node of its copies.
fn node_at(words: &Words, slot: usize, depth: u8) -> usize {
    let entry = words.get(slot);
    node_of(entry).unwrap_or_else(|| {
        let node = words.get(USED) as usize;
        let end = node + (1 << stride(depth));
        words.set(USED, end as u32);
        (node..end).for_each(|index| words.set(index, entry));
        words.publish(slot, !(node as u32));
        node
    })
}

#[inline(always)]
pub(super) fn node_of(entry: u32) -> Option<usize> {
    (entry >> 31 != 0).then_some(!entry as usize)
}

#[inline(always)]
pub(super) fn value_of(leaf: u32) -> Option<u32> {
    (leaf >> 8).checked_sub(1)
}

#[inline(always)]
fn root_slot(address: Prefix) -> usize {
    IPV4_ROOT
        + usize::from(address.ipv6) * (IPV6_ROOT - IPV4_ROOT)
        + (address.words[0] >> 16) as usize
}

/// How many bits the node takes that follows the first `depth`.
#[inline(always)]
fn stride(depth: u8) -> u8 {
    if depth == 16 { 8 } else { 4 }
}

/// Those bits of `address`.
#[inline(always)]
fn branch(address: Prefix, depth: u8) -> usize {
    let bits = address.words.iter().fold(0, |bits, &word| bits << 32 | u128::from(word));
    let word =
        if address.ipv6 { (bits << depth >> 96) as u32 } else { address.words[0] << (depth % 32) };
    (word >> (32 - stride(depth))) as usize
}
