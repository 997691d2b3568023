"""Reads a user's rules before they are compiled, for mistakes that would be silent or obscure."""

import contextlib
import dataclasses
import difflib
import dis
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from karmed.checks import InputError, shown
from karmed.compiler.fingerprints import codes, is_ours, is_rule
from karmed.compiler.spec import Spec

NOT_COMPILED = ("newcomer", "shared_without", "learns_like", "explain")


def is_built_in(spec: Spec) -> bool:
    """Whether a value has none of a user's code."""
    return is_ours(type(spec)) and not any(map(_function, vars(spec).values()))


def check_rules(
    spec: Spec, base: type, required: tuple[str, ...], aliases: Mapping[str, str]
) -> None:
    """Refuse a mistake in the rules of `base`. `aliases` has the rules that people misname."""
    _check_names(spec, base, aliases)
    for name in _rules(base):
        wanted = list(inspect.signature(getattr(base, name)).parameters)
        call = f"{name}({', '.join(wanted)})"
        if name in required and getattr(type(spec), name) is getattr(base, name):
            raise InputError(f"{type(spec).__name__} needs a rule {call}")
        if (function := _function(getattr(spec, name))) and not is_ours(function):
            given = list(inspect.signature(function).parameters)
            is_told_now = given[-1:] == ["now"] and "now" not in wanted
            try:
                inspect.signature(getattr(spec, name)).bind(*wanted[1:], *["now"] * is_told_now)
            except TypeError:
                raise InputError(
                    f"{place_of(function)} takes ({', '.join(given)}); it must be {call}"
                ) from None
    for function in _reached(spec, [x for x in _rules(base) if x not in NOT_COMPILED]):
        _check_body(function)


def tried(call: Callable[[], Any]) -> Any:
    """What a rule gives as plain Python, or None. If it fails, the compiler will say why."""
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return call()
    return None


def check_result(rule: Any, result: Any, state: str = "") -> None:
    """Refuse what a rule gave, unless it is a number or else the `state` that is described."""
    if result is not None and isinstance(result, tuple) != bool(state):
        raise InputError(
            f"{place_of(_function(rule))} gives {shown(result)}; it must return "
            f"{state or 'a number'}"
        )


def names_used(spec: Spec) -> set[str]:
    """The globals and attributes that a user's methods name, with the functions that they call."""
    functions = _reached(spec, dir(type(spec)))
    return {name for x in functions for code in codes(x.__code__) for name in code.co_names}


def place_of(function: Any, line: int | None = None) -> str:
    code = function.__code__
    return (
        f"{function.__name__} in {Path(code.co_filename).name}, line {line or code.co_firstlineno}"
    )


def _rules(base: type) -> list[str]:
    return [name for name, x in vars(base).items() if inspect.isfunction(x) and name[0] != "_"]


def _function(value: Any) -> FunctionType | None:
    """The Python function in a method, a property or a Numba function."""
    for name in ("__func__", "fget", "py_func"):
        value = getattr(value, name, value)
    return value if is_rule(value) else None


def _loads(function: FunctionType) -> Iterator[tuple[dis.Instruction, Any]]:
    """Each instruction, and the outside value that it loads, if it is one such as `np.random`."""
    closure = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for code in codes(function.__code__):
        value = None
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(step.argval)
            elif step.opname == "LOAD_DEREF" and step.argval in closure:
                value = closure[step.argval].cell_contents
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = getattr(value, step.argval, None)
            else:
                value = None
            yield step, value


def _reached(spec: Spec, names: list[str]) -> list[FunctionType]:
    """A user's functions among these members and the fields, and those that they call."""
    found: list[FunctionType] = []
    waiting = [inspect.getattr_static(spec, name) for name in names]
    waiting += [getattr(spec, field.name) for field in dataclasses.fields(spec)]
    while waiting:
        if (
            (function := _function(waiting.pop()))
            and not is_ours(function)
            and function not in found
        ):
            found.append(function)
            for step, value in _loads(function):
                is_named = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
                member = inspect.getattr_static(spec, step.argval, None) if is_named else None
                waiting += [value, None if isinstance(member, property) else member]
    return found


def _check_body(function: FunctionType) -> None:
    for step, value in _loads(function):
        owner = getattr(value, "__self__", value)
        generators = random.Random, np.random.RandomState, np.random.Generator
        if step.opname == "STORE_ATTR":
            cause = (
                f"assigns to .{step.argval}, but state and parameters cannot be changed; return "
                "new state, as in State(arm.value, arm.count + 1)"
            )
        elif value is random or value is np.random or isinstance(owner, generators):
            cause = (
                "draws from a generator that ignores the seed; use the rule's draw, as in "
                "karmed.random.uniform(draw) or normal(fork(draw, 1))"
            )
        else:
            continue
        raise InputError(f"{place_of(function, step.positions and step.positions.lineno)} {cause}")


def _check_names(spec: Spec, base: type, aliases: Mapping[str, str]) -> None:
    """Refuse a member that nothing uses, if it is named like one of the base's that is missing."""
    kinds = type(spec).__mro__
    own = {x for kind in kinds[:-1] if not is_ours(kind) for x in vars(kind) if x[0] != "_"}
    known = {x for kind in kinds if is_ours(kind) for x in vars(kind)}
    missing = [name for name in vars(base) if name[0] != "_" and name not in own]
    for name in sorted(own - known - names_used(spec) - spec.__dataclass_fields__.keys()):
        near = difflib.get_close_matches(aliases.get(name, name).lower(), missing, 1, 0.8)
        if near and inspect.isfunction(vars(base)[near[0]]) == inspect.ismethod(
            getattr(spec, name)
        ):
            raise InputError(
                f"{type(spec).__name__}.{name} is never used; did you mean {near[0]!r}? If not, "
                "give it another name"
            )
