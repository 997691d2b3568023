"""Works out what kind of time a column holds, and reads it."""

import dataclasses
import enum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import LARGEST, InputError
from karmed.compiler.primitives import Cells
from karmed.logs.reading import dates, numbers
from karmed.logs.reading.arrays import as_text, floats, is_text, matching
from karmed.logs.reading.batch import Batch
from karmed.logs.reading.dates import DAY_FIRST, MONTH_FIRST, TICKS, YEAR_FIRST
from karmed.logs.reading.options import Options
from karmed.logs.reading.sources.header import plain_name
from karmed.logs.spool import Chunk, Spool

EARLIEST, LATEST = 5e8, 5e9  # In seconds since 1970: from 1985 to 2128.
DAY, SERIAL_OF_1970 = 86_400, 25_569
SERIALS = 36_526, 73_051  # A spreadsheet's numbers for the days from 2000 to 2100.
TIME_OF_DAY = r"^\s*\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*$"
NO_DATE = r"^\W*\w{0,4}\W*$|day$"  # As in a column of weekdays.
OPTIONS = {
    DAY_FIRST: "day_first=True (--day-first)",
    MONTH_FIRST: "day_first=False (--month-first)",
    YEAR_FIRST: "year_first=True (--year-first)",
}


class Kind(enum.Enum):
    DATE = "a date and time, written as in the other rows, with a zone that is unambiguous"
    SERIAL = "a spreadsheet's number for a date, as in the other rows"
    TIME_OF_DAY = "a time of day, as in the other rows"
    NUMBER = "a number, as in the other rows"


