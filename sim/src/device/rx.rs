//! Receive: from the wire into the driver's buffers.

use std::sync::atomic::Ordering;

use super::Device;
use super::filter::Route;
use crate::Fault;
use crate::fault::{Outcome, require};
use crate::headers::{CRC_LEN, MIN_FRAME, crc, vlan};
use crate::memory::Access;
use crate::numbered::Writer;
use crate::pacer::Pacer;
use crate::regs::*;
use crate::wire::{Feed, FeedKind};

/// What a frame does when it finds no descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Waits,
    IsMissed,
}

impl Device {
    /// Whether the receiver takes frames from the wire.
    pub(super) fn listening(&mut self) -> bool {
        self.link_up()
            && self.regs.has(RXCTRL, RXCTRL_RXEN)
            && !self.regs.has(SECRXCTRL, SECRXCTRL_RX_DIS)
            && self.rx.enabled().next().is_some()
            && self.dma_live()
    }

    /// Lets up to `limit` frames arrive, and returns how many did.
    pub fn receive_from_source(&mut self, limit: usize) -> usize {
        if self.on_cable {
            return self.receive_delayed(limit);
        }
        if !self.connected || self.failure.is_some() || self.feed.is_none() {
            return 0;
        }
        let limit = self.strike(limit);
        let (limit, patience) = match &mut self.pacer {
            Some(pacer) => (limit.min(pacer.due()), Patience::IsMissed),
            None => (limit, Patience::Waits),
        };
        if patience == Patience::Waits && !self.listening() {
            return 0;
        }
        let Some(mut feed) = self.feed.take() else { return 0 };
        let arrived = self.draw_from(&mut feed, limit, patience);
        let arrived = self.settle(arrived).unwrap_or(0);
        if let Some(pacer) = &mut self.pacer {
            pacer.spend(arrived);
        }
        if feed.ended() {
            self.shared.source_ended.store(true, Ordering::Release);
            self.announce_end();
        } else {
            self.feed = Some(feed);
        }
        self.raise_completions();
        arrived
    }

    fn draw_from(&mut self, feed: &mut Feed, limit: usize, patience: Patience) -> Outcome<usize> {
        let limit = feed.left.map_or(limit, |left| left.min(limit as u64) as usize);
        let mut arrived = 0;
        match &mut feed.kind {
            FeedKind::Generator(writer) => {
                arrived = self.generate_and_log(writer, limit, patience)?
            }
            FeedKind::Replay(replay) => {
                while arrived < limit && replay.offer(|frame| self.receive(frame, patience))? {
                    arrived += 1;
                }
            }
        }
        feed.left = feed.left.map(|left| left - arrived as u64);
        if let (FeedKind::Generator(writer), Some(0)) = (&feed.kind, feed.left) {
            writer.finish();
        }
        Ok(arrived)
    }

    fn generate_and_log(
        &mut self,
        writer: &mut Writer,
        limit: usize,
        patience: Patience,
    ) -> Outcome<usize> {
        if limit == 0 {
            return Ok(0);
        }
        if let (Some(log), Some(now)) = (&self.arrivals, self.pacer.as_ref().and_then(Pacer::now)) {
            log.begin(writer.place(), now);
        }
        let before = self.totals.received;
        let arrived = self.generate(writer, limit, patience);
        if let Some(log) = self.arrivals.as_ref().filter(|_| self.totals.received == before) {
            log.retract();
        }
        arrived
    }

    fn generate(
        &mut self,
        writer: &mut Writer,
        limit: usize,
        patience: Patience,
    ) -> Outcome<usize> {
        let mut frame = std::mem::take(&mut self.tx_scratch);
        frame.resize(writer.frame_len(), 0);
        let mut arrived = 0;
        while arrived < limit {
            writer.peek(&mut frame);
            let in_place = self.generate_in_place(writer, &frame, limit - arrived)?;
            if in_place > 0 {
                arrived += in_place;
            } else if self.receive(&frame, patience)? {
                writer.advance();
                arrived += 1;
            } else {
                break;
            }
        }
        self.tx_scratch = frame;
        Ok(arrived)
    }

