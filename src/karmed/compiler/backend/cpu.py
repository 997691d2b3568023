"""Compiles a method of a mirror for this processor, and keeps the result on disk."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numba.extending
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from karmed.compiler.backend.pipeline import Pipeline
from karmed.compiler.backend.target import Target
from karmed.compiler.fingerprints import digest, is_ours
from karmed.compiler.primitives import Mirror

NUMBERS = np.zeros(0)
THREADS: int = numba.config.NUMBA_NUM_THREADS
"""The cores that this process may use."""

# Rules allocate nothing, so they need no reference counts, which would stop vectorisation.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "pipeline_class": Pipeline}


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, which takes 0.3 s."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


_target = Target(
    numba.extending,
    numba.extending.models,
    numba.njit,
    lambda rule: {**INLINED, "boundscheck": not is_ours(rule)},
)
_entries: dict[str, Any] = {}


def kernel(value: Mirror, shape: str, method: str, example: tuple[Any, ...], nogil: bool) -> Any:
    """Compile `value.method(*example)`, as a function of the packed value and those arguments."""
    types = tuple(map(numba.typeof, (NUMBERS, *example)))
    # A name of its own gives a kernel its own cache files, so processes cannot mix them up.
    name = f"{method}_{digest(shape, str(types), nogil, _environment())}"
    with _target.lock:
        if name not in _entries:
            entry = _entry(name, value, method, len(example), nogil)
            with contextlib.suppress(RuntimeError):  # No folder is writable: do without a cache.
                entry._cache = _Cache(entry.py_func)
            _entries[name] = entry.compile(types)
    return _entries[name]


def llvm(value: Mirror, method: str, example: tuple[Any, ...]) -> str:
    """The method's optimised code, compiled afresh, for a look at what has vectorised."""
    entry = _entry(method, value, method, len(example), nogil=True)
    entry.compile(types := tuple(map(numba.typeof, (NUMBERS, *example))))
    return str(entry.inspect_llvm(types))


def _entry(name: str, value: Mirror, method: str, count: int, nogil: bool) -> Any:
    """Numba takes `*arguments` as one tuple, which is slower to pass, so each is spelt out."""
    names = ", ".join(f"a{n}" for n in range(count))
    source = f"lambda packed, {names}: call(unpack(packed), {names})"
    template = eval(compile(source, __file__, "eval"))
    return numba.njit(_target.entry(name, template, value, method), nogil=nogil, **OPTIONS)


@functools.cache
def _environment() -> str:
    """What compiled code depends on besides its rules: this package and the processor."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return digest(sources, llvmlite.binding.get_host_cpu_name())
