//! The links, addresses, routes and queueing disciplines of a network namespace (rtnetlink(7)).

use std::collections::BTreeMap;
use std::io;
use std::mem::offset_of;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use linux_raw_sys::netlink::{self as raw, ifaddrmsg, ifinfomsg, rtnl_link_stats64, tcmsg};

use super::netlink::{Attributes, Netlink, attribute, field};
use super::route::Route;

/// The index of `lo`, in any namespace.
pub(crate) const LOOPBACK: u32 = 1;

/// From <linux/pkt_sched.h>: the parent of an interface's root queueing discipline, and the
/// offset of `drops` in `tc_stats`.
const TC_H_ROOT: u32 = u32::MAX;
const TC_STATS_DROPS: usize = 12;
// From <linux/net_namespace.h>.
const NETNSA_NSID: u16 = 1;
const NETNSA_FD: u16 = 3;
// From <linux/nexthop.h>.
const NHA_ID: u16 = 1;
const NHA_OIF: u16 = 5;
// From <linux/ip.h>.
const IPV4_DEVCONF_ARP_ANNOUNCE: u16 = 18;
const IPV4_DEVCONF_ARP_IGNORE: u16 = 19;
// From <linux/if_link.h>.
const IFLA_INET_CONF: u16 = 1;
const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
const IN6_ADDR_GEN_MODE_NONE: u8 = 1;
const IFLA_TUN_TYPE: u16 = 3;
const IFLA_TUN_MULTI_QUEUE: u16 = 7;
const IFLA_TUN_NUM_QUEUES: u16 = 8;
const IFLA_TUN_NUM_DISABLED_QUEUES: u16 = 9;

/// An interface, as `ip -details -statistics link` shows it.
pub(crate) struct LinkInfo {
    pub(in crate::driver) index: u32,
    pub(crate) name: String,
    /// The bond or bridge that it is a member of.
    pub(in crate::driver) master: Option<u32>,
    /// The interface that it lies on, or a veth's peer.
    pub(in crate::driver) lower: Option<u32>,
    /// The id of the namespace of `lower`, if that is another.
    pub(in crate::driver) lower_namespace: Option<u32>,
    /// The EtherType of its tags, if it is a VLAN interface.
    pub(in crate::driver) vlan_protocol: Option<u16>,
    /// How many receive queues it could ever have.
    pub(in crate::driver) most_rx_queues: usize,
    pub(crate) drops: LinkDrops,
    pub(in crate::driver) tap: Option<TapInfo>,
}

pub(in crate::driver) struct TapInfo {
    pub(in crate::driver) multi_queue: bool,
    /// Disabled ones included. The kernel tells this only of a tap with `multi_queue`.
    pub(in crate::driver) attached_queues: u32,
}

/// What a new tap is to have.
pub(crate) struct LinkSettings {
    pub(crate) mtu: usize,
    /// How many frames each of its queues holds for us.
    pub(crate) ring: usize,
    pub(crate) mac: Option<[u8; 6]>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct LinkDrops {
    /// The NIC had no room for them.
    pub(in crate::driver) rx_missed: u64,
    pub(in crate::driver) rx_damaged: u64,
    /// The NIC, its driver or the kernel dropped them for another reason.
    pub(in crate::driver) rx_dropped: u64,
    pub(crate) tx_dropped: u64,
}

/// Answers for the network namespace of the thread that opened it.
pub(crate) struct Rtnetlink(Netlink);

impl Rtnetlink {
    pub(crate) fn open() -> io::Result<Self> {
        Netlink::open().map(Self)
    }

    pub(crate) fn link(&self, index: u32) -> io::Result<LinkInfo> {
        let mut link = None;
        self.0.ask((libc::RTM_GETLINK, &link_header(index), &[]), |header, attributes| {
            link = Some(LinkInfo::of(header, attributes));
        })?;
        link.ok_or(io::ErrorKind::NotFound.into())
    }

    pub(crate) fn index_of(&self, name: &str) -> io::Result<u32> {
        let (name, mut index) = (attribute(libc::IFLA_IFNAME, format!("{name}\0").as_bytes())?, 0);
        self.0.ask((libc::RTM_GETLINK, &link_header(0), &name), |header, _| {
            index = number(header, offset_of!(ifinfomsg, ifi_index));
        })?;
        Ok(index)
    }

