"""Pushing and popping tunnel headers in compiled code.

Putting a frame of TCP or UDP behind a plain header of UDP, and taking one out of VXLAN, are the
twins of `encapsulation.rs`. The core does the rest.
"""

from typing import Any

from numba import types

from .._ixy import TunnelHeader
from .._jit.linker import OFFSETS
from .cursor import (
    DATA,
    END,
    INDEX,
    IPV4,
    LEN,
    NETWORK,
    PARTIAL,
    PAYLOAD,
    TCP,
    UDP,
    aim,
    byte,
    checked,
    fold,
    layers,
    put_short,
    read8,
    read16,
    read32,
    short,
    word,
    write16,
)
from .inner import is_vxlan
from .machine import HALF, WORD, core, first, inlined, load, primitive, store
from .members import method
from .packets import PACKET, transport_key
from .spans import expire_copies
from .tables import KINDS

_MEMORY, _OFFSETS, _LENGTHS = OFFSETS["memory"], OFFSETS["offsets"], OFFSETS["lengths"]
_STRIDE, _NEXT_ID, _HUGE_PAGE = OFFSETS["stride"], OFFSETS["next_id"], OFFSETS["huge_page"]
_SHIFTED, _NEEDS_CHECK = OFFSETS["shifted"], OFFSETS["needs_tx_check"]
_MIN_FRAME = 60

_put_flag, _put_length, _put_offset = (store(width, "batch") for width in (1, 2, 4))
#: A header is the address of its bytes, their length, and where UDP starts if the header is plain.
_span = load(8, "tables/span")
_read64, _write64 = load(8, "frame"), store(8, "frame")
_push, _pop = core("push_tunnel"), core("pop_tunnel")
_remainder = primitive(
    types.int64,
    lambda builder, a, b: builder.zext(
        builder.urem(builder.trunc(a, HALF), builder.trunc(b, HALF)), WORD
    ),
)


@inlined
def _headroom(cursor: int) -> Any:
    offset = word(cursor, DATA) - word(cursor, _MEMORY)
    return _remainder(offset & _HUGE_PAGE - 1, word(cursor, _STRIDE))


@inlined
def _move(cursor: int, data: int, length: int) -> None:
    """Gives the packet another start and length within its buffer."""
    index, offsets = word(cursor, INDEX), word(cursor, _OFFSETS)
    _put_offset(offsets, 4 * index, data - word(cursor, _MEMORY))
    _put_length(word(cursor, _LENGTHS), 2 * index, length)
    _put_flag(offsets, _SHIFTED, 1)
    _put_flag(offsets, _NEEDS_CHECK, 1)
    aim(cursor, index, data, length)


@inlined
def _sum(start: int, length: int) -> Any:
    total = 0
    for index in range(length >> 2):
        total += read32(start, 4 * index)
    if length & 2:
        total += read16(start, length & ~3)
    return total + (read8(start, length - 1) << 8 if length & 1 else 0)


@inlined
def _finish(cursor: int, data: int, length: int, udp: int) -> None:
    """Fills in the lengths and checksums of a plain header."""
    write16(data, udp + 4, length - udp)
    if udp == 34:
        next_id = word(cursor, _NEXT_ID)
        write16(data, 16, length - 14)
        write16(data, 18, put_short(next_id, 0, short(next_id, 0) + 1) - 1)
        write16(data, 24, 0)
        write16(data, 24, ~fold(_sum(data + 14, 20)))
        if not read16(data, 40):
            return
    else:
        write16(data, 18, length - 54)
    write16(data, udp + 6, 0)
    # The addresses lie just before UDP, so one sum takes them in.
    start = 26 if udp == 34 else 22
    total = fold(_sum(data + start, length - start) + 17 + length - udp)
    write16(data, udp + 6, total if total == 0xFFFF else ~total)


@method("push_tunnel", PACKET, KINDS[TunnelHeader])
def _push_tunnel(packet: Any, header: Any) -> None:
    cursor, size, udp = first(packet), _span(header, 8), _span(header, 16)
    bits, length = layers(cursor), word(cursor, LEN) + size
    is_ordinary = udp != 0 and bits & (TCP | UDP) != 0 and not byte(cursor, PARTIAL)
    if not is_ordinary or size > _headroom(cursor) or length > 0xFFFF:
        checked(_push(packet, header))
        return
    data = word(cursor, DATA) - size
    # The last word overlaps the one before. LLVM would make a call of a plainer loop.
    for index in range(size + 7 >> 3):
        at = min(8 * index, size - 8)
        _write64(data, at, _read64(_span(header, 0), at))
    if not read16(data, udp):
        write16(data, udp, 0xC000 | transport_key(cursor, bits & IPV4).hash(0) >> 18)
    _finish(cursor, data, length, udp)
    _move(cursor, data, length)


@method("pop_tunnel", PACKET)
def _pop_tunnel(packet: Any) -> Any:
    cursor = first(packet)
    if is_vxlan(cursor):
        data, start = word(cursor, DATA), short(cursor, PAYLOAD) + 8
        ecn = read8(data, short(cursor, NETWORK) + 1) & (3 if layers(cursor) & IPV4 else 0x30)
        if not ecn and _headroom(cursor) + start + _MIN_FRAME <= word(cursor, _STRIDE):
            expire_copies(cursor)
            _move(cursor, data + start, short(cursor, END) - start)
            return True
    return _pop(packet) != 0
