"""A `Spec` as compiled code sees it: a named tuple of its members, with its methods.

Members are the public fields, properties and class attributes. Floats, ints and arrays are
passed at run time. Booleans, `Fixed` integers and functions are built into the code.
"""

import collections
import functools
import inspect
import numbers
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from karmed.compiler.fingerprints import digest, fingerprint, freeze, is_ours, is_rule
from karmed.compiler.primitives import Fixed, leaves
from karmed.compiler.spec import Spec


class Mirror(tuple[Any, ...]):
    """The base of the named tuples that stand for a `Spec`."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _methods: ClassVar[dict[str, FunctionType]]
    _fingerprint: ClassVar[str]


def mirror(spec: Spec) -> Mirror:
    """Copy a value as it stands now. Members that compiled code cannot use are left out."""
    cls: Any = type(spec)
    found = ((name, _member(getattr(spec, name))) for name in _member_names(cls))
    members = {name: value for name, value in found if value is not None}
    make = _our_mirror_class if is_ours(cls) else _mirror_class
    return make(cls, tuple(members))(*members.values())


def shape(value: Any) -> str:
    """A fingerprint of the part of a mirror that is built into compiled code."""
    if isinstance(value, tuple):
        kind = value._fingerprint if isinstance(value, Mirror) else fingerprint(type(value))
        return digest(kind, [shape(item) for item in value])
    if isinstance(value, bool | Fixed | FunctionType):
        return fingerprint(value)
    return type(value).__name__


def _member(value: Any) -> Any:
    if isinstance(value, bool | Fixed):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Spec):
        return mirror(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        is_state = all(isinstance(leaf, numbers.Real) for leaf in leaves(value))
        return _state(value) if is_state else None
    if isinstance(value, np.ndarray | tuple | list):
        numeric = len(value) == 0 or isinstance(value[0], numbers.Real)
        return np.asarray(value, dtype=np.float64) if numeric else None
    function = freeze(value) if callable(value) else None
    return function if is_rule(function) else None


def _state(value: Any) -> Any:
    """State is floats throughout, however it was typed."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_state, value))
    return float(value)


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
    return sorted(name for name in names if not name.startswith("_"))


def _mirror_class(cls: type, names: tuple[str, ...]) -> type[Mirror]:
    methods = {name: freeze(method) for name, method in _methods(cls).items()}
    attributes = {"_methods": methods, "_fingerprint": fingerprint([names, *methods.items()])}
    fields = collections.namedtuple(cls.__name__, names)  # type: ignore[misc]
    return type(cls.__name__, (fields, Mirror), {**methods, **attributes})


_our_mirror_class = functools.cache(_mirror_class)
