"""`estimate`: what each arm is worth now."""

import functools
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from karmed.checks import InputError
from karmed.checks.durations import seconds_in
from karmed.checks.labels import Places
from karmed.compiler.kernels import Kernel, Kernels
from karmed.compiler.primitives import Cells, pack, read
from karmed.estimators.drift import ArmBelief, DriftFilter
from karmed.estimators.schedules import Rate, as_schedule, checked_step_size
from karmed.logs.estimation.tally import Contest as Contest
from karmed.logs.estimation.tally import Followed as Followed
from karmed.logs.estimation.tally import Follower, Moments, Tally
from karmed.logs.intervals import Character, interval, padded
from karmed.logs.log import Log, label_column
from karmed.logs.reading import read_log
from karmed.logs.spool import Chunk, contiguous
from karmed.progress import progress_bar

StepSize = Rate | Literal["auto"] | None
HalfLife = timedelta | str | float | None

MOVING_FROM = np.log(100)
"""Arms seem to move if the drift filter's log likelihood is this far above that of averaging."""


def estimate(log: Any, step_size: StepSize = None, *, half_life: HalfLife = None) -> pd.DataFrame:
    """Each arm's `count`, `value` and 95% interval (`low`, `high`), best first.

    `log` is a `Log`, or anything that `read_log` reads. The value is the sample average, unless
    old rewards are forgotten by a `step_size`, or by a `half_life` such as "7d". The interval is
    then for the true values, weighted the same way. `step_size="auto"` uses `Auto`'s filter, and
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
    figures = estimator.figures(np.arange(len(log.arms)))
    order = np.argsort(-figures.value, kind="stable")
    columns = {name: column[order] for name, column in figures._asdict().items()}
    table = pd.DataFrame({"arm": label_column(log.arms).array.take(order), **columns})
    table.attrs["notes"] = list(log.notes)
    if estimator.is_auto:
        table.attrs["moving"] = moving = estimator.is_moving()
        verdict = "appear to move" if moving else "show no sign of moving"
        table.attrs["notes"].append(f"The arms {verdict}.")
    return table


class Figures(NamedTuple):
    """The columns of `estimate`'s table."""

    count: Any
    value: Cells
    low: Cells
    high: Cells


def estimates_over_time(
    log: Log, places: Places, step_size: StepSize, half_life: HalfLife, points: int
) -> Iterator[tuple[float, float, Figures]]:
    """At evenly spaced rows: the time or else the row, all arms' count, and some arms' figures."""
    estimator, stride = Estimator(log, step_size, half_life), -(-len(log) // points)
    for chunk in log.chunks:
        for start in range(0, len(chunk["arm"]), stride):
            estimator.take(part := {name: x[start : start + stride] for name, x in chunk.items()})
            time = part["time"][-1] if "time" in part else estimator.rows
            yield time, estimator.moments().count.sum(), estimator.figures(places)


class Estimator:
    """Takes a log's chunks in order. Without `compiles`, its rules run as plain Python."""

    def __init__(
        self, log: Log, step_size: StepSize, half_life: HalfLife, compiles: bool = True
    ) -> None:
        self.k, self.rows, self.character = len(log.arms), 0, Character()
        if step_size is not None and (half_life is not None or "trials" in log.columns):
            raise InputError(
                "a step size weighs single rewards; it cannot go with half_life or trials"
            )
        self.is_auto = isinstance(step_size, str) and step_size.lower() == "auto"
        schedule = as_schedule(None if self.is_auto else checked_step_size("step_size", step_size))
        self.tally = Tally(schedule, _seconds(half_life, log), "trials" in log.columns)
        self.count, self.state = _run(self.tally, compiles), np.tile(pack(Moments()), self.k)
        if self.is_auto:
            self.follower = Follower(DriftFilter())
            self.follow, self.shared = _run(self.follower, compiles), pack(self.follower.start)
            self.beliefs = np.tile(pack(self.follower.arm), self.k)

    def take(self, chunk: Chunk) -> None:
        (arms, rewards), nothing = contiguous(chunk["arm"], chunk["reward"]), np.zeros(0)
        times = chunk["time"] if self.tally.half_life else nothing
        self.count(self.state, arms, rewards, *contiguous(times, chunk.get("trials", nothing)))
        if self.is_auto:
            self.follow(self.beliefs, self.shared, arms, rewards)
        self.character.take(chunk, self.k)
        self.rows += len(arms)

    def moments(self, places: Places | slice = slice(None)) -> Any:
        """`Moments` with a column for each field."""
        return Moments(*self.state.reshape(self.k, -1)[places].T)

    def figures(self, places: Places) -> Figures:
        arms = self.moments(places)
        for count in arms.count[np.isnan(arms.value)][:1]:
            for step in range(1, int(count) + 1):
                self.tally.step_size(step)  # Raises, and names the step that is out of range.
        tried, value, mean, variance = arms.count > 0, arms.value, arms.mean, arms.variance
        n = tried / np.maximum(arms.squares, 1e-300)
        if self.is_auto:
            mean, variance, n = self._followed(places)
            value = mean
        low, high = interval(mean, variance, n, *self._edges(mean, tried), self.character.tail)
        if not (self.tally.counts or self.is_auto):  # Where Q₁ has weight, cover its pull too.
            mass = np.where(tried, arms.mass, 1.0)
            low, high = np.minimum(low, low * mass), np.maximum(high, high * mass)
        return Figures(arms.count.astype(np.int64), value, low, high)

    def is_moving(self) -> bool:
        """Whether the drift filter has predicted rewards better than averaging has."""
        _, rows, own, plain = read(self.follower.start, self.shared, 0, 1)
        return bool((plain - own) * rows > 2 * own * MOVING_FROM)

    def _edges(self, mean: Cells, tried: Any) -> tuple[Any, Any]:
        """The lowest and highest rewards that seem possible, for arms with these means."""
        if self.character.is_binary:
            return 0.0, 1.0
        arms = self.moments()
        reach = (arms.mean - arms.lowest).max(), (arms.highest - arms.mean).max()
        below, above = padded(*reach, arms.count.sum() - np.count_nonzero(arms.count))
        return np.where(tried, mean - below, -np.inf), np.where(tried, mean + above, np.inf)

    def _followed(self, places: Places) -> tuple[Cells, Cells, Cells]:
        """The drift filter's values, noises and effective counts."""
        world, rows, *_ = read(self.follower.start, self.shared, 0, 1)
        columns = self.beliefs.reshape(self.k, -1)[places].T
        # The fields that are needed here come before the first array.
        arms: Any = ArmBelief(
            *columns[: len(ArmBelief._fields)]
        )  # The fields that we need come first.
        variance = arms.variance + self.follower.drift_filter.staleness(arms, world, rows)
        return arms.value, arms.noise, (arms.count > 0) / variance


def _run(spec: Tally | Follower, compiles: bool) -> Kernel:
    return functools.partial(Kernels(spec, nogil=True).call, "run") if compiles else spec.run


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
