"""Numba's compiler for a user's functions, with our passes and our lowering."""

import re
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any, ClassVar

import numba
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, compiler_machinery, errors, ir, lowering
from numba.core.interpreter import Interpreter
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.untyped_passes import (
    InlineClosureLikes,
    MakeFunctionToJitFunction,
    TranslateByteCode,
)

from .._errors import Error
from .._jit.entry import status_of
from .._jit.survey import Namespace, Source, Survey
from . import mistakes
from .constants import constant
from .functions import shared
from .guards import Guards
from .machine import OPTIONS, WORD, call_core
from .numbers import is_integer, require_integer
from .plans import Emitter, Operation, Refusal, bare
from .rewrite import Rewriter

#: After so many rounds of its loops, a function asks the core whether to go on.
_ROUNDS = 4096


@dataclass
class Program:
    """A survey's functions as Numba's dispatchers."""

    survey: Survey
    #: Whether some variable is an integer on one path and a float on another.
    mixes_numbers: bool = False
    _done: dict[Any, Any] = field(default_factory=dict)

    def thaw(self, value: Any) -> Any:
        """What a survey froze, with dispatchers for its functions."""
        if isinstance(value, Source):
            return self._translate(value)
        if isinstance(value, Namespace):
            module = ModuleType(value.name)
            vars(module).update({name: self.thaw(it) for name, it in value.members.items()})
            return module
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.thaw, value))
        return value

    def compile(self, function: Any, source: Source | None = None, is_entry: bool = False) -> Any:
        """Without a `source`, the function's mistakes are those of the line that calls it."""
        if function not in self._done:
            members = {"program": self, "source": source, "is_entry": is_entry}
            pipeline = type("Pipeline", (_Pipeline,), members)
            dispatcher = numba.njit(boundscheck=True, pipeline_class=pipeline, **OPTIONS)(function)
            dispatcher.is_users = True
            self._done[function] = dispatcher
        return self._done[function]

    def _translate(self, source: Source) -> Any:
        code = source.code
        if source in self._done:
            if self._done[source] is None:
                message = f"ixy.jit cannot compile {code.co_name}, which calls itself"
                place = code.co_filename, code.co_firstlineno, code.co_name
                raise Refusal(mistakes.placed(message, *place))
            return self._done[source]
        self._done[source] = None
        names = {name: self.thaw(value) for name, value in source.names.items()}
        cells = (CellType(names[it]) if it in names else CellType() for it in code.co_freevars)
        defaults = tuple(constant(self.thaw(value)) for value in source.defaults)
        copy = FunctionType(code, names, code.co_name, defaults or None, tuple(cells))
        copy.__kwdefaults__ = {key: constant(self.thaw(it)) for key, it in source.keywords.items()}
        self._done[source] = self.compile(copy, source, source.index == 0)
        return self._done[source]


class _Interpreter(Interpreter):
    """Numba turns `$1 = f(); x = $1` into `x = f()`, although `:=` goes on to use `$1`."""

    def _var_used_in_binop(self, name: str, value: Any) -> bool:
        """Whether the temporary that holds `value` must stay."""
        block = self.current_block
        held = next(it.target.name for it in block.find_insts(ir.Assign) if it.value is value)
        names = [variable.name for step in block.body for variable in step.list_vars()]
        has_more_uses = names.count(held) > 2 or held in self.dfainfo.outgoing_phis.values()
        return has_more_uses or bool(super()._var_used_in_binop(name, value))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Translate(TranslateByteCode):
    _name = "ixy_translate"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = _Interpreter(state.func_id).interpret(state.bc)
        return True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _InnerFunctions(MakeFunctionToJitFunction):
    """Those that Numba does not inline are a user's functions too."""

    _name = "ixy_inner_functions"

    def run_pass(self, state: Any) -> bool:
        steps = (
            it for block in state.func_ir.blocks.values() for it in block.find_insts(ir.Assign)
        )
        makers = [step for step in steps if getattr(step.value, "op", None) == "make_function"]
        changed = super().run_pass(state)
        for step in makers:
            if isinstance(step.value, ir.Global):
                program, source = state.pipeline.program, state.pipeline.source
                step.value.value = program.compile(step.value.value.py_func, source)
        return bool(changed)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(compiler_machinery.FunctionPass):
    _name = "ixy_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        pipeline = state.pipeline
        program, state.metadata["ixy"] = pipeline.program, pipeline
        Rewriter(state.func_ir, program.survey.errors, program.compile, pipeline.is_entry).run()
        return True


