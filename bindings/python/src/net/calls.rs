//! The functions that compiled code calls.
//!
//! That code handles TCP and UDP over plain IP by itself, and leaves all else to these. A negative
//! result means "none" or "failed".

use std::collections::HashMap;
use std::mem::offset_of;
use std::net::{Ipv4Addr, Ipv6Addr};

use ixy::net::{self, FIELDS, Flow, FlowKey, Kind, Layer, RouteTable, RuleList};
use pyo3::prelude::*;

use super::compiled::{self, ConnectionsRef, Flows, HeaderRef, RoutesRef, TableRef};
use super::connections::{CompiledNat, endpoint};
use super::integer::{self, Integer};
use super::keyed::{CompiledMap, with_key};
use super::{header, inner, value};
use crate::error::exception;
use crate::run;

type Cursor<'a> = compiled::Cursor<'a, 'a, 'a>;

#[inline(always)]
fn or_none(value: Option<impl Into<i64>>) -> i64 {
    value.map_or(-1, Into::into)
}

pub(super) fn fit<T: TryFrom<i64>>(number: i64) -> PyResult<T> {
    let refuse =
        |_| pyo3::exceptions::PyOverflowError::new_err(format!("{number} is out of range"));
    number.try_into().map_err(refuse)
}

/// An integer from its words.
fn wide(high: i64, low: u64) -> Integer {
    (i128::from(high) << 64 | i128::from(low)).into()
}

/// Of a result: its low word, its high word, or whether it is more than those.
fn part<E>(result: Result<Integer, E>, part: u64) -> i64 {
    let Ok(Integer { low, is_cut }) = result else { return -1 };
    [low as i64, (low >> 64) as i64, is_cut.into()][part as usize]
}

/// Declares the functions, whose arguments and results are all 64 bits wide, and lists them.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        $(extern "C" fn $name($($argument: $type),*) -> i64 $body)*

        fn functions() -> Vec<(&'static str, usize)> {
            vec![$((stringify!($name), $name as *const () as usize)),*]
        }
    };
}

