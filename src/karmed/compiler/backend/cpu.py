"""Compiles a method of a mirror for this processor, and keeps the result on disk."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numba.extending
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from karmed.compiler.backend.pipeline import Pipeline
from karmed.compiler.backend.target import Target
from karmed.compiler.fingerprints import digest, is_ours
from karmed.compiler.mirror import Mirror, shape
from karmed.compiler.primitives import pack

Kernel = Callable[[tuple[Any, ...]], Any]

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


def kernel(value: Mirror, method: str, example: tuple[Any, ...], *, nogil: bool = False) -> Kernel:
    """Compile `value.method(*example)`. The result takes a tuple of exactly those types."""
    arguments = numba.typeof(example)
    # A name of its own gives a kernel its own cache files, so processes cannot mix them up.
    name = f"{method}_{digest(shape(value), str(arguments), nogil, _environment())}"
    with _target.lock:
        if name not in _entries:
            entry = numba.njit(_target.entry(name, _entry, value, method), nogil=nogil, **OPTIONS)
            with contextlib.suppress(RuntimeError):  # No folder is writable: do without a cache.
                entry._cache = _Cache(entry.py_func)
            _entries[name] = entry.compile((numba.float64[::1], arguments))
    return functools.partial(_entries[name], pack(value))


def _entry(packed: Any, arguments: Any) -> Any:
    return call(unpack(packed), *arguments)  # type: ignore[name-defined]  # noqa: F821


@functools.cache
def _environment() -> str:
    """What compiled code depends on besides its rules: this package and the processor."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return digest(sources, llvmlite.binding.get_host_cpu_name())
