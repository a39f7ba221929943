"""Inner packets in compiled code. Each is the cursor and a depth, and so are its headers.

The cursor holds the place of the one that was found last, laid out as its own packet's is. A bit
among the packet's layers says that this is current, so whatever moves the packet or sets a field
that announces the inner one clears it. TCP and UDP in VXLAN are found here, as the twin of
`tunnel.rs`. The core finds all others, and sets every field.
"""

from typing import Any

from numba import types

from .._errors import InvalidArgumentError
from .._jit.linker import FIELDS, LAYERS, OFFSETS
from .._tunnel import Tunnel
from . import spans
from .cursor import (
    DATA,
    END,
    INNER_FOUND,
    IPV4,
    LAYER_BITS,
    LEN,
    PARTIAL,
    PAYLOAD,
    TCP,
    TRANSPORT,
    UDP,
    byte,
    checked,
    layers,
    parse_if_common,
    put_short,
    put_word,
    read8,
    read16,
    read32,
    short,
    word,
)
from .machine import (
    Handle,
    core,
    first,
    handle,
    inlined,
    key_of_core,
    load,
    make,
    primitive,
    second,
)
from .members import attribute, function
from .numbers import IPV6_ADDRESS, high_word, is_ipv6, low_word, make_address
from .packets import FIELD_TYPES, KEY, PACKET, is_fragment, place_of, transport_key

INNER = handle("Inner", 2)
_TUNNEL = types.IntEnumMember(Tunnel, types.int64)

_VIEW, _DEPTH, _KIND, _ID = (OFFSETS[f"inner{it}"] for it in ("", "_depth", "_tunnel", "_id"))
_VXLAN = int(Tunnel.VXLAN)
_make_inner, _make_tunnel = make(INNER), primitive(_TUNNEL, lambda _, number: number)
_find, _require, _set = core("find_inner"), core("require_inner"), core("set_inner")
_checksum_ok, _flow_key = core("inner_checksum_ok"), key_of_core("inner_flow_key", KEY)


@inlined
def is_vxlan(cursor: int) -> Any:
    """Whether the packet is a whole datagram of VXLAN, with an Ethernet header in it."""
    if not layers(cursor) & UDP or byte(cursor, PARTIAL):
        return False
    udp = word(cursor, DATA) + short(cursor, TRANSPORT)
    has_room = short(cursor, END) - short(cursor, PAYLOAD) >= 8 + 14
    return has_room and read16(udp, 2) == 4789 and read8(udp, 8) & 8 != 0


@inlined
def _find_if_plain(cursor: int) -> bool:
    if not is_vxlan(cursor):
        return False
    view, vxlan = cursor + _VIEW, word(cursor, DATA) + short(cursor, PAYLOAD)
    data, length = vxlan + 8, short(cursor, END) - short(cursor, PAYLOAD) - 8
    if not parse_if_common(view, data, length):
        return False
    put_word(view, DATA, data)
    put_word(view, LEN, length)
    put_word(cursor, _DEPTH, 1)
    put_word(cursor, _KIND, _VXLAN)
    put_word(cursor, _ID, read32(vxlan, 4) >> 8)
    put_short(cursor, LAYER_BITS, short(cursor, LAYER_BITS) | INNER_FOUND)
    return True


@inlined
def _view(inner: Any) -> Any:
    """Makes the cursor hold the place of this inner packet, and gives that as a cursor to read."""
    cursor = first(inner)
    if not short(cursor, LAYER_BITS) & INNER_FOUND or word(cursor, _DEPTH) != second(inner):
        checked(_require(inner, -1))
    return cursor + _VIEW


def _define_layer(layer: str, number: int) -> None:
    kind, bit = handle(f"inner.{layer}", 2), 1 << number
    make_header, (fixed, place) = make(kind), place_of(layer)

    @inlined
    def start(header: Any) -> Any:
        if not short(_view(header), LAYER_BITS) & bit:
            checked(_require(header, number))
        return fixed if fixed >= 0 else short(first(header) + _VIEW, place)

    def get(inner: Any) -> Any:
        return make_header(inner), short(_view(inner), LAYER_BITS) & bit != 0

    attribute(INNER, layer, types.Optional(kind), get)
    attribute(kind, "valid", types.boolean, lambda it: short(_view(it), LAYER_BITS) & bit != 0)
    function(bool, kind)(lambda header: header is not None)
    for index, field in enumerate(FIELDS):
        if field[0] == layer:
            _define_field(kind, start, index, *field[1:7])


def _define_field(
    header: Handle,
    start: Any,
    index: int,
    name: str,
    kind: str,
    offset: int,
    width: int,
    shift: int,
    bits: int,
) -> None:
    read, most = load(min(width, 8), "frame"), (1 << min(bits, 63)) - 1

    def get_address(header: Any) -> Any:
        at = start(header) + word(first(header) + _VIEW, DATA)
        return make_address(read(at, offset), read(at, offset + 8), True)

    def set_address(header: Any, value: Any) -> None:
        if high_word(value) < 0 and not is_ipv6(value):
            raise InvalidArgumentError("a negative number is no IPv6 address")
        checked(_set(header, index, high_word(value), low_word(value)))

    def get_number(header: Any) -> Any:
        at, view = start(header) + offset, first(header) + _VIEW
        # A quote may end within TCP's header.
        return read(word(view, DATA), at) >> shift & most if at + width <= word(view, LEN) else 0

    def set_number(header: Any, value: int) -> None:
        checked(_set(header, index, 0, value))

    if kind == "Ipv6":
        attribute(header, name, IPV6_ADDRESS, get_address, set_address)
    else:
        attribute(header, name, FIELD_TYPES.get(kind, types.int64), get_number, set_number)


def _get_first(packet: Any) -> Any:
    return _make_inner(packet, 1), _find_if_plain(first(packet)) or _find(packet, 1) != 0


def _get_next(inner: Any) -> Any:
    _view(inner)
    deeper = _make_inner(first(inner), second(inner) + 1)
    return deeper, _find(deeper) != 0


def _get_tunnel(inner: Any) -> Any:
    _view(inner)
    return _make_tunnel(word(first(inner), _KIND))


def _get_id(inner: Any) -> Any:
    _view(inner)
    return word(first(inner), _ID), word(first(inner), _ID) >= 0


def _get_flow_key(inner: Any) -> Any:
    view = _view(inner)
    if short(view, LAYER_BITS) & (TCP | UDP):
        return transport_key(view, short(view, LAYER_BITS) & IPV4), True
    key = _flow_key(inner)
    return key, first(key) != 0


def _get_payload(inner: Any) -> Any:
    view = _view(inner)
    start, length = word(view, DATA) + short(view, PAYLOAD), short(view, END) - short(view, PAYLOAD)
    return spans.in_place(first(inner), start, length)


for _number, _layer in enumerate(LAYERS):
    _define_layer(_layer, _number)
attribute(PACKET, "inner", types.Optional(INNER), _get_first)
attribute(INNER, "inner", types.Optional(INNER), _get_next)
attribute(INNER, "tunnel", _TUNNEL, _get_tunnel)
attribute(INNER, "tunnel_id", types.Optional(types.int64), _get_id)
attribute(INNER, "flow_key", types.Optional(KEY), _get_flow_key)
attribute(INNER, "payload", spans.BYTES, _get_payload)
attribute(INNER, "is_fragment", types.boolean, lambda inner: is_fragment(_view(inner)))
attribute(INNER, "ipv4_checksum_ok", types.boolean, lambda inner: checked(_checksum_ok(inner)) != 0)
function(bool, INNER)(lambda inner: inner is not None)
