"""Compiles a method of a mirror for this processor, and keeps the result on disk."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba import types
from numba.extending import models, overload_method, register_model

from karmed.compiler import elementary
from karmed.compiler.intrinsics import INTRINSICS, reader
from karmed.compiler.mirror import Mirror, shape
from karmed.compiler.pipeline import Pipeline
from karmed.compiler.primitives import Fixed, pack
from karmed.compiler.snapshot import copy, digest, is_ours, is_rule, link

Kernel = Callable[[tuple[Any, ...]], Any]

# Rules allocate nothing, so they need no reference counts, which would stop vectorisation.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "pipeline_class": Pipeline}
VECTOR_MATH = {math.log: elementary.log, math.exp: elementary.exp, math.expm1: elementary.expm1}

THREADS: int = numba.config.NUMBA_NUM_THREADS
"""The cores that this process may use."""

_entries: dict[str, Any] = {}
_jitted: dict[Any, Any] = {}
_lock = threading.RLock()


def kernel(value: Mirror, method: str, example: tuple[Any, ...], *, nogil: bool = False) -> Kernel:
    """Compile `value.method(*example)`. The result takes a tuple of exactly those types."""
    arguments = numba.typeof(example)
    name = f"{method}_{digest(shape(value), str(arguments), nogil, _environment())}"
    with _lock:
        if name not in _entries:
            _entries[name] = _compile(name, value, method, arguments, nogil)
    return functools.partial(_entries[name], pack(value))


def _compile(name: str, value: Mirror, method: str, arguments: Any, nogil: bool) -> Any:
    def entry(packed: Any, arguments: Any) -> Any:
        return call(unpack(packed), *arguments)  # type: ignore[name-defined]  # noqa: F821

    # A name of its own gives a kernel its own cache files, so processes cannot mix them up.
    twin = copy(entry)  # type: ignore[arg-type]
    twin.__qualname__ = name
    dispatcher = numba.njit(twin, nogil=nogil, **OPTIONS)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile without a cache.
        dispatcher.enable_caching()
    twin.__globals__.update(call=_jit(value._methods[method]), unpack=reader(_type(value)))
    return dispatcher.compile((types.float64[::1], arguments))


@functools.cache
def _environment() -> str:
    """What compiled code depends on besides its rules: this package and the processor."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest(sources, llvmlite.binding.get_host_cpu_name())


def _jit(value: Any) -> Any:
    """What compiled code uses in place of a value that a rule refers to."""
    if not callable(value):
        return value
    value = VECTOR_MATH.get(value, value)
    if not is_rule(value):
        return value
    if value in INTRINSICS:
        return INTRINSICS[value]
    if value not in _jitted:
        twin = copy(value)
        if not is_ours(value):  # Numba imports a rule's module when it loads a cached kernel.
            twin.__module__ = "__main__"
        _jitted[value] = numba.njit(twin, **_options(value))
        link(twin, value, _jit)
    return _jitted[value]


def _options(function: Any) -> dict[str, Any]:
    return INLINED if is_ours(function) else {**INLINED, "boundscheck": True}


def _type(value: Any) -> Any:
    """The Numba type of a mirror or of one of its members."""
    if isinstance(value, Mirror):
        return _type_class(type(value))([_type(member) for member in value], type(value))
    if isinstance(value, bool | Fixed):
        return types.literal(value if isinstance(value, bool) else int(value))
    return numba.typeof(_jit(value)) if callable(value) else numba.typeof(value)


class _MirrorType(types.NamedTuple):  # type: ignore[misc]
    def __bool__(self) -> bool:
        return True  # Numba tests types for truth, and an empty tuple type would be false.

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Mirror{digest(self.name)}", ()


class _WholeTuple(models.TupleModel):  # type: ignore[misc]
    """A tuple passed as one argument. Spreading it over many takes longer to compile."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@functools.cache
def _type_class(cls: type[Mirror]) -> Any:
    """A kind of named tuple that has the mirror's methods."""
    kind = type(cls.__name__, (_MirrorType,), {})
    register_model(kind)(_WholeTuple)
    for name, method in cls._methods.items():
        overload_method(kind, name, jit_options=_options(method), strict=False)(
            _implemented_by(method)
        )
    return kind


def _implemented_by(method: Any) -> Callable[..., Any]:
    return functools.wraps(method)(lambda *arguments, **named: _jit(method).py_func)