    /// The links of this namespace, or of the one that it knows by the id `namespace`. Their
    /// `drops` may be left at 0.
    pub(crate) fn links(&self, namespace: Option<u32>) -> io::Result<Vec<LinkInfo>> {
        let filter = namespace.map(|id| attribute(libc::IFLA_TARGET_NETNSID, &id.to_ne_bytes()));
        self.links_with(&filter.transpose()?.unwrap_or_default())
    }

    pub(in crate::driver) fn members(&self, master: u32) -> io::Result<Vec<LinkInfo>> {
        self.links_with(&attribute(libc::IFLA_MASTER, &master.to_ne_bytes())?)
    }

    fn links_with(&self, filter: &[u8]) -> io::Result<Vec<LinkInfo>> {
        // Only with some mask does the kernel make room for its longest link. Without one, it may
        // end the list before that link and report success.
        let mask = attribute(libc::IFLA_EXT_MASK, &raw::RTEXT_FILTER_SKIP_STATS.to_ne_bytes())?;
        let (request, mut links) = ([filter, &mask].concat(), BTreeMap::new());
        self.0.dump((libc::RTM_GETLINK, &link_header(0), &request), |header, attributes| {
            let link = LinkInfo::of(header, attributes);
            links.insert(link.index, link);
        })?;
        Ok(links.into_values().collect())
    }

    /// Shows `visit` each address at least once, with the index of its interface.
    pub(in crate::driver) fn addresses(
        &self,
        mut visit: impl FnMut(u32, IpAddr),
    ) -> io::Result<()> {
        self.0.dump((libc::RTM_GETADDR, &[0; size_of::<ifaddrmsg>()], &[]), |header, attributes| {
            let local = attributes.ip(libc::IFA_LOCAL);
            if let Some(address) = local.or_else(|| attributes.ip(libc::IFA_ADDRESS)) {
                visit(number(header, offset_of!(ifaddrmsg, ifa_index)), address);
            }
        })
    }

    /// Shows `visit` each route of each table.
    pub(crate) fn routes(&self, mut visit: impl FnMut(Route)) -> io::Result<()> {
        self.0.dump((libc::RTM_GETROUTE, &[0; Route::HEADER], &[]), |header, attributes| {
            visit(Route::of(header, attributes));
        })
    }

    /// Shows `visit` the id and the interface of each nexthop object that has an interface.
    pub(super) fn nexthop_objects(&self, mut visit: impl FnMut(u32, u32)) -> io::Result<()> {
        // The header is an `nhmsg`.
        self.0.dump((raw::RTM_GETNEXTHOP as u16, &[0; 8], &[]), |_, attributes| {
            if let Some((id, interface)) = attributes.number(NHA_ID).zip(attributes.number(NHA_OIF))
            {
                visit(id, interface);
            }
        })
    }

    /// Waits until the kernel has finished the change that it is making. It tells of an interface
    /// that goes down before it removes the routes, and may list those without its lock.
    pub(crate) fn await_changes(&self) -> io::Result<()> {
        self.0.ask((libc::RTM_SETLINK, &link_header(LOOPBACK), &[]), |_, _| {})
    }

    /// How many frames an interface's queueing disciplines have dropped. The root counts for all.
    pub(in crate::driver) fn qdisc_drops(&self, index: u32) -> io::Result<u32> {
        let mut drops = 0;
        self.0.dump(
            (libc::RTM_GETQDISC, &[0; size_of::<tcmsg>()], &[]),
            |header, attributes| {
                if number(header, offset_of!(tcmsg, tcm_ifindex)) == index
                    && number(header, offset_of!(tcmsg, tcm_parent)) == TC_H_ROOT
                {
                    let stats = attributes.bytes(libc::TCA_STATS).unwrap_or_default();
                    drops = number(stats, TC_STATS_DROPS);
                }
            },
        )?;
        Ok(drops)
    }

    /// The id by which this namespace knows the one that `namespace` is a file of.
    pub(in crate::driver) fn namespace_id(&self, namespace: BorrowedFd) -> io::Result<Option<u32>> {
        let (file, mut id) = (attribute(NETNSA_FD, &namespace.as_raw_fd().to_ne_bytes())?, None);
        // The header is an `rtgenmsg`, padded to four bytes.
        self.0.ask((libc::RTM_GETNSID, &[0; 4], &file), |_, attributes| {
            id = attributes.number(NETNSA_NSID);
        })?;
        Ok(id)
    }

