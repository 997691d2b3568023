"""Makes Numba compile sooner, and its code run faster, by reaching into its internals.

No other file does that, and this one is used only with the versions in `cpu.TESTED`.

A loop over `across(n)` is marked for LLVM, as a pragma would mark it in C. Left alone, LLVM
unrolls short loops into scalar code before it tries to vectorise them, and runs long bodies one
vector at a time, so that the processor waits on each result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import (
    codegen,
    compiler,
    compiler_machinery,
    ir_utils,
    lowering,
    typed_passes,
    untyped_passes,
)
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.ir import Arg, Branch, Expr, Jump

from karmed.compiler.fingerprints import is_ours

HINTS = {"llvm.loop.interleave.count": [ir.IntType(32)(4)], "llvm.loop.unroll.disable": []}
NEEDLESS = (
    *("WithLifting", "InlineClosureLikes", "RewriteDynamicRaises", "MakeFunctionToJitFunction"),
    *("InlineInlinables", "FindLiterallyCalls", "LiteralUnroll", "DumpParforDiagnostics"),
    *("LiteralPropagationSubPipelinePass", "RewriteSemanticConstants", "DeadBranchPrune"),
    *("NopythonRewrites", "InlineOverloads", "IRLegalization"),
)
"""Passes for features that karmed's own rules do not use."""


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        self.ends: dict[int, Any] = {}  # The last instruction of each block.
        super().pre_lower()

    def post_lower(self) -> None:
        for loop in compute_cfg_from_blocks(self.blocks).loops().values():
            if self._is_across(loop.header):
                hints = self._hints()
                header = self.blkmap[loop.header]
                ends = (self.ends[label] for label in loop.body)
                for end in (end for end in ends if header in end.operands):
                    end.set_metadata("llvm.loop", hints)
        super().post_lower()

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        label = next(label for label, known in self.blocks.items() if known is block)
        self.ends[label] = self.builder.block.terminator

    def _is_across(self, header: int) -> bool:
        define = self.func_ir.get_definition
        for step in self.blocks[header].find_exprs("iternext"):
            source = define(define(step.value).value)
            if isinstance(source, Expr) and source.op == "call":
                return bool(getattr(define(source.func), "name", None) == "across")
        return False

    def _hints(self) -> Any:
        hints = [self.module.add_metadata([name, *values]) for name, values in HINTS.items()]
        node = ir.MDValue(self.module, hints, name=str(len(self.module.metadata)))
        node.operands = (node, *hints)  # A loop's node refers to itself.
        return node


class _Unbuilt(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Numba need make no machine code, since `cpu.py` makes that from the optimised module."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 1  # It is never called.


class _Rule(_Unbuilt):
    """A rule is only ever inlined, so it is linked and optimised once, as part of a kernel."""

    def finalize(self) -> None:
        self._finalized = True


class _Kernel(_Unbuilt):
    def finalize(self) -> None:
        for library in reversed(_callees_first(self, {})):  # LLVM drops what nothing calls yet.
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._optimize_final_module()
        self._finalized = True


def _callees_first(caller: Any, found: dict[Any, None]) -> dict[Any, None]:
    for library in caller._linking_libraries:
        if library not in found and isinstance(library, _Rule):
            _callees_first(library, found)
        found[library] = None
    return found


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "karmed_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> Any:
        library = _Rule if state.flags.forceinline else _Kernel
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        changed = super().run_pass(state)
        state.cr = state.cr._replace(cfunc=object().__dir__)  # A key, which must be a built-in.
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return changed


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Pruning(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Drops a branch that a mirror's flag rules out, so that what it calls is never compiled."""

    _name = "karmed_pruning"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            is_branch = isinstance(branch := block.terminator, Branch)
            if is_branch and isinstance(flag := self._type_of(branch.cond, state), types.Literal):
                taken = branch.truebr if flag.literal_value else branch.falsebr
                block.body[-1] = Jump(taken, branch.loc)
        for label in compute_cfg_from_blocks(code.blocks).dead_nodes():
            del code.blocks[label]
        code._definitions = ir_utils.build_definitions(code.blocks)
        return True

    def _type_of(self, variable: Any, state: Any) -> Any:
        """The type of an argument, or of a member of one, such as `self.policy.ages`."""
        source = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
        if isinstance(source, Arg):
            return state.args[source.index]
        if isinstance(source, Expr) and source.op == "call":
            is_test = getattr(state.func_ir.get_definition(source.func), "value", None) is bool
            return self._type_of(source.args[0], state) if is_test else None
        if isinstance(source, Expr) and source.op == "getattr":
            owner = self._type_of(source.value, state)
            if source.attr in getattr(owner, "fields", ()):
                return owner[owner.fields.index(source.attr)]
        return None


class Pipeline(compiler.Compiler):  # type: ignore[misc]
    """Numba's usual passes, with the hints added as loops are lowered."""

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        skipped = NEEDLESS if is_ours(self.state.func_id.func) else ()
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, words)
            for step, words in manager.passes
            if step.__name__ not in skipped
        ]
        if skipped:
            manager.add_pass_after(_Pruning, untyped_passes.IRProcessing)
        manager.finalize()
        return [manager]


# Rules allocate nothing, so they need no reference counts, which would stop vectorisation.
ENTRY = {"_nrt": False, "pipeline_class": Pipeline}
RULE = {**ENTRY, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
