//! What network functions are made of: header fields, building packets, and tables.
//!
//! ```
//! use ixy::net::{Builder, Headers, RouteTable, ipv4, udp};
//!
//! let mut routes = RouteTable::new();
//! routes.insert("10.1.0.0/16".parse()?, 7)?;
//!
//! let builder = Builder::new().with(ipv4::DST, [10, 1, 2, 3].into()).with(udp::DPORT, 53);
//! let mut headers = Headers::new(builder.to_vec(b"hello")?);
//! headers.set(ipv4::TTL, 63)?;
//! assert!(headers.ipv4_checksum_ok());
//! assert_eq!(headers.get(ipv4::DST).and_then(|dst| routes.get(dst)), Some(7));
//! # Ok::<(), ixy::Error>(())
//! ```
#![forbid(unsafe_code)]

mod builder;
pub(crate) mod checksum;
pub(crate) mod columns;
mod encapsulation;
pub(crate) mod extensions;
pub(crate) mod field;
mod fields;
mod headers;
pub(crate) mod inner;
mod layout;
mod packet;
mod plain;
pub(crate) mod table;
mod text;
mod tunnel;

pub use builder::Builder;
pub use encapsulation::TunnelHeader;
use field::covered;
pub use field::{Field, Kind, Value};
pub use fields::*;
pub use headers::Headers;
pub use inner::Inner;
pub use layout::{Layer, Layout};
pub use table::{
    Connections, Flow, FlowKey, FlowTable, Key, KeyMap, Limiter, Nat, NatMapping, NextHop, Prefix,
    RoutePath, RouteTable, Rule, RuleList, Target,
};
pub use text::{format_mac, parse_interface, parse_ip, parse_mac};
pub use tunnel::Tunnel;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/headers.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/tunnels.md")]
struct TunnelsManual;
