"""Cuts Numba's report on a user's function down to the line and the cause."""

import linecache
import re
from pathlib import Path
from types import FunctionType

from karmed.checks import InputError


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
