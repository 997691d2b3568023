"""Tables for other programs: as CSV, and as records for JSON."""

import math
import sys
from collections.abc import Mapping
from typing import Any

from karmed.checks import printable
from karmed.checks.labels import FORMULA


def records(table: Any) -> list[dict[str, Any]]:
    """The rows of a frame, or of a mapping of columns."""
    rows = zip(*(map(_plain, cells) for _, cells in table.items()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]


def write_csv(table: Any, target: Any) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading quote."""
    import pandas as pd
    import pyarrow as pa

    is_terminal = target is sys.stdout and sys.stdout.isatty()

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return "'" * bool(FORMULA.match(cell)) + (printable(cell) if is_terminal else cell)

    def written(column: Any) -> Any:
        if column.dtype == "datetime64[us, UTC]":  # Arrow spells times many times as fast.
            return (
                pa.array(column.dt.tz_localize(None))
                .cast("string")
                .to_pandas()
                .set_axis(column.index)
                + "+00:00"
            )
        if column.dtype == "str" and not (is_terminal or column.str.match(FORMULA.pattern).any()):
            return column
        return column.map(inert) if column.dtype.kind == "O" else column

    frame = pd.DataFrame(table, dtype=object if isinstance(table, Mapping) else None)
    pd.DataFrame({name: written(x) for name, x in frame.items()}).to_csv(target, index=False)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, and none of NumPy's types."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
