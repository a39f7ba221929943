//! The XDP program, and the `bpf` calls that load and attach it. Numbers are from <linux/bpf.h>.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use super::choice::Choice;
use super::code::{Code, Instruction};
use super::socket::while_busy;
use crate::driver::kernel::Interface;
use crate::filter::bpf;
use crate::process::{SharedParentOnly, without_signals};
use crate::{Error, ErrorKind, Result};

const MAP_CREATE: u32 = 0;
const MAP_LOOKUP: u32 = 1;
const MAP_UPDATE: u32 = 2;
const PROGRAM_LOAD: u32 = 5;
const LINK_CREATE: u32 = 28;
const LINK_DETACH: u32 = 34;

const ARRAY_MAP: u32 = 2;
const MAP_OF_SOCKETS: u32 = 17;
const PROGRAM_FOR_XDP: u32 = 6;
const ATTACH_TO_XDP: u32 = 37;
const GENERIC_MODE: u32 = 1 << 1;
const NATIVE_MODE: u32 = 1 << 2;

const LOAD_RETRIES: usize = 4;

/// The frames that came on a queue without a socket. The program drops them: passed to the kernel,
/// they would get round whatever the port's user does.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Unsteered {
    pub(super) count: u64,
    pub(super) last_queue: u64,
}

/// The frames that a port takes: those of its choice that its filter accepts too.
pub(super) type Selection<'a> = (&'a Choice, Option<&'a [bpf::Instruction]>);

/// ```c
/// if (!chosen(context) || !filter(context)) return XDP_PASS;
/// action = bpf_redirect_map(&sockets, context->rx_queue_index, XDP_DROP);
/// if (action == XDP_DROP) { unsteered.count++; unsteered.last_queue = context->rx_queue_index; }
/// return action;
/// ```
fn instructions(
    (choice, filter): Selection<'_>,
    sockets: RawFd,
    unsteered: RawFd,
) -> Vec<Instruction> {
    let mut code = Code::default();
    let leave = code.label();
    if !choice.takes_all() {
        choice.write(&mut code, leave);
    }
    if let Some(filter) = filter {
        super::filter::write(filter, &mut code, leave);
    }
    code.op(0x61, 0x16, 16, 0); // r6 = r1->rx_queue_index
    code.op(0x18, 0x11, 0, sockets); // r1 = the map with this file descriptor,
    code.op(0x00, 0x00, 0, 0); // which takes two slots
    code.op(0xbf, 0x62, 0, 0); // r2 = r6
    code.op(0xb7, 0x03, 0, 1); // r3 = XDP_DROP
    code.op(0x85, 0x00, 0, 51); // r0 = bpf_redirect_map(r1, r2, r3)
    code.op(0x55, 0x00, 5, 1); // if r0 != XDP_DROP, skip to the exit
    code.op(0x18, 0x21, 0, unsteered); // r1 = the address of this map's value,
    code.op(0x00, 0x00, 0, 0); // in two slots
    code.op(0xb7, 0x02, 0, 1); // r2 = 1
    code.op(0xdb, 0x21, 0, 0); // r1->count += r2, atomically
    code.op(0x7b, 0x61, 8, 0); // r1->last_queue = r6
    code.exit();
    code.place(leave);
    code.op(0xb7, 0x00, 0, 2); // r0 = XDP_PASS
    code.exit();
    code.finish()
}

/// The program on an interface. It is attached by a link, which goes when the process does.
pub(super) struct Program {
    sockets: OwnedFd,
    unsteered: OwnedFd,
    link: SharedParentOnly,
    /// Why the interface's driver does not run it.
    why_generic: Option<io::Error>,
}

impl Program {
    /// Attaches the program in the interface's driver if that can run it, and else after it.
    pub(super) fn attach(interface: &Interface, selection: Selection<'_>) -> Result<Self> {
        let map = |kind, value_size: usize, len: usize| {
            create(MAP_CREATE, &[kind, 4, value_size as u32, len as u32])
                .map_err(|cause| failure("cannot make the XDP program's maps", cause))
        };
        let sockets = map(MAP_OF_SOCKETS, 4, interface.info()?.most_rx_queues)?;
        let unsteered = map(ARRAY_MAP, size_of::<Unsteered>(), 1)?;
        let program = load(&instructions(selection, sockets.as_raw_fd(), unsteered.as_raw_fd()))
            .map_err(|cause| failure("cannot load the XDP program", cause))?;
        let link = |mode| {
            let attributes = [word(&program), interface.index(), ATTACH_TO_XDP, mode];
            let link = SharedParentOnly::open(|| create(LINK_CREATE, &attributes));
            link.map_err(|cause| failure("cannot attach the XDP program", cause))
        };
        let (link, why_generic) = while_busy(|| match link(NATIVE_MODE) {
            Err(error) if error.kind() != ErrorKind::InUse => {
                let why_generic = ask_why(interface, &program).unwrap_or(io::Error::other(error));
                Ok((link(GENERIC_MODE)?, Some(why_generic)))
            }
            native => Ok((native?, None)),
        })?;
        Ok(Self { sockets, unsteered, link, why_generic })
    }

