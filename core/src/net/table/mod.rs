//! Tables. Routes, flows and connections are each one flat array of words, so that compiled scripts
//! can use them in place. `prefetch`, `route_answers` and `rule_answers` overlap the cache misses of a
//! batch's look-ups.
//!
//! The layout of those words is private to the core and its bindings, and may change with any
//! version. `offsets` names the places, and `key`, `trie`, `flows`, `hash` and
//! `connections/records` describe what lies there.

mod ageing;
mod classifier;
mod connections;
mod flows;
mod grouping;
mod guess;
mod hash;
pub(crate) mod ip_route;
mod key;
mod keyed;
mod next_hop;
mod offsets;
mod prefetch;
mod prefix;
mod route_answers;
mod routes;
mod rule;
mod rule_answers;
mod rules;
mod trie;
mod words;

pub use ageing::AgeingStep;
pub use connections::{Connections, Nat, NatMapping};
pub use flows::{Flow, FlowTable};
pub use guess::FlowKeys;
pub use key::FlowKey;
pub use keyed::{Key, KeyMap, Limiter};
pub use next_hop::{NextHop, RoutePath, Target};
pub use offsets::{OFFSETS, Offsets};
pub use prefix::Prefix;
pub use routes::RouteTable;
pub use rule::Rule;
pub use rules::RuleList;
pub use words::Words;
