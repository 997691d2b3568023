"""Turns columns of cells, as people write them, into numbers. What cannot be read becomes NaN."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karmed.compiler.primitives import Cells

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
DAY_AND_MONTH = r"^(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<year>\d{4}|\d{2})\b"
MARKED = re.compile(r"\d[.,]\d")
THOUSANDS_OR_THOUSANDTHS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def joined(parts: list[Any]) -> Any:
    """One column, in a form that every function of Arrow's takes."""
    return pa.concat_arrays(list(map(_plain, parts))) if parts[1:] else _plain(parts[0])


def _plain(column: Any) -> Any:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _floats(column: Any) -> Cells:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _grouped(mark: str, decimal: str) -> str:
    """The pattern of a number whose thousands are set off by a mark."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal}]\d*)?$"


def decimal_mark(column: Any, separator: str, is_whole: bool) -> str | None:
    """A point or a comma; None if no cell has either, and "?" if the cells cannot tell."""
    text = (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if b"." not in text and b"," not in text:  # A look at the bytes spares one at every cell.
        return None
    unsure = []
    for cell in filter(MARKED.search, _distinct(column)):
        if not THOUSANDS_OR_THOUSANDTHS.fullmatch(cell.strip()):
            last = "," if cell.rfind(",") > cell.rfind(".") else "."
            return last if cell.count(last) == 1 else {",": ".", ".": ","}[last]
        unsure.append(cell)
    if not unsure:
        return None
    has_comma = "," in unsure[0]
    if is_whole:
        return "." if has_comma else ","
    return {";": ",", ",": "."}.get(separator, "?") if has_comma else "."


def _distinct(column: Any) -> Iterator[str]:
    """The first few cells, which are usually enough, and then all the others."""
    for part in (column[:20], column[20:]):
        yield from filter(None, part.unique().to_pylist())


def numbers(column: Any, decimal: str | None) -> Cells:
    """Numbers, or true and false."""
    if not is_text(column):
        return _floats(column)
    if decimal != ",":
        with contextlib.suppress(pa.ArrowInvalid):
            return _floats(column)
    encoded = column.dictionary_encode()
    cells = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(encoded.dictionary, "NFKC"), ' \t"'))
    point, mark = (",", ".") if decimal == "," else (".", ",")
    cells = pc.replace_substring(cells, "−", "-")
    is_grouped = pc.match_substring_regex(cells, _grouped(mark + " '’", point))
    cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{mark} '’]", ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    for words, digit in (("true|yes|t|y", "1"), ("false|no|f|n", "0")):
        cells = pc.replace_substring_regex(cells, f"^({words})$", digit)
    cells = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None)
    return _floats(cells.take(encoded.indices))


def times(column: Any) -> tuple[dict[bool | None, Cells], bool]:
    """Seconds since 1970, or plain numbers; and whether they are the former.

    The result is keyed by whether the day comes before the month, with a key for each order that
    the cells allow, or by None where the question does not arise.
    """
    decimal = None
    if is_text(column):
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with contextlib.suppress(pa.ArrowInvalid):
                if column[:1].cast(kind):  # A cast that fails still reads every cell.
                    return times(column.cast(kind))
        decimal = decimal_mark(column[:100], ";", is_whole=False)
        if np.isnan(numbers(column[:1], decimal)[0]):
            return _written_dates(pc.utf8_trim_whitespace(column)), True
    elif pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("s")) if pa.types.is_date(column.type) else column
        return {None: _floats(column.cast(pa.int64())) / TICKS[column.type.unit]}, True
    values = numbers(column, decimal)
    for ticks in TICKS.values():
        if 5e8 < values[0] / ticks < 5e9:  # From 1985 to 2128.
            return {None: values / ticks}, True
    return {None: values}, False


def _written_dates(column: Any) -> dict[bool | None, Cells]:
    parts = pc.extract_regex(column, DAY_AND_MONTH).drop_null()
    if not len(parts):
        return {None: _parsed(column)}
    century = "20" * (len(parts.field("year")[0].as_py()) == 2)
    orders = {True: ("second", r"\3-\2-\1"), False: ("first", r"\3-\1-\2")}
    fits = [key for key, (month, _) in orders.items() if _floats(parts.field(month)).max() <= 12]
    return {
        key: _parsed(pc.replace_substring_regex(column, DAY_AND_MONTH, century + orders[key][1]))
        for key in fits
    }


def _parsed(column: Any) -> Cells:
    """By the spelling of the first cell, which is fast, and then cell by cell for the rest."""
    cells = column.to_pandas()
    seconds = np.full(len(cells), np.nan)
    for spelling in (None, "mixed"):
        with warnings.catch_warnings(action="ignore"):
            left = np.isnan(seconds)
            dates = pd.to_datetime(cells[left], format=spelling, errors="coerce", utc=True)
        seconds[left] = (dates - pd.Timestamp(0, tz="UTC").as_unit("us")).dt.total_seconds()
    return seconds


def are(column: Any, text: str) -> Any:
    """Which cells hold this text, spaces aside. A null holds none."""
    cells = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    return pc.equal(cells, text).to_numpy(zero_copy_only=False)
