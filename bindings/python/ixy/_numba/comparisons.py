"""Comparisons and truth in a user's function. Those of unlike things are refused, not false."""

import operator
from functools import partial
from typing import Any

from numba import types

from .arithmetic import is_numpys, require_double
from .constants import address_in, is_text
from .keyed import KEY_MAP
from .machine import Handle
from .numbers import (
    BIT,
    TOO_WIDE,
    WIDE,
    Int,
    bits_of,
    classes_of,
    fits_float,
    float_of,
    is_integer,
    is_number,
    unwrap,
    whole,
)
from .plans import Emitter, Plan, Refusal, bare, name_of, numbas

COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


def is_none(code: Emitter, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.Optional):
        valid = code.context.make_helper(code.builder, kind, value).valid
        return code.builder.icmp_unsigned("==", valid, valid.type(0))
    return BIT(isinstance(kind, types.NoneType))


def truth(kind: Any) -> Plan:
    inner = bare(kind)
    plan = None if isinstance(inner, Int | types.NoneType) else numbas(bool, inner)

    def of_value(code: Emitter, value: Any) -> Any:
        if plan:
            return plan.emit(code, code.cast(value, kind, inner))
        bits, is_ipv6 = unwrap(code, value, kind)
        is_other = code.builder.or_(bits.is_cut, is_ipv6)
        is_zero = code.builder.icmp_signed("==", bits.low, WIDE(0))
        code.raise_if(code.builder.and_(is_zero, bits.is_cut), OverflowError, TOO_WIDE)
        return code.builder.or_(is_other, code.builder.not_(is_zero))

    def emit(code: Emitter, value: Any) -> Any:
        if isinstance(kind, types.NoneType):
            return BIT(0)
        if kind is inner:
            return of_value(code, value)
        absent = is_none(code, value, kind)
        return code.either(absent, lambda: BIT(0), lambda: of_value(code, value))

    return Plan(types.boolean, emit)


def negation(kind: Any) -> Plan:
    plan = truth(kind)
    return Plan(types.boolean, lambda code, value: code.builder.not_(plan.emit(code, value)))


def _of_integers(symbol: str, left: Any, right: Any, code: Emitter, a: Any, b: Any) -> Any:
    builder, sides = code.builder, (unwrap(code, a, left), unwrap(code, b, right))
    lows = [whole(code, bits) for bits, _ in sides]
    if "ipv6" not in classes_of(left) | classes_of(right):
        return builder.icmp_signed(symbol, *lows)
    differ = builder.xor(sides[0][1], sides[1][1])
    if symbol == "==":
        return builder.and_(builder.not_(differ), builder.icmp_signed("==", *lows))
    code.raise_if(differ, TypeError, "an IPv6 address and a number have no order")
    unsigned, signed = builder.icmp_unsigned(symbol, *lows), builder.icmp_signed(symbol, *lows)
    return builder.select(sides[0][1], unsigned, signed)


def _of_floats(symbol: str, left: Any, right: Any, code: Emitter, a: Any, b: Any) -> Any:
    builder, floats = code.builder, (float_of(code, a, left), float_of(code, b, right))
    for value, kind in (a, left), (b, right):
        if is_integer(kind):
            # Rounding keeps the order, unless it makes the two equal.
            is_rounded = builder.not_(fits_float(code, bits_of(code, value, kind).low))
            is_doubtful = builder.and_(builder.fcmp_ordered("==", *floats), is_rounded)
            code.raise_if(
                is_doubtful, OverflowError, "an integer is too large to tell from a float"
            )
    return builder.fcmp_ordered(symbol, *floats)


def _of_tuples(symbol: str, left: Any, right: Any) -> Any:
    pairs = list(zip(left, right, strict=False))
    equal, ordered = ([_test(it, *pair) for pair in pairs] for it in ("==", symbol))
    function = next(function for function, it in COMPARISONS.items() if it == symbol)

    def emit(code: Emitter, a: Any, b: Any) -> Any:
        result = BIT(function(len(left), len(right)))
        items = zip(equal, ordered, code.unpack(a, left), code.unpack(b, right), strict=False)
        for is_equal, is_ordered, *pair in reversed(list(items)):
            result = code.builder.select(is_equal(code, *pair), result, is_ordered(code, *pair))
        return result

    return emit


