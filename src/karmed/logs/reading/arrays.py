"""Small operations on Arrow's arrays.

Arrow loads pandas on most ways to or from NumPy, which would double the time of a short command.
So a clean file takes only ways that do not.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from karmed.compiler.primitives import Cells

Mask = NDArray[np.bool_]

MIXED = pa.struct([("number", pa.float64()), ("text", pa.string())])
"""A column of a workbook or of JSON in which some cells are numbers and others are text."""


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def plain(column: Any) -> Any:
    """A column in a form that every function of Arrow's takes."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def joined(parts: list[Any]) -> Any:
    return pa.concat_arrays(list(map(plain, parts))) if parts[1:] else plain(parts[0])


def floats(column: Any) -> Cells:
    """A null becomes NaN."""
    column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(False) if column.null_count else np.from_dlpack(column))


def integers(column: Any) -> Any:
    """Of a column with no nulls."""
    return np.from_dlpack(column)


def as_text(column: Any) -> Any:
    if column.type == MIXED:
        return pc.coalesce(column.field("text"), column.field("number").cast(pa.string()))
    return column if is_text(column) else column.cast(pa.string())


def matching(column: Any, pattern: str) -> Mask:
    """Which cells hold the pattern, in any letter case. A null is taken as empty."""
    text = as_text(column)
    text = text.fill_null("") if text.null_count else text
    found = pc.match_substring_regex(text, pattern, ignore_case=True)
    return np.from_dlpack(found.cast(pa.uint8())).astype(bool)


def cell(column: Any, place: int) -> Any:
    return (as_text(column) if column.type == MIXED else column)[place].as_py()


def is_empty(column: Any) -> Mask:
    if is_text(column) or column.type == MIXED:
        return matching(column, r"^\s*$")
    return np.asarray(column.is_null(nan_is_null=True).to_numpy(False))