class _Lower(lowering.Lower):
    """Emits our operations, lets loops be interrupted, and has each failure return its line."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self._pipeline = self.metadata["ixy"]
        self._code = Emitter(self.context, self.builder)
        self._rounds = cgutils.alloca_once_value(self.builder, WORD(_ROUNDS))
        self._labels = {id(block.terminator): label for label, block in self.blocks.items()}
        steps = (step for block in self.blocks.values() for step in block.find_insts(ir.Assign))
        mixes = any(self._mixes(self.typeof(step.target.name), step.value) for step in steps)
        self.builder.mixes_numbers = mixes or self._pipeline.program.mixes_numbers

    def _mixes(self, wanted: Any, value: Any) -> Any:
        """The variable in `value`, if it is an integer that is to become a float."""
        variable = value.value if getattr(value, "op", None) == "cast" else value
        is_float = isinstance(bare(wanted), types.Float) and isinstance(variable, ir.Var)
        return variable if is_float and is_integer(self.typeof(variable.name)) else None

    def lower_assign(self, wanted: Any, step: Any) -> Any:
        if variable := self._mixes(wanted, step.value):
            given = self.typeof(variable.name)
            return shared(self._code, self.loadvar(variable.name), given, wanted)
        return super().lower_assign(wanted, step)

    def lower_call(self, wanted: Any, call: Any) -> Any:
        operation = self.typeof(call.func.name)
        if not isinstance(operation, Operation):
            self._refuse_cut_floats(call)
            return super().lower_call(wanted, call)
        plan = operation.plan(*(self.typeof(operand.name) for operand in call.args))
        value = plan.emit(self._code, *(self.loadvar(operand.name) for operand in call.args))
        return shared(self._code, value, plan.result, wanted)

    def _refuse_cut_floats(self, call: Any) -> None:
        """Numba would pass a float as an integer where a function, such as `range`, takes that."""
        given = [self.typeof(operand.name) for operand in call.args]
        given += self.typeof(call.vararg.name) if call.vararg else ()
        for kind, taken in zip(given, self.fndesc.calltypes[call].args, strict=False):
            if isinstance(bare(kind), types.Float) and isinstance(taken, types.Integer):
                require_integer(kind, "this argument")

    def lower_inst(self, step: Any) -> None:
        self._pipeline.line = step.loc.line
        current, known = self.builder.block, len(self.function.blocks)
        label = self._labels.get(id(step))
        # Every cycle has a jump to a label that is not higher.
        if label is not None and any(target <= label for target in step.get_targets()):
            self._count_round()
        super().lower_inst(step)
        if self._pipeline.source and not isinstance(step, ir.Return):
            for block in current, *self.function.blocks[known:]:
                if isinstance(block.terminator, llvm.Ret):
                    self._place_failure(block, status_of(self._pipeline.source, step.loc.line))

    def _count_round(self) -> None:
        builder = self.builder
        left = builder.sub(builder.load(self._rounds), WORD(1))
        builder.store(left, self._rounds)
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", left, WORD(0))):
            builder.store(WORD(_ROUNDS), self._rounds)
            has_failed = builder.icmp_signed("<", call_core(builder, "poll", []), WORD(0))
            self._code.raise_if(has_failed, Error, "the cursor has the reason")

    def _place_failure(self, block: Any, place: int) -> None:
        """Keeps the place that a function of the user's has returned, and else gives this one."""
        exit, builder = block.terminator, llvm.IRBuilder(block)
        [status] = exit.operands
        builder.position_before(exit)
        is_placed = builder.icmp_signed(">", status, status.type(1))
        is_pythons = builder.icmp_signed("==", status, status.type(-1))
        kept = builder.select(builder.or_(is_placed, is_pythons), status, status.type(place))
        exit.replace_usage(status, kept)

    def post_lower(self) -> None:
        self._pipeline.program.mixes_numbers |= self.builder.mixes_numbers
        # Numba tells LLVM that signed numbers never overflow, and LLVM drops checks on that word.
        for block in self.function.blocks:
            for instruction in block.instructions:
                if "nsw" in instruction.flags:
                    instruction.flags.remove("nsw")
        super().post_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "ixy_lowering"
    lowering_class = _Lower


class _Pipeline(compiler.CompilerBase):
    program: ClassVar[Program]
    source: ClassVar[Source | None]
    is_entry: ClassVar[bool]
    #: The line that is being lowered.
    line: int | None = None

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(Guards, InlineClosureLikes)
        ours = {
            TranslateByteCode: [_Translate],
            MakeFunctionToJitFunction: [_InnerFunctions],
            NopythonTypeInference: [_Rewrite, NopythonTypeInference],
            NativeLowering: [_Lowering],
        }
        passes.passes = [(it, text) for old, text in passes.passes for it in ours.get(old, [old])]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
            message, has_place = mistakes.cause(error)
            if has_place or self.source is None:
                raise Refusal(mistakes.PLACED * has_place + message) from error
            code = function.__code__
            named = re.search(rf'File "{re.escape(code.co_filename)}", line (\d+)', str(error))
            loc = getattr(error, "loc", None)
            line = self.line or (loc and loc.filename == code.co_filename and loc.line)
            line = line or (int(named[1]) if named else code.co_firstlineno)
            raise Refusal(mistakes.placed(message, code.co_filename, line, code.co_name)) from error
