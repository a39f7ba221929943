"""Where a user's values pass to and from code that knows only the machine's numbers."""

import sys
from typing import Any

import numpy
from numba import types
from numba.core import cgutils

from .._errors import Error
from .._ixy import FlowKey
from .arithmetic import check_finite, check_range, is_numpys, range_of
from .comparisons import is_none, truth
from .constants import address_in, is_text
from .functions import FUNCTIONS
from .keyed import KEYED
from .machine import Handle, call_core
from .members import setter_of
from .numbers import (
    INT,
    PYTHONS,
    WORD,
    Bits,
    Int,
    bits_of,
    classes_of,
    float_of,
    is_integer,
    is_number,
    require_integer,
    resized,
    truncated,
    wrap,
)
from .plans import TYPING, Emitter, Plan, Refusal, bare, converted, name_of, numbas
from .spans import Span
from .tables import ROUTES

_NO_VERDICT = "\n  return the index of a port, ixy.DROP or ixy.DEFER"


def _narrow(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, types.BaseNamedTuple):
        return types.Tuple([_narrow(item) for item in kind])
    if isinstance(kind, types.Optional):
        return types.Optional(_narrow(kind.type))
    if not isinstance(kind, Int):
        return kind
    return types.boolean if kind.classes == {"bool"} else types.int64


def _convert(code: Emitter, value: Any, given: Any, wanted: Any) -> Any:
    if given == wanted:
        return value
    if isinstance(given, types.BaseTuple):
        items = zip(code.unpack(value, given), given, wanted, strict=True)
        return code.pack(wanted, [_convert(code, *item) for item in items])
    if wanted == types.boolean:
        return truth(given).emit(code, value)
    return code.cast(value, given, wanted)


def narrowed(kind: Any, *_: Any) -> Plan:
    """A value with 64 bits, or an error if it has more."""
    return Plan(_narrow(kind), lambda code, value, *_: _convert(code, value, kind, _narrow(kind)))


def index(kind: Any, target: Any = None) -> Plan:
    if isinstance(kind, types.Boolean) and isinstance(target, types.BaseTuple):
        return converted(kind, types.int64)
    if is_number(kind):
        require_integer(kind, "an index")
    return narrowed(kind)


def sliced(first: Any, *more: Any) -> Plan:
    """`slice(...)`, of which each part may be `None` on one path and an integer on another."""
    kinds = first, *more
    for kind in kinds:
        if kind != types.none:
            require_integer(kind, "a part of a slice")
    has_step = len(kinds) > 2 and kinds[2] != types.none
    plan = numbas(slice, *[types.intp] * (3 if has_step else 2))

    def emit(code: Emitter, *values: Any) -> Any:
        def part(place: int, default: Any) -> Any:
            if place >= len(kinds) or kinds[place] == types.none:
                return default
            value, kind = values[place], kinds[place]
            absent = is_none(code, value, kind)
            return code.either(absent, lambda: default, lambda: code.cast(value, kind, types.intp))

        step = part(2, WORD(1))
        is_backwards = code.builder.icmp_signed("<", step, WORD(0))
        start = code.builder.select(is_backwards, WORD(sys.maxsize), WORD(0))
        stop = code.builder.select(is_backwards, WORD(~sys.maxsize), WORD(sys.maxsize))
        # A part that stands alone is the stop.
        bounds = (part(0, start), part(1, stop)) if more else (start, part(0, stop))
        return plan.emit(code, *bounds, step) if has_step else plan.emit(code, *bounds)

    return Plan(plan.result, emit)


def uniform(kind: Any) -> Plan:
    """A tuple of integers with one type for all, as Numba needs to loop over it or to index it."""
    if not isinstance(kind, types.Tuple) or not len(kind) or not all(map(is_integer, kind)):
        return converted(kind, kind)
    return converted(
        kind, types.UniTuple(TYPING.unify_types(*map(types.unliteral, kind)), len(kind))
    )


def _function_of(callee: Any) -> Any:
    return getattr(callee, "typing_key", None) if isinstance(callee, types.Function) else None


