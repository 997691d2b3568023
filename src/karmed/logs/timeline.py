"""Where a log is cut into blocks, within which its arms are compared."""

from typing import Any

import numpy as np

from karmed.inference.blocks import growing_ends
from karmed.inference.swings import swing_rows
from karmed.logs.log import Log

DAY = 86_400
MOST_CELLS = 10**6
"""Blocks times arms. A table of many arms that each ran briefly has its times merged, and blocks
that are shortened for a swing stay long enough for this."""
STRETCHES, STRETCH_ROWS = 8, 50_000


def block_ends(log: Log) -> Any:
    """The row after the last of each block."""
    if log.ends is None:
        log.ends = _block_ends(log)
    return log.ends


def _block_ends(log: Log) -> Any:
    rows, k = len(log), len(log.arms)
    if "trials" in log.columns:
        ends = _ends_of_totals(log)
        stride = len(ends) * k // max(MOST_CELLS, 2 * rows) + 1
        return np.union1d(ends[stride - 1 :: stride], [rows]).astype(int)
    ends = np.array(growing_ends(rows, k))
    longest = int(np.diff(ends, prepend=0).max())
    swing = swing_rows(_stretches(log), longest)
    if swing and (short := max(swing // 2, k, rows * k // MOST_CELLS)) < longest:
        ends = np.append(np.arange(short, rows, short), rows)
    if (moments := _moments_if_sorted(log)) is not None:
        return np.unique(moments[moments.searchsorted(ends)])
    return ends


def _stretches(log: Log) -> list[Any]:
    """The arms and rewards of some evenly spaced stretches. A short log is one stretch."""
    firsts = range(0, len(log), max(STRETCH_ROWS, -(-len(log) // STRETCHES)))
    return [log.chunks.between(row, row + STRETCH_ROWS, "arm", "reward") for row in firsts]


def _moments_if_sorted(log: Log) -> Any:
    """Where the time changes, if rows at one time are sorted by arm or by reward; else None.

    Their order is then not that in which they happened, so they must stay in one block. A log with
    no times has only one time.
    """
    changes, switches, turns, last = [], 0, np.zeros(2, int), None
    for start, chunk in zip(log.chunks.starts, log.chunks, strict=True):
        time = chunk.get("time", np.zeros(len(chunk["arm"])))
        if not start and len(time) > 1000 and len(np.unique(time[:1000])) > 500:
            return None
        last = last or (time[0], chunk["arm"][0], chunk["reward"][0])
        now = time, chunk["arm"], chunk["reward"]
        steps = [np.diff(x, prepend=before) for x, before in zip(now, last, strict=True)]
        changes.append(start + np.flatnonzero(steps[0]))
        is_tied, last = steps[0] == 0, tuple(x[-1] for x in now)
        switches += int(np.count_nonzero(is_tied & (steps[1] != 0)))
        turns += [np.count_nonzero(is_tied & (x * steps[2] > 0)) for x in (1, -1)]
        times = 1 + sum(map(len, changes))
        if (switches > times * (len(log.arms) - 1) and turns.all()) or 2 * times > len(log) + 1:
            return None
    return np.concatenate([*changes, [len(log)]])


def _ends_of_totals(log: Log) -> Any:
    """A block is one time; or, with no times, one round of the arms."""
    arms = log.chunks.column("arm")
    if "time" not in log.columns:
        is_round = np.count_nonzero(np.diff(arms)) >= len(log.arms)
        return np.flatnonzero(arms == arms[0])[1:] if is_round else np.zeros(0)
    times = log.chunks.column("time")
    if log.has_clock and np.diff(times).all():  # Each arm's row has a time of its own.
        times = times // DAY
    return np.flatnonzero(np.diff(times)) + 1
