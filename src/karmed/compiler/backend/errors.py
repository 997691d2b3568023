"""Cuts Numba's report on a user's function down to the line and the cause."""

import contextlib
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import types

from karmed.checks import InputError
from karmed.compiler.fingerprints import is_ours, is_rule


@contextlib.contextmanager
def short_errors(events: Any) -> Iterator[None]:
    """If compiling fails inside the block, blame the first of the user's functions that went wrong.

    `events` is the target's event API.
    """
    try:
        with events.install_recorder("numba:compile") as recorder:
            yield
    except InputError:
        raise
    except Exception as error:
        latest = None
        for _, event in recorder.buffer:
            rule, arguments = event.data["dispatcher"], event.data["args"]
            is_users = event.is_end and is_rule(rule.py_func) and not is_ours(rule.py_func)
            if is_users and (report := _complaint(rule, tuple(arguments))):
                raise cannot_compile(rule.py_func, report) from None
            latest = rule.py_func if is_users else latest
        if latest:  # Each of them compiles, so the engine could not use what one of them gave.
            lines = [line.strip() for line in str(error).splitlines()]
            cause = next((x for x in reversed(lines) if re.match("Cannot|Unknown|No conv", x)), "")
            raise cannot_compile(
                latest, f"Its result, or another rule's, is of the wrong kind. {cause}"
            ) from None
        raise


def _complaint(rule: Any, arguments: tuple[Any, ...]) -> str | None:
    try:
        rule.compile(arguments)  # This gives the earlier result, or the earlier error.
    except Exception as error:
        return str(error)
    returns = next(x.return_type for x in rule.nopython_signatures if x.args == arguments)
    takes_arrays = any(isinstance(kind, types.Array) for kind in arguments)
    if isinstance(returns, types.NoneType | types.Optional) and not takes_arrays:
        return "It must return a number, or a state, on every path."
    return None


def cannot_compile(function: FunctionType, report: str) -> InputError:
    code = function.__code__
    file = Path(code.co_filename).name
    lines = re.sub(r"\x1b\[[0-9;]*m", "", report).splitlines()
    causes = (line.strip() for line in lines if not line.startswith("Failed in"))
    unusable = re.search(r"A rule cannot use .*", "\n".join(lines))
    place = re.search(rf'{re.escape(file)}(?:", line | \(|:)(\d+)', "\n".join(lines))
    line = int(place[1]) if place else code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()
    return InputError(
        f"cannot compile {function.__name__} in {file}, line {line}: {source}\n"
        f"{unusable[0] if unusable else next(filter(None, causes), '')[:160]}\n"
        "A rule may use numbers, tuples, NumPy arrays made outside it, `math`, and other such "
        "functions."
    )
