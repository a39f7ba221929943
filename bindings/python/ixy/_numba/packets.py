"""Packets and their headers in compiled code. Each is the address of the cursor in `compiled.rs`.

Every access checks the cursor's present layout or length, so none can leave the packet.
"""

from typing import Any

from numba import types

from .._errors import Error, InvalidArgumentError
from .._jit.linker import FIELDS, LAYERS, OFFSETS
from . import spans
from .cursor import (
    DATA,
    END,
    INDEX,
    IPV4,
    LAYER_BITS,
    LEN,
    NETWORK,
    PARTIAL,
    PAYLOAD,
    PROTO,
    TCP,
    TRANSPORT,
    UDP,
    byte,
    can_patch,
    checked,
    checksum_ok,
    forget_inner,
    layers,
    patch,
    read16,
    read32,
    require,
    short,
    word,
)
from .machine import KEY_WORDS, Handle, core, first, handle, inlined, key_of_core, load, make, store
from .members import attribute, function, method
from .numbers import (
    IP_ADDRESS,
    IPV4_ADDRESS,
    IPV6_ADDRESS,
    MAC_ADDRESS,
    high_word,
    is_ipv6,
    low_word,
    make_address,
)

#: A key is its ten words, as `core/src/net/table/key.rs` has them.
PACKET, KEY = handle("Packet"), handle("FlowKey", KEY_WORDS)

FIELD_TYPES = {"Flag": types.boolean, "Ipv4": IPV4_ADDRESS, "Mac": MAC_ADDRESS}
_FIXED_STARTS = {"eth": 0, "vlan": 14, "inner_vlan": 18}
_STARTS = {"arp": "network", "ipv4": "network", "ipv6": "network", "fragment": "fragment"}
_FRAGMENT = 1 << LAYERS.index("fragment")

make_key = make(KEY)


def place_of(layer: str) -> tuple[int, int]:
    """Where the layer always starts, or -1; and where a cursor says so otherwise."""
    return _FIXED_STARTS.get(layer, -1), OFFSETS[_STARTS.get(layer, "transport")]


def _define_layer(layer: str, number: int) -> None:
    kind, bit = handle(layer), 1 << number
    make_header, (fixed, place) = make(kind), place_of(layer)

    @inlined
    def start(header: Any) -> Any:
        require(first(header), first(number))
        return word(header, DATA) + (fixed if fixed >= 0 else short(header, place))

    def get(packet: Any) -> Any:
        return make_header(packet), layers(first(packet)) & bit != 0

    attribute(PACKET, layer, types.Optional(kind), get)
    attribute(kind, "valid", types.boolean, lambda header: layers(first(header)) & bit != 0)
    function(bool, kind)(lambda header: header is not None)
    for field in FIELDS:
        if field[0] == layer:
            _define_field(kind, start, *field[1:])


def _define_field(
    header: Handle,
    start: Any,
    name: str,
    kind: str,
    offset: int,
    width: int,
    shift: int,
    bits: int,
    covered: int | None,
    setter: str,
) -> None:
    read, write = load(min(width, 8), "frame"), store(min(width, 8), "frame")
    set_in_core, most = core(setter), (1 << min(bits, 63)) - 1
    is_writable, checksums = covered is not None, covered or 0
    # A byte at an even offset is the high half of its word in a checksum.
    lift = 8 if width == 1 and offset % 2 == 0 else 0
    # UDP's port names a tunnel. ICMP says whether it has a quote, and how long that is.
    announces_inner = header.name in ("icmp", "icmpv6") or (header.name, name) == ("udp", "dport")

    def get_address(header: Any) -> Any:
        return make_address(read(start(header), offset), read(start(header), offset + 8), True)

    def set_address(header: Any, value: Any) -> None:
        start(header)
        if high_word(value) < 0 and not is_ipv6(value):
            raise InvalidArgumentError("a negative number is no IPv6 address")
        checked(set_in_core(header, high_word(value), low_word(value)))

    def get_number(header: Any) -> Any:
        return read(start(header), offset) >> shift & most

    def set_number(header: Any, value: int) -> None:
        place = start(header)
        if not (is_writable and 0 <= value <= most):
            set_in_core(header, 0, value)
            raise Error  # The core has refused it, and the cursor has the reason.
        if can_patch(first(header), first(checksums)):
            old = read(place, offset)
            new = write(place, offset, old & ~(most << shift) | value << shift)
            patch(first(header), first(checksums), old << lift, new << lift)
        else:
            checked(set_in_core(header, 0, value))
        if announces_inner:
            forget_inner(first(header))

    if kind == "Ipv6":
        attribute(header, name, IPV6_ADDRESS, get_address, set_address)
    else:
        attribute(header, name, FIELD_TYPES.get(kind, types.int64), get_number, set_number)


def _define_number(name: str, setter: Any = None) -> None:
    get = core(name)
    attribute(PACKET, name, types.int64, lambda packet: get(packet), setter)


def _define_change(name: str) -> None:
    change = core(name)

    @method(name, PACKET, int)
    def call(packet: Any, count: int) -> None:
        checked(change(packet, count))


