//! This process's server, with a worker's way of reporting to it and a reader's way of reading.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::ring::Ring;
use super::socket::Address;
use super::{Event, Seat};

/// It keeps the server running.
pub struct Inspected(Seat, Address);

impl Inspected {
    /// Starts the server.
    pub fn start() -> Self {
        Self(Seat::take(0).unwrap(), Address::of(std::process::id()).unwrap().unwrap())
    }

    /// A connection on which nothing has been said, and the secret.
    pub fn connect(&self) -> (UnixStream, &str) {
        (self.1.connect(Duration::from_secs(50)).unwrap(), &self.1.secret)
    }

    /// Reports `events` to each reader whose filter they match. Says how many readers there are.
    /// With `is_crowded`, other workers fill a new ring just after this one has seen room in it.
    pub fn report(&mut self, events: &[Event<'_>], is_crowded: bool) -> usize {
        let mut reporters = loop {
            match self.0.reporters() {
                Some(reporters) => break reporters,
                None => std::thread::yield_now(),
            }
        };
        for reporter in &mut reporters {
            reporter.check_room();
            if is_crowded {
                reporter.ring().fill();
            }
            for event in events {
                if reporter.matches(event.frame) {
                    reporter.report(event);
                }
            }
        }
        reporters.len()
    }
}

/// The reader's end of a ring, and how far it has read.
pub struct RingReader(Ring, u64);

impl RingReader {
    /// A new ring, and its file.
    pub fn create() -> (Self, OwnedFd) {
        let file = Ring::create().unwrap();
        (Self(Ring::map(&file).unwrap(), 0), file)
    }

    /// Shows `each` the events of the next chunk. `None` if that is damaged.
    pub fn read(&mut self, mut each: impl FnMut(Event<'_>)) -> Option<()> {
        let mut chunk = Vec::new();
        self.0.take(&mut self.1, &mut chunk)?;
        let mut rest = &chunk[..];
        while !rest.is_empty() {
            each(Event::read(&mut rest)?);
        }
        Some(())
    }

    /// Starts again at the first word, as a new watch does.
    pub fn rewind(&mut self) {
        self.1 = 0;
    }

    /// How many events have found the ring full.
    pub fn missed(&self) -> u64 {
        self.0.missed()
    }
}