    /// Sets up a tap that is still down.
    pub(crate) fn set_up_tap(&self, index: u32, settings: &LinkSettings) -> io::Result<()> {
        // A tap has its own rings. By default it would also get a queueing discipline of that
        // length for each of the 256 queues that it could have.
        let mut header = [0; size_of::<tcmsg>()];
        header[offset_of!(tcmsg, tcm_ifindex)..][..4].copy_from_slice(&index.to_ne_bytes());
        header[offset_of!(tcmsg, tcm_parent)..][..4].copy_from_slice(&TC_H_ROOT.to_ne_bytes());
        self.0.create((libc::RTM_NEWQDISC, &header, &attribute(libc::TCA_KIND, b"noqueue\0")?))?;
        let mut attributes = attribute(libc::IFLA_MTU, &(settings.mtu as u32).to_ne_bytes())?;
        attributes.extend(attribute(libc::IFLA_TXQLEN, &(settings.ring as u32).to_ne_bytes())?);
        if let Some(mac) = settings.mac {
            attributes.extend(attribute(libc::IFLA_ADDRESS, &mac)?);
        }
        self.0.ask((libc::RTM_SETLINK, &link_header(index), &attributes), |_, _| {})
    }

    /// Has an interface use no addresses but those that it is given: its ARP neither answers nor
    /// asks with those of other interfaces, and with `ipv6` it makes up no link-local one.
    pub(crate) fn confine_addresses(&self, index: u32, ipv6: bool) -> io::Result<()> {
        let arp = [
            attribute(IPV4_DEVCONF_ARP_IGNORE, &1u32.to_ne_bytes())?,
            attribute(IPV4_DEVCONF_ARP_ANNOUNCE, &2u32.to_ne_bytes())?,
        ];
        let mut families =
            attribute(libc::AF_INET as u16, &attribute(IFLA_INET_CONF, &arp.concat())?)?;
        if ipv6 {
            let mode = attribute(IFLA_INET6_ADDR_GEN_MODE, &[IN6_ADDR_GEN_MODE_NONE])?;
            families.extend(attribute(libc::AF_INET6 as u16, &mode)?);
        }
        let families = attribute(libc::IFLA_AF_SPEC, &families)?;
        self.0.ask((libc::RTM_SETLINK, &link_header(index), &families), |_, _| {})
    }

    /// Gives an interface an address in a subnet of `len` bits, for use at once.
    pub(crate) fn add_address(&self, index: u32, address: IpAddr, len: u8) -> io::Result<()> {
        let (family, flags, bytes) = match address {
            IpAddr::V4(address) => (libc::AF_INET, 0, address.octets().to_vec()),
            IpAddr::V6(address) => (libc::AF_INET6, libc::IFA_F_NODAD, address.octets().to_vec()),
        };
        // An `ifaddrmsg`, whose scope is global.
        let header = [[family as u8, len, flags as u8, 0], index.to_ne_bytes()].concat();
        self.0.create((libc::RTM_NEWADDR, &header, &attribute(libc::IFA_LOCAL, &bytes)?))
    }

    pub(crate) fn bring_up(&self, index: u32) -> io::Result<()> {
        let mut header = link_header(index);
        for at in [offset_of!(ifinfomsg, ifi_flags), offset_of!(ifinfomsg, ifi_change)] {
            header[at..][..4].copy_from_slice(&libc::IFF_UP.to_ne_bytes());
        }
        self.0.ask((libc::RTM_SETLINK, &header, &[]), |_, _| {})
    }

