"""`estimate`: what each arm is worth now."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from karmed.checks import InputError
from karmed.compiler.primitives import Cells, leaves, read
from karmed.durations import seconds_in
from karmed.logs.intervals import Character, interval, padded
from karmed.logs.log import Chunk, Log
from karmed.logs.reading import read_log
from karmed.logs.tally import Contest, Followed, Follower, Moments, Tally, run
from karmed.progress import progress_bar
from karmed.schedules import Rate, as_schedule, checked_step_size
from karmed.tracking import Tracker

StepSize = Rate | Literal["auto"] | None
HalfLife = timedelta | str | float | None

MOVING_FROM = np.log(100)
"""Arms seem to move if the tracker's log likelihood is this far above that of averaging."""


def estimate(log: Any, step_size: StepSize = None, *, half_life: HalfLife = None) -> pd.DataFrame:
    """Each arm's `count`, `value` and 95% interval (`low`, `high`), best first.

    `log` is a `Log`, or anything that `read_log` reads. The value is the sample average, unless
    old rewards are forgotten by a `step_size`, or by a `half_life` such as "7d". The interval is
    then for the true values, weighted the same way. `step_size="auto"` uses `Auto`'s tracker, and
    sets the table's `attrs["moving"]`. `attrs["notes"]` has what else a reader should know.

    >>> import pandas as pd
    >>> estimate(pd.DataFrame({"arm": ["a"] * 100, "click": 0})).round(3)
      arm  count  value  low   high
    0   a    100    0.0  0.0  0.052
    """
    estimator = Estimator(log := read_log(log), step_size, half_life)
    with progress_bar("Estimating") as show:
        for chunk in log.chunks:
            estimator.take(chunk)
            show(estimator.rows / len(log))
    return estimator.table().sort_values("value", ascending=False, kind="stable", ignore_index=True)


def estimates_over_time(
    log: Log, step_size: StepSize, half_life: HalfLife, points: int
) -> Iterator[tuple[float, pd.DataFrame]]:
    """The table at evenly spaced rows, each with its time or else its row number."""
    estimator, stride = Estimator(log, step_size, half_life), -(-len(log) // points)
    for chunk in log.chunks:
        for start in range(0, len(chunk["arm"]), stride):
            estimator.take(part := {name: x[start : start + stride] for name, x in chunk.items()})
            yield part["time"][-1] if "time" in part else estimator.rows, estimator.table()


class Estimator:
    def __init__(self, log: Log, step_size: StepSize, half_life: HalfLife) -> None:
        self.log, self.rows, self.character = log, 0, Character()
        if step_size is not None and (half_life is not None or "trials" in log.columns):
            raise InputError(
                "a step size weighs single rewards; it cannot go with half_life or trials"
            )
        self.is_auto = isinstance(step_size, str) and step_size.lower() == "auto"
        schedule = as_schedule(None if self.is_auto else checked_step_size("step_size", step_size))
        self.tally = Tally(schedule, _seconds(half_life, log), "trials" in log.columns)
        self.state = np.tile(list(leaves(Moments())), len(log.arms))
        if self.is_auto:
            tracker, arm = Tracker(), list(leaves(Followed()))
            self.follower = Follower(tracker, Followed(), Contest(tracker.start), len(arm))
            self.tracks = np.tile(arm, len(log.arms))
            self.shared = np.array(list(leaves(self.follower.start)))

    def take(self, chunk: Chunk) -> None:
        arms, rewards, nothing = chunk["arm"], chunk["reward"], np.zeros(0)
        times = chunk["time"] if self.tally.half_life else nothing
        run(self.tally, self.state, arms, rewards, times, chunk.get("trials", nothing))
        if self.is_auto:
            run(self.follower, self.tracks, self.shared, arms, rewards)
        self.character.take(chunk, len(self.log.arms))
        self.rows += len(arms)

    def table(self) -> pd.DataFrame:
        arms: Any = Moments(*self.state.reshape(-1, len(Moments())).T)
        for count in arms.count[np.isnan(arms.value)][:1]:
            for step in range(1, int(count) + 1):
                self.tally.step_size(step)  # Raises, and names the step that is out of range.
        tried, notes = arms.count > 0, list(self.log.notes)
        value, mean, variance = arms.value, arms.mean, arms.variance
        n: Any = tried / np.maximum(arms.squares, 1e-300)
        attrs: dict[Any, Any] = {}
        if self.is_auto:
            value, variance, n, attrs["moving"] = self._followed()
            mean = value
            notes.append(
                "The arms appear to move."
                if attrs["moving"]
                else "The arms show no sign of moving."
            )
        if self.character.is_binary:
            edges: Any = 0.0, 1.0
        else:
            reach = (arms.mean - arms.lowest)[tried].max(), (arms.highest - arms.mean)[tried].max()
            below, above = padded(*reach, arms.count.sum() - tried.sum())
            edges = np.where(tried, mean - below, -np.inf), np.where(tried, mean + above, np.inf)
        low, high = interval(mean, variance, n, edges[0], edges[1], self.character.tail)
        if not (
            self.tally.counts or self.is_auto
        ):  # Where Q₁ still has weight, cover its pull too.
            mass = np.where(tried, arms.mass, 1.0)
            low, high = np.minimum(low, low * mass), np.maximum(high, high * mass)
        columns = {"count": arms.count.astype(np.int64), "value": value, "low": low, "high": high}
        table = pd.DataFrame({"arm": self.log.labels(), **columns})
        table.attrs = {"notes": notes, **attrs}
        return table

    def _followed(self) -> tuple[Cells, Cells, Cells, bool]:
        """The tracker's values, noises and effective counts, and whether it beat averaging."""
        follower = self.follower
        world, rows, own, plain = read(follower.start, self.shared, 0, 1)
        tracks = [
            read(follower.arm, self.tracks, at, 1).track
            for at in range(0, len(self.tracks), follower.width)
        ]
        variances = [
            x.variance + follower.tracker.staleness(x, world, rows) if x.count else np.inf
            for x in tracks
        ]
        values, noises = np.array([(x.value, x.noise) for x in tracks]).T
        return (
            values,
            noises,
            1 / np.array(variances),
            bool((plain - own) * rows > 2 * own * MOVING_FROM),
        )


def _seconds(half_life: HalfLife, log: Log) -> float:
    if half_life is None:
        return 0.0
    if "time" not in log.columns:
        raise InputError("half_life needs a time column; name one with time= (--time)")
    has_unit = isinstance(half_life, timedelta) or str(half_life).strip()[-1:].isalpha()
    if has_unit != log.has_clock:
        kind, example = ("dates", "'7d'") if log.has_clock else ("plain numbers", "500")
        raise InputError(f"the log's times are {kind}, so give half_life as in {example}")
    return seconds_in("half_life", half_life)
