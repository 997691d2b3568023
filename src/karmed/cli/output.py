"""The options and the printing that all commands with a table share."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from karmed.checks import printable
from karmed.files import PICTURES, checked_output

if TYPE_CHECKING:
    import pandas as pd


def _table_file(path: Path | None) -> Path | None:
    return path and checked_output(path)


def _picture_file(path: Path | None) -> Path | None:
    return path and checked_output(path, PICTURES)


Json = Annotated[bool, typer.Option("--json", help="Print the table as a list of JSON records.")]
Csv = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_table_file, help="Write the table to a CSV file."),
]
Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_picture_file, help="Draw to a PNG, SVG or PDF file."),
]


def note(text: str) -> None:
    """Tell the user something, beside the table and not in it."""
    print(printable(text), file=sys.stderr)


def with_error(value: float, error: float, unit: str = "") -> str:
    """A value ± its error, both rounded to two figures of the error.

    >>> with_error(234.417, 0.53), with_error(3.0, math.nan)
    ('234.42 ± 0.53', '3')
    """
    if not error > 0:
        return f"{value:,.6g}{unit}"
    return f"{rounded(value, error)} ± {rounded(error, error)}{unit}"


def rounded(value: float, error: float) -> str:
    """A value, to the place of its error's second figure."""
    if math.isnan(value):
        return "?"
    if not 0 < error < math.inf:
        return f"{value:,.6g}"
    return f"{value:,.{min(max(1 - math.floor(math.log10(error)), 0), 15)}f}"


def emit(
    table: "pd.DataFrame",
    as_json: bool,
    csv: Path | None,
    columns: Mapping[str, Sequence[str]] | None,
    above: str = "",
    below: str = "",
) -> None:
    """Write a table as asked. `columns` is its form for people, between two lines of text."""
    if csv:
        write_csv(table, csv)
    if as_json:
        records = [{name: _plain(x) for name, x in row.items()} for row in table.to_dict("records")]
        print(json.dumps(records, indent=1, default=str))
    if as_json or columns is None:
        return
    from rich.cells import cell_len

    rows = [list(columns), *zip(*columns.values(), strict=True)]
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [printable(above), ""] if above else []
    for row in rows:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]
        lines.append("  ".join(padded).rstrip())
    print("\n".join([*lines, "", printable(below)] if below else lines))


def write_csv(table: "pd.DataFrame", target: Any) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading quote."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    texts = [name for name in table if table[name].dtype.kind == "O"]
    table.assign(**{str(name): table[name].map(inert) for name in texts}).to_csv(
        target, index=False
    )


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