    /// Has an interface's driver run `program`, or none if that is -1. Unlike a BPF link, this
    /// outlives the process, and its error has the driver's own words.
    pub(in crate::driver) fn set_native_xdp(&self, index: u32, program: RawFd) -> io::Result<()> {
        let unless_taken = if program < 0 { 0 } else { raw::XDP_FLAGS_UPDATE_IF_NOEXIST };
        let flags = raw::XDP_FLAGS_DRV_MODE | unless_taken;
        let settings = [
            attribute(raw::IFLA_XDP_FD as u16, &program.to_ne_bytes())?,
            attribute(raw::IFLA_XDP_FLAGS as u16, &flags.to_ne_bytes())?,
        ];
        let xdp = attribute(libc::IFLA_XDP, &settings.concat())?;
        self.0.ask((libc::RTM_SETLINK, &link_header(index), &xdp), |_, _| {})
    }
}

impl LinkInfo {
    fn of(header: &[u8], attributes: Attributes) -> Self {
        Self {
            index: number(header, offset_of!(ifinfomsg, ifi_index)),
            name: attributes.text(libc::IFLA_IFNAME).unwrap_or_default(),
            master: attributes.number(libc::IFLA_MASTER),
            lower: attributes.number(libc::IFLA_LINK),
            lower_namespace: attributes.number(libc::IFLA_LINK_NETNSID),
            vlan_protocol: vlan_protocol(attributes),
            most_rx_queues: attributes.number(libc::IFLA_NUM_RX_QUEUES).unwrap_or(1) as usize,
            drops: LinkDrops::of(attributes.bytes(libc::IFLA_STATS64).unwrap_or_default()),
            tap: TapInfo::of(attributes),
        }
    }
}

impl TapInfo {
    fn of(link: Attributes) -> Option<Self> {
        let tun = details(link, "tun")?;
        (tun.bytes(IFLA_TUN_TYPE)? == [libc::IFF_TAP as u8]).then(|| Self {
            multi_queue: tun.bytes(IFLA_TUN_MULTI_QUEUE) == Some(&[1]),
            attached_queues: tun.number(IFLA_TUN_NUM_QUEUES).unwrap_or(0)
                + tun.number(IFLA_TUN_NUM_DISABLED_QUEUES).unwrap_or(0),
        })
    }
}

impl LinkDrops {
    fn of(stats: &[u8]) -> Self {
        macro_rules! read {
            ($name:ident) => {
                field(stats, offset_of!(rtnl_link_stats64, $name)).map_or(0, u64::from_ne_bytes)
            };
        }
        Self {
            // Drivers choose among the three, and some count one frame in several.
            rx_missed: read!(rx_missed_errors)
                .max(read!(rx_fifo_errors))
                .max(read!(rx_over_errors)),
            rx_damaged: read!(rx_crc_errors) + read!(rx_frame_errors),
            rx_dropped: read!(rx_dropped),
            tx_dropped: read!(tx_dropped),
        }
    }
}

/// The interface `index`, and all that send or receive through it: its bridge or bond, its VLANs,
/// and theirs.
pub(in crate::driver) fn stacked_on(links: &[LinkInfo], index: u32) -> Vec<u32> {
    let mut pairs = Vec::new();
    for link in links {
        pairs.extend(link.master.map(|master| (link.index, master)));
        let lower = link.lower.filter(|_| link.lower_namespace.is_none());
        pairs.extend(lower.map(|lower| (lower, link.index)));
    }
    let (mut stack, mut next) = (vec![index], 0);
    while let Some(&this) = stack.get(next) {
        for &(lower, upper) in &pairs {
            // The two ends of a veth name each other, and neither lies on the other.
            if lower == this && !stack.contains(&upper) && !pairs.contains(&(upper, lower)) {
                stack.push(upper);
            }
        }
        next += 1;
    }
    stack
}

/// What only interfaces of this `kind` have, if `link` is one.
fn details<'a>(link: Attributes<'a>, kind: &str) -> Option<Attributes<'a>> {
    let info = link.nested(libc::IFLA_LINKINFO)?;
    info.text(libc::IFLA_INFO_KIND).filter(|its| its == kind)?;
    info.nested(libc::IFLA_INFO_DATA)
}

fn vlan_protocol(link: Attributes) -> Option<u16> {
    let protocol = details(link, "vlan")?.bytes(raw::IFLA_VLAN_PROTOCOL as u16)?;
    field(protocol, 0).map(u16::from_be_bytes)
}

fn link_header(index: u32) -> [u8; size_of::<ifinfomsg>()] {
    let mut header = [0; _];
    header[offset_of!(ifinfomsg, ifi_index)..][..4].copy_from_slice(&index.to_ne_bytes());
    header
}

fn number(structure: &[u8], at: usize) -> u32 {
    field(structure, at).map_or(0, u32::from_ne_bytes)
}
