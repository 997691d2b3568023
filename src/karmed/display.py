"""Numbers and tables as text for people."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from karmed.checks import printable


def rounded(value: float, error: float) -> str:
    """A value, to the place of its error's second figure."""
    if math.isnan(value):
        return "?"
    if not 0 < error < math.inf:
        return f"{value:,.6g}"
    return f"{value:,.{min(max(1 - math.floor(math.log10(error)), 0), 15)}f}"


def spanned(value: float, *ends: float) -> str:
    """A value and its interval.

    >>> spanned(0.01234, 0.0193, 0.0047)
    '0.012 (0.005 to 0.019)'
    """
    width = abs(ends[1] - ends[0])
    low, high = (rounded(end, width) for end in sorted(ends))
    return f"{rounded(value, width)} ({low} to {high})"


def with_interval(table: Any) -> dict[str, list[str]]:
    """The value and interval columns of a frame or a mapping, for people."""
    margins = [(high - low) / 2 for low, high in zip(table["low"], table["high"], strict=True)]
    value, low, high = (map(rounded, table[name], margins) for name in ("value", "low", "high"))
    return {"value": list(value), "95% interval": list(map("{} to {}".format, low, high))}


def as_text(columns: Mapping[str, Sequence[str]], above: str, below: Sequence[str]) -> str:
    """A table between a line and some more."""
    parts = printable(above), "\n".join(_lines(columns)), "\n".join(map(printable, below))
    return "\n\n".join(filter(None, parts))


def _lines(columns: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Rich's own tables wrap or cut what is too wide, and ids and policies must paste whole."""
    rows = [list(map(printable, row)) for row in (columns, *zip(*columns.values(), strict=True))]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        yield "  ".join([row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]).rstrip()


def _width(text: str) -> int:
    """The columns that text takes in a terminal. Rich is loaded only for text that needs it."""
    if max(text, default="") < "\u0300":
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
