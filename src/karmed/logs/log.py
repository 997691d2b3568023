"""A checked log, as compact columns. A long one is kept in a temporary file."""

import functools
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from karmed.checks import shown
from karmed.checks.labels import Label

Chunk = dict[str, NDArray[Any]]
"""Consecutive rows: `arm` (places, as int32) and `reward`, and any of `propensity`, `time` and
`trials`. Where there are trials, the reward is their mean."""

IN_MEMORY = 200 * 2**20
SORTED_AT_ONCE = 2_000_000


class Spool:
    """Chunks in order. Those that do not fit in `room` bytes go to a temporary file."""

    def __init__(self, room: int = IN_MEMORY) -> None:
        self.rows, self._room, self._lock = 0, room, threading.Lock()
        self.is_reordered = False
        """If so, the column `row` has each row's place in the source."""
        self.names: list[str] | None = None
        """If set, the only columns to give back."""
        self._entries: list[Chunk | tuple[int, list[str]]] = []

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, chunk: Chunk) -> None:
        self.rows += len(chunk["arm"])
        self._room -= sum(column.nbytes for column in chunk.values())
        if self._room >= 0:
            self._entries.append(chunk)
            return
        self._entries.append((self._file.seek(0, 2), list(chunk)))
        for column in chunk.values():
            np.save(self._file, column, allow_pickle=False)

    def __iter__(self) -> Iterator[Chunk]:
        for entry in self._entries:
            if isinstance(entry, tuple):
                with self._lock:
                    self._file.seek(entry[0])
                    entry = {name: np.load(self._file, allow_pickle=False) for name in entry[1]}
            yield {name: entry[name] for name in self.names or entry}

    def joined(self) -> Chunk:
        chunks = list(self)
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def in_time_order(self) -> "Spool":
        """The rows by time; those at one time keep their order. Long logs are sorted in ranges."""
        latest, is_sorted, samples = -np.inf, True, []
        for times in (chunk["time"] for chunk in self):
            is_sorted &= bool(times[0] >= latest and (times[1:] >= times[:-1]).all())
            latest = times[-1]
            samples.append(times[::997].copy())
        if is_sorted:
            return self
        count = -(-self.rows // SORTED_AT_ONCE)
        edges = np.quantile(np.concatenate(samples), np.arange(1, count) / count)
        ranges = [Spool(IN_MEMORY // count // 4) for _ in range(count)]
        result = Spool(IN_MEMORY // 2)
        result.is_reordered, done = True, 0
        for chunk in self:
            chunk = _sorted({**chunk, "row": np.arange(done, done := done + len(chunk["arm"]))})
            cuts = [0, *chunk["time"].searchsorted(edges), len(chunk["time"])]
            for spool, start, end in zip(ranges, cuts, cuts[1:], strict=False):
                if end > start:
                    spool.append({name: x[start:end].copy() for name, x in chunk.items()})
        for spool in ranges:
            if spool.rows:
                result.append(_sorted(spool.joined()))
        return result


def _sorted(chunk: Chunk) -> Chunk:
    order = np.argsort(chunk["time"], kind="stable")
    return {name: column[order] for name, column in chunk.items()}


def contiguous(*columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Columns as a kernel takes them."""
    return list(map(np.ascontiguousarray, columns))


def label_column(labels: list[Label]) -> "pd.Series[Label]":
    """Labels as a column, each of its own type."""
    return pd.Series(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


@dataclass(eq=False, repr=False)
class Log:
    """What `read_log` returns. `len` gives its rows."""

    arms: list[Label]
    """The arms, in the order in which the source first has them."""
    chunks: Spool
    columns: dict[str, str]
    """The source's name for each column that was read, by role."""
    has_clock: bool = False
    """Whether times are seconds since 1970, and not just numbers that give an order."""
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""

    def __len__(self) -> int:
        return self.chunks.rows

    def to_frame(self) -> pd.DataFrame:
        """The rows, in order."""
        frame = pd.DataFrame(self.chunks.joined()).drop(columns="row", errors="ignore")
        frame["arm"] = label_column(self.arms).take(frame["arm"].to_numpy()).to_numpy()
        if self.has_clock:
            frame["time"] = pd.to_datetime((frame["time"] * 1e6).round(), unit="us", utc=True)
        return frame

    def source_rows(self) -> Any:
        """An index that puts something with a row for each of the source's in the log's order."""
        return self.chunks.joined()["row"] if self.chunks.is_reordered else slice(None)

    def __repr__(self) -> str:
        notes = "".join(f". {note.rstrip('.')}" for note in self.notes)
        return (
            f"<Log of {len(self):,} rows: arms {shown(self.arms)}, columns {self.columns}{notes}>"
        )
