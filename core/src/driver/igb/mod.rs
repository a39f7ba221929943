//! Intel's gigabit NICs: the 82576, I350, I210 and I211. They follow Linux's driver.
//!
//! The rings are those of [`intel`](super::intel). Read the files here in this order:
//!
//! 1. `start`: reset, initialisation and shutdown, in the order that the NIC needs.
//! 2. This file: the MAC address, filters and drop counters of a running port.
//! 3. `link` with `phy`, and `control_frames`.

mod chip;
mod control_frames;
mod link;
mod phy;
mod registers;
mod start;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use chip::Chip;
pub(super) use link::link_of_mac;
use link::{Connector, Medium};
use registers::*;
pub(super) use start::{DROP_EN, Descriptors, LONGEST_FRAME, QUEUES};

use super::intel::{Dma, Plan, control_frame_notes};
use super::{Device, Link, LinkPoller, Opened, PciDriver, Settings, Tuning};
use crate::bus::Bus;
use crate::process::lock;
use crate::{Result, Stats};

/// The same as Linux's.
pub(super) const MAX_MTU: usize = 9216;

pub(crate) const PCI: PciDriver = PciDriver {
    model: |vendor, device| Chip::with_id(vendor, device).map(Chip::name),
    options: &["rss", "rss_key", "simd"],
    open: |device, settings, tuning| {
        let chip = device.chip(Chip::with_id);
        open(device.with_registers(128 << 10)?, chip, settings, tuning)
    },
};

struct Igb {
    regs: Registers,
    chip: Chip,
    dma: Dma,
    /// The connector's too, but reading the link must not wait for its lock.
    medium: Medium,
    /// While the port is open, only its upkeep thread uses this.
    connector: Arc<Mutex<Connector>>,
    drops: Stats,
    control_frames: Arc<AtomicU64>,
}

/// Resets the NIC on `bus` and starts it.
fn open(bus: Arc<dyn Bus>, chip: Chip, settings: &Settings, tuning: &Tuning) -> Result<Opened> {
    let plan = Plan::new(bus, chip.model(), settings, tuning)?;
    let nic = Igb {
        regs: plan.regs.clone(),
        chip,
        dma: plan.dma(),
        medium: Medium::Copper,
        connector: Arc::new(Mutex::new(Connector::new(plan.regs.clone(), chip))),
        drops: Stats::default(),
        control_frames: Arc::default(),
    };
    plan.start(nic)
}

impl Igb {
    fn collect_drops(&mut self) -> Result<()> {
        let read = |register| u64::from(self.regs.read(register));
        let read_and_clear = |register| {
            let count = read(register);
            if self.chip >= Chip::I210 && count > 0 {
                self.regs.write(register, 0);
            }
            count
        };
        // A frame is missed when its ring is full (RQDPC) or the NIC's own buffer is (MPC).
        let missed =
            (0..self.chip.queues()).map(RQDPC).map(read_and_clear).sum::<u64>() + read(MPC);
        let oversize = read(ROC);
        // A bad CRC, stray bits, too short, and too short or long with a bad CRC.
        let damaged: u64 = [CRCERRS, ALGNERRC, RUC, RFC, RJC].map(read).iter().sum();
        // A bad symbol, which only the chip's own PHY tells of.
        let invalid = damaged + if self.medium == Medium::Copper { read(RXERRC) } else { 0 };
        self.regs.check_present()?;
        self.drops.rx_missed += missed;
        self.drops.rx_oversize += oversize;
        self.drops.rx_invalid += invalid;
        Ok(())
    }
}

impl Device for Igb {
    fn mac(&mut self) -> Result<[u8; 6]> {
        self.regs.mac(RAL(0))
    }

    fn set_mac(&mut self, mac: [u8; 6]) -> Result<()> {
        self.regs.set_mac(RAL(0), mac)
    }

    fn link(&mut self) -> Result<Link> {
        let link = self.medium.link(&self.regs);
        self.regs.check_present().map(|()| link)
    }

    fn set_promiscuous(&mut self, on: bool) -> Result<()> {
        // Multicast always passes: there is no call to join a group, and IPv6 needs it.
        let always = RCTL::BAM | RCTL::MPE;
        self.regs.update(RCTL, RCTL::UPE, always | if on { RCTL::UPE } else { 0 });
        self.regs.check_present()
    }

    fn drops(&mut self) -> Stats {
        if self.dma.is_on() {
            // A device that is gone has no more to add, and `check` tells the user.
            let _ = self.collect_drops();
        }
        self.drops
    }

    fn check(&mut self) -> Result<()> {
        self.regs.check_present()
    }

    fn take_link_poller(&mut self) -> Option<LinkPoller> {
        let connector = Arc::clone(&self.connector);
        Some(Box::new(move || lock(&connector).poll_link()))
    }

    fn notes(&mut self) -> Vec<String> {
        control_frame_notes(self.control_frames.load(Relaxed))
    }

    fn stop(&mut self) -> Result<()> {
        let stopped = self.shut_down();
        self.dma.turn_off(stopped)
    }
}
