//! How a session begins. The server says hello, and acknowledges each thing that the client then
//! tells it: who it is, its regions and its rings.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{self, MemfdFlags, SealFlags};

use super::connector::{Channel, End};
use super::message::{Hello, Message};
use super::ring::{BUFFER, Place, Ring};
use super::wire::Session;
use crate::driver::kernel::Mapping;
use crate::{Error, VERSION};

const MEMIF_VERSION: u16 = 0x0200;
const ETHERNET: u8 = 0;
const MAX_REGIONS: usize = 16;
/// An offset has 32 bits.
const MAX_REGION_SIZE: u64 = 1 << 32;
/// Buffers at a power of two from each other would all compete for a few sets of the CPU's cache.
const STRIDE: usize = BUFFER + 64;
/// What `fstatfs` calls the file system of eventfds.
const ANON_INODE_FS: u64 = 0x0904_1934;
const NAME: &str = "ixy ";
const OUT_OF_TURN: End = End::Violation("it sent a message that is unknown or out of turn");

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) id: u32,
    pub(super) queues: usize,
    /// Only a client chooses these.
    pub(super) rx_ring: usize,
    pub(super) tx_ring: usize,
}

pub(super) fn as_client(channel: &Channel, terms: Terms) -> Result<Session, End> {
    let (Message::Hello(hello), _) = channel.receive()? else { return Err(OUT_OF_TURN) };
    if !(hello.versions[0]..=hello.versions[1]).contains(&MEMIF_VERSION) {
        return Err(End::Refusal("the server does not speak memif 2.0".to_owned()));
    }
    let most = usize::from(hello.max_rings[0].min(hello.max_rings[1])) + 1;
    if most < terms.queues {
        return Err(queues_differ(terms.queues, most));
    }
    let place = |is_to_server, slots: usize| {
        let log2_size = (slots.ilog2() as u8).min(hello.max_log2_size);
        std::iter::repeat_n(Place { is_to_server, region: 0, offset: 0, log2_size }, terms.queues)
    };
    let mut places: Vec<_> =
        place(true, terms.tx_ring).chain(place(false, terms.rx_ring)).collect();
    let (file, size, mut tx) = lay_out(&mut places).map_err(|it| End::Refusal(it.to_string()))?;

    let tell =
        |message, file| match channel.send(&message, file).and_then(|()| channel.receive())? {
            (Message::Ack, _) => Ok(()),
            _ => Err(OUT_OF_TURN),
        };
    let name = format!("{NAME}{VERSION}");
    tell(Message::Init { version: MEMIF_VERSION, id: terms.id, mode: ETHERNET, name }, None)?;
    tell(Message::AddRegion { index: 0, size }, Some(file.as_fd()))?;
    for (index, (&place, ring)) in places.iter().zip(&tx).enumerate() {
        let index = (index % terms.queues) as u16;
        tell(Message::AddRing { index, place }, Some(ring.interrupt.as_fd()))?;
    }
    let session = session(tx.split_off(terms.queues), tx, &hello.name);
    channel.send(&Message::Connect, None)?;
    let (Message::Connected, _) = channel.receive()? else { return Err(OUT_OF_TURN) };
    // DPDK's server has just cleared the indices.
    session.rx.iter().for_each(|ring| ring.free_up_to(0));
    Ok(session)
}

/// Makes a region in which each ring is followed by its buffers. Gives its file and its size.
fn lay_out(places: &mut [Place]) -> Result<(OwnedFd, u64, Vec<Ring>), Error> {
    let buffers_of = |place: Place| (place.offset as usize + place.bytes()).next_multiple_of(64);
    let mut size = 0;
    for place in &mut *places {
        place.offset = size as u32;
        size = buffers_of(*place) + (STRIDE << place.log2_size);
    }
    let failed = |cause| Error::os("cannot make the shared region", cause);
    let file = fs::memfd_create("ixy-memif", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
    let file = file.map_err(failed)?;
    fs::ftruncate(&file, size as u64).map_err(failed)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL).map_err(failed)?;
    let regions = Arc::from([Mapping::new(&file, 0, size)?]);
    let ring = |&place: &Place| {
        let interrupt =
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(failed)?;
        let ring = Ring::new(&regions, place, interrupt).expect("it lies where we put it");
        ring.format((buffers_of(place) as u32..).step_by(STRIDE));
        Ok(ring)
    };
    Ok((file, size as u64, places.iter().map(ring).collect::<Result<_, Error>>()?))
}

