"""Cuts Numba's report of a failed compilation down to the user's line and the cause."""

import linecache
import re
from pathlib import Path

from karmed.checks import InputError

PACKAGE = Path(__file__).parent.parent.resolve()
PLACE = re.compile(r'File "(.+?)", line (\d+)|Raised from ([^\n]+?):(\d+)')
CAUSE = re.compile(
    r"Failed in nopython mode pipeline \(step: [^)]*\)\s+(?!- Resolution|Failed)(.+)"
)


def explained(error: Exception) -> Exception:
    """A short error, if the fault lies in a user's code; otherwise the error as it is."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    for match in PLACE.finditer(report):
        file, line = match[1] or match[3], int(match[2] or match[4])
        path = Path(file).resolve()
        if not path.is_relative_to(PACKAGE) and "numba" not in path.parts:
            causes = CAUSE.findall(report[: match.start()]) or report.splitlines()
            source = linecache.getline(str(path), line) or linecache.getline(file, line)
            return InputError(
                f"cannot compile {path.name}, line {line}: {source.strip()}\n"
                f"{causes[-1 if CAUSE.search(report) else 0].strip()[:160]}\n"
                "A rule may use numbers, tuples, NumPy arrays made outside it, `math`, and other "
                "such functions."
            )
    return error
