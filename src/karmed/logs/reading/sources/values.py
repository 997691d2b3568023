"""Turns the Python values of a workbook or of JSON into Arrow's arrays."""

from typing import Any

import pyarrow as pa

from karmed.logs.reading.arrays import MIXED

NAMED = ("arm", "unit", "event", "status", "time", "date")
"""These are read by way of the text that they would be saved as."""


def column_of(role: str, cells: list[Any]) -> Any:
    """A reward that is a number stays one, whatever the text in other cells looks like."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        return pa.array(cells, pa.string())
    if role in NAMED:
        return pa.array(list(map(_text, cells)), pa.string())
    if kinds == {float}:
        return pa.array(cells, pa.float64())
    numbers = [float(cell) if type(cell) in (int, float) else None for cell in cells]
    texts = [_text(cell) if x is None else None for cell, x in zip(cells, numbers, strict=True)]
    parts = [pa.array(numbers, pa.float64()), pa.array(texts, pa.string())]
    return pa.StructArray.from_arrays(parts, fields=list(MIXED))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode()
    return "" if cell is None else str(cell)
