"""Rewrites a user's function so that it calls our operations wherever Numba would differ from
Python."""

import inspect
import operator
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy
from numba.core import ir, ir_utils
from numba.core.unsafe import eh
from numba.np.numpy_support import from_dtype

from .._jit.entry import RAISED
from . import boundary
from .constants import constant
from .functions import FUNCTIONS, LOOPS, METHODS
from .plans import TYPING, Operation, Plan, Refusal

#: Numba's are not Python's, or give other results.
_REFUSED = hash, map, filter
_operation = cache(Operation)


@cache
def _scalar(dtype: Any) -> Callable[[Any], Plan]:
    return lambda kind: boundary.scalar(from_dtype(dtype), kind)


def _searches(test: Any) -> bool:
    """Whether it is an `in` on a container that has no name, and so no other use."""
    return test.fn is operator.contains and bool(test.lhs.is_temp)


class Rewriter:
    """`errors` are the survey's, and `compile` makes a dispatcher of a plain function."""

    def __init__(
        self, function: Any, errors: list[Any], compile: Callable[[Any], Any], is_entry: bool
    ) -> None:
        self._function, self._errors, self._compile = function, errors, compile
        self._is_entry = is_entry
        function._definitions = ir_utils.build_definitions(function.blocks)
        calls = (call for block in function.blocks.values() for call in block.find_exprs("call"))
        #: The expressions that give what is called, by identity.
        self._callees = {id(self._definition(call.func)) for call in calls}
        tests = (test for block in function.blocks.values() for test in block.find_exprs("binop"))
        #: Likewise, those that give what `in` searches. A set is a tuple there.
        self._searched = {id(self._definition(it.lhs)) for it in tests if _searches(it)}

    def run(self) -> None:
        bodies: dict[int, list[Any]] = {}
        for label, block in self._function.blocks.items():
            self._scope, self._body = block.scope, bodies.setdefault(label, [])
            for statement in block.body:
                self._loc = statement.loc
                try:
                    self._statement(statement)
                except Refusal as refusal:
                    refusal.loc = self._loc
                    raise
        for label, body in bodies.items():
            self._function.blocks[label].body = body
        self._function._definitions = ir_utils.build_definitions(self._function.blocks)

    def _definition(self, variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, self._function, variable)

    def _known(self, value: Any) -> tuple[Any] | None:
        """The constant that an expression is, if it is one."""
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            return (value.value,)
        if isinstance(value, ir.Expr) and value.op == "getattr":
            match self._known(self._definition(value.value)):
                case (ModuleType() as module,):
                    if not hasattr(module, value.attr):
                        raise Refusal(f"{module.__name__} has no attribute {value.attr!r}")
                    return (getattr(module, value.attr),)
                case (owner,) if owner is int and value.attr == "from_bytes":
                    return (int.from_bytes,)
        return None

    def _temporary(self, value: Any) -> Any:
        variable = self._scope.make_temp(self._loc)
        self._body.append(ir.Assign(value, variable, self._loc))
        return variable

    def _global(self, value: Any) -> Any:
        return self._temporary(ir.Global("ixy", value, self._loc))

    def _const(self, value: Any) -> Any:
        return self._temporary(ir.Const(value, self._loc))

    def _expression(self, plan: Callable[..., Plan], *operands: Any) -> Any:
        return ir.Expr.call(self._global(_operation(plan)), operands, (), self._loc)

    def _apply(self, plan: Callable[..., Plan], *operands: Any) -> Any:
        return self._temporary(self._expression(plan, *operands))

    def _index(self, variable: Any, target: Any) -> Any:
        is_constant = isinstance(self._definition(variable), ir.Const)
        return variable if is_constant else self._apply(boundary.index, variable, target)

    def _statement(self, step: Any) -> None:
        match step:
            case ir.Assign():
                step = ir.Assign(self._value(step.value), step.target, step.loc)
            case ir.SetItem():
                step.index = self._index(step.index, step.target)
                step.value = self._apply(boundary.stored, step.value, step.target, step.index)
            case ir.StaticSetItem():
                step.index_var = self._index(step.index_var, step.target)
                step.value = self._apply(boundary.stored, step.value, step.target, step.index_var)
            case ir.SetAttr():
                self._apply(boundary.set_attribute, step.target, self._const(step.attr), step.value)
                return
            case ir.Print():
                step.args = [self._apply(boundary.narrowed, value) for value in step.args]
            case ir.StaticRaise() if step.exc_class:
                kind = step.exc_class
                kind = self._errors.index(kind) if kind in self._errors else kind
                step.exc_class, step.exc_args = Exception, (RAISED, kind, step.exc_args or ())
            case ir.DynamicRaise():
                raise Refusal("the arguments of an exception must be constants in compiled code")
        self._body.append(step)

    def _value(self, value: Any) -> Any:
        if isinstance(value, ir.Yield):
            raise Refusal("compiled code has no generators\n  write a loop")
        if known := self._known(value):
            return self._constant(value, *known)
        if not isinstance(value, ir.Expr):
            return value
        match value.op:
            case "binop" | "inplace_binop":
                function = value.immutable_fn if value.op == "inplace_binop" else value.fn
                if function not in FUNCTIONS:
                    raise Refusal(f"compiled code has no {function.__name__}")
                return self._expression(FUNCTIONS[function], value.lhs, value.rhs)
            case "unary":
                return self._expression(FUNCTIONS[value.fn], value.value)
            case "call":
                return self._call(value)
            case "getattr" if value.attr == "flat":
                raise Refusal(
                    "compiled code cannot check an array's flat\n  index the array itself"
                )
            case "getattr" if value.attr == "reshape":
                # Numba lets the product of the lengths overflow.
                raise Refusal("compiled code cannot reshape an array\n  do so before you pass it")
            case "getattr" if id(value) in self._callees:
                return ir.Const(None, self._loc) if value.attr in METHODS else value
            case "getattr":
                return self._expression(boundary.attribute_of, self._temporary(value), value.value)
            case "getitem":
                items = self._apply(boundary.uniform, value.value)
                index = self._index(value.index, items)
                return self._adopt(ir.Expr.getitem(items, index, self._loc), items)
            case "getiter":
                return ir.Expr.getiter(self._apply(boundary.uniform, value.value), self._loc)
            case "static_getitem" | "exhaust_iter":
                return self._adopt(value, value.value)
            case "pair_first":
                return self._adopt(value, self._definition(value.value).value)
            case "cast" if self._is_entry:
                return ir.Expr.cast(self._apply(boundary.verdict, value.value), self._loc)
            case "build_set" if id(value) in self._searched:
                return ir.Expr.build_tuple(value.items, self._loc)
            case "build_list" | "build_set" | "build_map":
                raise Refusal(ALLOCATES)
        return value

    def _constant(self, expression: Any, value: Any) -> Any:
        if value is eh.mark_try_block:
            # Numba would run on, with undefined values, to the end of the next call.
            raise Refusal("compiled code cannot catch exceptions\n  check beforehand")
        if id(expression) in self._callees and self._stand_in(value):
            return ir.Const(None, self._loc)
        is_member, typed = isinstance(expression, ir.Expr), constant(value)
        name = expression.attr if is_member else getattr(expression, "name", "a constant")
        if value is ir.UNDEFINED and not isinstance(expression, ir.Const):
            raise Refusal(f"name {name!r} is not defined")
        try:
            TYPING.resolve_value_type(typed)
        except ValueError:
            raise Refusal(f"compiled code cannot use {name}") from None
        return expression if typed is value and not is_member else ir.Global(name, typed, self._loc)

    def _adopt(self, value: Any, source: Any) -> Any:
        return self._expression(boundary.adopted, self._temporary(value), source)

    def _stand_in(self, function: Any) -> Callable[..., Plan] | None:
        if isinstance(function, type) and issubclass(function, numpy.integer | numpy.bool_):
            return _scalar(numpy.dtype(function))
        if function in _REFUSED:
            raise Refusal(f"compiled code has no {function.__name__}")
        is_named = callable(function) and hasattr(function, "__name__")
        return FUNCTIONS.get(function, LOOPS.get(function)) if is_named else None

    def _call(self, call: Any) -> Any:
        callee = self._definition(call.func)
        function: Any = (self._known(callee) or [None])[0]
        method = callee.attr if isinstance(callee, ir.Expr) and callee.op == "getattr" else None
        if plan := self._stand_in(function):
            if function is sum or (function in LOOPS and len(call.args) == 1 and not call.kws):
                loop = self._global(self._compile(LOOPS[function]))
                return ir.Expr.call(loop, call.args, call.kws, self._loc, vararg=call.vararg)
            return self._planned(function.__name__, plan, call, call.args)
        if function is slice and not call.vararg:
            return self._planned("slice", boundary.sliced, call, call.args)
        if method in METHODS:
            return self._planned(method, METHODS[method], call, [callee.value, *call.args])

        def passed(key: int | str, value: Any) -> Any:
            if method == "fill":
                return self._apply(boundary.stored, value, callee.value)
            # A table's `get` hands its default back.
            is_default = method == "get" and key in (1, "default")
            return value if is_default else self._apply(boundary.argument, value, call.func)

        operands = [passed(*item) for item in enumerate(call.args)]
        keywords = [(key, passed(key, value)) for key, value in call.kws]
        rest = call.vararg and self._apply(boundary.argument, call.vararg, call.func)
        result = ir.Expr.call(call.func, operands, keywords, self._loc, vararg=rest)
        return self._adopt(result, call.func)

    def _planned(self, name: str, plan: Callable[..., Plan], call: Any, operands: Any) -> Any:
        try:
            bound = inspect.signature(plan).bind(*operands, **dict(call.kws))
        except TypeError:
            bound = None
        if bound is None or bound.kwargs or call.vararg:
            raise Refusal(f"compiled code has no {name} with these arguments")
        return self._expression(plan, *bound.args)


ALLOCATES = (
    "compiled code cannot allocate, so it has no lists, dicts, sets or new arrays\n"
    "  use a tuple or an argument, or return ixy.DEFER for such work"
)
