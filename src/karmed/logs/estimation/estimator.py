"""Each arm's value and interval, from the rows that have been taken so far."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np

from karmed.checks import InputError
from karmed.checks.durations import seconds_in
from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells, pack, read
from karmed.engine.state import side_by_side
from karmed.estimators.drift import DriftFilter
from karmed.estimators.schedules import Rate, as_schedule, checked_step_size
from karmed.inference import levels
from karmed.inference.blocks import Blocks
from karmed.inference.contrasts import ALPHA
from karmed.inference.intervals import interval
from karmed.logs.estimation.tally import Follower, Moments, Tally
from karmed.logs.log import Log
from karmed.logs.outline import Outline
from karmed.logs.spool import Chunk, contiguous
from karmed.logs.survey import NOTHING, Survey, runner
from karmed.logs.units import Units

StepSize = Rate | Literal["auto"] | None
HalfLife = timedelta | str | float | None

MOVING_FROM = np.log(100)
"""Arms seem to move if the drift filter's log likelihood is this far above that of averaging."""
SPIKY_PARTS = 32
MOVED = "Both the arms' shares of traffic and the level of rewards have moved, so "
LEVELLED = MOVED + "plain means mislead. The values allow for that; the means do not."
NOT_LEVELLED = MOVED + "values by a step size may mislead. To choose an arm, use compare."


class Figures(NamedTuple):
    """The columns of `estimate`'s table."""

    count: Any
    value: Cells
    low: Cells
    high: Cells
    mean: Cells


class Whole(NamedTuple):
    """What the whole log shows, and its first rows may not."""

    shares_moved: bool = False
    is_confounded: bool = False
    """Whether the level has moved too."""
    units: Units = Units()
    alpha: float = ALPHA
    """The chance that an interval may miss."""

    @classmethod
    def of(cls, blocks: Blocks, units: Units) -> "Whole":
        moved = levels.shares_moved(blocks)
        return cls(moved, moved and levels.level_moved(blocks), units)


class Estimator:
    """Takes a log's chunks in order. Without `compiles`, its rules run as plain Python."""

    def __init__(
        self, log: Log, step_size: StepSize, half_life: HalfLife, compiles: bool = True
    ) -> None:
        if step_size is not None and (half_life is not None or "trials" in log.columns):
            raise InputError(
                "a step size weighs single rewards; it cannot go with half_life or trials"
            )
        self.k, self.is_auto = len(log.arms), str(step_size).lower() == "auto"
        self.is_rule = not (step_size is None or self.is_auto)
        """Whether values must be exactly those of the update rule."""
        schedule = as_schedule(None if self.is_auto else checked_step_size("step_size", step_size))
        self.tally = Tally(schedule, _seconds(half_life, log), "trials" in log.columns)
        self.count, self.state = runner(self.tally, compiles), np.tile(pack(Moments()), self.k)
        self.survey = Survey(log, compiles)
        self.whole = Whole()
        if self.is_auto:
            self.follower = Follower(DriftFilter())
            self.follow, self.shared = runner(self.follower, compiles), pack(self.follower.start)
            self.beliefs = np.tile(pack(self.follower.arm), self.k)

    def take_all(self, show: Any = float) -> "Estimator":
        """`show` is called with the part that is done."""
        for chunk in (log := self.survey.log).chunks:
            self.take(chunk)
            show(self.survey.rows / len(log))
        self.whole = Whole.of(self.survey.blocks, self.survey.units)
        return self

    def take(self, chunk: Chunk) -> None:
        arms, rewards = contiguous(chunk["arm"], chunk["reward"])
        times = chunk["time"] if self.tally.half_life else NOTHING
        self.count(self.state, arms, rewards, *contiguous(times, chunk.get("trials", NOTHING)))
        if self.is_auto:
            self.follow(self.beliefs, self.shared, arms, rewards)
        self.survey.take(chunk)

    def figures(self, places: Places | slice = slice(None)) -> Figures:
        arms: Any = Moments(*self.state.reshape(self.k, -1).T)
        for count in arms.count[np.isnan(arms.value)][:1]:
            for step in range(1, int(count) + 1):
                self.tally.step_size(step)  # Raises, and names the step that is out of range.
        blocks, tried = self.survey.blocks, arms.count > 0
        value, centre, variance = arms.value, arms.mean, arms.variance
        n = tried / np.maximum(arms.squares, 1e-300)
        mean = blocks.arms.mean + blocks.origin if self.is_rule or self.tally.half_life else value
        if self.is_auto:
            value, variance, n = self._followed()
            centre = value
        relevel = None if self.is_rule else self._levelled
        value, low, high = _bounded(blocks, self.whole, value, centre, variance, n, relevel, places)
        if self.is_rule:  # Where Q₁ has weight, cover its pull too.
            mass = np.where(tried, arms.mass, 1.0)[places]
            low, high = np.minimum(low, low * mass), np.maximum(high, high * mass)
        return Figures(arms.count[places].astype(np.int64), value, low, high, mean[places])

    def trend_notes(self) -> list[str]:
        return [NOT_LEVELLED if self.is_rule else LEVELLED] * self.whole.is_confounded

    def notes(self) -> list[str]:
        notes = self.survey.notes() + self.trend_notes()
        if self.is_auto:
            verdict = "appear to move" if self.is_moving() else "show no sign of moving"
            notes.append(f"The arms {verdict}.")
        return notes

    def is_moving(self) -> bool:
        """Whether the drift filter has predicted rewards better than averaging has."""
        _, rows, own, plain = read(self.follower.start, self.shared, 0, 1)
        return bool((plain - own) * rows > 2 * own * MOVING_FROM)

    def _levelled(self) -> tuple[Cells, Cells]:
        blocks = self.survey.blocks
        times = self.survey.times[: len(blocks.cells)]
        if blocks.is_spiky:
            blocks, times = blocks.merged(SPIKY_PARTS), times[blocks.starts_of(SPIKY_PARTS)]
        counts = blocks.sums.count
        if self.tally.half_life:
            return levels.levelled(blocks, *levels.fading(counts, times, self.tally.half_life))
        if self.is_auto:  # A stale arm has no fewer rewards, though they are worth less now.
            return levels.levelled(blocks, *levels.recent(counts, 2 / self._beliefs().variance))
        return levels.evenly_levelled(blocks)

    def _beliefs(self) -> Any:
        """An `ArmBelief` whose numbers run over all arms."""
        return side_by_side(self.follower.arm, self.beliefs.reshape(self.k, -1)).belief

    def _followed(self) -> tuple[Cells, Cells, Cells]:
        """The drift filter's values, noises and effective counts."""
        world, rows, *_ = read(self.follower.start, self.shared, 0, 1)
        arms, rules = self._beliefs(), self.follower.drift_filter
        tried = arms.count > 0
        return (
            tried * rules.value(arms, world),
            arms.noise,
            tried / rules.squared_error(arms, world, rows),
        )


