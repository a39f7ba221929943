//! A copy of the kernel's main routing table and of its own addresses, kept up to date.
//!
//! A notification whose effect is certain is applied as it is. After any other, and after changes
//! that the kernel makes untold, the whole table is read again.
//!
//! The kernel does not tell of routes that go with an interface, an address or a nexthop object,
//! and notifications can be lost. The host forwards while it reads the table again, and further
//! changes wait until it has finished.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::driver::kernel::route::{Change, Path, Route, RouteChanges};
use crate::driver::kernel::rtnetlink::Rtnetlink;
use crate::error::warning;
use crate::net::Prefix;

/// So many changes are taken at a time, so that the first take effect while more are coming.
const CHANGES_AT_ONCE: usize = 16_384;

/// Of the routes for one prefix, the lowest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Local { interface: u32 },
    Main { metric: u32 },
}

type Key = (Prefix, Rank);

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Entry {
    /// `RTN_UNICAST`, `RTN_LOCAL`, `RTN_BLACKHOLE` and so on.
    pub(super) kind: u8,
    pub(super) paths: Vec<Path>,
    /// Whether the kernel has more routes of this rank, which stand behind this one.
    has_twins: bool,
}

pub(super) struct Mirror {
    rtnetlink: Rtnetlink,
    changes: RouteChanges,
    /// The interfaces whose addresses count.
    local_interfaces: Vec<u32>,
    entries: BTreeMap<Key, Entry>,
    changed: BTreeSet<Prefix>,
    is_stale: bool,
    /// Reading the table takes at most half of the time.
    next_reading: Instant,
    warned_of_objects: bool,
}

impl Mirror {
    pub(super) fn new(local_interfaces: Vec<u32>) -> io::Result<Self> {
        Ok(Self {
            rtnetlink: Rtnetlink::open()?,
            changes: RouteChanges::open()?,
            local_interfaces,
            entries: BTreeMap::new(),
            changed: BTreeSet::new(),
            is_stale: true,
            next_reading: Instant::now(),
            warned_of_objects: false,
        })
    }

    /// [`update`](Self::update) has work when this is readable,
    pub(super) fn fd(&self) -> &Arc<OwnedFd> {
        self.changes.fd()
    }

    /// and at this time.
    pub(super) fn due(&self) -> Option<Instant> {
        self.is_stale.then_some(self.next_reading)
    }

    /// Catches up with the kernel, and says whose routes may have changed.
    pub(super) fn update(&mut self) -> io::Result<BTreeSet<Prefix>> {
        let changes = self.changes.take(CHANGES_AT_ONCE)?;
        // What was queued before an overflow must not be applied after the table has been read.
        let is_drained = changes.len() < CHANGES_AT_ONCE;
        changes.into_iter().for_each(|change| self.apply(change));
        let start = Instant::now();
        if self.is_stale && is_drained && start >= self.next_reading {
            let read = self.read_table();
            self.next_reading = Instant::now() + start.elapsed();
            read?;
        }
        Ok(std::mem::take(&mut self.changed))
    }

    /// The route that the kernel uses for exactly `prefix`.
    pub(super) fn best(&self, prefix: Prefix) -> Option<&Entry> {
        let ranks = (prefix, Rank::Local { interface: 0 })..=(prefix, Rank::Main { metric: !0 });
        self.entries.range(ranks).map(|(_, entry)| entry).find(|entry| !entry.is_dead())
    }

    fn apply(&mut self, change: Change) {
        let is_certain = match change {
            Change::Added(route) => self.put(route, |_, _| true),
            Change::Replaced(route) => self.put(route, |old, _| !old.has_twins),
            // In IPv6 a further gateway joins the route, and the notification has all of them.
            Change::Appended(route) => {
                let joins = route.prefix.is_some_and(|prefix| prefix.address().is_ipv6());
                self.put(route, |old, new| {
                    joins && !old.has_twins && old.paths.iter().all(|path| new.has(path))
                })
            }
            Change::Removed(route) => self.remove(route),
            Change::Untold | Change::Missed => false,
        };
        self.is_stale |= !is_certain;
    }

    /// False if there is a route in its place, and `replaces` is not sure that this replaces it.
    fn put(&mut self, route: Route, replaces: impl Fn(&Entry, &Entry) -> bool) -> bool {
        self.warn_of_object(&route);
        let Some((key, new)) = entry(route, &self.local_interfaces) else { return true };
        if let Some(old) = self.entries.get_mut(&key).filter(|old| !replaces(old, &new)) {
            old.has_twins = true;
            return false;
        }
        self.entries.insert(key, new);
        self.changed.insert(key.0);
        true
    }

