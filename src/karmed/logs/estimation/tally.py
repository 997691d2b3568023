"""The compiled passes over a log's rows that estimate each arm's value."""

from math import exp, log
from typing import Any, NamedTuple

from karmed.compiler.primitives import Cells, Fixed, larger, pack, read, write
from karmed.compiler.spec import Spec
from karmed.estimators.beliefs import UNTRIED, ArmBelief, SharedBelief
from karmed.estimators.drift import DriftFilter
from karmed.estimators.schedules import Schedule
from karmed.estimators.update import toward


class Moments(NamedTuple):
    """An arm's estimate, and the same weights' mean and variance with Q₁ left out."""

    value: float = 0.0
    count: float = 0.0  # type: ignore[assignment]
    mass: float = 0.0  # The weight of all rewards: with a half-life, as a fading count.
    mean: float = 0.0
    variance: float = 0.0
    squares: float = 0.0  # The sum of the squared weights: one over the effective count.
    time: float = 0.0


class Tally(Spec):
    """Estimates by a step size or, if `half_life` is above 0, by the age of rewards."""

    step_size: Schedule
    half_life: float
    has_trials: bool

    @property
    def like(self) -> Moments:
        return Moments()

    @property
    def counts(self) -> bool:
        """Whether each reward's weight follows from a running count."""
        return self.has_trials or self.half_life > 0

    def run(self, state: Cells, arms: Any, rewards: Cells, times: Cells, trials: Cells) -> None:
        for row in range(len(arms)):
            at, reward = arms[row] * len(self.like), rewards[row]
            arm, time = read(self.like, state, at, 1), times[row] if self.half_life > 0 else 0.0
            n = trials[row] if self.has_trials else 1.0
            if n == 0:
                continue
            if self.counts:
                age = larger(time - arm.time, 0.0) / self.half_life if self.half_life > 0 else 0.0
                mass = arm.mass * exp(-log(2.0) * age) + n
                alpha = share = n / mass
            else:
                alpha = self.step_size.at(arm.count + 1.0)
                mass = toward(arm.mass, 1.0, alpha)
                share = alpha / mass
            mean = toward(arm.mean, reward, share)
            within = reward * (1.0 - reward) if self.has_trials else 0.0
            moments = Moments(
                toward(arm.value, reward, alpha),
                arm.count + n,
                mass,
                mean,
                (1.0 - share) * (arm.variance + share * (reward - arm.mean) ** 2) + share * within,
                (1.0 - share) ** 2 * arm.squares + share * share / n,
                time,
            )
            write(self.like, moments, state, at, 1)


class Followed(NamedTuple):
    belief: ArmBelief = UNTRIED
    average: float = 0.0


class Contest(NamedTuple):
    """`Auto`'s shared state, and the squared errors of its predictions and of sample averages."""

    world: SharedBelief
    rows: float = 0.0
    own_errors: float = 0.0
    average_errors: float = 0.0


class Follower(Spec):
    """Estimates by `Auto`'s drift filter."""

    drift_filter: DriftFilter

    @property
    def arm(self) -> Followed:
        return Followed()

    @property
    def start(self) -> Contest:
        return Contest(self.drift_filter.start)

    @property
    def width(self) -> Fixed:
        return Fixed(len(pack(self.arm)))

    def run(self, state: Cells, shared: Cells, arms: Any, rewards: Cells) -> None:
        world, t, own, plain = read(self.start, shared, 0, 1)
        for row in range(len(arms)):
            at, reward, t = arms[row] * self.width, rewards[row], t + 1.0
            belief, average = read(self.arm, state, at, 1)
            if belief.count:
                own += (reward - self.drift_filter.value(belief, world)) ** 2
                plain += (reward - average) ** 2
            world = self.drift_filter.observe(belief, world, t, reward)
            average = toward(average, reward, 1.0 / world.latest.count)
            write(self.arm, Followed(world.latest, average), state, at, 1)
        write(self.start, Contest(world, t, own, plain), shared, 0, 1)
