"""Translates rules and mirrors for one kind of processor."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import TypingError

from karmed.compiler import elementary
from karmed.compiler.backend.intrinsics import INTRINSICS
from karmed.compiler.backend.packing import StateArray, reader
from karmed.compiler.fingerprints import copy, digest, is_ours, is_rule, link
from karmed.compiler.primitives import Fixed, Mirror

VECTOR_MATH = {math.log: elementary.log, math.exp: elementary.exp, math.expm1: elementary.expm1}


class MirrorType(types.NamedTuple):  # type: ignore[misc]
    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash  # Numba asks for it constantly, and it covers every member.

    def __bool__(self) -> bool:
        return True  # Numba tests types for truth, and an empty tuple type would be false.

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Mirror{digest(self.name)}", ()


class Target:
    """`extending` and `models` are the target's extension API, `jit` is its decorator for a rule,
    and `options` gives that decorator's options for a function."""

    def __init__(
        self,
        extending: Any,
        models: Any,
        jit: Callable[..., Any],
        options: Callable[[Any], dict[str, Any]],
    ) -> None:
        self.lock = threading.RLock()
        self._extending, self._jit, self._options = extending, jit, options
        self._rules = {rule: extending.intrinsic(typer) for rule, typer in INTRINSICS.items()}
        self._kinds: dict[type, Any] = {}

        class WholeTuple(models.TupleModel):  # type: ignore[misc]
            """A tuple passed as one argument. Spreading it over many takes longer to compile."""

            def get_argument_type(self) -> Any:
                return self.get_value_type()

            def as_argument(self, builder: Any, value: Any) -> Any:
                return value

            from_argument = as_argument

        self._model = WholeTuple
        extending.register_model(StateArray)(models.ArrayModel)

    def entry(self, name: str, template: Any, value: Mirror, method: str) -> Any:
        """A copy of `template`, in which `unpack` reads the mirror and `call` is its method."""
        twin = copy(template)
        twin.__qualname__ = name
        unpack = self._extending.intrinsic(reader(self.type_of(value)))
        twin.__globals__.update(call=self.translate(value._methods[method]), unpack=unpack)
        return twin

    def translate(self, value: Any) -> Any:
        """What compiled code uses in place of a value that a rule refers to."""
        if (
            isinstance(value, type)
            and getattr(value, "_field_defaults", None)
            and not is_ours(value)
        ):
            return self._jit(_maker(value), **self._options(value))
        if not callable(value) or not is_rule(value := VECTOR_MATH.get(value, value)):
            return value
        if value not in self._rules:
            twin = copy(value)
            self._rules[value] = self._jit(twin, **self._options(value))
            link(twin, value, self.translate)
        return self._rules[value]

    def type_of(self, value: Any, is_state: bool = False) -> Any:
        """The Numba type of a mirror or of one of its members."""
        if isinstance(value, Mirror):
            return self._kind(type(value))([self.type_of(member) for member in value], type(value))
        if isinstance(value, tuple):
            return types.BaseTuple.from_types([self.type_of(x, True) for x in value], type(value))
        if is_state and isinstance(value, np.ndarray):
            return StateArray(value.shape)
        if isinstance(value, bool | Fixed):
            return types.literal(value if isinstance(value, bool) else int(value))
        return numba.typeof(self.translate(value))

    def _kind(self, cls: type[Mirror]) -> Any:
        """A kind of named tuple that has the mirror's methods."""
        if cls not in self._kinds:
            kind = self._kinds[cls] = type(cls.__name__, (MirrorType,), {})
            self._extending.register_model(kind)(self._model)
            for name, method in cls._methods.items():
                options = {"jit_options": self._options(method), "strict": False}
                self._extending.overload_method(kind, name, **options)(self._implementer(method))
            for name, reason in cls._unusable.items():
                message = f"A rule cannot use {cls.__name__}.{name}, which {reason}."
                self._extending.overload_attribute(kind, name)(_refuser(message))
        return self._kinds[cls]

    def _implementer(self, method: Any) -> Callable[..., Any]:
        return functools.wraps(method)(lambda *arguments, **named: self.translate(method).py_func)


def _maker(kind: Any) -> Any:
    """A function that makes a named tuple. Numba's own call would leave out the defaults."""
    fields = ", ".join(kind._fields)  # They are identifiers, as `namedtuple` has checked.
    make = eval(f"lambda {fields}: _kind({fields})", {"_kind": kind, "__name__": __name__})
    make.__defaults__ = kind.__new__.__defaults__
    return make


def _refuser(message: str) -> Callable[[Any], None]:
    def refuse(owner: Any) -> None:
        raise TypingError(message)

    return refuse