def _define_bytes(name: str, kind: Handle, getter: Any) -> None:
    """The new bytes are set aside first, since they may be the packet's own."""
    stage, replace = core("stage"), core(f"set_{name}")

    def put(packet: Any, span: Any) -> None:
        spans.copy_to(stage(packet, len(span)), span, spans.address_of(span))
        checked(replace(packet))

    attribute(PACKET, name, kind, getter, put)


_flow_key, _set_mark = key_of_core("flow_key", KEY), core("set_mark")
_timestamp, _set_timestamp = core("timestamp"), core("set_timestamp")
_push_vlan, _pop_vlan = core("push_vlan"), core("pop_vlan")
_mark_dropped, _fill_checksums = core("mark_dropped"), core("fill_checksums")


@inlined
def transport_key(cursor: int, is_ipv4: int) -> Any:
    """The key of a packet that has TCP or UDP."""
    data = word(cursor, DATA)
    ip, ports = data + short(cursor, NETWORK), read32(data, short(cursor, TRANSPORT))
    if is_ipv4:
        kind = 4 << 8 | byte(cursor, PROTO)
        return make_key(kind, ports, read32(ip, 12), read32(ip, 16), 0, 0, 0, 0, 0, 0)
    high = read32(ip, 8), read32(ip, 24), read32(ip, 12), read32(ip, 28)
    low = read32(ip, 16), read32(ip, 32), read32(ip, 20), read32(ip, 36)
    return make_key(6 << 8 | byte(cursor, PROTO), ports, high, low)


@inlined
def is_fragment(cursor: int) -> Any:
    """Of a packet that has been parsed."""
    if not byte(cursor, PARTIAL):
        return False
    if short(cursor, LAYER_BITS) & IPV4:
        return read16(word(cursor, DATA), short(cursor, NETWORK) + 6) & 0x3FFF != 0
    return short(cursor, LAYER_BITS) & _FRAGMENT != 0


def _get_is_fragment(packet: Any) -> Any:
    layers(first(packet))
    return is_fragment(first(packet))


def _get_flow_key(packet: Any) -> Any:
    bits = layers(first(packet))
    if bits & (TCP | UDP):
        return transport_key(first(packet), bits & IPV4), True
    key = _flow_key(packet)
    return key, first(key) != 0


def _put_mark(packet: Any, mark: int) -> None:
    checked(_set_mark(packet, mark))


def _get_timestamp(packet: Any) -> Any:
    time = _timestamp(packet)
    return time, time >= 0


def _put_timestamp(packet: Any, time: int) -> None:
    checked(_set_timestamp(packet, time))


def _get_data(packet: Any) -> Any:
    return spans.make_view(packet, word(packet, DATA), word(packet, LEN))


@inlined
def _find_payload(cursor: int) -> Any:
    """Its address and length."""
    layers(cursor)
    return word(cursor, DATA) + short(cursor, PAYLOAD), short(cursor, END) - short(cursor, PAYLOAD)


def _get_payload(packet: Any) -> Any:
    start, length = _find_payload(first(packet))
    return spans.in_place(first(packet), start, length)


def _get_payload_view(packet: Any) -> Any:
    return spans.make_view(packet, _find_payload(first(packet)))


def _get_packed(address: Any) -> Any:
    if not is_ipv6(address):
        raise AttributeError("an IPv4 address is a number, which has no attribute 'packed'")
    return spans.held(high_word(address), low_word(address), 16)


for _number, _layer in enumerate(LAYERS):
    _define_layer(_layer, _number)
attribute(PACKET, "ipv4_checksum_ok", types.boolean, lambda packet: checksum_ok(first(packet)))
attribute(PACKET, "is_fragment", types.boolean, _get_is_fragment)
attribute(PACKET, "index", types.int64, lambda packet: word(packet, INDEX))
attribute(PACKET, "flow_key", types.Optional(KEY), _get_flow_key)
attribute(PACKET, "timestamp", types.Optional(types.int64), _get_timestamp, _put_timestamp)
attribute(PACKET, "payload_view", spans.VIEW, _get_payload_view)
_define_bytes("data", spans.VIEW, _get_data)
_define_bytes("payload", spans.BYTES, _get_payload)
_define_number("mark", _put_mark)
for _name in "ingress", "rss_hash", "wire_len":
    _define_number(_name)
for _name in "resize", "grow_front", "trim_front":
    _define_change(_name)
for _kind in IP_ADDRESS, IPV6_ADDRESS:
    attribute(_kind, "packed", spans.BYTES, _get_packed)
function(len, PACKET)(lambda packet: word(packet, LEN))


@method("drop", PACKET)
def _drop(packet: Any) -> None:
    _mark_dropped(packet)


@method("fill_checksums", PACKET)
def _fill(packet: Any) -> None:
    _fill_checksums(packet)


@method("push_vlan", PACKET, int, int)
def _push(packet: Any, id: int, tpid: int = 0x8100) -> None:
    checked(_push_vlan(packet, id, tpid))


@method("pop_vlan", PACKET)
def _pop(packet: Any) -> Any:
    id = _pop_vlan(packet)
    return id if id >= 0 else None
