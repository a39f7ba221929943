//! Longest-prefix match.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use super::offsets::trie::{CHANGES, NODES, USED};
use super::prefetch::WORTHWHILE;
use super::route_answers::RouteAnswers;
use super::words::{Entries, Shared};
use super::{NextHop, Prefix, Words, ip_route, trie};
use crate::memory::vectorised;
use crate::{Batch, Error, Result};

type Routes = BTreeMap<Prefix, u32>;

impl Entries for Routes {
    const KIND: &str = "routes";

    fn count(&self) -> usize {
        self.len()
    }
}

/// Maps IPv4 and IPv6 prefixes to numbers, and finds the longest prefix that has an address.
///
/// A clone is another handle of the same table: give one to each thread. Any of them may change
/// it while the others look up, and a look-up gives the answer from before a change or after it.
#[derive(Debug)]
pub struct RouteTable {
    shared: Shared<Routes>,
    answers: RouteAnswers,
}

impl RouteTable {
    /// The greatest value of a route.
    pub const MAX_VALUE: u32 = (1 << 23) - 2;

    /// An empty table.
    pub fn new() -> Self {
        let words = build(&Routes::new()).expect("an empty table is small");
        Self { shared: Shared::new(Routes::new(), words), answers: RouteAnswers::new() }
    }

    /// The value of the longest prefix that has `address`.
    #[inline(always)]
    pub fn get(&mut self, address: impl Into<IpAddr>) -> Option<u32> {
        let (words, address) = (self.shared.fresh(), address.into());
        let answer = match address {
            IpAddr::V4(address) => self.answers.take(words, address.to_bits()),
            IpAddr::V6(address) => self.answers.take_ipv6(words, address.to_bits()),
        };
        match answer {
            Some(answer) => answer,
            None => trie::find(words, address.into()),
        }
    }

    /// Looks up the destinations of `batch` together, so that they wait for memory together and not in
    /// turn. [`get`](Self::get) then has their routes at hand.
    pub fn prefetch(&mut self, batch: &Batch) {
        let words = self.shared.fresh();
        if !is_large(words) {
            return;
        }
        let mut columns = [[0; Batch::CAPACITY]; 2];
        batch.map_heads(
            &mut columns,
            #[inline(always)]
            |head| [head.word(30), u32::from(head.is_plain_ipv4())],
        );
        let ([addresses, is_ipv4], mut len) = (&mut columns, batch.len());
        if is_ipv4[..len].iter().fold(1, |all, is_ipv4| all & is_ipv4) == 0 {
            for index in 0..std::mem::take(&mut len) {
                (addresses[len], len) = (addresses[index], len + is_ipv4[index] as usize);
            }
            let frames = batch.frames().filter(|frame| frame.get(12) == Some(&0x86));
            let others = frames.filter_map(|frame| frame.get(38..)?.first_chunk::<16>());
            self.answers.fill_ipv6(words, others.map(|&bytes| bytes.into()));
        }
        self.answers.fill(words, &addresses[..len]);
    }

    /// The same for up to a batch of IPv6 addresses.
    #[doc(hidden)]
    pub fn prefetch_ipv6(&mut self, addresses: impl Iterator<Item = Ipv6Addr>) {
        if is_large(self.shared.fresh()) {
            self.answers.fill_ipv6(self.shared.last_used(), addresses);
        }
    }

    /// Looks up a column of IPv4 addresses. Those without a route get `default`.
    #[doc(hidden)]
    pub fn get_column(&mut self, addresses: &[u32], values: &mut [u32], default: u32) {
        let (words, values) = (self.shared.fresh(), &mut values[..addresses.len()]);
        vectorised(
            #[inline(always)]
            || trie::find_each(words, addresses, values, default),
        );
    }

    /// The value of the route for exactly `prefix`.
    pub fn get_exact(&self, prefix: Prefix) -> Option<u32> {
        self.shared.source().get(&prefix).copied()
    }