    /// The fast twin of `receive`: has `writer` fill buffers directly, for as long as its frames
    /// fare as `first` does and nothing about them is unusual.
    fn generate_in_place(
        &mut self,
        writer: &mut Writer,
        first: &[u8],
        limit: usize,
    ) -> Outcome<usize> {
        let usual = self.listening()
            && !(self.rss_enabled() && writer.flows() > 1)
            && self.passes_filters(first)
            && !self.is_oversize(first)
            && self.regs.has(HLREG0, HLREG0_RXCRCSTRP)
            && !self.has(Fault::RxError)
            && !self.has(Fault::RxBadLength)
            && !self.has(Fault::RxZeroLength);
        if !usual {
            return Ok(0);
        }
        let (Route { queue, info, status }, len) = (self.route(first), first.len());
        if !self.rx.is_enabled(queue) || len > self.buffer_len(queue)? {
            return Ok(0);
        }
        let reach = self.reach(queue)?;
        let limit = limit.min(self.free_descriptors(queue, limit)?);
        let written_back = [info, (len as u64) << 32 | u64::from(status | RXD_DD | RXD_EOP)];
        let mut done = 0;
        while done < limit {
            let (stale, ring) = (self.stale_bits(), &mut self.rx[queue]);
            let (address, wanted) = (ring.address(ring.head), ring.burst(limit - done));
            let descriptors =
                self.memory.descriptors(address, &mut self.copies[..wanted], Access::Write)?;
            let fresh = descriptors.iter().take_while(move |[_, header]| header & stale == 0);
            let buffers = fresh.map(|&[address, _]| address);
            let filled = match writer.flows() {
                1 => self.memory.fill_each(buffers, len, reach, |to| writer.write_only_flow(to)),
                _ => self.memory.fill_each(buffers, len, reach, |to| writer.write(to)),
            };
            if filled == 0 {
                break;
            }
            self.memory.write_back(address, filled, written_back)?;
            ring.advance(filled);
            done += filled;
        }
        self.rx.completed |= u128::from(done > 0) << queue;
        self.count_received(queue, done, done * len);
        Ok(done)
    }

    /// Takes a frame off the wire, or returns `false` if it has to wait.
    pub(super) fn receive(&mut self, frame: &[u8], patience: Patience) -> Outcome<bool> {
        if frame.len() < MIN_FRAME {
            let mut padded = [0; MIN_FRAME];
            padded[..frame.len()].copy_from_slice(frame);
            return self.receive(&padded, patience);
        }
        if !self.listening() {
            self.totals.missed += u64::from(patience == Patience::IsMissed);
            return Ok(patience == Patience::IsMissed);
        }
        if !self.passes_filters(frame) {
            self.count_filtered();
            return Ok(true);
        }
        if self.is_oversize(frame) {
            self.count_oversize();
            return Ok(true);
        }
        let route = self.route(frame);
        let queue = route.queue;
        if !self.rx.is_enabled(queue) {
            self.count_missed(queue, frame.len());
            return Ok(true);
        }

        let strips_tag = self.regs.has(Direction::Rx.block(queue) + DCTL, RXDCTL_VME);
        let tag = vlan(frame).filter(|_| strips_tag);
        let keeps_crc = !self.regs.has(HLREG0, HLREG0_RXCRCSTRP);
        let stored = if tag.is_some() || keeps_crc {
            let mut edited = std::mem::take(&mut self.rx_scratch);
            frame.clone_into(&mut edited);
            edited.extend(keeps_crc.then(|| crc(frame)).into_iter().flatten());
            edited.drain(12..if tag.is_some() { 16 } else { 12 });
            let stored = self.store(&edited, route, tag);
            self.rx_scratch = edited;
            stored?
        } else {
            self.store(frame, route, None)?
        };
        match stored {
            Stored::Whole => {
                self.count_received(queue, 1, frame.len());
                self.count_group_address(&frame[..6]);
            }
            Stored::NoRoomNow if patience == Patience::Waits => return Ok(false),
            Stored::NoRoomNow | Stored::NoRoomEver => self.count_missed(queue, frame.len()),
        }
        Ok(true)
    }

