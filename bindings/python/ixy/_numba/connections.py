"""Connections, NATs and their mappings in compiled code.

The look-up for a whole datagram of TCP or UDP is the twin of `records.rs`. All else is the core's.
"""

from typing import Any

from numba import types

from .._ixy import Connections, Nat
from .cursor import (
    DATA,
    INDEX,
    IPV4,
    NETWORK,
    PARTIAL,
    PROTO,
    TCP,
    TRANSPORT,
    UDP,
    byte,
    can_patch,
    checked,
    forget_inner,
    layers,
    patch,
    read8,
    read16,
    read32,
    short,
    word,
    write16,
    write32,
)
from .flows import KIND, bucket_of
from .machine import choose, core, first, handle, inlined, load, make, second, store
from .machine import word as part
from .members import attribute, function, method
from .numbers import IPV4_ADDRESS, MAC_ADDRESS
from .offsets import (
    CONNECTION_KEY,
    CONNECTION_LIFETIME,
    CONNECTION_MAC,
    CONNECTION_NEXT,
    CONNECTION_OUTSIDE_PORT,
    CONNECTION_SEEN,
    TRACKER_MAPPINGS,
    TRACKER_NOW,
)
from .packets import PACKET, make_key
from .tables import KINDS, start

CONNECTIONS, NAT = KINDS[Connections], KINDS[Nat]
#: The address, the port and the MAC address inside, and the port outside.
MAPPING = handle("NatMapping", 4)

#: What a look-up gives for a certain miss, and where only the core can tell.
_MISSING, _UNSETTLED = -1, -2
#: The bit of a tag that says that the inside is steady. The outside's is the next.
_STEADY = KIND + 1
#: TCP's FIN, SYN, RST and ACK, of which a plain segment has only the last.
_TRACKED_FLAGS, _ACK = 0x17, 0x10
#: The checksums that cover a port, and those that cover an address.
_OF_PORT, _OF_ADDRESS = 2, 5

_make_mapping = make(MAPPING)
_half, _put_half = load(4, "tables/connections", "acquire"), store(4, "tables/connections")
_hints, _hint = load(8, "tables/span"), load(4, "tables/hints")
_found = load(8, "tables/mapping")
_w2, _w3, _w4, _w5, _w6, _w7, _w8, _w9 = map(part, range(2, 10))
_follow, _open = core("connections_follow"), core("connections_open")
_outbound, _inbound = core("nat_outbound"), core("nat_inbound")


@inlined
def _is_ordinary(packet: Any) -> Any:
    """Whether it is a whole datagram of TCP or UDP."""
    return layers(first(packet)) & (TCP | UDP) != 0 and not byte(packet, PARTIAL)


@inlined
def _is_ordinary_ipv4(packet: Any) -> Any:
    """IPv4 with options, like IPv6, has a longer header."""
    return _is_ordinary(packet) and short(packet, TRANSPORT) == short(packet, NETWORK) + 20


@inlined
def _steady_bit(packet: Any, side: int) -> Any:
    """The bit of a tag under which the packet changes no state, or 0 if it is not plain."""
    is_tcp = byte(packet, PROTO) == 6
    flags = read8(word(packet, DATA), short(packet, TRANSPORT) + choose(is_tcp, 13, 0))
    if (flags ^ _ACK) & choose(is_tcp, _TRACKED_FLAGS, 0):
        return 0
    return 2 * _STEADY if side else _STEADY


@inlined
def _has_key(record: int, tag: int, key: Any) -> Any:
    at = record + CONNECTION_KEY
    if _half(at, 4) != second(key) or _half(at, 8) != _w2(key) or _half(at, 12) != _w3(key):
        return False
    if tag & KIND != first(key):
        return False
    if first(key) >> 8 == 4:
        return True
    odd = _half(at, 16) ^ _w4(key) | _half(at, 20) ^ _w5(key) | _half(at, 24) ^ _w6(key)
    return odd | _half(at, 28) ^ _w7(key) | _half(at, 32) ^ _w8(key) | _half(at, 36) ^ _w9(key) == 0


@inlined
def _search(words: int, key: Any) -> Any:
    """The address of the key's record and its tag, or why there are none."""
    bucket = bucket_of(words, key)
    link = _half(words, 4 * bucket)
    while not link >> 31:
        record = words + 4 * link
        tag = _half(record, CONNECTION_KEY)
        if _has_key(record, tag, key):
            return record, tag
        link = _half(record, CONNECTION_NEXT)
    return _MISSING if link ^ bucket == 0xFFFF_FFFF else _UNSETTLED, 0


