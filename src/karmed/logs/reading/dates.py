"""Turns dates, as people write them, into seconds since 1970. What cannot be read becomes NaN."""

import contextlib
import warnings
import zoneinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.compiler.primitives import Cells
from karmed.logs.reading.arrays import floats, is_text, matching

TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "the day", "the month", "the year"
THREE_NUMBERS = (
    r"^(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<third>\d{4}|\d{2})(?P<end>\b|T)"
)
CLOCK = r":\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?"
OFFSET = r" ?[-+]\d\d(?::?\d\d)?"
# Each of these leaves a bare offset. dateutil would read GMT+2 as POSIX does, as two hours behind.
OFFSET_SPELLINGS = {
    r"(?i) ?\(?(?:GMT|UTC) ?([-+])(\d)(:\d\d)?\b\)?": r"\10\2\3",
    r"(?i) ?\(?(?:GMT|UTC) ?([-+]\d\d(?::?\d\d)?)\)?": r"\1",
    rf"({CLOCK}{OFFSET}) ?(?:\(.*\)|\[.*\]|[A-Z]{{3,5}})$": r"\1",
}
ZONE_NAME = r"[A-Za-z]{3,5}|[A-Za-z]+/[\w/+-]+"
ZONE = rf"(?P<clock>{CLOCK})[ \[(]+(?P<zone>{ZONE_NAME})[\])]?(?P<year> \d{{4}})?$"
HOURS_AHEAD = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
HOURS_AHEAD |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
HOURS_AHEAD |= {"MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
HOURS_AHEAD |= {"BRT": -3, "SAST": 2, "NZST": 12, "NZDT": 13}
"""BST, CST and IST are left out, since each is the usual name of several zones."""


def plainly(column: Any) -> Cells | None:
    """The seconds, if the column has a type for dates, or is written as ISO 8601 says."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        return floats(column.view(pa.int64())) / TICKS[column.type.unit]
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) if is_text(column) else ():
        with contextlib.suppress(pa.ArrowInvalid):
            column[:1].cast(kind)  # A cast that fails still reads every cell.
            return plainly(column.cast(kind))
    return None


def written(column: Any, orders: set[str]) -> dict[str, Cells]:
    """The seconds for each of these orders of day, month and year that the cells allow.

    Where the question does not arise, the only key is "".
    """
    parts = pc.extract_regex(column, THREE_NUMBERS).drop_null()
    if not len(parts):
        return {"": _zoned(column)}
    first, second, third = (floats(parts.field(n)).max() for n in range(3))
    century = "20" * (len(parts.field("third")[0].as_py()) == 2)
    is_padded = pc.min(pc.utf8_length(parts.field("first"))).as_py() == 2
    spellings = {
        DAY_FIRST: (first <= 31 and second <= 12, r"\3-\2-\1"),
        MONTH_FIRST: (first <= 12, r"\3-\1-\2"),
        YEAR_FIRST: (century and is_padded and second <= 12 and third <= 31, r"\1-\2-\3"),
    }
    return {
        order: _zoned(pc.replace_substring_regex(column, THREE_NUMBERS, rf"{century}{spelling}\4"))
        for order, (fits, spelling) in spellings.items()
        if fits and order in orders
    }


def _zoned(column: Any) -> Cells:
    """The seconds of dates that may end in an offset or in the name of a zone."""
    if not matching(column, r":\d\d.*[a-z]{3}").any():
        return _parsed(column, "UTC")
    for spelling, offset in OFFSET_SPELLINGS.items():
        column = pc.replace_substring_regex(column, spelling, offset)
    zones = pc.struct_field(pc.extract_regex(column, ZONE), "zone").fill_null("UTC")
    column, seconds = pc.replace_substring_regex(column, ZONE, r"\1\3"), np.full(len(zones), np.nan)
    for zone in zones.unique().to_pylist()[:1000]:
        rows = pc.equal(zones, zone).to_numpy(False)
        if (hours := HOURS_AHEAD.get(zone.upper())) is not None:
            seconds[rows] = _parsed(column.filter(rows), "UTC") - 3600 * hours
        elif "/" in zone:
            with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
                seconds[rows] = _parsed(column.filter(rows), zoneinfo.ZoneInfo(zone))
    return seconds


def _parsed(column: Any, zone: Any) -> Cells:
    """By the spelling of the first cell, which is fast, and then cell by cell for the rest."""
    import pandas as pd

    cells, seconds = column.to_pandas(), np.full(len(column), np.nan)
    # pandas would fill in a missing year or day from today's date, and it knows the word "now".
    has_year = matching(column, r"^.{0,60}$") & matching(
        column, r"\d{4}|\d\W*[a-z]{3,}\W*\d\d\b($|[^:])"
    )
    for spelling in (None, "mixed"):
        with warnings.catch_warnings(action="ignore"):
            left = np.isnan(seconds) & has_year
            dates = pd.to_datetime(cells[left], format=spelling, errors="coerce", utc=True)
        if zone != "UTC":
            dates = dates.dt.tz_localize(None).dt.tz_localize(zone, "NaT", "NaT")
        seconds[left] = (dates - pd.Timestamp(0, tz="UTC").as_unit("us")).dt.total_seconds()
    return np.where(seconds > -2.2e9, seconds, np.nan)  # From 1900.