def _with_none(left: Any, right: Any) -> Any:
    has_values = types.none not in (left, right)
    inner = _test("==", bare(left), bare(right)) if has_values else lambda *_: BIT(0)

    def emit(code: Emitter, a: Any, b: Any) -> Any:
        nones = is_none(code, a, left), is_none(code, b, right)
        return code.either(
            code.builder.or_(*nones),
            lambda: code.builder.and_(*nones),
            lambda: inner(code, code.cast(a, left, bare(left)), code.cast(b, right, bare(right))),
        )

    return emit


def _with_text(kind: Any, text: Any) -> Any:
    address = address_in(text, kind)
    test = _test("==", kind, address.kind)

    def emit(code: Emitter, value: Any, _: Any) -> Any:
        other = code.context.get_constant_generic(code.builder, address.kind, address)
        return test(code, value, other)

    return emit


def _test(symbol: str, left: Any, right: Any) -> Any:
    """What emits the bit `left symbol right`, for any symbol but `!=`."""
    kinds = left, right
    if symbol == "==" and any(isinstance(it, types.Optional | types.NoneType) for it in kinds):
        return _with_none(left, right)
    if all(map(is_integer, kinds)):
        return partial(_of_integers, symbol, left, right)
    if all(map(is_number, kinds)):
        require_double(left, right)
        return partial(_of_floats, symbol, left, right)
    if all(isinstance(kind, types.BaseTuple) for kind in kinds):
        return _of_tuples(symbol, left, right)
    if symbol == "==":
        if is_integer(left) and is_text(right):
            return _with_text(left, right)
        if is_text(left) and is_integer(right):
            test = _with_text(right, left)
            return lambda code, a, b: test(code, b, a)
        if all(map(is_text, kinds)):
            return lambda *_: BIT(left.literal_value == right.literal_value)
        are_members = left == right and isinstance(left, types.EnumMember)
        if are_members or all(isinstance(kind, Handle) for kind in kinds):
            return numbas(operator.eq, left, right).emit
    raise Refusal(f"compiled code cannot compare {name_of(left)} with {name_of(right)} by {symbol}")


def compare(function: Any, left: Any, right: Any) -> Plan:
    symbol = COMPARISONS[function]
    test = _test("==" if symbol == "!=" else symbol, left, right)
    # NumPy's numbers compare to its own booleans, which add and invert in other ways.
    result = types.boolean
    if any(not classes_of(kind) & {"int", "ipv4", "ipv6", "mac"} for kind in (left, right)):
        result = Int("bool")
    elif is_numpys(left, right) or types.float64 in (bare(left), bare(right)):
        result = Int("bool", "int")

    def emit(code: Emitter, a: Any, b: Any) -> Any:
        bit = test(code, a, b)
        return code.cast(code.builder.not_(bit) if symbol == "!=" else bit, types.boolean, result)

    return Plan(result, emit)


def contains(container: Any, item: Any) -> Plan:
    if isinstance(container, types.BaseTuple):
        tests = [_test("==", item, member) for member in container]

        def emit(code: Emitter, members: Any, value: Any) -> Any:
            result = BIT(0)
            for test, member in zip(tests, code.unpack(members, container), strict=True):
                result = code.builder.or_(result, test(code, value, member))
            return result

        return Plan(types.boolean, emit)
    is_searched = isinstance(bare(container), types.RangeType | types.Buffer | Handle)
    if not is_searched or not (is_number(item) or isinstance(bare(item), Handle)):
        raise Refusal(f"compiled code cannot look for {name_of(item)} in {name_of(container)}")
    sought = types.int64 if is_integer(item) else item
    if container == KEY_MAP:
        sought = bare(item)
    plan = numbas(operator.contains, container, sought)
    return Plan(types.boolean, lambda code, a, b: plan.emit(code, a, code.cast(b, item, sought)))


def identity(function: Any, left: Any, right: Any) -> Plan:
    """`is` and `is not`."""
    kinds = left, right
    if types.none in kinds:
        test = _with_none(left, right)
    elif all(isinstance(bare(kind), types.Boolean | types.EnumMember) for kind in kinds):
        test = _test("==", left, right)
    else:
        raise Refusal(
            f"compiled code has no `is` for {name_of(left)} and {name_of(right)}\n  use =="
        )
    wanted = BIT(function is operator.is_)
    return Plan(
        types.boolean,
        lambda code, *both: code.builder.icmp_unsigned("==", test(code, *both), wanted),
    )
