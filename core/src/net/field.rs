//! What a header field is, and how one is read and written.

use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::layout::header_at;
use super::{Layer, Layout, checksum, format_mac, parse_mac};
use crate::{Error, Result};

/// The bits of [`Field::covered`]: which checksums a setter must patch.
pub mod covered {
    /// IPv4's header checksum.
    pub const IP: u8 = 1;
    /// That of TCP, UDP, ICMP or ICMPv6, whose header has the field.
    pub const TRANSPORT: u8 = 2;
    /// That of any protocol with a pseudo-header, such as TCP, UDP or ICMPv6.
    pub const PSEUDO: u8 = 4;
    /// The same, unless the packet is [`routed`](crate::net::Layout::routed).
    pub const PSEUDO_UNLESS_ROUTED: u8 = 8;
}

/// What a field's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An unsigned number of up to 32 bits.
    Number,
    /// One bit.
    Flag,
    /// A MAC address.
    Mac,
    /// An IPv4 address.
    Ipv4,
    /// An IPv6 address.
    Ipv6,
}

/// A type in which a field's value can be had.
pub trait Value: Copy + sealed::Sealed {
    /// What a field of this type is.
    #[doc(hidden)]
    const KIND: Kind = Kind::Number;
    /// The value as a number: an address's first byte is the most significant.
    fn to_number(self) -> u128;
    /// The reverse, which ignores bits that do not fit.
    fn from_number(number: u128) -> Self;
}

mod sealed {
    #[expect(unnameable_types, reason = "so that no other crate implements `Value`")]
    pub trait Sealed {}
}

macro_rules! values {
    ($($type:ty: $kind:ident, |$value:ident| $to:expr, |$number:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $type {}
        impl Value for $type {
            const KIND: Kind = Kind::$kind;
            #[inline(always)]
            fn to_number(self) -> u128 {
                let $value = self;
                $to
            }
            #[inline(always)]
            fn from_number($number: u128) -> Self {
                $from
            }
        }
    )*};
}

values! {
    u8: Number, |value| value.into(), |number| number as u8;
    u16: Number, |value| value.into(), |number| number as u16;
    u32: Number, |value| value.into(), |number| number as u32;
    u64: Number, |value| value.into(), |number| number as u64;
    u128: Number, |value| value, |number| number;
    bool: Flag, |value| value.into(), |number| number != 0;
    Ipv4Addr: Ipv4, |value| value.to_bits().into(), |number| Self::from_bits(number as u32);
    Ipv6Addr: Ipv6, |value| value.to_bits(), |number| Self::from_bits(number);
    [u8; 6]: Mac,
        |mac| {
            let [a, b, c, d, e, f] = mac;
            let (high, low) = (u32::from_be_bytes([a, b, c, d]), u16::from_be_bytes([e, f]));
            (u64::from(high) << 16 | u64::from(low)).into()
        },
        |number| {
            let [a, b, c, d] = ((number as u64 >> 16) as u32).to_be_bytes();
            let [e, f] = (number as u16).to_be_bytes();
            [a, b, c, d, e, f]
        };
}

/// A header field with values of type `T`: `bits` bits, `shift` from the right, of the big-endian
/// number in the `width` bytes at `offset` of its layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field<T = u128> {
    /// The header that has it.
    pub layer: Layer,
    /// Its name in every language, such as `ttl`.
    pub name: &'static str,
    /// One line that says what it is.
    pub doc: &'static str,
    /// Its first byte, from the start of the layer. Even, unless `width` is 1.
    #[doc(hidden)]
    pub offset: u8,
    /// 1, 2, 4, 6 or 16 bytes.
    #[doc(hidden)]
    pub width: u8,
    /// How many bits lie to its right.
    #[doc(hidden)]
    pub shift: u8,
    /// How many bits it has.
    pub bits: u8,
    /// What they mean.
    pub kind: Kind,
    /// The checksums that cover it: bits of [`covered`].
    #[doc(hidden)]
    pub covered: u8,
    /// False for those that decide where headers lie, which only a [`Builder`](super::Builder) sets.
    pub writable: bool,
    pub(super) value: PhantomData<T>,
}

impl Field {
    /// The field of this layer and name, such as `ipv4` and `ttl`.
    pub fn named(layer: &str, name: &str) -> Result<Self> {
        let fields = || super::FIELDS.iter().filter(|field| field.layer.name() == layer);
        fields().find(|field| field.name == name).copied().ok_or_else(|| {
            let (error, names): (_, Vec<_>) = match fields().next() {
                Some(_) => {
                    (format!("{layer} has no field {name:?}"), fields().map(|f| f.name).collect())
                }
                None => (
                    format!("there is no layer {layer:?}"),
                    Layer::ALL.iter().map(|l| l.name()).collect(),
                ),
            };
            Error::invalid(error).fix(format_args!("choose from: {}", names.join(", ")))
        })
    }