def argument(kind: Any, callee: Any) -> Plan:
    """What a call passes. A user's own functions take any value."""
    is_users = isinstance(callee, types.Dispatcher) and hasattr(callee.dispatcher, "is_users")
    function: Any = _function_of(callee)
    if is_users or isinstance(callee, types.NamedTupleClass):
        return converted(kind, kind)
    if function in (enumerate, zip, iter, len) and not is_integer(kind):
        return uniform(kind)
    if "ipv6" in classes_of(kind) and (function is FlowKey or getattr(callee, "this", 0) == ROUTES):
        return converted(kind, kind)
    if isinstance(kind, Int) and getattr(callee, "this", 0) in KEYED:
        return converted(kind, kind)
    if function in FUNCTIONS or getattr(function, "__module__", "") == "_operator":
        raise Refusal(f"compiled code cannot call {function.__name__} in this way")
    if isinstance(function, numpy.ufunc) and isinstance(bare(kind), types.Buffer | types.BaseTuple):
        # Numba would read as far as the output reaches, whatever the inputs' shapes.
        raise Refusal("compiled code has ufuncs only for single numbers\n  loop over the elements")
    if isinstance(function, numpy.ufunc) and classes_of(kind) - PYTHONS - {"int64"}:
        raise Refusal(f"compiled code has no ufuncs for {bare(kind)}\n  convert it with int()")
    return narrowed(kind)


def _is_numpy(source: Any) -> bool:
    if isinstance(source, types.BoundFunction):
        return _is_numpy(source.this)
    if isinstance(source, types.ArrayIterator):
        return _is_numpy(source.array_type)
    function = _function_of(source)
    is_function = isinstance(function, numpy.ufunc) or (
        str(getattr(function, "__module__", "")).partition(".")[0] == "numpy"
    )
    return is_function or isinstance(source, types.Array | types.Record | types.NumberClass)


def _adopt(kind: Any, source: Any) -> Any:
    source = bare(source)
    if isinstance(source, types.EnumerateType):
        return types.Tuple([kind[0], _adopt(kind[1], source.source_type)])
    if isinstance(source, types.ZipType):
        return types.Tuple(list(map(_adopt, kind, source.source_types)))
    if not isinstance(kind, types.Integer | types.Boolean | types.BaseAnonymousTuple):
        return kind
    if isinstance(kind, types.BaseTuple):
        items = [_adopt(item, source) for item in kind]
        return kind if items == list(kind) else types.Tuple(items)
    if _is_numpy(source):
        if numpy.__version__.startswith("1."):
            raise Refusal("compiled code follows the arithmetic of NumPy 2\n  upgrade NumPy")
        return Int(str(types.unliteral(kind)))
    if isinstance(kind, types.Boolean | types.Literal):
        return kind
    return INT if kind == types.uint64 else types.int64


def adopted(kind: Any, source: Any) -> Plan:
    """A value that `source` gave, with the class that it has uncompiled."""
    wanted = _adopt(kind, source)
    if kind == types.float64 and getattr(_function_of(source), "__module__", "") == "math":
        # Numba gives an infinity or a NaN where Python raises.
        return Plan(kind, lambda code, value, _: check_finite(code, value))
    return Plan(wanted, lambda code, value, _: _convert(code, value, kind, wanted))


def attribute_of(kind: Any, owner: Any) -> Plan:
    """An array's attributes are Python's numbers, but a record's are NumPy's."""
    return adopted(kind, owner if isinstance(bare(owner), types.Record) else types.none)


def element(dtype: Any, kind: Any) -> Plan:
    """A value as one of NumPy's type `dtype`, or an error where it would be cut."""
    if not is_number(kind) or not isinstance(dtype, types.Integer | types.Boolean | types.Float):
        if getattr(kind, "dtype", kind) != dtype:
            raise Refusal(f"compiled code cannot store {name_of(kind)} as {dtype}")
        return converted(kind, kind)
    if isinstance(dtype, types.Boolean):
        return truth(kind)

    def emit(code: Emitter, value: Any) -> Any:
        if isinstance(dtype, types.Float):
            return code.cast(float_of(code, value, kind), types.float64, dtype)
        is_whole = is_integer(kind)
        bits = (
            bits_of(code, value, kind) if is_whole else truncated(code, float_of(code, value, kind))
        )
        check_range(code, bits, str(dtype))
        return code.builder.trunc(bits.low, code.context.get_value_type(dtype))

    return Plan(dtype, emit)


