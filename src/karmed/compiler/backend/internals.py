"""Makes Numba compile sooner, and its code run faster, by reaching into its internals.

No other file does that, and this one is used only with the versions in `cpu.TESTED`.

A loop over `across(n)` is marked for LLVM, as a pragma would mark it in C. Left alone, LLVM
unrolls short loops into scalar code before it tries to vectorise them, and runs long bodies one
vector at a time, so that the processor waits on each result.
"""

from typing import Any

from llvmlite import ir
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.ir import Expr

from karmed.compiler.fingerprints import is_ours

HINTS = {"llvm.loop.interleave.count": [ir.IntType(32)(4)], "llvm.loop.unroll.disable": []}
NEEDLESS = (
    *("WithLifting", "InlineClosureLikes", "RewriteDynamicRaises", "MakeFunctionToJitFunction"),
    *("InlineInlinables", "FindLiterallyCalls", "LiteralUnroll", "DumpParforDiagnostics"),
    *("LiteralPropagationSubPipelinePass", "RewriteSemanticConstants", "DeadBranchPrune"),
    "NopythonRewrites",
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


class _Unoptimised(_Unbuilt):
    """A rule is only ever inlined, so it is optimised as part of a kernel."""

    def _optimize_final_module(self) -> None:
        pass


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "karmed_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> Any:
        library = _Unoptimised if state.flags.forceinline else _Unbuilt
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        changed = super().run_pass(state)
        state.cr = state.cr._replace(cfunc=object().__dir__)  # A key, which must be a built-in.
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return changed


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
        manager.finalize()
        return [manager]


# Rules allocate nothing, so they need no reference counts, which would stop vectorisation.
ENTRY = {"_nrt": False, "pipeline_class": Pipeline}
RULE = {**ENTRY, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
