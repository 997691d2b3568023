"""Compiles a method of a mirror to an object file for this processor."""

import ctypes
import functools
import re
from typing import Any

import llvmlite.binding as llvm
import numba
import numba.core.event
import numba.extending

from karmed.compiler.backend import calling
from karmed.compiler.backend.errors import short_errors
from karmed.compiler.backend.target import Target
from karmed.compiler.fingerprints import is_ours
from karmed.compiler.machine_code import MachineCode, processor
from karmed.compiler.primitives import Mirror

TESTED = ("0.68",)
"""The versions of Numba whose internals `internals.py` is known to work with."""
IS_TESTED = ".".join(numba.__version__.split(".")[:2]) in TESTED
ENTRY: dict[str, Any] = {"error_model": "numpy"}
RULE: dict[str, Any] = {**ENTRY, "forceinline": True}


@functools.cache
def _setup() -> tuple[Target, dict[str, Any]]:
    """The target, and the options for an entry."""
    entry, rule = ENTRY, RULE
    if IS_TESTED:
        from karmed.compiler.backend import internals

        entry, rule = entry | internals.ENTRY, rule | internals.RULE
    extending = numba.extending

    def options(function: Any) -> dict[str, Any]:
        return {**rule, "boundscheck": not is_ours(function)}

    return Target(extending, extending.models, numba.njit, options), entry


def optimised(value: Mirror, method: str, example: tuple[Any, ...], nogil: bool) -> tuple[str, str]:
    """The name and the LLVM code of a function of the packed value and the method's arguments."""
    target, options = _setup()
    with target.lock, short_errors(numba.core.event):
        entry = target.entry(method, calling.template, value, method)
        entry.__globals__.update(calling.names(target.type_of(value), example, nogil))
        function = numba.cfunc(calling.SIGNATURE, **options)(entry)
        return function.native_name, function.inspect_llvm()


def compiled(value: Mirror, method: str, example: tuple[Any, ...], nogil: bool) -> MachineCode:
    entry, code = optimised(value, method, example, nogil)
    with _setup()[0].lock:
        module = llvm.parse_assembly(code)
        parts = [*module.functions, *module.global_variables]
        needed = [x.name for x in parts if x.is_declaration and code.count(f"@{x.name}") > 1]
        helpers = [x for x in needed if not (x.startswith("llvm.") or hasattr(ctypes.pythonapi, x))]
        # Numba refers to a very large array, or to a foreign function, by its address.
        has_addresses = bool(re.search(r"inttoptr \(i64 \d{6}", code))
        return MachineCode(entry, helpers, has_addresses, _machine().emit_object(module))


def address_of(helper: str) -> int:
    """Where a function of Numba's own is. It says so only once it has compiled something."""
    if not llvm.address_of_symbol(helper):
        numba.njit(lambda: 0)()
    return int(llvm.address_of_symbol(helper))


@functools.cache
def _machine() -> Any:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, 3, "pic", "small", jit=True)