def scalar(dtype: Any, kind: Any) -> Plan:
    """A call such as `numpy.uint8(x)`, which wraps NumPy's own integers and refuses Python's."""
    plan, result = element(dtype, kind), _adopt(dtype, types.NumberClass(dtype))
    if isinstance(dtype, types.Integer) and is_numpys(kind) and not classes_of(kind) & PYTHONS:

        def emit(code: Emitter, value: Any) -> Any:
            low = bits_of(code, value, kind).low
            return wrap(code, Bits(resized(code, low, *range_of(str(dtype)))))

        return Plan(result, emit)
    return Plan(result, lambda code, value: code.cast(plan.emit(code, value), plan.result, result))


def stored(kind: Any, target: Any, key: Any = None) -> Plan:
    """A value that is assigned to an item of `target`, or fills it."""
    target = bare(target)
    if isinstance(target, types.Record):
        plan = element(target.typeof(key.literal_value), kind)
    elif isinstance(target, types.Buffer):
        if not isinstance(target, types.Array) and isinstance(target.dtype, types.Integer):
            require_integer(kind, f"an item of {name_of(target)}")
        plan = element(target.dtype, kind)
    else:
        plan = index(kind) if is_integer(kind) else converted(kind, kind)
        if is_number(kind):
            require_integer(kind, f"an item of {name_of(target)}")
    return Plan(plan.result, lambda code, value, *_: plan.emit(code, value))


def set_attribute(owner: Any, name: Any, kind: Any) -> Plan:
    """`owner.name = value`."""
    target, name = bare(owner), name.literal_value
    if isinstance(target, types.Record):
        plan = element(target.typeof(name), kind)
        signature = TYPING.resolve_setattr(target, name, plan.result)

        def put(code: Emitter, *values: Any) -> None:
            code.context.get_setattr(name, signature)(code.builder, values)

    elif isinstance(target, Handle):
        wanted, setter = setter_of(target, name)
        plan = _field_value(f"{target}.{name}", wanted, kind)
        put = numbas(setter, target, plan.result).emit
    else:
        raise Refusal(f"compiled code cannot set {name} of {name_of(owner)}")

    def emit(code: Emitter, holder: Any, _: Any, value: Any) -> Any:
        put(code, code.cast(holder, owner, target), plan.emit(code, value))
        return code.context.get_dummy_value()

    return Plan(types.none, emit)


def _field_value(field: str, wanted: Any, kind: Any) -> Plan:
    if isinstance(wanted, Handle):
        if not isinstance(bare(kind), Span):
            raise Refusal(f"{field} takes bytes, not {name_of(kind)}")
        return converted(kind, bare(kind))
    result = Int("int", "ipv6") if "ipv6" in classes_of(wanted) else types.int64
    if not is_text(kind):
        require_integer(kind, field)
        return converted(kind, result)
    address = address_in(kind, wanted)
    if address.kind != wanted:
        raise Refusal(f"{field} cannot be {kind.literal_value!r}")

    def emit(code: Emitter, _: Any) -> Any:
        value = code.context.get_constant_generic(code.builder, wanted, address)
        return code.cast(value, wanted, result)

    return Plan(result, emit)


def verdict(kind: Any) -> Plan:
    """What the function returns for a packet."""
    if not isinstance(kind, types.NoneType):
        require_integer(kind, "a verdict")

    def emit(code: Emitter, value: Any) -> Any:
        builder = code.builder
        code.raise_if(is_none(code, value, kind), TypeError, "None is no verdict" + _NO_VERDICT)
        if isinstance(kind, types.NoneType):
            return WORD(0)
        number = code.cast(value, kind, types.int64)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">", number, WORD(0xFFFF))):
            call_core(builder, "check_verdict", [number])
            # The cursor has the reason, which takes this one's place.
            code.context.call_conv.return_user_exc(builder, Error)
        return number

    return Plan(types.int64, emit)
