//! Bringing the link up, and reading its state. Nothing here waits for it to come.

use super::Chip;
use super::phy::Phy;
use super::registers::*;
use crate::driver::Link;
use crate::driver::intel::Attempts;
use crate::{Error, ErrorKind, Result};

/// What lies between the MAC and the wire. The NVM says, not the PCI ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Medium {
    /// The chip's own 1000BASE-T PHY.
    Copper,
    /// 1000BASE-X, on fibre.
    Serdes,
    /// 1000BASE-KX, which does not negotiate.
    Backplane,
}

impl Medium {
    pub(super) fn of(regs: &Registers) -> Result<Self> {
        match regs.read(CTRL_EXT) & CTRL_EXT::LINK_MODE {
            CTRL_EXT::COPPER => Ok(Self::Copper),
            CTRL_EXT::SERDES => Ok(Self::Serdes),
            CTRL_EXT::BACKPLANE => Ok(Self::Backplane),
            _ => Err(Error::new(ErrorKind::Unsupported, "ixy cannot drive this board's SGMII PHY")
                .fix("any NIC works through its kernel driver: xdp:IFACE")),
        }
    }

    pub(super) fn link(self, regs: &Registers) -> Link {
        if self == Self::Copper {
            return link_of_mac(regs);
        }
        // Here STATUS is not to be trusted.
        let up = regs.read(PCS_LSTAT) & PCS_LSTAT::UP == PCS_LSTAT::UP;
        Link { up, speed: if up { 1_000 } else { 0 } }
    }
}

pub(crate) fn link_of_mac(regs: &Registers) -> Link {
    let status = regs.read(STATUS);
    let (up, code) = (status & STATUS::LU != 0, (status & STATUS::SPEED) >> 6);
    Link { up, speed: if up { [10, 100, 1_000, 1_000][code as usize] } else { 0 } }
}

pub(super) struct Connector {
    regs: Registers,
    chip: Chip,
    medium: Medium,
    attempts: Attempts,
}

impl Connector {
    pub(super) fn new(regs: Registers, chip: Chip) -> Self {
        Self { regs, chip, medium: Medium::Copper, attempts: Attempts::of(chip.name()) }
    }

    /// Sets the link up after a reset.
    pub(super) fn start(&mut self, medium: Medium) -> Result<()> {
        self.medium = medium;
        // The NVM may have turned flow control and VLAN stripping on. With flow control off (CTRL),
        // its address, type, timer and thresholds (FCAL, FCAH, FCT, FCTTV, FCRTL, FCRTH) are idle.
        self.regs.update(CTRL, CTRL::FORCE | CTRL::FLOW_CONTROL | CTRL::VME, CTRL::SLU);
        let started = match medium {
            Medium::Copper => Phy::reset(&self.regs, self.chip).and_then(|phy| phy.start()),
            _ => self.start_serdes(),
        };
        self.attempts.note(&self.regs, started)
    }

    /// The MAC follows its PHY by itself, so there is only a failed start to repeat.
    pub(super) fn poll_link(&mut self) -> Result<()> {
        if self.attempts.last_failed() && !self.medium.link(&self.regs).up {
            return self.start(self.medium);
        }
        Ok(())
    }

    /// Takes the link down, so that the other end stops sending, unless the firmware needs it.
    pub(super) fn stop(&self) {
        if self.regs.has(MANC, MANC::RCV_TCO_EN | MANC::BLK_PHY_RST) {
            return;
        }
        if self.medium == Medium::Copper {
            // The port closes even if the PHY does not answer.
            let _ = Phy::take(&self.regs, self.chip).and_then(|phy| phy.power_down());
        } else {
            self.regs.clear(PCS_CFG0, PCS_CFG0::PCS_EN);
            self.regs.set(CTRL_EXT, CTRL_EXT::LASER_OFF);
        }
    }

    fn start_serdes(&self) -> Result<()> {
        let regs = &self.regs;
        // Loopback outlasts a reset, and cannot be read back.
        regs.write(SCTL, SCTL::NO_LOOPBACK);
        regs.set(PCS_CFG0, PCS_CFG0::PCS_EN);
        regs.clear(CTRL_EXT, CTRL_EXT::LASER_OFF);
        let mut negotiates = self.medium == Medium::Serdes;
        if self.chip == Chip::I82576 {
            regs.set(CTRL, CTRL::SERDES_PINS);
            regs.set(CONNSW, CONNSW::ENRGSRC);
            negotiates &= !self.nvm_forbids_negotiation()?;
        }
        regs.update(CTRL, CTRL::SPEED, CTRL::FORCE | CTRL::GIGABIT_FULL);
        // We neither send pause frames nor obey them, so we do not offer to.
        regs.clear(PCS_ANADV, PCS_ANADV::PAUSE);
        let mode = if negotiates { PCS_LCTL::NEGOTIATE } else { PCS_LCTL::FORCE };
        let modes = PCS_LCTL::NEGOTIATE | PCS_LCTL::FORCE | PCS_LCTL::FORCE_LINK;
        regs.update(PCS_LCTL, modes, PCS_LCTL::GIGABIT_FULL | mode);
        Ok(())
    }

    fn nvm_forbids_negotiation(&self) -> Result<bool> {
        const COMPATIBILITY_WORD: u32 = 3;
        self.regs.write(EERD, COMPATIBILITY_WORD << 2 | EERD::START);
        self.regs.wait_until_set(EERD, EERD::DONE, "the NVM")?;
        Ok(self.regs.has(EERD, 1 << (16 + 14)))
    }
}
