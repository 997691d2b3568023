"""The options and the printing that all commands with a table share."""

import contextlib
import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from karmed.checks import InputError, printable
from karmed.checks.files import PICTURES, checked_output
from karmed.checks.labels import FORMULA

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


def spare(source: str, csv: Path | None) -> None:
    """Refuse to write a table over the file that it comes from."""
    with contextlib.suppress(OSError):  # Either may be no file.
        if csv and csv.samefile(Path(source).expanduser()):
            raise InputError(f"--csv would overwrite {source!r}, the input; give another name")


def emit(
    table: "pd.DataFrame | Mapping[str, Sequence[Any]]",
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
        rows = zip(*(map(_plain, cells) for _, cells in table.items()), strict=True)
        print(json.dumps([dict(zip(table, x, strict=True)) for x in rows], indent=1, default=str))
    elif columns is not None:
        parts = printable(above), "\n".join(_lines(columns)), printable(below)
        print("\n\n".join(filter(None, parts)))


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


def write_csv(table: Any, target: Any) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading quote."""
    import pandas as pd

    is_terminal = target is sys.stdout and sys.stdout.isatty()

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return "'" * bool(FORMULA.match(cell)) + (printable(cell) if is_terminal else cell)

    frame = pd.DataFrame(table, dtype=object if isinstance(table, Mapping) else None)
    texts = {str(name): frame[name].map(inert) for name in frame if frame[name].dtype.kind == "O"}
    # Before Python 3.13, a cell is quoted for a line break only if lines end with that character.
    has_return = any(text.astype(str).str.contains("\r").any() for text in texts.values())
    ending = "\r\n" if has_return else None
    frame.assign(**texts).to_csv(target, index=False, lineterminator=ending)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
