"""A log's rows as compact columns. Those of a long log are kept in a temporary file."""

import bisect
import functools
import itertools
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Chunk = dict[str, NDArray[Any]]
"""Consecutive rows: `arm` (places, as int32) and `reward`, and any of `propensity`, `time`,
`trials` and `unit`. Where there are trials, the reward is their mean. A unit is a 64-bit hash."""

IN_MEMORY = 200 * 2**20
SORTED_AT_ONCE = 2_000_000


class Spool:
    """Chunks in order. Those that do not fit in `room` bytes go to a temporary file."""

    def __init__(self, chunks: Iterable[Chunk] = (), room: float = IN_MEMORY) -> None:
        self.rows, self._room, self._lock = 0, room, threading.Lock()
        self.names: list[str] | None = None
        """If set, the only columns to give back."""
        self.starts: list[int] = []
        """The first row of each chunk."""
        self._entries: list[Chunk | tuple[int, list[str]]] = []
        for chunk in chunks:
            self.append(chunk)

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, chunk: Chunk) -> None:
        if not len(chunk["arm"]):
            return
        self.starts.append(self.rows)
        self.rows += len(chunk["arm"])
        self._room -= sum(column.nbytes for column in chunk.values())
        if self._room >= 0:
            self._entries.append(chunk)
            return
        self._entries.append((self._file.seek(0, 2), list(chunk)))
        for column in chunk.values():
            np.save(self._file, column, allow_pickle=False)

    def __getitem__(self, n: int) -> Chunk:
        if isinstance(entry := self._entries[n], tuple):
            with self._lock:
                self._file.seek(entry[0])
                entry = {name: np.load(self._file, allow_pickle=False) for name in entry[1]}
        return {name: entry[name] for name in self.names or entry}

    def __iter__(self) -> Iterator[Chunk]:
        return map(self.__getitem__, range(len(self._entries)))

    def column(self, name: str) -> NDArray[Any]:
        return np.concatenate([chunk[name] for chunk in self])

    def between(self, start: int, stop: int, *names: str) -> list[NDArray[Any]]:
        """Some columns of some consecutive rows."""
        places = range(bisect.bisect(self.starts, start) - 1, bisect.bisect_left(self.starts, stop))
        parts = [(self[n], self.starts[n]) for n in places]
        return [
            np.concatenate([x[name][max(start - first, 0) : stop - first] for x, first in parts])
            for name in names
        ]

    def joined(self) -> Chunk:
        chunks = list(self)
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def turns(self, chunks: range | None = None) -> tuple[int, int]:
        """How often the time rises, and how often it falls, from one row to the next."""
        rises = falls = 0
        last = None
        for n in range(len(self.starts)) if chunks is None else chunks:
            times = self[n]["time"]
            last = times[0] if last is None else last
            rises += int(np.count_nonzero(times[1:] > times[:-1]) + (times[0] > last))
            falls += int(np.count_nonzero(times[1:] < times[:-1]) + (times[0] < last))
            last = times[-1]
        return rises, falls

    def in_time_order(self, files: list[int]) -> "Spool":
        """The rows by time, with a column `row` for the place that each had.

        `files` has the first chunk of each file. Rows at one time keep their order, unless their
        file has the newest first. A long log is sorted in ranges of time.
        """
        count = -(-self.rows // SORTED_AT_ONCE)
        samples = np.concatenate([chunk["time"][::997].copy() for chunk in self])
        edges = np.quantile(samples, np.arange(1, count) / count)
        ranges = [Spool(room=IN_MEMORY // count // 4) for _ in range(count)]
        for chunk in map(_sorted, self._oldest_first(files)):
            cuts = [0, *chunk["time"].searchsorted(edges), len(chunk["time"])]
            for spool, start, end in zip(ranges, cuts, cuts[1:], strict=False):
                spool.append({name: x[start:end].copy() for name, x in chunk.items()})
        return Spool((_sorted(spool.joined()) for spool in ranges if spool.rows), IN_MEMORY // 2)

    def _oldest_first(self, files: list[int]) -> Iterator[Chunk]:
        for chunks in itertools.starmap(range, itertools.pairwise([*files, len(self.starts)])):
            rises, falls = self.turns(chunks)
            step = -1 if falls > 3 * rises else 1
            for n in chunks[::step]:
                chunk = self[n]
                chunk["row"] = self.starts[n] + np.arange(len(chunk["arm"]))
                yield {name: column[::step] for name, column in chunk.items()}


def _sorted(chunk: Chunk) -> Chunk:
    order = np.argsort(chunk["time"], kind="stable")
    return {name: column[order] for name, column in chunk.items()}


def contiguous(*columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Columns as a kernel takes them."""
    return list(map(np.ascontiguousarray, columns))
