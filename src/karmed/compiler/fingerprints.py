"""Fingerprints and frozen copies of functions, with everything that they refer to.

Numba builds a function's globals into its machine code and never looks at them again. Keying
compiled code by these fingerprints is what stops an edit from giving the old answer.
"""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "scipy"}


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return (name or "").partition(".")[0]


def is_ours(value: Any) -> bool:
    """Whether a function or class is karmed's own, and so cannot change while we run."""
    return _package(value) == "karmed"


def is_rule(value: Any) -> bool:
    """Whether this is a Python function for us to compile, not one that Numba knows."""
    return isinstance(value, FunctionType) and _package(value) not in LIBRARIES


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def references(function: FunctionType) -> tuple[dict[str, Any], list[Any]]:
    """The globals that a function names, and the values that it closes over."""
    names = sorted({name for code in codes(function.__code__) for name in code.co_names})

    def narrow(value: Any, outer: tuple[ModuleType, ...] = ()) -> Any:
        """Cut a module down to the names in use, so that `config.c` counts as a reference."""
        if not isinstance(value, ModuleType) or _package(value) in LIBRARIES - {"math"}:
            return getattr(value, "py_func", value)  # A Numba function counts as its source.
        part = ModuleType(value.__name__)
        for name in names:
            if name in vars(value) and value not in outer:
                setattr(part, name, narrow(getattr(value, name), (*outer, value)))
        part.__all__ = [name for name in names if name in vars(part)]  # type: ignore[attr-defined]
        part.__loader__ = references  # type: ignore[assignment]
        return part

    scope = function.__globals__
    return (
        {name: narrow(scope[name]) for name in names if name in scope},
        [narrow(cell.cell_contents) for cell in function.__closure__ or ()],
    )


def _is_narrowed(value: Any) -> bool:
    return getattr(value, "__loader__", None) is references


def copy(function: FunctionType) -> FunctionType:
    """The same code in a scope of its own, which `link` fills."""
    closure = tuple(CellType() for _ in function.__closure__ or ())
    scope = {"__name__": function.__module__, "__builtins__": __builtins__}
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, closure)
    twin.__qualname__ = function.__qualname__
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def link(twin: FunctionType, original: FunctionType, convert: Callable[[Any], Any]) -> None:
    """Give a copy the original's references, each passed through `convert`."""

    def visit(value: Any) -> Any:
        if not _is_narrowed(value):
            return convert(value)
        vars(value).update({name: visit(getattr(value, name)) for name in value.__all__})
        return value

    scope, closure = references(original)
    twin.__globals__.update({name: visit(value) for name, value in scope.items()})
    for cell, value in zip(twin.__closure__ or (), closure, strict=True):
        cell.cell_contents = visit(value)


def freeze(function: Any) -> Any:
    """A copy of a user's function that later changes to its globals do not reach."""
    twins: dict[FunctionType, FunctionType] = {}

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.copy()
        if not is_rule(value) or is_ours(value):
            return value
        if value not in twins:
            twins[value] = copy(value)
            link(twins[value], value, convert)
        return twins[value]

    return convert(getattr(function, "py_func", function))


def digest(*parts: object) -> str:
    """A short hash of the parts' reprs."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def fingerprint(value: Any, callers: tuple[FunctionType, ...] = ()) -> str:
    """A hash that changes whenever code compiled against `value` would."""
    if is_rule(value):
        if value in callers:
            return f"recursion {callers.index(value)}"
        return _of_our_function(value) if is_ours(value) else _of_function(value, callers)
    if _is_narrowed(value):
        return fingerprint([(name, getattr(value, name)) for name in value.__all__], callers)
    if isinstance(value, tuple | list):
        return digest(getattr(value, "_fields", ()), [fingerprint(x, callers) for x in value])
    if isinstance(value, np.ndarray):
        return digest(value.dtype, value.shape, hashlib.blake2b(value.tobytes()).digest())
    if isinstance(value, type | FunctionType):
        fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())
        return digest(value.__module__, value.__qualname__, fields)
    return repr(value)


def _of_function(function: FunctionType, callers: tuple[FunctionType, ...]) -> str:
    bodies = [
        (
            code.co_code,
            code.co_names,
            code.co_varnames,
            code.co_argcount,
            [constant for constant in code.co_consts if not isinstance(constant, CodeType)],
        )
        for code in codes(function.__code__)
    ]
    scope, closure = references(function)
    defaults = function.__defaults__, list((function.__kwdefaults__ or {}).items())
    return digest(bodies, fingerprint([*scope.items(), closure, defaults], (*callers, function)))


@functools.cache
def _of_our_function(function: FunctionType) -> str:
    return _of_function(function, ())