    pub(super) fn is_native(&self) -> bool {
        self.why_generic.is_none()
    }

    pub(super) fn why_generic(&self) -> Option<&io::Error> {
        self.why_generic.as_ref()
    }

    pub(super) fn unsteered(&self) -> Unsteered {
        let (key, mut value) = (0u32, Unsteered::default());
        let ([k0, k1], [v0, v1]) = (address(&key), address(&raw mut value));
        // The map has this key, so this cannot fail.
        let _ = bpf(MAP_LOOKUP, &[word(&self.unsteered), 0, k0, k1, v0, v1]);
        value
    }

    /// Sends the frames of the interface's `queue` to `socket`.
    pub(super) fn steer(&self, queue: u32, socket: &OwnedFd) -> Result<()> {
        let socket = word(socket);
        let ([k0, k1], [v0, v1]) = (address(&queue), address(&socket));
        let updated = bpf(MAP_UPDATE, &[word(&self.sockets), 0, k0, k1, v0, v1]);
        updated.map(drop).map_err(|cause| failure("cannot steer a queue to its socket", cause))
    }

    /// Closing the link would do this too, but a child that has yet to `exec` may hold it open.
    pub(super) fn detach(&self) -> Result<()> {
        let detached = bpf(LINK_DETACH, &[word(&self.link)]);
        detached.map(drop).map_err(|cause| failure("cannot detach the XDP program", cause))
    }
}

/// A driver gives its reason for refusing a program only over netlink, so this asks again that way.
fn ask_why(interface: &Interface, program: &OwnedFd) -> Option<io::Error> {
    let set = |program| interface.rtnetlink().set_native_xdp(interface.index(), program);
    set(program.as_raw_fd()).and_then(|()| set(-1)).err()
}

fn load(code: &[Instruction]) -> io::Result<OwnedFd> {
    let ([c0, c1], [l0, l1]) = (address(code.as_ptr()), address(b"Dual MIT/GPL\0"));
    let name = u32::from_ne_bytes(*b"ixy\0");
    let attributes = [PROGRAM_FOR_XDP, code.len() as u32, c0, c1, l0, l1, 0, 0, 0, 0, 0, 0, name];
    // The verifier may give up with EAGAIN when a signal is pending, and a profiler's could meet
    // every try. Those that cannot be blocked, such as a debugger's, are rare.
    let load = || without_signals(|| create(PROGRAM_LOAD, &attributes));
    for _ in 0..LOAD_RETRIES {
        match load() {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            loaded => return loaded,
        }
    }
    load()
}

fn word(fd: &OwnedFd) -> u32 {
    fd.as_raw_fd() as u32
}

/// A pointer, as the two words that it takes in a command's attributes.
fn address<T>(value: *const T) -> [u32; 2] {
    let address = value.expose_provenance() as u64;
    [address as u32, (address >> 32) as u32]
}

/// Runs a command that makes a file.
fn create(command: u32, attributes: &[u32]) -> io::Result<OwnedFd> {
    // SAFETY: the file is new, so nobody else owns it.
    bpf(command, attributes).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// `attributes` are the first words of `union bpf_attr`; the kernel takes the rest as zeros.
fn bpf(command: u32, attributes: &[u32]) -> io::Result<RawFd> {
    let (start, len) = (attributes.as_ptr(), size_of_val(attributes));
    // SAFETY: the kernel checks the pointers that it finds, and writes only through that of a
    // look-up, which has room for the map's value.
    match unsafe { libc::syscall(libc::SYS_bpf, command, start, len) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as RawFd),
    }
}

fn failure(what: &str, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::EBUSY | libc::EEXIST) => {
            Error::new(ErrorKind::InUse, "the interface is in use: it has an XDP program already")
                .fix("end the process that attached it; `ip link show` names the program")
        }
        Some(libc::EPERM | libc::EACCES) => Error::os(what, cause)
            .fix("xdp: needs root, and that of a user namespace will not do")
            .fix("packet: needs less"),
        _ => Error::os(what, cause).fix("xdp: needs Linux 5.10 or later; or use packet:"),
    }
}
