"""A policy with nothing to tune."""

from dataclasses import field
from math import log, sqrt
from typing import ClassVar, NamedTuple

from karmed.checks import UNIT, number
from karmed.compiler.primitives import larger, smaller, where, wrap
from karmed.compiler.spec import Spec
from karmed.estimators.drift import TINY, UNTRIED, ArmBelief, DriftFilter, SharedBelief
from karmed.policies.base import Now, Policy
from karmed.random import uniform

FLOOR = 0.03
STRETCH = 0.75


class AutoConstants(Spec):
    """The constants of the choice, which `benchmarks/tune_auto.py` searches for."""

    bonus_scale: float = 0.7
    """The bonus, in standard errors, is the root of this times ln(1 + horizon·variance)."""
    long_run_bonus: float = 3.0
    """What is added to `bonus_scale` once that log passes 5: a long run cannot afford a mistake."""
    horizon_ratio: float = 0.28
    """On still arms the horizon is this times (t + `head_start`)."""
    head_start: float = 140.0
    drift_shortening: float = 0.13
    """How much the root of the drift shortens the horizon."""
    skew_weight: float = 0.47
    """The weight of the bonus for rewards that are rare and large."""
    prior_scale: float = 0.52
    """The prior's variance, over the variance of the arms' values."""
    jitter: float = 0.24
    """The scale of a priority's jitter, in standard errors of the arm's value."""
    staleness_weight: float = 1.4
    """The weight of the variance that an arm has gained since it was last played."""
    jump_shortening: float = 1.5
    """How much each jump shortens the horizon."""
    squeeze_weight: float = 0.54
    """How hard a bonus is squeezed as it nears the ceiling."""
    headroom: float = 2.1
    """How far the ceiling lies above the highest reward, at first and when arms drift."""
    trial_rate: float = 5.2
    """By step t, 10 and this times √t arms may have been tried."""


class AutoShared(NamedTuple):
    """The drift filter's shared state, and what follows from it for every arm's priority."""

    world: SharedBelief
    mean: float  # Of the arms' values.
    trust: float  # In that mean, as a prior.
    highest: float
    ceiling: float
    horizon: float
    opening: float  # The centre of an untried arm's priority.
    width: float  # The standard deviation of a reward from an unknown arm.


class Auto(Policy[ArmBelief]):
    """Finds its own step size, noise and amount of exploring, for still or moving arms.

    It is told nothing of the horizon, or of the kind or scale of the rewards. An arm's priority
    is its estimate, plus a bonus for its uncertainty, plus a little noise that spreads decisions
    made between rewards. It explores uniformly with probability `epsilon` + 0.03/√t: raise
    `epsilon` to make its log better for evaluating other policies. docs/auto.md has the method.

    >>> Auto()
    Auto()
    """

    epsilon: float = field(default=0.0, kw_only=True)

    random = True
    drift_filter: ClassVar[DriftFilter] = DriftFilter()
    constants: ClassVar[AutoConstants] = AutoConstants()

    def __post_init__(self) -> None:
        self._check("epsilon", number, UNIT)

    @property
    def untried(self) -> ArmBelief:
        return UNTRIED

    @property
    def shared(self) -> AutoShared:
        return AutoShared(self.drift_filter.start, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0)

    def observe(self, arm: ArmBelief, now: Now, reward: float) -> AutoShared:
        tune, t = self.constants, now.t
        world = self.drift_filter.observe(arm, now.shared.world, t, reward)
        mean, trust = world.total / world.tried, larger(world.tried - 3.0, 0.0) / world.tried
        width = sqrt(where(world.pooled > 0, world.pooled + world.spread, 1.0))

        # Knowledge is worth having for as long as there is to go, or as it will stay true.
        reach = (
            tune.horizon_ratio * (t + tune.head_start) / (1.0 + tune.jump_shortening * world.jumps)
        )
        horizon = reach / (1.0 + reach * tune.drift_shortening * sqrt(world.drift))

        highest = larger(now.shared.highest, reward - world.origin)
        ceiling = highest + width * tune.headroom * (1.0 / t + world.drift * horizon)

        # Untried arms are let in at a pace that leaves time to profit from the best.
        is_due = world.tried < 10.0 + tune.trial_rate * sqrt(t)
        opening = where(is_due, world.level + 1.5 * width, mean - 9.0 * width)
        return AutoShared(world, mean, trust, highest, ceiling, horizon, opening, width)

    def learn(self, arm: ArmBelief, now: Now, reward: float, probability: float) -> ArmBelief:
        return now.shared.world.latest  # type: ignore[no-any-return]

    def exploration(self, now: Now) -> float:
        return smaller(self.epsilon + FLOOR / sqrt(now.t), 1.0)

    def priority(self, arm: ArmBelief, now: Now, draw: int) -> float:
        """The jitter is a triangular number, with its tails stretched to four times its scale."""
        centre, scale = self.outlook(arm, now)
        triangular = uniform(draw) - uniform(wrap(draw << 32))
        return centre + scale * triangular / (1.0 - STRETCH * abs(triangular))

    def below(self, arm: ArmBelief, now: Now, x: float) -> float:
        centre, scale = self.outlook(arm, now)
        distance = abs(x - centre)
        tail = 0.5 * max(1.0 - distance / (scale + STRETCH * distance), 0.0) ** 2
        return tail if x < centre else 1.0 - tail

    def outlook(self, arm: ArmBelief, now: Now) -> tuple[float, float]:
        """The centre and scale of an arm's priority, measured from the first reward."""
        view, world, tune = now.shared, now.shared.world, self.constants
        noise, staleness = (
            self.drift_filter.noise(arm, world),
            self.drift_filter.staleness(arm, world, now.t),
        )

        # Shrink toward the mean of the arms, as James and Stein do, if there are enough of them.
        prior = tune.prior_scale * world.spread + noise * arm.variance
        kept = prior / (prior + view.trust * noise * arm.variance)
        value = view.mean + kept * (arm.value - world.origin - view.mean)
        variance = kept * arm.variance + tune.staleness_weight * staleness

        stakes, error = log(1.0 + view.horizon * variance), sqrt(noise * variance)
        depth = tune.bonus_scale * stakes + tune.long_run_bonus * larger(stakes - 5.0, 0.0)
        bonus = error * sqrt(depth) + tune.skew_weight * larger(world.third, 0.0) * depth * variance

        # No arm is likely to average more than the highest reward yet seen.
        room = larger(view.ceiling - value, TINY)
        squeeze = room / (room + tune.squeeze_weight * bonus)
        centre = where(arm.count == 0, view.opening, value + squeeze * bonus)
        return centre, where(arm.count == 0, 1.5 * view.width, squeeze * tune.jitter * error)

    def explain(self, arm: ArmBelief, now: Now) -> dict[str, float]:
        world = now.shared.world
        variance = arm.variance + self.drift_filter.staleness(arm, world, now.t)
        noise = self.drift_filter.noise(arm, world) if world.pooled > 0 else float("nan")
        margin = 1.96 * sqrt(noise * variance) if arm.count and world.pooled > 0 else float("inf")
        return {
            "low": arm.value - margin,
            "high": arm.value + margin,
            "step_size": variance / (1.0 + variance) if arm.count else 1.0,
            "noise": sqrt(noise),
            "drift": sqrt(noise * world.drift),
            "jumps": world.jumps,
        }
