"""Bytes in compiled code: `memoryview`s of the packet, and `bytes`.

Nothing allocates. So `bytes` are a constant, up to 16 bytes held in two words, or a payload that is
read in place and raises once it has changed. Every access checks the packet's present extent.
"""

import operator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils

from .._errors import StaleError
from .cursor import (
    CHANGES,
    COPIED,
    DATA,
    LEN,
    forget,
    put_word,
    read8,
    read16,
    read32,
    word,
    write8,
    write16,
    write32,
)
from .machine import WORD, Handle, first, handle, inlined, make, primitive, second
from .machine import word as word_at
from .members import function, method, run
from .numbers import high_word, low_word, make_unsigned


class Span(Handle, types.IterableType):
    @property
    def iterator_type(self) -> Any:
        return _Iterator(self)


#: The cursor, an address and a length.
VIEW = handle("memoryview", 3, Span)
#: The same, the cursor's count of changes, and two words. A constant has no cursor. If the address
#: is 0 too, the bytes are the last of the words, as a big-endian number.
BYTES = handle("bytes", 6, Span)

make_view, _make_bytes = make(VIEW), make(BYTES)
_length, _changes, _high, _low = map(word_at, range(2, 6))
_TOO_LONG = "compiled code makes or converts at most 16 bytes at once\n  compare or copy slices"


def _emit_move(builder: Any, target: Any, source: Any, count: Any) -> Any:
    places = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memmove(builder, *places, count, 1)
    return count


_move = primitive(types.int64, _emit_move)
_shifted = primitive(types.int64, lambda builder, number, count: builder.lshr(number, count))


@dataclass(frozen=True)
class ConstantBytes:
    value: bytes


extending.typeof_impl.register(ConstantBytes)(lambda *_: BYTES)


@imputils.lower_constant(type(BYTES))
def _constant(context: Any, builder: Any, kind: Any, constant: ConstantBytes) -> Any:
    address = builder.ptrtoint(context.insert_const_bytes(builder.module, constant.value), WORD)
    words = ir.ArrayType(WORD, 6)([0, 0, len(constant.value), 0, 0, 0])
    return builder.insert_value(words, address, 1)


@inlined
def in_place(cursor: Any, start: int, length: int) -> Any:
    """`bytes` that pass for a copy of so many of the packet's."""
    put_word(cursor, COPIED, min(start, word(cursor, COPIED) or start))
    return _make_bytes(cursor, start, length, word(cursor, CHANGES), 0, 0)


@inlined
def expire_copies(cursor: int) -> None:
    """Makes all such `bytes` raise when they are next read."""
    put_word(cursor, CHANGES, word(cursor, CHANGES) + 1)
    put_word(cursor, COPIED, 0)


@inlined
def _address(span: Any, index: int, count: int) -> Any:
    offset = second(span) - word(first(span), DATA) + index
    if count and (offset < 0 or offset + count > word(first(span), LEN)):
        raise StaleError("the packet no longer has these bytes\n  take its data anew")
    return second(span) + index


def _readable(span: Any, index: int, count: int) -> Any:
    """The address of so many bytes, or 0 if they are in the span's words."""


function(_readable, VIEW, int, int)(lambda span, index, count: _address(span, index, count))


@function(_readable, BYTES, int, int)
def _readable_bytes(span: Any, index: int, count: int) -> Any:
    if not first(span):
        return second(span) + index if second(span) else 0
    if _changes(span) != word(first(span), CHANGES):
        raise StaleError(
            "the payload has changed since it was taken, and compiled code keeps no copy\n"
            "  take it anew, or use payload_view"
        )
    return _address(span, index, count)


@inlined
def _writable(view: Any, index: int, count: int) -> Any:
    address = _address(view, index, count)
    if 0 < word(first(view), COPIED) < address + count:
        expire_copies(first(view))
    forget(first(view))
    return address


def _byte(span: Any, address: int, index: int) -> Any:
    """`address` is what `_readable` gave for the whole span."""


function(_byte, VIEW, int, int)(lambda span, address, index: read8(address, index))


@function(_byte, BYTES, int, int)
def _byte_of_bytes(span: Any, address: int, index: int) -> Any:
    if second(span):
        return read8(address, index)
    place = _length(span) - 1 - index
    return (_low(span) if place < 8 else _high(span)) >> 8 * (place & 7) & 0xFF


@inlined
def _words(span: Any, start: int, stop: int, is_little: bool) -> Any:
    """Up to 16 of its bytes as a number's high and low words."""
    address, count = _readable(span, 0, _length(span)), stop - start
    if second(span) and not is_little:
        if count == 2:
            return 0, read16(address, start)
        if count == 4:
            return 0, read32(address, start)
    if count > 16:
        raise OverflowError(_TOO_LONG)
    high = low = 0
    for index in range(count):
        byte = _byte(span, address, stop - 1 - index if is_little else start + index)
        high, low = high << 8 | _shifted(low, 56), low << 8 | byte
    return high, low


@inlined
def held(high: int, low: int, length: int) -> Any:
    return _make_bytes(0, 0, length, 0, high, low)


@inlined
def from_big(span: Any) -> Any:
    high, low = _words(span, 0, _length(span), False)
    return make_unsigned(high, low)


@inlined
def from_little(span: Any) -> Any:
    high, low = _words(span, 0, _length(span), True)
    return make_unsigned(high, low)