    /// Adds or changes a route, and gives its former value.
    pub fn insert(&self, prefix: Prefix, value: u32) -> Result<Option<u32>> {
        check(value)?;
        let mut routes = self.shared.source();
        if !trie::has_room(&self.shared.current()) {
            self.move_to(trie::build(entries(&routes), |size| size / 2 + (1 << 16))?);
        }
        trie::paint(&self.shared.current(), prefix, trie::leaf(prefix, value));
        Ok(routes.insert(prefix, value))
    }

    /// Removes the route for exactly `prefix`, and gives its value.
    pub fn remove(&self, prefix: Prefix) -> Option<u32> {
        let mut routes = self.shared.source();
        let value = routes.remove(&prefix)?;
        let mut wider = (0..prefix.length()).rev().map(|len| prefix.cut(len));
        let heir = wider.find_map(|wider| Some(trie::leaf(wider, *routes.get(&wider)?)));
        trie::paint(&self.shared.current(), prefix, heir.unwrap_or(0));
        Some(value)
    }

    /// Replaces all routes in one step. Of two for one prefix, the later counts.
    pub fn replace(&self, routes: impl IntoIterator<Item = (Prefix, u32)>) -> Result<()> {
        let new: Routes = routes.into_iter().collect();
        new.values().copied().try_for_each(check)?;
        let words = build(&new)?;
        let mut routes = self.shared.source();
        self.move_to(words);
        *routes = new;
        Ok(())
    }

    /// Replaces all routes with those of the main table in `text`, which is as `ip route` or
    /// `ip -json route` prints it. Gives their distinct next hops: a route's value is `first` plus
    /// the index of its own.
    pub fn load(&self, text: &str, first: u32) -> Result<Vec<NextHop>> {
        self.load_table(text, first, ip_route::MAIN)
    }

    /// The same for the routes that `text` marks as those of `table`, a name or a number.
    pub fn load_table(&self, text: &str, first: u32, table: &str) -> Result<Vec<NextHop>> {
        let (routes, hops) = ip_route::parse(text, table)?;
        self.replace(routes.map(|(prefix, hop)| (prefix, first.saturating_add(hop))))?;
        Ok(hops)
    }

    /// The caller holds the source.
    fn move_to(&self, words: Words) {
        words.set(CHANGES, self.shared.current().get(CHANGES).wrapping_add(2));
        self.shared.replace(words);
    }

    /// All routes, in order.
    pub fn routes(&self) -> Vec<(Prefix, u32)> {
        entries(&self.shared.source()).collect()
    }

    /// How many routes there are.
    pub fn len(&self) -> usize {
        self.shared.source().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The table's memory, to read until it [is retired](Words::is_retired).
    #[doc(hidden)]
    pub fn words(&self) -> Words {
        self.shared.current()
    }

    /// That of this handle's answers, which never moves.
    #[doc(hidden)]
    pub fn answers(&self) -> Words {
        self.answers.0.clone()
    }
}

impl Clone for RouteTable {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), answers: RouteAnswers::new() }
    }

    /// Its answers stay where they are, for JavaScript holds them.
    fn clone_from(&mut self, source: &Self) {
        self.shared = source.shared.clone();
        self.answers.clear();
    }
}

impl Default for RouteTable {
    fn default() -> Self {
        Self::new()
    }
}

fn is_large(words: &Words) -> bool {
    words.get(USED) as usize - NODES >= 256 * WORTHWHILE
}

fn entries(routes: &Routes) -> impl Iterator<Item = (Prefix, u32)> + Clone {
    routes.iter().map(|(&prefix, &value)| (prefix, value))
}

fn build(routes: &Routes) -> Result<Words> {
    trie::build(entries(routes), |size| size / 32 + (1 << 14))
}

fn check(value: u32) -> Result<()> {
    if value <= RouteTable::MAX_VALUE {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a route's value is from 0 to {}, not {value}",
        RouteTable::MAX_VALUE
    ))
    .fix("keep next hops in an array, and store their indices"))
}
