"""`read_log`: from a source's cells to a checked log. No row with anything in it is dropped."""

import os
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import FINITE, PROBABILITY, InputError, Interval, shown
from karmed.compiler.primitives import Cells
from karmed.logs import cells
from karmed.logs.labels import EMPTY, Labels
from karmed.logs.log import Chunk, Log, Spool
from karmed.logs.sources import Source, opened
from karmed.progress import progress_bar

ALLOWED = {
    "reward": FINITE._replace(words="a finite number, or true or false (write 0 for no click)"),
    "propensity": PROBABILITY,
    "trials": Interval(0.0, 1e15, "a count"),
    "time": FINITE._replace(words="a date and time, written as in the other rows, or a number"),
}
LEFT_OUT = {"pending": "still pending", "uncounted": "never rewarded, so never counted"}


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    trials: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log of what was shown and what it earned.

    `source` is a path (CSV, TSV, JSON Lines, any of them gzipped, Parquet or xlsx), "-" for
    standard input, a pandas or Polars frame, or an `Experiment`. Columns are found by their usual
    names, unless `arm`, `reward`, `propensity` and `time` name them; "" leaves one out. With
    `trials`, each row is a total: so many successes in so many trials.

    `day_first` and `decimal` ("." or ",") are needed only where the file cannot tell, and
    `encoding` only for text that is not Unicode.

    >>> import io
    >>> read_log(io.StringIO("Variant;Click\\n007;yes\\nNA;0,5\\n")).to_frame()
       arm  reward
    0  007     1.0
    1   NA     0.5
    """
    if isinstance(source, Log):
        return source
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {shown(decimal)}; it must be '.' or ','")
    if hasattr(source, "decide"):
        source = source.log()
    source = Path(source) if isinstance(source, os.PathLike) else source
    name = repr(str(source)) if isinstance(source, str | Path) else "the log"
    wanted = {
        "arm": arm,
        "reward": reward,
        "propensity": propensity,
        "time": time,
        "trials": trials,
    }
    try:
        with opened(source, wanted, encoding) as table, progress_bar("Reading") as show:
            reader = Reader(table, day_first, decimal)
            for chunk in reader.chunks():
                reader.keep(chunk)
                show(table.done())
            return reader.finish()
    except (ValueError, LookupError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = str(error)
        if isinstance(error, UnicodeError) or "invalid UTF8" in reason:
            reason = (
                "its text is not Unicode; save it as UTF-8, or pass encoding= (--encoding cp1252)"
            )
        raise InputError(f"cannot read {name}: {reason}") from None


class Reader:
    def __init__(self, source: Source, day_first: bool | None, decimal: str | None) -> None:
        self.source, self.spool = source, Spool()
        self.decimals: dict[str, str | None] = dict.fromkeys(ALLOWED, decimal)
        self.labels, self.last_arm = Labels(source), EMPTY
        self.left_out: Counter[str] = Counter()
        self.clocks: set[bool] = set()
        self.orders = {True, False} if day_first is None else {day_first}
        self.doubt = ""

    def chunks(self) -> Iterator[dict[str, Any]]:
        """Checked batches, each converted on another thread while the next is parsed."""
        waiting: deque[Future[dict[str, Any]]] = deque()
        with ThreadPoolExecutor(1) as pool:
            start = 0
            for batch in self.source.batches:
                waiting.append(pool.submit(self.convert, batch, start))
                start += len(batch["arm"])
                if len(waiting) > 2:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def convert(self, batch: dict[str, Any], start: int) -> Chunk:
        batch = {role: cells.plain(column) for role, column in batch.items()}
        rows = np.arange(start, start + len(batch["arm"]))

        def drop(mask: Any) -> None:
            nonlocal batch, rows
            batch, rows = (
                {role: column.filter(~mask) for role, column in batch.items()},
                rows[~mask],
            )

        for status in LEFT_OUT if "status" in batch else ():
            drop(mask := cells.are(batch["status"], status))
            self.left_out[status] += int(mask.sum())
        arms = self.labels.of(batch["arm"])
        if (no_arm := arms == EMPTY).any():
            is_blank = np.all([cells.are(column, "") for column in batch.values()], axis=0)
            if (wrong := no_arm & ~is_blank).any():
                self.refuse("arm", batch, rows, wrong, "the name of an arm")
            drop(no_arm)
            arms = arms[~no_arm]
        if not len(rows):
            return {}
        chunk: Chunk = {"arm": arms}
        self.last_arm = arms[-1]
        for role in ALLOWED.keys() & batch.keys():
            read = self.times if role == "time" else self.numbers
            for name, values in read(role, batch, rows).items():
                low, high, words = ALLOWED[role]
                if not (low <= values.min() and values.max() <= high):
                    self.refuse(role, batch, rows, ~((low <= values) & (values <= high)), words)
                chunk[name] = values
        if "trials" in chunk:
            successes, trials = chunk["reward"], chunk["trials"]
            if (wrong := (successes < 0) | (successes > trials) | (successes % 1 > 0)).any():
                self.refuse(
                    "reward", batch, rows, wrong, "a count of successes, at most the trials"
                )
            chunk["reward"] = successes / np.maximum(trials, 1e-300)
        return chunk

    def decimal(self, role: str, batch: dict[str, Any], rows: Any) -> str | None:
        """The column's decimal mark, which the first batch with any mark in it settles."""
        column = batch[role]
        if self.decimals[role] is None and cells.is_text(column) and cells.has_marks(column):
            is_whole = "trials" in batch and role in ("trials", "reward")
            self.decimals[role] = cells.decimal_mark(column, self.source.separator, is_whole)
        if self.decimals[role] == "?":
            wrong = pc.match_substring(column, ",").to_numpy(zero_copy_only=False)
            self.refuse(
                role,
                batch,
                rows,
                wrong,
                "clear if its comma is a decimal one; pass decimal= (--decimal)",
            )
        return self.decimals[role]

    def numbers(self, role: str, batch: dict[str, Any], rows: Any) -> dict[str, Cells]:
        return {role: cells.numbers(batch[role], self.decimal(role, batch, rows))}

    def times(self, role: str, batch: dict[str, Any], rows: Any) -> dict[str, Cells]:
        """Until some date settles the order of day and month, both readings are kept."""
        column = batch[role]
        mark = cells.decimal_mark(column[:100], ";", False) if cells.is_text(column) else None
        readings, is_clock = cells.times(column, mark)
        self.clocks.add(is_clock)
        if None in readings and len(self.clocks) == 1:
            return {"time": readings[None]}
        self.orders &= readings.keys()
        if not self.orders or len(self.clocks) > 1:
            self.refuse(
                role,
                batch,
                rows,
                rows >= 0,
                "written as the other rows are, with day and month in one order",
            )
        if len(self.orders) == 1:
            return {"time": readings[min(self.orders)]}
        if not self.doubt and (differ := readings[True] != readings[False]).any():
            self.doubt = self.place(role, batch, rows, differ)
        return {"time": readings[False], "time, day first": readings[True]}

    def place(self, role: str, batch: dict[str, Any], rows: Any, wrong: Any) -> str:
        """Where the first wrong cell is, and what it holds."""
        first = int(wrong.argmax())
        row = rows[first] + self.source.first_row
        for blank in self.source.blank_rows:
            row += blank <= row
        cell = batch[role][first].as_py()
        content = "is empty" if cell is None or not str(cell).strip() else f"has {shown(cell)}"
        return f"row {row}, column {self.source.columns[role]!r}, {content}"

    def refuse(
        self, role: str, batch: dict[str, Any], rows: Any, wrong: Any, words: str
    ) -> NoReturn:
        place = self.place(role, batch, rows, wrong)
        raise InputError(f"{place}; it must be {words}. Mend the cell or remove the row")

    def keep(self, chunk: Chunk) -> None:
        if chunk:
            self.spool.append(chunk)

    def finish(self) -> Log:
        notes = [
            f"Left out {n:,} decisions that are {LEFT_OUT[x]}."
            for x, n in self.left_out.items()
            if n
        ]
        if not self.spool.rows:
            raise InputError(" ".join(["it has no rows of data.", *notes]))
        if self.doubt and len(self.orders) > 1:
            raise InputError(
                f"{self.doubt}, and no date shows whether the day or the month comes first; pass "
                "day_first=True or False (--day-first or --month-first)"
            )
        arms = list(self.labels.places)
        is_total = str(arms[-1]).casefold() in ("total", "totals", "grand total", "sum")
        if is_total and self.source.is_text and self.last_arm == len(arms) - 1:
            raise InputError(f"the last row, {arms[-1]!r}, looks like a total; remove it")
        notes += self.labels.lookalikes()
        spool, columns = self.spool, {r: x for r, x in self.source.columns.items() if r != "status"}
        if self.doubt and self.orders == {True}:
            spool = Spool()
            for chunk in self.spool:
                spool.append({**chunk, "time": chunk.get("time, day first", chunk["time"])})
        spool.names = list(columns)
        spool = spool.in_time_order() if "time" in columns else spool
        return Log(arms, spool, columns, True in self.clocks, notes)
