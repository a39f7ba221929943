//! Requests to the kernel, its replies and its notifications (netlink(7)).
//!
//! Attributes are decoded only when they are asked for, so one that a newer kernel has added or
//! changed cannot make a whole reply unreadable.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use netlink_packet_core::{
    DefaultMessage, DefaultNla, Emitable, ExtendedAckAttribute, NLM_F_ACK, NLM_F_CREATE,
    NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REPLACE, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage,
    NetlinkPayload, Nla, NlasIterator, parse_ip,
};
use rustix::io::retry_on_intr;
use rustix::net::netlink::{NETFILTER, SocketAddrNetlink};
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, bind, recv, send,
    socket_with,
};

use super::socket::{enlarge_buffers, set_at};
use crate::process::{SharedParentOnly, lock};

/// The kernel fills at most 32 KiB for each read, unless a single message is longer.
const USUAL_READ: usize = 32 << 10;
/// How often a dump is made while changes keep interrupting it.
const MOST_DUMPS: usize = 5;

/// A socket in the network namespace of the thread that opened it. A request may have to wait for
/// whoever is configuring an interface.
pub(super) struct Netlink(Mutex<SharedParentOnly>);

/// A message's type, its fixed header and its attributes.
pub(super) type Request<'a> = (u16, &'a [u8], &'a [u8]);

/// The attributes of a reply, or those that are nested in one of them.
#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(pub(super) &'a [u8]);

