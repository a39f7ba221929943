//! What a reader has asked for, and a worker's way of giving it that.

use std::sync::Arc;

use super::Event;
use super::ring::Ring;
use crate::capture::Frame;
use crate::filter::Program;
use crate::filter::bpf::Instruction;
use crate::{Error, Filter, Result};

/// Reader and program may be of different releases. This changes with the ring or with events.
const FORMAT: u32 = 1;
/// A worker puts its events into the ring after each batch, and whenever it has so many bytes.
const CHUNK: usize = 128 << 10;

/// Which packets a reader sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Those that are received, as they came.
    In,
    /// Those that a port accepts for sending.
    Out,
    /// Both.
    InOut,
    /// Those that are lost, as they came.
    Dropped,
    /// All, as they came and as they went. The filter may match either.
    Trace,
}

/// A line of numbers: the format, the view, the snap length, and four for each instruction. The
/// filter goes as code, so that the program needs neither libpcap nor a resolver.
pub(super) fn request(view: View, filter: Option<&Filter>, snap: u16) -> String {
    let code = filter.map_or(&[][..], Filter::instructions).iter();
    let code = code.flat_map(|it| [it.code.into(), it.if_true.into(), it.if_false.into(), it.k]);
    let numbers = [FORMAT, view as u32, snap.into()].into_iter().chain(code);
    numbers.map(|number| format!("{number} ")).chain(["\n".into()]).collect()
}

pub(super) struct Watch {
    view: View,
    filter: Option<Program>,
    snap: usize,
    ring: Ring,
}

impl Watch {
    pub(super) fn new(request: &str, ring: Ring) -> Result<Self> {
        let read = || {
            use View::*;
            let numbers = request.split_whitespace().map(|number| number.parse().ok());
            let [FORMAT, view, snap, ref code @ ..] = numbers.collect::<Option<Vec<u32>>>()?[..]
            else {
                return None;
            };
            let instruction = |&[code, if_true, if_false, k]: &[u32; 4]| Instruction {
                code: code as u16,
                if_true: if_true as u8,
                if_false: if_false as u8,
                k,
            };
            let code: Vec<_> = code.as_chunks().0.iter().map(instruction).collect();
            let filter = (!code.is_empty()).then(|| Program::new(&code)).transpose().ok()?;
            let view = *[In, Out, InOut, Dropped, Trace].get(view as usize)?;
            Some(Self { view, filter, snap: u16::try_from(snap).ok()?.into(), ring })
        };
        read().ok_or_else(|| Error::invalid("the reader is of another version of ixy"))
    }
}

/// Gathers one worker's events for one reader.
pub(crate) struct Reporter {
    watch: Arc<Watch>,
    chunk: Vec<u8>,
    events: u64,
    /// While the reader is behind, events are only counted, which spares copying their packets.
    is_full: bool,
}

impl Reporter {
    pub(super) fn new(watch: Arc<Watch>) -> Self {
        Self { watch, chunk: Vec::new(), events: 0, is_full: false }
    }

    /// Another for the same reader.
    pub(crate) fn twin(&self) -> Self {
        Self::new(Arc::clone(&self.watch))
    }

    pub(crate) fn view(&self) -> View {
        self.watch.view
    }

    pub(crate) fn matches(&self, frame: Frame<'_>) -> bool {
        self.watch.filter.as_ref().is_none_or(|it| it.matches(frame.data, || frame.wire_len))
    }

    /// Sees whether the reader has room. Call it before copying packets for a report.
    pub(crate) fn check_room(&mut self) {
        self.is_full = self.watch.ring.room() < 4 * CHUNK;
    }

    #[cfg(fuzzing)]
    pub(super) fn ring(&self) -> &Ring {
        &self.watch.ring
    }

    /// How many bytes of a packet it needs.
    pub(crate) fn snap(&self) -> usize {
        if self.is_full { 0 } else { self.watch.snap }
    }

    pub(crate) fn report(&mut self, event: &Event<'_>) {
        if self.is_full {
            return self.watch.ring.count_missed(1);
        }
        event.write(self.watch.snap, &mut self.chunk);
        self.events += 1;
        if self.chunk.len() >= CHUNK {
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        if self.events > 0 && !self.watch.ring.put(&self.chunk) {
            self.watch.ring.count_missed(self.events);
        }
        self.chunk.clear();
        self.events = 0;
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.flush();
    }
}
