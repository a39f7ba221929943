"""The cursor of `compiled.rs` in compiled code: the packet at hand, and where its headers lie.

TCP and UDP over plain IP are parsed and have their checksums patched here, since a call into the
core costs as much as the work. These are the twins of `layout.rs` and `checksum.rs`.
"""

from typing import Any

from .._errors import Error
from .._jit.linker import LAYERS, OFFSETS
from .machine import choose, core, first, inlined, load, store

DATA, LEN, INDEX, LAYER_BITS = (OFFSETS[name] for name in ("data", "len", "index", "layers"))
NETWORK, TRANSPORT, PROTO = (OFFSETS[name] for name in ("network", "transport", "proto"))
PAYLOAD, END, _ROUTED, PARTIAL = (OFFSETS[it] for it in ("payload", "end", "routed", "partial"))
COPIED, CHANGES, INNER_FOUND = (OFFSETS[it] for it in ("copied", "changes", "inner_found"))
_ETH, _VLAN, IPV4, IPV6 = (1 << LAYERS.index(name) for name in ("eth", "vlan", "ipv4", "ipv6"))
TCP, UDP = (1 << LAYERS.index(name) for name in ("tcp", "udp"))
#: The bit of a field that IPv4's checksum covers. The others stand for the transport's.
_BY_IP = 1

byte, short, word = (load(width, "cursor") for width in (1, 2, 8))
_put_byte, put_short, put_word = (store(width, "cursor") for width in (1, 2, 8))
read8, read16, read32 = (load(width, "frame") for width in (1, 2, 4))
write8, write16, write32 = (store(width, "frame") for width in (1, 2, 4))
_parse, _require, _checksum_ok = core("parse"), core("require"), core("checksum_ok")


@inlined
def checked(result: int) -> int:
    if result < 0:
        raise Error  # The cursor has the reason, which takes this one's place.
    return result


@inlined
def forget(cursor: Any) -> None:
    """Has the packet parsed anew when a header is next asked for."""
    put_short(cursor, LAYER_BITS, 0)


@inlined
def forget_inner(cursor: Any) -> None:
    """Has the inner packet looked for anew, after a change to a field that may announce it."""
    put_short(cursor, LAYER_BITS, short(cursor, LAYER_BITS) & ~INNER_FOUND)


@inlined
def aim(cursor: Any, index: int, data: int, length: int) -> None:
    """Moves on to another packet of the batch."""
    put_word(cursor, INDEX, index)
    put_word(cursor, DATA, data)
    put_word(cursor, LEN, length)
    put_short(cursor, LAYER_BITS, 0)


@inlined
def take_summary(cursor: Any, summary: int) -> bool:
    """Gives the commonest packet its layout, from the summary that `plain.rs` describes."""
    if not summary:
        return False
    proto = summary & 0xFF
    layers = _ETH | IPV4 | choose(proto == 17, UDP, TCP)
    _put_layout(cursor, layers, first(14), proto, first(34), summary >> 8 & 0xFF, summary >> 16)
    return True


@inlined
def parse_if_common(cursor: Any, data: int, length: int) -> bool:
    """Parses either version, behind one VLAN tag or none."""
    is_tagged = length >= 18 and read16(data, 12) == 0x8100
    link, ip = _ETH | _VLAN * is_tagged, 14 + 4 * is_tagged
    return _parse_ipv6(cursor, data, length, link, ip) or _parse_ipv4(
        cursor, data, length, link, ip
    )


@inlined
def _parse_ipv4(cursor: Any, data: int, length: int, link: int, ip: int) -> bool:
    """Without options, and no fragment. It starts at `ip`, behind the layers `link`."""
    if length < ip + 28 or read32(data, ip - 2) >> 8 != 0x0800_45 or read16(data, ip + 6) & 0x3FFF:
        return False
    end, proto = ip + read16(data, ip + 2), read8(data, ip + 9)
    return end <= length and _parse_transport(
        cursor, data, length, link | IPV4, ip, proto, ip + 20, end
    )