@inlined
def _use(words: int, record: int, tag: int, steady_bit: int) -> Any:
    """The outside port and the MAC address of a steady connection, or why there are none."""
    now, seen = _half(words, TRACKER_NOW), _half(record, CONNECTION_SEEN)
    high, low = _half(record, CONNECTION_OUTSIDE_PORT), _half(record, CONNECTION_MAC)
    has_expired = _half(record, CONNECTION_LIFETIME) < now - seen & 0xFFFF_FFFF < 2**31
    if has_expired or not tag & steady_bit or _half(record, CONNECTION_KEY) != tag:
        return _UNSETTLED, 0
    if seen != now:
        _put_half(record, CONNECTION_SEEN, now)
    return high >> 16, (high & 0xFFFF) << 32 | low


@inlined
def _look_up(words: int, key: Any, steady_bit: int) -> Any:
    record, tag = _search(words, key)
    return (record, 0) if record < 0 else _use(words, record, tag, steady_bit)


@method("follow", CONNECTIONS, PACKET, int)
def _follow_packet(connections: Any, packet: Any, side: int) -> Any:
    if _is_ordinary(packet):
        key, words = packet.flow_key, start(connections)
        outgoing = key.reversed() if side else key
        record = words + 4 * _hint(_hints(connections, 8), 4 * word(packet, INDEX))
        tag = _half(record, CONNECTION_KEY)
        if not _has_key(record, tag, outgoing):
            record, tag = _search(words, outgoing)
        if record == _MISSING:
            return False
        if record > 0 and _use(words, record, tag, _steady_bit(packet, first(side)))[0] >= 0:
            return True
    return _follow(connections, packet, side) != 0


@method("open", CONNECTIONS, PACKET, int)
def _open_connection(connections: Any, packet: Any, side: int) -> Any:
    layers(first(packet))
    return _open(connections, packet, side) != 0


@inlined
def _mapping_at(place: int) -> Any:
    """The one that the core has left there."""
    if not place:
        return None
    return _make_mapping(_found(place, 0), _found(place, 8), _found(place, 16), _found(place, 24))


@method("outbound", NAT, PACKET)
def _map_outbound(nat: Any, packet: Any) -> Any:
    if _is_ordinary_ipv4(packet):
        key, data = packet.flow_key, word(packet, DATA)
        sender = read16(data, 6) << 32 | read32(data, 8)
        outside_port, mac = _look_up(start(nat), key, _steady_bit(packet, first(0)))
        if outside_port >= 0 and mac == sender:
            return _make_mapping(_w2(key), second(key) >> 16, mac, outside_port)
    return _mapping_at(_outbound(nat, packet))


@method("inbound", NAT, PACKET)
def _map_inbound(nat: Any, packet: Any) -> Any:
    if _is_ordinary_ipv4(packet):
        reply, words = packet.flow_key, start(nat)
        owner = words + TRACKER_MAPPINGS + 8 * (second(reply) & 0xFFFF)
        ip, port = _half(owner, 0), _half(owner, 4)
        ports = port << 16 | second(reply) >> 16
        key = make_key(first(reply), ports, ip, _w2(reply), 0, 0, 0, 0, 0, 0)
        outside_port, mac = _look_up(words, key, _steady_bit(packet, first(1)))
        if outside_port == second(reply) & 0xFFFF:
            return _make_mapping(ip, port, mac, outside_port)
        # The core opens the connection of a hairpin, whose two addresses are the same.
        if outside_port == _MISSING and _w2(reply) != _w3(reply):
            return None
    return _mapping_at(_inbound(nat, packet))


def _define_end(name: str, address_at: int, port_at: int) -> None:
    set_in_core = core(name)

    @method(name, PACKET, int, int)
    def set_end(packet: Any, ip: int, port: int) -> None:
        cursor, fits = first(packet), not (first(ip) >> 32 or first(port) >> 16)
        if layers(cursor) & IPV4 and can_patch(cursor, first(_OF_ADDRESS)) and fits:
            at = word(packet, DATA) + short(packet, TRANSPORT)
            patch(cursor, first(_OF_PORT), read16(at, port_at), write16(at, port_at, port))
            at = word(packet, DATA) + short(packet, NETWORK)
            patch(cursor, first(_OF_ADDRESS), read32(at, address_at), write32(at, address_at, ip))
            forget_inner(cursor)
        else:
            checked(set_in_core(packet, ip, port))


_define_end("set_source", 12, 0)
_define_end("set_destination", 16, 2)
attribute(MAPPING, "inside_ip", IPV4_ADDRESS, lambda mapping: first(mapping))
attribute(MAPPING, "inside_port", types.int64, lambda mapping: second(mapping))
attribute(MAPPING, "inside_mac", MAC_ADDRESS, lambda mapping: _w2(mapping))
attribute(MAPPING, "outside_port", types.int64, lambda mapping: _w3(mapping))
function(bool, MAPPING)(lambda mapping: mapping is not None)