def plain_figures(blocks: Blocks) -> tuple[Figures, list[str]]:
    """What an `Estimator` of sample averages gives, from a log's blocks alone; and its notes."""
    arms, whole = blocks.arms, Whole.of(blocks, Units())
    mean = (arms.mean + blocks.origin) * (arms.count > 0)

    def levelled() -> tuple[Cells, Cells]:
        return levels.evenly_levelled(blocks.merged(SPIKY_PARTS) if blocks.is_spiky else blocks)

    bounded = _bounded(blocks, whole, mean, mean, arms.second, arms.count, levelled, slice(None))
    return Figures(arms.count.astype(np.int64), *bounded, mean), [LEVELLED] * whole.is_confounded


def weighted_figures(outline: Outline, alpha: float = ALPHA) -> Figures:
    """From a `weighted` outline."""
    blocks, whole = outline.blocks, Whole(units=outline.units, alpha=alpha)
    arms, plain = blocks.arms, outline.plain
    assert plain is not None
    value = (arms.mean + blocks.origin) * (arms.count > 0)
    bounded = _bounded(blocks, whole, value, value, arms.second, arms.count, None, slice(None))
    return Figures(
        plain.count.astype(np.int64), *bounded, (plain.mean + blocks.origin) * (plain.count > 0)
    )


def _bounded(
    blocks: Blocks,
    whole: Whole,
    value: Cells,
    centre: Cells,
    variance: Cells,
    n: Cells,
    levelled: Callable[[], tuple[Cells, Cells]] | None,
    places: Places | slice,
) -> tuple[Cells, Cells, Cells]:
    """Some arms' values and bounds, from samples that are worth n rewards, allowing for a trend."""
    (moved, is_confounded, units, alpha), tried, other = whole, blocks.arms.count > 0, centre
    if moved and levelled and tried.any():
        other, worth = levelled()
        other = tried * (np.clip(other, 0, 1) if blocks.is_binary else other)
        if is_confounded:
            plain, value, centre, n = centre, other, other, worth
            if blocks.is_spiky:
                other = plain
    n, degrees = n / units.inflation, np.broadcast_to(units.degrees, len(tried))
    centre, variance, n, degrees = (x[places] for x in (centre, variance, n, degrees))
    low, high = interval(centre, variance, n, blocks, places, degrees, moved, alpha)
    # A trend may be too weak to show, and yet set the arms apart. And with spiky rewards,
    # allowing for one has a bias of its own. So the interval holds the other reading too.
    return value[places], np.minimum(low, other[places]), np.maximum(high, other[places])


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