    /// Reads a value from text: an address in its usual form, or else a decimal number.
    pub fn parse(self, text: &str) -> Result<u128> {
        let (number, expected) = match self.kind {
            Kind::Mac => return parse_mac(text).map(Value::to_number),
            Kind::Ipv4 => (text.parse().map(Ipv4Addr::to_number).ok(), "an IPv4 address"),
            Kind::Ipv6 => (text.parse().map(Ipv6Addr::to_number).ok(), "an IPv6 address"),
            Kind::Number | Kind::Flag => (text.parse().ok(), "a number"),
        };
        self.check(
            number.ok_or_else(|| Error::invalid(format!("{self} is {expected}, not {text:?}")))?,
        )
    }

    /// Writes a value as [`parse`](Self::parse) reads it.
    pub fn format(self, number: u128) -> String {
        match self.kind {
            Kind::Mac => format_mac(Value::from_number(number)),
            Kind::Ipv4 => Ipv4Addr::from_number(number).to_string(),
            Kind::Ipv6 => Ipv6Addr::from_number(number).to_string(),
            Kind::Number | Kind::Flag => number.to_string(),
        }
    }
}

impl<T: Value> Field<T> {
    /// The same field with plain numbers for values, as in [`FIELDS`](super::FIELDS).
    #[inline(always)]
    pub const fn untyped(self) -> Field {
        let Self { layer, name, doc, offset, width, shift, bits, kind, covered, writable, .. } =
            self;
        Field {
            layer,
            name,
            doc,
            offset,
            width,
            shift,
            bits,
            kind,
            covered,
            writable,
            value: PhantomData,
        }
    }

    /// Its greatest value.
    #[inline(always)]
    pub const fn max(self) -> u128 {
        u128::MAX >> (128 - self.bits as u32)
    }

    #[inline(always)]
    pub(super) fn check(self, number: u128) -> Result<u128> {
        #[cold]
        fn refuse(layer: Layer, name: &str, max: u128, number: u128) -> Error {
            Error::invalid(format!("{}.{name} is from 0 to {max}, not {number}", layer.name()))
        }
        if number > self.max() {
            return Err(refuse(self.layer, self.name, self.max(), number));
        }
        Ok(number)
    }

    #[inline(always)]
    pub(super) fn check_writable(self) -> Result<()> {
        #[cold]
        fn refuse(layer: &str, name: &str) -> Error {
            Error::invalid(format!(
                "{layer}.{name} is read-only, since it decides where headers lie"
            ))
            .fix("set the payload, push or pop a VLAN tag, or build a new packet")
        }
        if self.writable { Ok(()) } else { Err(refuse(self.layer.name(), self.name)) }
    }

    #[inline(always)]
    pub(super) fn read(self, frame: &[u8], layout: &Layout) -> Option<u128> {
        self.read_at(frame, layout.start(self.layer)?)
    }

    /// The value in the header that begins at `start`.
    #[inline(always)]
    pub(super) fn read_at(self, frame: &[u8], start: usize) -> Option<u128> {
        let whole = self.load(frame, start + usize::from(self.offset))?;
        Some(if self.width > 4 { whole } else { (whole as u32 >> self.shift & self.mask()).into() })
    }

    /// Writes a `number` that fits, and patches the checksums. `None` if the header is absent.
    #[inline(always)]
    pub(super) fn write(self, frame: &mut [u8], layout: &Layout, number: u128) -> Option<()> {
        let (mut old, mut new) = self.replace(frame, layout.start(self.layer)?, number)?;
        if self.covered != 0 {
            if self.width == 1 && self.offset.is_multiple_of(2) {
                (old, new) = (old << 8, new << 8);
            }
            checksum::patch(frame, layout, self.covered, checksum::change(old, new, self.width));
        }
        Some(())
    }

    /// Puts `number` into the header at `start`, and gives its `width` bytes before and after.
    #[inline(always)]
    pub(super) fn replace(
        self,
        frame: &mut [u8],
        start: usize,
        number: u128,
    ) -> Option<(u128, u128)> {
        let (at, width) = (start + usize::from(self.offset), usize::from(self.width));
        let old = self.load(frame, at)?;
        let new = match width {
            ..=4 => {
                (old as u32 & !(self.mask() << self.shift) | (number as u32) << self.shift).into()
            }
            _ => number,
        };
        let bytes = frame.get_mut(at..at + width)?;
        match width {
            ..=4 => bytes.copy_from_slice(&(new as u32).to_be_bytes()[4 - width..]),
            6 => bytes.copy_from_slice(&<[u8; 6]>::from_number(new)),
            _ => bytes.copy_from_slice(&new.to_be_bytes()),
        }
        Some((old, new))
    }

    #[inline(always)]
    fn load(self, frame: &[u8], at: usize) -> Option<u128> {
        Some(match self.width {
            1 => (*frame.get(at)?).into(),
            2 => u16::from_be_bytes(*header_at(frame, at)?).into(),
            4 => u32::from_be_bytes(*header_at(frame, at)?).into(),
            6 => header_at::<6>(frame, at)?.to_number(),
            _ => u128::from_be_bytes(*header_at(frame, at)?),
        })
    }

    /// [`max`](Self::max), for a field of up to 32 bits.
    #[inline(always)]
    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }
}

impl<T> fmt::Display for Field<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.layer.name(), self.name)
    }
}
