"""A `Spec` as compiled code sees it: a named tuple of its members, with its methods.

Members are the public fields, properties and class attributes. Floats, ints and arrays are
passed at run time. Booleans, `Fixed` integers and functions are built into the code. Any other
member is noted, so that a rule that uses it can be told why it may not.
"""

import collections
import functools
import inspect
import numbers
from types import FunctionType
from typing import Any

import numpy as np

from karmed.checks import shown
from karmed.compiler.fingerprints import digest, fingerprint, freeze, is_ours, is_rule
from karmed.compiler.primitives import Fixed, Mirror
from karmed.compiler.spec import Spec


class UnusableError(Exception):
    """Compiled code cannot hold a value. The message says what it is, or what it holds."""


def mirror(spec: Spec) -> Mirror:
    """Copy a value as it stands now."""
    cls: Any = type(spec)
    members, unusable = {}, {}
    for name in _member_names(cls):
        try:
            if name.startswith("_"):
                raise UnusableError("has a name that starts with _")
            members[name] = _member(getattr(spec, name))
        except UnusableError as error:
            unusable[name] = str(error)
    make = _our_mirror_class if is_ours(cls) else _mirror_class
    return make(cls, tuple(members), tuple(unusable.items()))(*members.values())


def shape(value: Any, is_state: bool = False) -> str:
    """A fingerprint of the part of a mirror that is built into compiled code."""
    if isinstance(value, Mirror):
        return digest(value._fingerprint, [shape(item) for item in value])
    if isinstance(value, tuple):
        return digest(fingerprint(type(value)), [shape(item, True) for item in value])
    if isinstance(value, bool | Fixed | FunctionType):
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return str(value.shape if is_state else value.ndim)
    return type(value).__name__


def as_state(value: Any) -> Any:
    """State is floats throughout, however it was typed."""
    if isinstance(value, float | numbers.Real):
        return float(value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(as_state, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim:
        return value.astype(np.float64)
    raise UnusableError(f"holds {shown(value)}, where state has numbers and arrays of numbers")


def _member(value: Any) -> Any:
    if isinstance(value, bool | Fixed):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Spec):
        return mirror(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return as_state(value)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        return np.ascontiguousarray(value, np.float64)
    if isinstance(value, np.ndarray | tuple | list):
        if np.iterable(value) and all(isinstance(x, numbers.Real) for x in value):
            return np.asarray(value, dtype=np.float64)
        raise UnusableError("is not a flat list of numbers, or a NumPy array of them")
    if callable(value) and is_rule(function := freeze(value)):
        return function
    raise UnusableError("is None" if value is None else f"is a {type(value).__name__}")


def _methods(cls: type) -> dict[str, FunctionType]:
    fields = getattr(cls, "__dataclass_fields__", ())
    return {
        name: value
        for name, value in inspect.getmembers_static(cls, inspect.isfunction)
        if name not in fields and not name.startswith("__")
    }


@functools.lru_cache(maxsize=256)
def _member_names(cls: type[Spec]) -> list[str]:
    names = {*dir(cls), *cls.__dataclass_fields__} - _methods(cls).keys()
    return sorted(name for name in names if not name.startswith("__"))


def _mirror_class(cls: type, names: tuple[str, ...], unusable: Any) -> type[Mirror]:
    methods = {name: freeze(method) for name, method in _methods(cls).items()}
    attributes = {
        "_methods": methods,
        "_unusable": dict(unusable),
        "_fingerprint": fingerprint([names, *methods.items()]),
    }
    fields = collections.namedtuple(cls.__name__, names)  # type: ignore[misc]
    return type(cls.__name__, (fields, Mirror), {**methods, **attributes})


_our_mirror_class = functools.cache(_mirror_class)