/// A socket to which the kernel sends its notifications. It never blocks.
pub(super) struct Notifications {
    socket: SharedParentOnly,
    buffer: Vec<u8>,
}

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self(Mutex::new(open(None, SocketFlags::empty())?)))
    }

    pub(super) fn open_netfilter() -> io::Result<Self> {
        Ok(Self(Mutex::new(open(Some(NETFILTER), SocketFlags::empty())?)))
    }

    /// Sends several requests in one go, each with its flags. The first answer is the outcome.
    pub(super) fn transact(&self, requests: &[(u16, Request)]) -> io::Result<()> {
        self.exchange(requests, |_, _| {}).map(drop)
    }

    /// Makes a request about one object. `visit` gets the reply's header and attributes.
    pub(super) fn ask(
        &self,
        request: Request,
        visit: impl FnMut(&[u8], Attributes),
    ) -> io::Result<()> {
        self.exchange(&[(NLM_F_ACK, request)], visit).map(drop)
    }

    /// Makes an object, or replaces the one that is in its place.
    pub(super) fn create(&self, request: Request) -> io::Result<()> {
        self.transact(&[(NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, request)])
    }

    /// Makes a request about all objects of a kind. `visit` may get an object more than once.
    ///
    /// If one object goes between two reads, the kernel may skip another, so the dump is repeated.
    /// A busy machine may interrupt every dump, but will hardly skip the same object in each.
    pub(super) fn dump(
        &self,
        request: Request,
        mut visit: impl FnMut(&[u8], Attributes),
    ) -> io::Result<()> {
        for _ in 0..MOST_DUMPS {
            if self.exchange(&[(NLM_F_DUMP, request)], &mut visit)? & NLM_F_DUMP_INTR == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Returns the flags that any of the replies had.
    fn exchange(
        &self,
        requests: &[(u16, Request)],
        mut visit: impl FnMut(&[u8], Attributes),
    ) -> io::Result<u16> {
        let (mut bytes, mut header_len) = (Vec::new(), 0);
        for &(flags, (kind, header, attributes)) in requests {
            let request = DefaultMessage::new(kind, [header, attributes].concat());
            let mut one = Vec::new();
            NetlinkMessage::new(NetlinkHeader::new(NLM_F_REQUEST | flags, 0, 0), request.into())
                .emit(&mut one)
                .map_err(io::Error::other)?;
            bytes.extend(one);
            // A reply has the same kind of header as its request.
            header_len = header.len();
        }
        let socket = lock(&self.0);
        send(&*socket, &bytes, SendFlags::empty())?;

        let (mut buffer, mut flags) = (vec![0; USUAL_READ], 0);
        loop {
            // A reply that was cut short would leave the rest of the answer to the next request.
            let peek = || recv(&*socket, &mut [0u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC);
            buffer.resize(retry_on_intr(peek)?.1.max(buffer.len()), 0);
            for reply in receive(&socket, &mut buffer)? {
                let reply = reply?;
                flags |= reply.header.flags;
                match reply.payload {
                    NetlinkPayload::InnerMessage(reply) => {
                        if let Some((header, rest)) = reply.payload().split_at_checked(header_len) {
                            visit(header, Attributes(rest));
                        }
                    }
                    NetlinkPayload::Done(end) => {
                        return outcome(end.code.unwrap_or(0), end.extended_ack).map(|()| flags);
                    }
                    NetlinkPayload::Error(end) => {
                        return outcome(end.code, end.extended_ack).map(|()| flags);
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Notifications {
    /// `groups` has a bit for each of the routing socket's groups.
    pub(super) fn open(groups: u32) -> io::Result<Self> {
        let socket = open(None, SocketFlags::NONBLOCK)?;
        enlarge_buffers(&socket);
        bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self { socket, buffer: vec![0; USUAL_READ] })
    }

    pub(super) fn fd(&self) -> &Arc<OwnedFd> {
        &self.socket
    }

    /// Reads once, and shows `visit` each message's type, flags and body.
    pub(super) fn receive(&mut self, mut visit: impl FnMut(u16, u16, &[u8])) -> io::Result<()> {
        for message in receive(&self.socket, &mut self.buffer)? {
            // One that was too long to read is as good as one that the socket had no room for.
            let message = message.map_err(|_| rustix::io::Errno::NOBUFS)?;
            if let NetlinkPayload::InnerMessage(body) = &message.payload {
                visit(message.header.message_type, message.header.flags, body.payload());
            }
        }
        Ok(())
    }
}

fn open(protocol: Option<Protocol>, flags: SocketFlags) -> io::Result<SharedParentOnly> {
    let flags = flags | SocketFlags::CLOEXEC;
    let open = || socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol);
    let socket = SharedParentOnly::open(open)?;
    set_at(&socket, libc::SOL_NETLINK, libc::NETLINK_EXT_ACK, &1)?;
    Ok(socket)
}

/// The messages of one read.
fn receive<'a>(
    socket: &OwnedFd,
    buffer: &'a mut [u8],
) -> io::Result<impl Iterator<Item = io::Result<NetlinkMessage<DefaultMessage>>> + use<'a>> {
    let (len, _) = retry_on_intr(|| recv(socket, &mut *buffer, RecvFlags::empty()))?;
    let mut rest = &buffer[..len];
    Ok(std::iter::from_fn(move || {
        let message = (!rest.is_empty()).then(|| NetlinkMessage::deserialize(rest))?;
        let len = message.as_ref().map_or(rest.len(), |it| it.header.length as usize);
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some(message.map_err(io::Error::other))
    }))
}

/// An error has the kernel's own words, if there are any.
fn outcome(code: i32, details: Vec<ExtendedAckAttribute>) -> io::Result<()> {
    if code >= 0 {
        return Ok(());
    }
    let cause = io::Error::from_raw_os_error(-code);
    for detail in details {
        if let ExtendedAckAttribute::Msg(words) = detail {
            return Err(io::Error::new(cause.kind(), words));
        }
    }
    Err(cause)
}

/// An attribute, as it goes into a request or into another attribute.
pub(super) fn attribute(kind: u16, value: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Nla::emit(&DefaultNla::new(kind, value.to_vec()), &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

impl<'a> Attributes<'a> {
    pub(super) fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        let found = NlasIterator::new(self.0).ok()?.find(|it| it.kind_bare() == kind);
        found.map(|it| it.value())
    }

    pub(super) fn nested(self, kind: u16) -> Option<Self> {
        self.bytes(kind).map(Self)
    }

    pub(super) fn number(self, kind: u16) -> Option<u32> {
        field(self.bytes(kind)?, 0).map(u32::from_ne_bytes)
    }

    pub(super) fn ip(self, kind: u16) -> Option<IpAddr> {
        parse_ip(self.bytes(kind)?).ok()
    }

    pub(super) fn text(self, kind: u16) -> Option<String> {
        self.bytes(kind).map(text)
    }
}

/// The `N` bytes at offset `at` of one of the kernel's structures.
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The text before the first zero byte. An interface's name need not be UTF-8.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use netlink_packet_core::NLM_F_MULTIPART;
    use rustix::net::socketpair;

    use super::*;

    /// The objects that a dump shows, if the kernel's answers are these. Each has its objects, and
    /// the place of the message that is marked as interrupted.
    fn dumped(answers: &[(&[u32], Option<usize>)]) -> Vec<u32> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (ours, kernel) =
            socketpair(AddressFamily::UNIX, SocketType::DGRAM, flags, None).unwrap();
        for &(objects, marked) in answers {
            let mut bytes = Vec::new();
            let messages = objects.iter().map(|&object| (libc::RTM_NEWADDR, object));
            for (place, (kind, body)) in messages.chain([(libc::NLMSG_DONE as u16, 0)]).enumerate()
            {
                let mark = if marked == Some(place) { NLM_F_DUMP_INTR } else { 0 };
                let flags = NLM_F_MULTIPART | mark;
                bytes.extend(20u32.to_ne_bytes());
                bytes.extend([kind, flags, 0, 0, 0, 0].map(u16::to_ne_bytes).as_flattened());
                bytes.extend(body.to_ne_bytes());
            }
            send(&kernel, &bytes, SendFlags::empty()).unwrap();
        }
        let netlink = Netlink(Mutex::new(SharedParentOnly::open(|| io::Result::Ok(ours)).unwrap()));
        let mut seen = Vec::new();
        let visit = |header: &[u8], _: Attributes| {
            seen.extend(field(header, 0).map(u32::from_ne_bytes));
        };
        netlink.dump((libc::RTM_GETADDR, &[0; 4], &[]), visit).unwrap();
        seen
    }

    #[test]
    fn interrupted_dump_is_repeated_but_not_for_ever() {
        assert_eq!(dumped(&[(&[1, 2], None), (&[3], None)]), [1, 2]);
        for marked in 0..3 {
            assert_eq!(dumped(&[(&[1, 3], Some(marked)), (&[2, 3], None)]), [1, 3, 2, 3]);
        }
        assert_eq!(dumped(&[(&[1][..], Some(0)); MOST_DUMPS + 1]), [1; MOST_DUMPS]);
    }
}
