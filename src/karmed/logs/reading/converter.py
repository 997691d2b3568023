"""Turns a source's cells into a checked log. No row with anything in it is dropped."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow.compute as pc

from karmed.checks import FINITE, PROBABILITY, InputError, Interval
from karmed.compiler.primitives import Cells
from karmed.logs import PENDING, UNCOUNTED
from karmed.logs.log import Chunk, Log, Spool
from karmed.logs.reading import cells
from karmed.logs.reading.batch import Batch
from karmed.logs.reading.labels import EMPTY, Labels
from karmed.logs.reading.sources import Source

ALLOWED = {
    "reward": FINITE._replace(words="a finite number, or true or false (write 0 for no click)"),
    "propensity": PROBABILITY,
    "trials": Interval(0.0, 1e15, "a count"),
    "time": FINITE._replace(words="a date and time, written as in the other rows, or a number"),
}
LEFT_OUT = {
    PENDING: "still pending, as their windows are open",
    UNCOUNTED: "never rewarded, so never counted",
}
TOTALS = ("total", "totals", "grand total", "sum")
DAY_FIRST = "time, day first"
"""A second reading of the times, kept until some date settles the order of day and month."""


class Converter:
    def __init__(self, source: Source, day_first: bool | None, decimal: str | None) -> None:
        self.source, self.spool = source, Spool()
        self.decimals: dict[str, str | None] = dict.fromkeys(ALLOWED, decimal)
        self.labels, self.last_arm = Labels(source), EMPTY
        self.left_out: Counter[str] = Counter()
        self.clocks: set[bool] = set()
        self.orders = {True, False} if day_first is None else {day_first}
        self.doubt = ""

    def run(self) -> Iterator[float]:
        """Convert each batch on another thread while the next is parsed. Yield the part done."""
        waiting: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1) as pool:
            for batch in self.batches():
                waiting.append(pool.submit(self.take, batch))
                if len(waiting) > 2:
                    waiting.popleft().result()
                    yield self.source.done()
            for future in waiting:
                future.result()

    def batches(self) -> Iterator[Batch]:
        """Each batch hashes all labels again, so it gets at least twice as many rows."""
        start, parts = 0, iter(self.source.batches)
        for first in parts:
            group, rows = [first], len(first["arm"])
            while rows < 2 * len(self.labels.places) and (more := next(parts, None)):
                group.append(more)
                rows += len(more["arm"])
            columns = {role: cells.joined([part[role] for part in group]) for role in first}
            yield Batch(self.source, columns, np.arange(start, start := start + rows))

    def take(self, batch: Batch) -> None:
        for status in LEFT_OUT if "status" in batch.columns else ():
            batch = batch.without(mask := cells.are(batch.columns["status"], status))
            self.left_out[status] += int(mask.sum())
        arms = self.labels.of(batch.columns["arm"])
        if (no_arm := arms == EMPTY).any():
            is_blank = np.all([cells.are(column, "") for column in batch.columns.values()], axis=0)
            if (wrong := no_arm & ~is_blank).any():
                batch.refuse("arm", wrong, "the name of an arm")
            batch, arms = batch.without(no_arm), arms[~no_arm]
        if len(arms):
            self.spool.append({"arm": arms, **self.numbers(batch)})
            self.last_arm = arms[-1]

    def numbers(self, batch: Batch) -> Chunk:
        """All columns but the arm's."""
        chunk: Chunk = {}
        for role in (role for role in ALLOWED if role in batch.columns):
            if role == "time":
                readings = self.times(batch)
            else:
                readings = {role: cells.numbers(batch.columns[role], self.decimal(role, batch))}
            low, high, words = ALLOWED[role]
            for values in readings.values():
                if not (low <= values.min() and values.max() <= high):
                    batch.refuse(role, ~((low <= values) & (values <= high)), words)
            chunk |= readings
        if "trials" in chunk:
            successes, trials = chunk["reward"], chunk["trials"]
            if (wrong := (successes < 0) | (successes > trials) | (successes % 1 > 0)).any():
                batch.refuse("reward", wrong, "a count of successes, at most the trials")
            chunk["reward"] = successes / np.maximum(trials, 1e-300)
        return chunk

    def decimal(self, role: str, batch: Batch) -> str | None:
        """The column's decimal mark, which the first batch with any mark in it settles."""
        column = batch.columns[role]
        if self.decimals[role] is None and cells.is_text(column):
            is_whole = "trials" in batch.columns and role in ("trials", "reward")
            self.decimals[role] = cells.decimal_mark(column, self.source.separator, is_whole)
        if self.decimals[role] == "?":
            wrong = pc.match_substring(column, ",").to_numpy(zero_copy_only=False)
            words = "clear if its comma is a decimal one; pass decimal= (--decimal)"
            batch.refuse(role, wrong, words)
        return self.decimals[role]

    def times(self, batch: Batch) -> dict[str, Cells]:
        readings, is_clock = cells.times(batch.columns["time"])
        self.clocks.add(is_clock)
        if None in readings and len(self.clocks) == 1:
            return {"time": readings[None]}
        self.orders &= readings.keys()
        if not self.orders or len(self.clocks) > 1:
            words = "written as the other rows are, with day and month in one order"
            batch.refuse("time", batch.rows >= 0, words)
        if len(self.orders) == 1:
            return {"time": readings[min(self.orders)]}
        if not self.doubt and (differ := readings[True] != readings[False]).any():
            self.doubt = batch.place("time", differ)
        return {"time": readings[False], DAY_FIRST: readings[True]}

    def finish(self) -> Log:
        left_out = (+self.left_out).items()
        notes = [f"Left out {n:,} decisions that are {LEFT_OUT[why]}." for why, n in left_out]
        if not self.spool.rows:
            raise InputError(" ".join(["it has no rows of data.", *notes]))
        if self.doubt and len(self.orders) > 1:
            raise InputError(
                f"{self.doubt}, and no date shows whether the day or the month comes first; pass "
                "day_first=True or False (--day-first or --month-first)"
            )
        arms = list(self.labels.places)
        is_total = str(arms[-1]).casefold() in TOTALS
        if is_total and self.source.is_text and self.last_arm == len(arms) - 1:
            raise InputError(f"the last row, {arms[-1]!r}, looks like a total; remove it")
        spool = self.spool
        if self.doubt and self.orders == {True}:
            spool = Spool()
            for chunk in self.spool:
                spool.append({**chunk, "time": chunk.get(DAY_FIRST, chunk["time"])})
        columns = {role: name for role, name in self.source.columns.items() if role != "status"}
        spool.names = list(columns)
        spool = spool.in_time_order() if "time" in columns else spool
        return Log(arms, spool, columns, True in self.clocks, notes + self.labels.lookalikes())