    fn remove(&mut self, route: Route) -> bool {
        let Some((key, gone)) = entry(route, &self.local_interfaces) else { return true };
        let Some(old) = self.entries.get_mut(&key) else { return true };
        if old.has_twins || old.kind != gone.kind || !gone.paths.iter().all(|path| old.has(path)) {
            return false;
        }
        // IPv6's paths can go one by one.
        old.paths.retain(|path| !gone.has(path));
        if old.paths.is_empty() {
            self.entries.remove(&key);
        }
        self.changed.insert(key.0);
        true
    }

    fn read_table(&mut self) -> io::Result<()> {
        if self.rtnetlink.await_changes().is_err() {
            // The program has given up its privileges, so time must do.
            thread::sleep(Duration::from_millis(50));
        }
        let (mut new, mut object) = (BTreeMap::new(), None);
        self.rtnetlink.routes(|route| {
            if route.hides_its_paths() {
                object = route.prefix;
            }
            let Some((key, entry)) = entry(route, &self.local_interfaces) else { return };
            match new.entry(key) {
                Vacant(place) => drop(place.insert(entry)),
                Occupied(mut first) => {
                    if first.get().is_dead() {
                        first.insert(entry);
                    }
                    first.get_mut().has_twins = true;
                }
            }
        })?;
        object.inspect(|&prefix| self.warn_of_hidden_paths(prefix));

        // The table may hold the effect of any of these, so applying one twice must do no harm.
        let meanwhile = self.changes.take(CHANGES_AT_ONCE)?;
        // Linux resumes a listing of IPv6 routes by their count, so a removal makes it skip one.
        let may_lack_some = meanwhile.iter().any(|change| match change {
            Change::Removed(route) => route.prefix.is_some_and(|it| it.address().is_ipv6()),
            change => matches!(change, Change::Missed),
        });
        for (key, old) in &self.entries {
            match new.get_mut(key) {
                Some(entry) => entry.has_twins |= old.has_twins && !meanwhile.is_empty(),
                None if may_lack_some && key.0.address().is_ipv6() => {
                    new.insert(*key, old.clone());
                }
                None => drop(self.changed.insert(key.0)),
            }
        }
        let differing = new.iter().filter(|(key, entry)| self.entries.get(key) != Some(entry));
        self.changed.extend(differing.map(|(key, _)| key.0));
        (self.entries, self.is_stale) = (new, may_lack_some || meanwhile.len() >= CHANGES_AT_ONCE);
        meanwhile.into_iter().for_each(|change| self.apply(change));
        Ok(())
    }

    fn warn_of_object(&mut self, route: &Route) {
        route
            .prefix
            .filter(|_| route.hides_its_paths())
            .inspect(|&it| self.warn_of_hidden_paths(it));
    }

    fn warn_of_hidden_paths(&mut self, prefix: Prefix) {
        if !std::mem::replace(&mut self.warned_of_objects, true) {
            warning!(
                "the kernel does not say where its route to {prefix} leads, so the host has none\n  \
                 run: sudo sysctl net.ipv4.nexthop_compat_mode=1"
            );
        }
    }
}

impl Entry {
    fn is_dead(&self) -> bool {
        let is_unicast = self.kind == libc::RTN_UNICAST;
        is_unicast && !self.paths.is_empty() && self.paths.iter().all(|path| path.is_dead)
    }

    /// The notification of a lone path has no weight.
    fn has(&self, path: &Path) -> bool {
        self.paths.iter().any(|own| (own.interface, own.gateway) == (path.interface, path.gateway))
    }
}

/// `None` for a route that does not concern us.
fn entry(route: Route, local_interfaces: &[u32]) -> Option<(Key, Entry)> {
    let Route { prefix, table, metric, kind, is_special, paths, .. } = route;
    let rank = match u8::try_from(table).ok()? {
        libc::RT_TABLE_MAIN => Rank::Main { metric },
        libc::RT_TABLE_LOCAL if kind == libc::RTN_LOCAL => {
            let interface = paths.first()?.interface;
            local_interfaces.contains(&interface).then_some(Rank::Local { interface })?
        }
        _ => return None,
    };
    (!is_special).then_some(((prefix?, rank), Entry { kind, paths, has_twins: false }))
}