pub(super) fn as_server(channel: &Channel, terms: Terms) -> Result<Session, End> {
    let peer = greet(channel, terms)?;
    let (mut regions, mut rings) = (Vec::new(), [Vec::new(), Vec::new()]);
    loop {
        channel.send(&Message::Ack, None)?;
        match channel.receive()? {
            (Message::AddRegion { index, size }, Some(file))
                if usize::from(index) == regions.len() && regions.len() < MAX_REGIONS =>
            {
                regions.push(map(&file, size)?);
            }
            (Message::AddRing { index, place }, Some(interrupt))
                if usize::from(index) == rings[usize::from(place.is_to_server)].len() =>
            {
                if usize::from(index) >= terms.queues {
                    return Err(queues_differ(usize::from(index) + 1, terms.queues));
                }
                // A write to any other file could block for good, or raise a signal.
                if !fs::fstatfs(&interrupt).is_ok_and(|it| it.f_type as u64 == ANON_INODE_FS) {
                    return Err(End::Violation("a ring's interrupt is not an eventfd"));
                }
                rings[usize::from(place.is_to_server)].push((place, interrupt));
            }
            (Message::Connect, _) => break,
            _ => return Err(OUT_OF_TURN),
        }
    }
    if rings[0].len() < terms.queues {
        return Err(queues_differ(rings[0].len(), terms.queues));
    }
    let regions = regions.into();
    let ring = |(place, interrupt)| match Ring::new(&regions, place, interrupt) {
        Ok(ring) if ring.has_cookie() => Ok(ring),
        other => {
            Err(End::Violation(other.err().unwrap_or("a ring does not start with the cookie")))
        }
    };
    let [tx, rx] = rings.map(|rings| rings.into_iter().map(ring).collect::<Result<_, _>>());
    let session = session(rx?, tx?, &peer);
    channel.send(&Message::Connected, None)?;
    Ok(session)
}

/// Gives the client's name.
fn greet(channel: &Channel, terms: Terms) -> Result<String, End> {
    let hello = Hello {
        name: format!("{NAME}{VERSION}"),
        versions: [MEMIF_VERSION; 2],
        max_region: MAX_REGIONS as u16 - 1,
        max_rings: [terms.queues as u16 - 1; 2],
        max_log2_size: Place::MAX_LOG2_SIZE,
    };
    channel.send(&Message::Hello(hello), None)?;
    Err(End::Refusal(match channel.receive()?.0 {
        Message::Init { version: MEMIF_VERSION, mode: ETHERNET, id, name } if id == terms.id => {
            return Ok(name);
        }
        Message::Init { version: MEMIF_VERSION, mode: ETHERNET, id, .. } => {
            format!("the client has id={id}, and the server id={}", terms.id)
        }
        Message::Init { .. } => "the client does not speak memif 2.0 in Ethernet mode".to_owned(),
        _ => return Err(OUT_OF_TURN),
    }))
}

fn queues_differ(client: usize, server: usize) -> End {
    End::Refusal(format!("the client has queues={client}, and the server queues={server}"))
}

fn map(file: &OwnedFd, size: u64) -> Result<Mapping, End> {
    if !Mapping::keeps_its_pages(file) {
        return Err(End::Violation(
            "a region is no sealed memfd of small pages: turn zero-copy off",
        ));
    }
    if size > MAX_REGION_SIZE || !fs::fstat(file).is_ok_and(|it| size <= it.st_size as u64) {
        return Err(End::Violation("a region is larger than its file, or than 4 GiB"));
    }
    Mapping::on_demand(file, size as usize).map_err(|_| End::Violation("a region cannot be mapped"))
}

/// Offers the buffers. This comes before the peer's link is up, since it may then send at once.
fn session(rx: Vec<Ring>, tx: Vec<Ring>, peer: &str) -> Session {
    for ring in &rx {
        ring.want_interrupts(false);
        ring.free_up_to(0);
    }
    let (is_over, is_broken) = <_>::default();
    Session { rx, tx, peer_reads_on: peer.starts_with(NAME), is_over, is_broken }
}