functions! {
    fn advance(cursor: &mut Cursor<'_>) { cursor.advance() }
    fn summarise(cursor: &mut Cursor<'_>) {
        cursor.summarise();
        0
    }
    fn check_verdict(verdict: i64) {
        let fail = |error| Cursor::with_running(|cursor| cursor.fail(error));
        run::verdict(verdict).map_or_else(fail, i64::from)
    }
    fn poll() { Cursor::with_running(|cursor| cursor.poll()) }
    fn divide(high: i64, low: u64, by_high: i64, by_low: u64, which: u64) {
        part(wide(high, low).div(wide(by_high, by_low)), which)
    }
    fn power(high: i64, low: u64, to_high: i64, to_low: u64, which: u64) {
        part(wide(high, low).pow(wide(to_high, to_low)), which)
    }
    fn ratio(dividend: u64, divisor: u64) { integer::ratio(dividend, divisor).to_bits() as i64 }
    fn parse(cursor: &mut Cursor<'_>) { cursor.parse().into() }
    fn require(cursor: &mut Cursor<'_>, layer: usize) {
        cursor.parse();
        let layer = Layer::ALL[layer];
        if cursor.layout.has(layer) { 0 } else { cursor.fail(header::gone(layer)) }
    }
    fn checksum_ok(cursor: &mut Cursor<'_>) { cursor.headers().ipv4_checksum_ok().into() }
    fn flow_key(cursor: &mut Cursor<'_>, key: &mut FlowKey) {
        or_none(cursor.headers().flow_key().map(|found| *key = found).map(|()| 0))
    }
    fn ingress(cursor: &mut Cursor<'_>) { cursor.packet().ingress().into() }
    fn rss_hash(cursor: &mut Cursor<'_>) { cursor.packet().rss_hash().into() }
    fn wire_len(cursor: &mut Cursor<'_>) { cursor.packet().wire_len() as i64 }
    fn mark(cursor: &mut Cursor<'_>) { cursor.packet().mark().into() }
    fn set_mark(cursor: &mut Cursor<'_>, mark: i64) {
        cursor.change(|packet| fit(mark).map(|mark| packet.set_mark(mark)))
    }
    fn timestamp(cursor: &mut Cursor<'_>) {
        or_none(cursor.packet().timestamp().map(|time| time.try_into().unwrap_or(i64::MAX)))
    }
    fn set_timestamp(cursor: &mut Cursor<'_>, time: i64) {
        cursor.change(|packet| fit(time).map(|time| packet.set_timestamp(time)))
    }
    fn stage(cursor: &mut Cursor<'_>, length: usize) {
        cursor.staged.resize(length, 0);
        cursor.staged.as_mut_ptr().expose_provenance() as i64
    }
    fn set_payload(cursor: &mut Cursor<'_>) {
        cursor.replace(|packet, payload| packet.set_payload(payload))
    }
    fn set_data(cursor: &mut Cursor<'_>) {
        cursor.replace(|packet, frame| {
            packet.resize(frame.len()).map(|()| packet.data_mut().copy_from_slice(frame))
        })
    }
    fn send_copy(cursor: &mut Cursor<'_>, port: i64) {
        let sent = run::verdict(port).and_then(|to| cursor.send_copy(to).map_err(exception));
        sent.map_or_else(|error| cursor.fail(error), |()| 0)
    }
    fn counter_cells() { ixy::internal::thread_cells().as_ptr().expose_provenance() as i64 }
    fn mark_dropped(cursor: &mut Cursor<'_>) {
        cursor.packet().drop();
        0
    }
    fn fill_checksums(cursor: &mut Cursor<'_>) {
        cursor.parse();
        cursor.write(|headers| headers.fill_checksums());
        0
    }
    fn resize(cursor: &mut Cursor<'_>, length: i64) {
        cursor.cut(|packet| packet.resize(fit(length)?).map_err(exception))
    }
    fn grow_front(cursor: &mut Cursor<'_>, count: i64) {
        cursor.change(|packet| packet.grow_front(fit(count)?).map_err(exception))
    }
    fn trim_front(cursor: &mut Cursor<'_>, count: i64) {
        cursor.cut(|packet| packet.trim_front(fit(count)?).map_err(exception))
    }
    fn push_vlan(cursor: &mut Cursor<'_>, id: i64, tpid: i64) {
        cursor.change(|packet| packet.push_vlan(fit(id)?, fit(tpid)?).map_err(exception))
    }
    fn pop_vlan(cursor: &mut Cursor<'_>) {
        let mut id = None;
        cursor.change(|packet| {
            id = packet.pop_vlan();
            Ok(())
        });
        or_none(id)
    }
    fn find_inner(cursor: &mut Cursor<'_>, depth: usize) {
        cursor.with_inner(depth, |_| ()).is_some().into()
    }
    fn require_inner(cursor: &mut Cursor<'_>, depth: usize, layer: i64) {
        let layer = Layer::ALL.get(layer as usize);
        ask_inner(cursor, depth, |it| match layer {
            Some(&layer) if !it.has(layer) => Err(header::gone(layer)),
            _ => Ok(0),
        })
    }
    fn set_inner(cursor: &mut Cursor<'_>, depth: usize, field: usize, high: u64, low: i64) {
        let field = FIELDS[field];
        let written =
            cursor.write_inner(depth, |it| inner::write(it, field, number_for(&field, high, low)?));
        written.unwrap_or_else(|| Err(inner::gone())).map_or_else(|error| cursor.fail(error), |()| 0)
    }
    fn inner_checksum_ok(cursor: &mut Cursor<'_>, depth: usize) {
        ask_inner(cursor, depth, |it| Ok(it.headers().ipv4_checksum_ok().into()))
    }
    fn inner_flow_key(cursor: &mut Cursor<'_>, depth: usize, key: &mut FlowKey) {
        or_none(cursor.with_inner(depth, |it| it.flow_key()).flatten().map(|it| *key = it).map(|()| 0))
    }
    fn push_tunnel(cursor: &mut Cursor<'_>, header: &HeaderRef<'_>) {
        cursor.change(|packet| packet.push_tunnel(header.header).map_err(exception))
    }
    fn pop_tunnel(cursor: &mut Cursor<'_>) {
        let mut is_popped = false;
        cursor.change(|packet| {
            is_popped = packet.pop_tunnel();
            Ok(())
        });
        if is_popped {
            cursor.expire_copies();
        }
        is_popped.into()
    }
    fn route_ipv4(held: &mut RoutesRef, address: u64) {
        or_none(held.routes.follow(RouteTable::words).get(Ipv4Addr::from_bits(address as u32)))
    }
    fn route_ipv6(held: &mut RoutesRef, high: u64, low: u64) {
        let address = Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low));
        or_none(held.routes.follow(RouteTable::words).get(address))
    }
    fn match_ipv4(rules: &mut RuleList, proto: u64, ports: u64, src: u64, dst: u64) {
        let [kind, ports, src, dst] = [4 << 8 | proto & 0xff, ports, src, dst].map(|word| word as u32);
        or_none(rules.get(&FlowKey::from_words([kind, ports, src, dst, 0, 0, 0, 0, 0, 0])))
    }
    fn match_rule(rules: &mut RuleList, key: &FlowKey) {
        or_none(rules.get(key))
    }
    fn flows_get(flows: &Flows<'_>, key: &FlowKey) { or_none(flows.table.get(key).map(Flow::id)) }
    fn flows_insert(flows: &Flows<'_>, key: &FlowKey) {
        or_none(flows.table.insert(key).map(Flow::id))
    }
    fn flows_remove(flows: &Flows<'_>, key: &FlowKey) { flows.table.remove(key).into() }
    fn connections_follow(all: &ConnectionsRef, cursor: &mut Cursor<'_>, side: usize) {
        all.table.follow(&cursor.headers(), side).into()
    }
    fn connections_open(all: &ConnectionsRef, cursor: &mut Cursor<'_>, side: usize) {
        all.table.open(&cursor.headers(), side).into()
    }
    fn nat_outbound(held: &mut TableRef<CompiledNat>, cursor: &mut Cursor<'_>) {
        held.table.show(held.table.nat.outbound(&cursor.headers()))
    }
    fn nat_inbound(held: &mut TableRef<CompiledNat>, cursor: &mut Cursor<'_>) {
        held.table.show(held.table.nat.inbound(&cursor.headers()))
    }
    fn map_get(held: &mut CompiledMap<'_>, form: i64, high: u64, low: u64) {
        with_key(form, high, low, |key| held.map.get(key)).map(|it| held.found = it).is_some().into()
    }
    fn map_insert(held: &CompiledMap<'_>, form: i64, high: u64, low: u64, value: i64) {
        with_key(form, high, low, |key| held.map.insert(key, value)).into()
    }
    fn map_remove(held: &CompiledMap<'_>, form: i64, high: u64, low: u64) {
        with_key(form, high, low, |key| held.map.remove(key)).into()
    }
    fn limiter_take(limiter: &net::Limiter, form: i64, high: u64, low: u64, amount: u64) {
        with_key(form, high, low, |key| limiter.take(key, amount as u32)).into()
    }
    fn filter_matches(filter: &ixy::Filter, cursor: &mut Cursor<'_>) {
        filter.matches(&cursor.packet()).into()
    }
    fn set_source(cursor: &mut Cursor<'_>, ip: i64, port: i64) {
        cursor.cut(|packet| {
            let (ip, port) = endpoint(ip, port)?;
            packet.headers().set_source(ip, port).map_err(exception)
        })
    }
    fn set_destination(cursor: &mut Cursor<'_>, ip: i64, port: i64) {
        cursor.cut(|packet| {
            let (ip, port) = endpoint(ip, port)?;
            packet.headers().set_destination(ip, port).map_err(exception)
        })
    }
}

fn ask_inner(
    cursor: &mut Cursor<'_>,
    depth: usize,
    ask: impl FnOnce(net::Inner<&mut [u8]>) -> PyResult<i64>,
) -> i64 {
    let answer = cursor.with_inner(depth, ask).unwrap_or_else(|| Err(inner::gone()));
    answer.unwrap_or_else(|error| cursor.fail(error))
}

/// A field's value from its words.
#[inline(always)]
fn number_for(field: &net::Field, high: u64, low: i64) -> PyResult<u128> {
    match field.kind {
        Kind::Ipv6 => Ok(u128::from(high) << 64 | u128::from(low as u64)),
        _ if low < 0 => Err(value::out_of_range(field, low)),
        _ => Ok(low as u128),
    }
}

/// The setter of one field, whose place and checksums are then constants.
extern "C" fn set<const TENS: usize, const ONES: usize>(
    cursor: &mut Cursor<'_>,
    high: u64,
    low: i64,
) -> i64 {
    let field = const { FIELDS[(10 * TENS + ONES) % FIELDS.len()] };
    let number = match number_for(&field, high, low) {
        Ok(number) => number,
        Err(error) => return cursor.fail(error),
    };
    let written = cursor.write(|headers| headers.set(field, number));
    written.map_or_else(|error| cursor.fail(exception(error)), |()| 0)
}

macro_rules! setters {
    ($($tens:literal)*) => { [$(setters!($tens: 0 1 2 3 4 5 6 7 8 9)),*] };
    ($tens:literal: $($ones:literal)*) => { [$(set::<$tens, $ones> as *const () as usize),*] };
}

/// Layer, name, kind, offset, width, shift, bits, the checksums that cover it unless it is
/// read-only, and its setter.
type FieldRow = (&'static str, &'static str, String, u8, u8, u8, u8, Option<u8>, usize);
type ByName = HashMap<&'static str, usize>;

/// What `ixy._numba` needs to know: the layers in the order of their bits, the fields, and by name the
/// offsets in a cursor and the addresses of the functions.
#[pyfunction]
pub(crate) fn compiled_interface() -> (Vec<&'static str>, Vec<FieldRow>, ByName, ByName) {
    const { assert!(FIELDS.len() <= 80 && size_of::<FlowKey>() == 40) };
    let setters = setters!(0 1 2 3 4 5 6 7);
    let fields = FIELDS.iter().zip(setters.as_flattened()).map(|(field, &setter)| {
        let net::Field { layer, name, kind, offset, width, shift, bits, .. } = *field;
        let covered = field.writable.then_some(field.covered);
        (layer.name(), name, format!("{kind:?}"), offset, width, shift, bits, covered, setter)
    });
    let offsets = [
        ("data", offset_of!(Cursor, data)),
        ("len", offset_of!(Cursor, len)),
        ("index", offset_of!(Cursor, index)),
        ("copied", offset_of!(Cursor, copied)),
        ("changes", offset_of!(Cursor, changes)),
        ("port", offset_of!(Cursor, port)),
        ("first", offset_of!(Cursor, first)),
        ("memory", offset_of!(Cursor, memory)),
        ("offsets", offset_of!(Cursor, offsets)),
        ("lengths", offset_of!(Cursor, lengths)),
        ("verdicts", offset_of!(Cursor, verdicts)),
        ("summaries", offset_of!(Cursor, summaries)),
        ("layers", offset_of!(Cursor, layout.layers)),
        ("network", offset_of!(Cursor, layout.network)),
        ("fragment", offset_of!(Cursor, layout.fragment)),
        ("transport", offset_of!(Cursor, layout.transport)),
        ("payload", offset_of!(Cursor, layout.payload)),
        ("proto", offset_of!(Cursor, layout.proto)),
        ("routed", offset_of!(Cursor, layout.routed)),
        ("partial", offset_of!(Cursor, layout.partial)),
        ("end", offset_of!(Cursor, layout.end)),
        ("stride", offset_of!(Cursor, stride)),
        ("next_id", offset_of!(Cursor, next_id)),
        ("inner", offset_of!(Cursor, inner)),
        ("inner_depth", offset_of!(Cursor, inner.depth)),
        ("inner_tunnel", offset_of!(Cursor, inner.tunnel)),
        ("inner_id", offset_of!(Cursor, inner.id)),
        // These are no places in a cursor.
        ("inner_found", compiled::INNER_FOUND.into()),
        ("huge_page", ixy::internal::HUGE_PAGE),
        ("shifted", ixy::Batch::RESHAPE_FLAGS[0]),
        ("needs_tx_check", ixy::Batch::RESHAPE_FLAGS[1]),
    ];
    let layers = Layer::ALL.iter().map(|layer| layer.name()).collect();
    (layers, fields.collect(), offsets.into(), functions().into_iter().collect())
}
