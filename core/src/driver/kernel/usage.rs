//! Whether the kernel is using an interface: taking it could cut off the user's own login.

use std::io;
use std::net::IpAddr;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};

use super::Interface;
use super::rtnetlink::{Rtnetlink, stacked_on};
use crate::{Error, ErrorKind, Result};

/// Fails if the kernel needs `interface`, with an error to which `advise` has added the cures.
pub(in crate::driver) fn check_unused(
    interface: &Interface,
    advise: impl FnOnce(Error) -> Error,
) -> Result<()> {
    let found = find_use(interface.rtnetlink(), interface.index())
        .map_err(|cause| Error::os("cannot list the routes", cause))?;
    let Some(found) = found else { return Ok(()) };
    let message = format!("the kernel would be cut off from the interface, which carries {found}");
    Err(advise(Error::new(ErrorKind::InUse, message)))
}

/// An address or route for which the kernel needs the interface `name`, if there is one.
pub(crate) fn use_of(name: &str) -> io::Result<Option<String>> {
    let socket = socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    find_use(&Rtnetlink::open()?, netdevice::name_to_index(socket, name)?)
}

fn find_use(rtnetlink: &Rtnetlink, index: u32) -> io::Result<Option<String>> {
    let (users, mut found) = (stacked_on(&rtnetlink.links(None)?, index), None);
    rtnetlink.addresses(|index, address| {
        if users.contains(&index) && !is_link_local(address) {
            found.get_or_insert_with(|| format!("the address {address}"));
        }
    })?;
    let mut has_hidden_paths = false;
    rtnetlink.routes(|route| {
        has_hidden_paths |= route.hides_its_paths();
        if route.paths.iter().any(|path| users.contains(&path.interface))
            && !route.prefix.is_some_and(|to| is_link_local(to.address()))
        {
            found.get_or_insert_with(|| match route.prefix {
                Some(to) if to.length() == 0 => "a default route".to_owned(),
                Some(to) => format!("the route to {to}"),
                None => "a route".to_owned(),
            });
        }
    })?;
    if has_hidden_paths {
        rtnetlink.nexthop_objects(|id, index| {
            if users.contains(&index) {
                found.get_or_insert_with(|| format!("the nexthop object {id}"));
            }
        })?;
    }
    Ok(found)
}

/// Whether an interface gets this address or route merely by being up.
fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_multicast(),
    }
}