@inlined
def _parse_ipv6(cursor: Any, data: int, length: int, link: int, ip: int) -> bool:
    """Without extension headers."""
    if length < ip + 48 or read32(data, ip - 2) >> 12 != 0x86DD_6:
        return False
    end, proto = ip + 40 + read16(data, ip + 4), read8(data, ip + 6)
    return end <= length and _parse_transport(
        cursor, data, length, link | IPV6, ip, proto, ip + 40, end
    )


@inlined
def _parse_transport(
    cursor: Any, data: int, length: int, lower: int, ip: int, proto: int, at: int, end: int
) -> bool:
    """The frame has at least 8 bytes from `at`, and the datagram reaches to `end`."""
    # No branch tells TCP from UDP, since the CPU cannot foresee which comes.
    is_udp = proto == 17
    tcp_size = (read8(data, at + 12) >> 4) * 4 if length >= at + 20 else 0
    layer, payload = choose(is_udp, UDP, TCP), at + choose(is_udp, 8, tcp_size)
    stop = choose(is_udp, at + read16(data, at + 4), end)
    if not choose(is_udp, 1, choose(proto == 6, tcp_size >= 20, 0)) or not payload <= stop <= end:
        return False
    _put_layout(cursor, lower | layer, ip, proto, at, payload, stop)
    return True


@inlined
def _put_layout(
    cursor: Any, layers: int, ip: int, proto: int, at: int, payload: int, stop: int
) -> None:
    put_short(cursor, LAYER_BITS, layers)
    put_short(cursor, NETWORK, ip)
    put_short(cursor, TRANSPORT, at)
    put_short(cursor, PAYLOAD, payload)
    put_short(cursor, END, stop)
    _put_byte(cursor, PROTO, proto)
    _put_byte(cursor, _ROUTED, 0)
    _put_byte(cursor, PARTIAL, 0)


@inlined
def layers(cursor: Any) -> Any:
    """The bits of the packet's layers. This or `require` comes before each use of the layout."""
    if not short(cursor, LAYER_BITS):
        _parse(cursor)
    return short(cursor, LAYER_BITS)


@inlined
def require(cursor: Any, layer: int) -> None:
    if not short(cursor, LAYER_BITS) >> layer & 1:
        checked(_require(cursor, layer))


@inlined
def fold(total: int) -> int:
    total = (total >> 16) + (total & 0xFFFF)
    total = (total >> 16) + (total & 0xFFFF)
    return total + (total >> 16) & 0xFFFF


@inlined
def checksum_ok(cursor: Any) -> Any:
    if not layers(cursor) & IPV4 or short(cursor, TRANSPORT) != short(cursor, NETWORK) + 20:
        return _checksum_ok(cursor) != 0
    ip = word(cursor, DATA) + short(cursor, NETWORK)
    total = read32(ip, 0) + read32(ip, 4) + read32(ip, 8) + read32(ip, 12) + read32(ip, 16)
    return fold(total) == 0xFFFF


@inlined
def can_patch(cursor: Any, covered: int) -> Any:
    if covered <= _BY_IP:
        return True
    return short(cursor, LAYER_BITS) & (TCP | UDP) != 0 and not byte(cursor, _ROUTED)


@inlined
def patch(cursor: Any, covered: int, old: int, new: int) -> None:
    """RFC 1624, equation 3, for up to 32 bits that changed."""
    data, change = word(cursor, DATA), (old ^ 0xFFFF_FFFF) + new
    if covered & _BY_IP:
        at = short(cursor, NETWORK) + 10
        write16(data, at, ~fold((read16(data, at) ^ 0xFFFF) + change))
    if covered > _BY_IP:
        is_udp = short(cursor, LAYER_BITS) & UDP != 0
        at = short(cursor, TRANSPORT) + 16 - 10 * is_udp
        total = fold((read16(data, at) ^ 0xFFFF) + change)
        # UDP keeps 0 for "none", and writes a sum of 0 as 0xffff.
        if read16(data, at) or not is_udp:
            write16(data, at, total if total == 0xFFFF and is_udp else ~total)