class Times:
    """Reads the times of all of a log's files. The first batch settles their kind."""

    def __init__(self, options: Options) -> None:
        self.kind: Kind | None = None
        self._is_named = bool(options.names["time"])
        self._orders, self._doubt = set(OPTIONS), ""
        if options.year_first or options.day_first is not None:
            given = DAY_FIRST if options.day_first else MONTH_FIRST
            self._orders = {YEAR_FIRST if options.year_first else given}

    @property
    def is_clock(self) -> bool:
        return self.kind not in (None, Kind.NUMBER)

    def of(self, batch: Batch) -> Chunk:
        """The times; or, until some date settles the order of its parts, those for each order."""
        kind, readings = self._read(batch)
        self.kind = self.kind or kind
        everywhere = np.ones(len(batch.rows), bool)
        if kind != self.kind:
            batch.refuse("time", everywhere, self.kind.value)
        if "" not in readings:
            self._orders &= readings.keys()
        if not self._orders:
            words = "written as the other rows are, with day and month in one order"
            batch.refuse("time", everywhere, words)
        is_sound = {order: np.abs(seconds) <= LARGEST for order, seconds in readings.items()}
        if not (sound := {order for order, mask in is_sound.items() if mask.all()}):
            batch.refuse("time", ~max(is_sound.values(), key=np.sum), kind.value)
        if "" in readings:
            return {"time": readings[""]}
        self._orders &= sound
        first, *others = (readings[order] for order in sorted(self._orders))
        if not (differ := np.any([first != other for other in others], axis=0)).any():
            return {"time": first}
        self._doubt = self._doubt or batch.place("time", differ)
        return {order: readings[order] for order in self._orders}

    def settled(self, spool: Spool) -> Spool:
        """The spool with one reading of each time."""
        if not self._doubt:
            return spool
        if len(orders := [order for order in OPTIONS if order in self._orders]) > 1:
            raise InputError(
                f"{self._doubt}, and no date shows whether {' or '.join(orders)} comes first; "
                f"pass {' or '.join(map(OPTIONS.__getitem__, orders))}"
            )
        return Spool({"time": chunk.get(orders[0], chunk["arm"]), **chunk} for chunk in spool)

    def check_sortable(self, name: str, rises: int, falls: int) -> None:
        """Rows are out of order by this column. Refuse, unless it surely gives their order."""
        has_trend = 10 * (min(rises, falls) + 1) <= rises + falls
        if self.kind == Kind.TIME_OF_DAY:
            doubt = "has times of day with no date, which may be of one day or of several"
        elif self.kind == Kind.NUMBER and plain_name(name) == "time" and not has_trend:
            doubt = "has plain numbers, which may say when a row happened or how long it took"
        else:
            return
        if not self._is_named:
            raise InputError(
                f"the column {name!r} {doubt}; pass time={name!r} (--time) to sort the rows by it, "
                "or time='' to keep their order"
            )

    def _read(self, batch: Batch) -> tuple[Kind, dict[str, Cells]]:
        column = batch.columns["time"]
        seconds = batch.ready["time"] if "time" in batch.ready else dates.plainly(column)
        if seconds is not None:
            return Kind.DATE, {"": seconds}
        column = as_text(column) if pa.types.is_time(column.type) else column
        if is_text(column):
            column = pc.utf8_trim_whitespace(column)
            if matching(column[:1], TIME_OF_DAY)[0]:
                return self._times_of_day(batch, column)
            if not matching(column[:1], r"^[-+]?[\d, ]*\.?[\d,]+(e[-+]?\d+)?$")[0]:
                return Kind.DATE, dates.written(column, self._orders)
            if (values := numbers.plainly(column)) is None:
                values = numbers.written(column, numbers.decimal_mark(column[:100]))
        else:
            values = floats(
                column.view(pa.int64()) if pa.types.is_duration(column.type) else column
            )
        kind, values = self._counted(values, plain_name(batch.source.columns["time"]))
        if kind == Kind.NUMBER and plain_name(batch.source.columns.get("date")) == "date":
            date, time = (batch.source.columns[role] for role in ("date", "time"))
            raise InputError(
                f"the columns {date!r} and {time!r} could each be the time; name one with time= "
                "(--time)"
            )
        return kind, {"": values}

    def _times_of_day(self, batch: Batch, column: Any) -> tuple[Kind, dict[str, Cells]]:
        """With their dates, where a column has those."""
        is_time = matching(column, TIME_OF_DAY)
        distinct = pc.if_else(is_time, column, None).dictionary_encode()
        cells = pc.replace_substring_regex(distinct.dictionary, "^(.)", r"1970-01-01 \1")
        seconds = floats(pa.array(dates.written(cells, set())[""]).take(distinct.indices))
        if "date" in batch.columns and not matching(batch.columns["date"][:1], NO_DATE)[0]:
            source = dataclasses.replace(
                batch.source, columns={"time": batch.source.columns["date"]}
            )
            kind, days = self._read(Batch(source, {"time": batch.columns["date"]}, batch.rows))
            if kind in (Kind.DATE, Kind.SERIAL):
                return kind, {order: day // DAY * DAY + seconds for order, day in days.items()}
        return Kind.TIME_OF_DAY, {"": seconds}

    def _counted(self, values: Cells, name: str) -> tuple[Kind, Cells]:
        """Numbers may be ticks since 1970, a spreadsheet's days, dates as 20270131, or an order."""
        if self.kind == Kind.NUMBER:
            return Kind.NUMBER, values
        if any(EARLIEST < values[0] / ticks < LATEST for ticks in TICKS.values()):
            seconds = np.full(len(values), np.nan)
            for ticks in TICKS.values():  # Each row has its own unit, as files get joined.
                fits = (EARLIEST * ticks < values) & (values < LATEST * ticks)
                if fits.all():
                    return Kind.DATE, values / ticks
                seconds[fits] = values[fits] / ticks
            return Kind.DATE, seconds
        if values.min() > 1985_00_00 and values.max() < 2128_00_00:
            text = pa.array(values).cast(pa.int64(), safe=False).cast(pa.string())
            days = pc.strptime(text, "%Y%m%d", "s", error_is_null=True)
            if not days.null_count:
                return Kind.DATE, floats(days.view(pa.int64()))
        is_serial = (SERIALS[0] <= values) & (values < SERIALS[1])
        is_likely = is_serial.all() and (name not in ("time", "ts") or (values % 1).any())
        if self.kind == Kind.SERIAL or is_likely:
            seconds = np.round((values - SERIAL_OF_1970) * DAY, 3)
            return Kind.SERIAL, np.where(is_serial, seconds, np.nan)
        return Kind.NUMBER, values