    fn store(&mut self, data: &[u8], route: Route, tag: Option<u16>) -> Outcome<Stored> {
        let queue = route.queue;
        let (buffer_len, reach) = (self.buffer_len(queue)?, self.reach(queue)?);
        let needed = if data.len() <= buffer_len { 1 } else { data.len().div_ceil(buffer_len) };
        if needed >= self.rx[queue].size as usize {
            return Ok(Stored::NoRoomEver);
        }
        if self.free_descriptors(queue, needed)? < needed {
            return Ok(Stored::NoRoomNow);
        }
        let mut rest = data;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.len().min(buffer_len));
            rest = after;
            let ring = self.rx[queue];
            let descriptor = ring.address(ring.head);
            let address = self.fetch_buffer(queue, descriptor, reach)?;
            self.memory.write(address, piece)?;
            let (mut status, mut len) = (RXD_DD, piece.len() as u64);
            if rest.is_empty() {
                status |= RXD_EOP | route.status | tag.map_or(0, |_| RXD_VP);
                if self.faults.take(Fault::RxError) {
                    status |= RXD_ERR_RXE;
                }
                if self.faults.take(Fault::RxBadLength) {
                    len = 0xFFFF;
                } else if self.faults.take(Fault::RxZeroLength) {
                    len = 0;
                }
            }
            let second = u64::from(tag.unwrap_or(0)) << 48 | len << 32 | u64::from(status);
            self.memory.write_back(descriptor, 1, [route.info, second])?;
            self.rx[queue].advance(1);
        }
        self.rx.completed |= 1 << queue;
        Ok(Stored::Whole)
    }

    /// How many descriptors the NIC owns. It looks for more if that is less than `wanted`.
    fn free_descriptors(&mut self, queue: usize, wanted: usize) -> Outcome<usize> {
        let ring = &mut self.rx[queue];
        if ring.owned() < wanted {
            ring.fetch_tail(&self.shared.bar, Direction::Rx, queue)?;
        }
        Ok(ring.owned())
    }

    pub(super) fn buffer_len(&self, queue: usize) -> Outcome<usize> {
        let srrctl = self.regs[Direction::Rx.block(queue) + SRRCTL];
        let kib = (srrctl & SRRCTL_BSIZEPKT) as usize;
        require!(
            srrctl & SRRCTL_DESCTYPE == SRRCTL_DESCTYPE_ADV_ONEBUF && (1..=16).contains(&kib),
            "receive queue {queue} has SRRCTL = {srrctl:#x}: \
             it needs advanced descriptors with one buffer, of 1 to 16 KiB"
        );
        Ok(kib << 10)
    }

    /// How far into a buffer the longest frame would go. A strict NIC wants all of that mapped,
    /// so that short frames too show a buffer that crosses into another page.
    fn reach(&self, queue: usize) -> Outcome<usize> {
        Ok(if self.strict { self.buffer_len(queue)?.min(self.frame_limit() + CRC_LEN) } else { 0 })
    }

    fn fetch_buffer(&mut self, queue: usize, descriptor: u64, reach: usize) -> Outcome<u64> {
        let [address, header] = self.memory.descriptor(descriptor)?;
        require!(
            header & self.stale_bits() == 0,
            "receive queue {queue} was given a descriptor whose done bit is still set"
        );
        self.memory.probe(address, reach)?;
        Ok(address)
    }

    /// What a driver must have cleared in a descriptor's second half. Linux leaves the done bit,
    /// and watches the length instead.
    fn stale_bits(&self) -> u64 {
        if self.strict { RXD_DD.into() } else { 0 }
    }
}

enum Stored {
    Whole,
    NoRoomNow,
    /// The frame needs more descriptors than the ring has.
    NoRoomEver,
}