@inlined
def to_big(number: Any, length: int) -> Any:
    high, low = high_word(number), low_word(number)
    if not 0 <= length <= 16:
        raise ValueError(_TOO_LONG)
    above = high | _shifted(low, 8 * length) if length < 8 else high >> 8 * (length & 7)
    if high < 0 or (length < 16 and above):
        raise OverflowError("the number is negative, or too big for so many bytes")
    return held(high, low, length)


@inlined
def to_little(number: Any, length: int) -> Any:
    high, low = _words(to_big(number, length), 0, length, True)
    return held(high, low, length)


def copy(span: Any) -> Any:
    """`bytes(span)`."""


function(copy, BYTES)(lambda span: span)


@function(copy, VIEW)
def _copy_view(span: Any) -> Any:
    high, low = _words(span, 0, _length(span), False)
    return held(high, low, _length(span))


@inlined
def copy_to(target: int, span: Any, address: int) -> None:
    """Writes all of the span, whose `address` is what `_readable` gave."""
    if second(span):
        _move(target, address, _length(span))
    elif _length(span) == 2:
        write16(target, 0, _words(span, 0, 2, False)[1])
    elif _length(span) == 4:
        write32(target, 0, _words(span, 0, 4, False)[1])
    else:
        for index in range(_length(span)):
            write8(target, index, _byte(span, address, index))


@inlined
def address_of(span: Any) -> Any:
    return _readable(span, 0, _length(span))


@inlined
def _within(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError("the index is outside the packet")
    return index if index >= 0 else index + length


@inlined
def _bounds(part: Any, length: int) -> Any:
    start = max(part.start + length, 0) if part.start < 0 else min(part.start, length)
    stop = max(part.stop + length, 0) if part.stop < 0 else min(part.stop, length)
    return start, max(start, stop)


@inlined
def _matches(span: Any, start: int, other: Any) -> Any:
    """Whether `other` is at `start`, where it fits."""
    own, others = address_of(span), address_of(other)
    for index in range(_length(other)):
        if _byte(span, own, start + index) != _byte(other, others, index):
            return False
    return True


@inlined
def _get_byte(span: Any, index: int) -> Any:
    at = _within(first(index), _length(span))
    return _byte(span, _readable(span, at, 1) - at, at)


@function(operator.getitem, VIEW, slice)
def _slice_view(span: Any, part: Any) -> Any:
    start, stop = _bounds(part, _length(span))
    return make_view(first(span), second(span) + start, stop - start)


@function(operator.getitem, BYTES, slice)
def _slice_bytes(span: Any, part: Any) -> Any:
    start, stop = _bounds(part, _length(span))
    if second(span):
        return _make_bytes(first(span), second(span) + start, stop - start, _changes(span), 0, 0)
    high, low = _words(span, start, stop, False)
    return held(high, low, stop - start)


@function(operator.setitem, VIEW, int, int)
def _set_byte(view: Any, index: int, value: int) -> None:
    if first(value) >> 8:
        raise ValueError("a byte is from 0 to 255")
    write8(_writable(view, _within(first(index), _length(view)), 1), 0, value)


@function(operator.setitem, VIEW, slice, Span)
def _set_slice(view: Any, part: Any, span: Any) -> None:
    start, stop = _bounds(part, _length(view))
    if stop - start != _length(span):
        raise ValueError("a slice of the packet takes as many bytes as it has")
    address = address_of(span)
    copy_to(_writable(view, start, _length(span)), span, address)


@function(operator.eq, Span, Span)
def _equals(span: Any, other: Any) -> Any:
    return _length(span) == _length(other) and _matches(span, 0, other)


@method("startswith", BYTES, Span)
def _starts_with(span: Any, other: Any) -> Any:
    return _length(span) >= _length(other) and _matches(span, 0, other)


@method("endswith", BYTES, Span)
def _ends_with(span: Any, other: Any) -> Any:
    return _length(span) >= _length(other) and _matches(span, _length(span) - _length(other), other)


@method("find", BYTES, Span)
def _find(span: Any, other: Any) -> Any:
    for start in range(_length(span) - _length(other) + 1):
        if _matches(span, start, other):
            return start
    return -1


function(len, Span)(lambda span: _length(span))
function(bool, Span)(lambda span: _length(span) != 0)
function(operator.getitem, Span, int)(lambda span, index: _get_byte(span, index))
function(operator.contains, BYTES, Span)(lambda span, other: span.find(other) >= 0)
function(operator.contains, BYTES, int)(lambda span, byte: span.find(to_big(byte, 1)) >= 0)


class _Iterator(types.SimpleIteratorType):
    def __init__(self, span: Span) -> None:
        self.span = span
        super().__init__(f"iterator of {span}", types.int64)


@extending.register_model(_Iterator)
class _IteratorModel(extending.models.StructModel):
    def __init__(self, manager: Any, kind: _Iterator) -> None:
        members = [("span", kind.span), ("index", types.EphemeralPointer(types.int64))]
        super().__init__(manager, kind, members)


@imputils.lower_builtin("getiter", Span)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    iterator.span, iterator.index = values[0], cgutils.alloca_once_value(builder, WORD(0))
    return iterator._getvalue()


@imputils.lower_builtin("iternext", _Iterator)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    [kind] = signature.args
    iterator = context.make_helper(builder, kind, values[0])
    index = builder.load(iterator.index)
    has_more = builder.icmp_signed("<", index, builder.extract_value(iterator.span, 2))
    result.set_valid(has_more)
    with builder.if_then(has_more):
        read = types.int64(kind.span, types.int64)
        result.yield_(run(context, builder, _get_byte.py_func, read, [iterator.span, index]))  # type: ignore[attr-defined]
        builder.store(builder.add(index, WORD(1)), iterator.index)
