//! The kernel's routes as netlink tells of them, and its notifications of their changes.

use std::io;
use std::mem::offset_of;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use linux_raw_sys::netlink::{self as raw, rtmsg, rtnexthop};
use netlink_packet_core::{NLM_F_EXCL, NLM_F_REPLACE, parse_ip};

use super::netlink::{Attributes, Notifications, field};
use crate::net::Prefix;

// From <linux/rtnetlink.h>.
const RTA_NH_ID: u16 = 30;
const RTM_DELNEXTHOP: u16 = 105;
const RTNLGRP_NEXTHOP: u32 = 32;

pub(crate) struct Route {
    /// `None` unless it is a route of IPv4 or IPv6.
    pub(crate) prefix: Option<Prefix>,
    pub(crate) table: u32,
    pub(crate) metric: u32,
    /// `RTN_UNICAST`, `RTN_BLACKHOLE` and so on.
    pub(crate) kind: u8,
    /// Whether it is only for some sources or types of service, or is a cached exception.
    pub(crate) is_special: bool,
    has_nexthop_object: bool,
    /// Sorted.
    pub(crate) paths: Vec<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Path {
    pub(crate) interface: u32,
    pub(crate) gateway: Option<IpAddr>,
    pub(crate) weight: u16,
    /// The kernel does not use it, because its interface is down.
    pub(crate) is_dead: bool,
    /// It puts a header on its packets, such as an MPLS label.
    pub(crate) encapsulates: bool,
}

impl Route {
    pub(super) const HEADER: usize = size_of::<rtmsg>();

    /// `header` has [`HEADER`](Self::HEADER) bytes.
    pub(super) fn of(header: &[u8], attributes: Attributes) -> Self {
        let flags = field(header, offset_of!(rtmsg, rtm_flags)).map_or(0, u32::from_ne_bytes);
        let any = match header[offset_of!(rtmsg, rtm_family)].into() {
            libc::AF_INET => Some(IpAddr::from([0; 4])),
            libc::AF_INET6 => Some(IpAddr::from([0; 16])),
            _ => None,
        };
        let address = any.map(|any| attributes.ip(libc::RTA_DST).unwrap_or(any));
        let len = header[offset_of!(rtmsg, rtm_dst_len)];
        let mut paths = multipath(attributes.bytes(libc::RTA_MULTIPATH).unwrap_or_default());
        let only = attributes.number(libc::RTA_OIF).filter(|_| paths.is_empty());
        paths.extend(only.map(|interface| Path::of(interface, 1, flags, attributes)));
        paths.sort_unstable();
        let table = header[offset_of!(rtmsg, rtm_table)].into();
        Self {
            prefix: address.and_then(|address| Prefix::containing(address, len).ok()),
            table: attributes.number(libc::RTA_TABLE).unwrap_or(table),
            metric: attributes.number(libc::RTA_PRIORITY).unwrap_or(0),
            kind: header[offset_of!(rtmsg, rtm_type)],
            is_special: header[offset_of!(rtmsg, rtm_src_len)] != 0
                || header[offset_of!(rtmsg, rtm_tos)] != 0
                || flags & raw::RTM_F_CLONED != 0,
            has_nexthop_object: attributes.bytes(RTA_NH_ID).is_some(),
            paths,
        }
    }

    /// Whether only its nexthop object has its paths, as with `nexthop_compat_mode=0`.
    pub(crate) fn hides_its_paths(&self) -> bool {
        self.has_nexthop_object && self.kind == libc::RTN_UNICAST && self.paths.is_empty()
    }
}

impl Path {
    fn of(interface: u32, weight: u16, flags: u32, attributes: Attributes) -> Self {
        // A gateway of the other IP version comes after two bytes that give its family.
        let via = || parse_ip(attributes.bytes(libc::RTA_VIA)?.get(2..)?).ok();
        Self {
            interface,
            gateway: attributes.ip(libc::RTA_GATEWAY).or_else(via),
            weight,
            is_dead: flags & raw::RTNH_F_DEAD != 0,
            encapsulates: attributes.bytes(libc::RTA_ENCAP).is_some(),
        }
    }
}

/// Reads a row of `rtnexthop`s, each followed by its own attributes.
fn multipath(mut rest: &[u8]) -> Vec<Path> {
    let mut paths = Vec::new();
    while let [l0, l1, flags, weight_less_one, i0, i1, i2, i3, ..] = *rest {
        let len = usize::from(u16::from_ne_bytes([l0, l1])).max(size_of::<rtnexthop>());
        let attributes = Attributes(rest.get(size_of::<rtnexthop>()..len).unwrap_or_default());
        let (interface, weight) =
            (u32::from_ne_bytes([i0, i1, i2, i3]), u16::from(weight_less_one) + 1);
        paths.push(Path::of(interface, weight, flags.into(), attributes));
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
    }
    paths
}

pub(crate) enum Change {
    /// The first route with its prefix and metric.
    Added(Route),
    /// It takes the place of one with its prefix and metric.
    Replaced(Route),
    /// It may join others with its prefix and metric.
    Appended(Route),
    Removed(Route),
    /// An interface, an address or a nexthop object has changed. The kernel does not tell of the
    /// routes that go or change with it.
    Untold,
    /// The socket overflowed.
    Missed,
}

/// Tells of all that changes the routes of the network namespace in which it was opened.
pub(crate) struct RouteChanges(Notifications);

impl RouteChanges {
    pub(crate) fn open() -> io::Result<Self> {
        let groups = [
            libc::RTNLGRP_LINK,
            libc::RTNLGRP_IPV4_IFADDR,
            libc::RTNLGRP_IPV4_ROUTE,
            libc::RTNLGRP_IPV6_ROUTE,
            RTNLGRP_NEXTHOP,
        ];
        Notifications::open(groups.iter().fold(0, |all, group| all | 1 << (group - 1))).map(Self)
    }

    /// Readable while there are changes.
    pub(crate) fn fd(&self) -> &Arc<OwnedFd> {
        self.0.fd()
    }

    /// The changes that wait, up to about `most`. It does not block.
    pub(crate) fn take(&mut self, most: usize) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        while changes.len() < most {
            match self.0.receive(|kind, flags, body| changes.extend(Change::of(kind, flags, body)))
            {
                Ok(()) => {}
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(cause) if cause.raw_os_error() == Some(libc::ENOBUFS) => {
                    changes.push(Change::Missed);
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(changes)
    }
}

impl Change {
    fn of(kind: u16, flags: u16, body: &[u8]) -> Option<Self> {
        let route = || {
            let (header, attributes) = body.split_at_checked(Route::HEADER)?;
            Some(Route::of(header, Attributes(attributes)))
        };
        Some(match kind {
            libc::RTM_NEWROUTE if flags & NLM_F_REPLACE != 0 => Self::Replaced(route()?),
            libc::RTM_NEWROUTE if flags & NLM_F_EXCL != 0 => Self::Added(route()?),
            libc::RTM_NEWROUTE => Self::Appended(route()?),
            libc::RTM_DELROUTE => Self::Removed(route()?),
            libc::RTM_NEWLINK | libc::RTM_DELLINK | RTM_DELNEXTHOP => Self::Untold,
            libc::RTM_NEWADDR | libc::RTM_DELADDR => Self::Untold,
            _ => return None,
        })
    }
}
