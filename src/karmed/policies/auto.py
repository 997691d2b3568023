"""A policy with nothing to tune."""

from dataclasses import field
from math import inf, log, nan, sqrt
from typing import ClassVar, NamedTuple

from karmed.checks import UNIT, number
from karmed.compiler.primitives import larger, smaller, where, wrap
from karmed.compiler.spec import Spec
from karmed.estimators.beliefs import APART, COMMON_DRIFTS, UNTRIED, ArmBelief, SharedBelief
from karmed.estimators.drift import TINY, DriftFilter
from karmed.policies.base import Now, Policy
from karmed.random import uniform

FLOOR = 0.02
STRETCH = 0.75
LONG_RUN = 7.0
MOST_UNPAID = 0.2
"""The most of all pulls that go to arms whose rewards have all been alike."""


class AutoConstants(Spec):
    """The constants of the choice, which `benchmarks/tune_auto.py` searches for."""

    bonus_scale: float = 0.31
    """The bonus, in standard errors, over ln(1 + horizon·variance)."""
    long_run_bonus: float = 1.0
    """What is added to that once the log passes 7: a long run can afford to try an arm again."""
    least_horizon: float = 1000.0
    """On still arms the horizon is t and this many steps."""
    staleness_weight: float = 1.4
    """The weight of the variance that an arm has gained since it was last played."""
    prior_variance: float = 0.3
    """The variance of the prior that values are shrunk toward, over that of the arms' values."""
    ceiling_weight: float = 0.6
    """How hard a bonus is squeezed as it nears the highest reward."""
    jitter: float = 0.2
    """The scale of a priority's jitter, in standard errors of the arm's value."""
    trial_rate: float = 5.2
    """By step t, 10 and this times √t arms may have been tried."""
    unpaid_pulls: float = 4.5
    """The pulls that an arm whose rewards are all alike gets, over (skewness² − 1)·ln t."""


class AutoShared(NamedTuple):
    """The drift filter's shared state, and what follows from it for every arm's priority."""

    world: SharedBelief
    mean: float  # Of the arms' values.
    trust: float  # In that mean, as a prior.
    highest: float
    ceiling: float
    horizon: float
    least_pulls: float  # For an arm whose rewards have all been alike.
    opening: float  # The centre of an untried arm's priority.
    width: float  # The standard deviation of a reward from an unknown arm.


class Auto(Policy[ArmBelief]):
    """Finds its own step size, noise and amount of exploring, for still or moving arms.

    It is told nothing of the horizon, or of the kind or scale of the rewards. An arm's priority
    is its estimate, plus a bonus for its uncertainty, plus noise that spreads decisions
    made between rewards. It explores uniformly with probability `epsilon` + 0.02/√t: raise
    `epsilon` to make its log better for evaluating other policies. docs/auto.md has the method.

    >>> Auto()
    Auto()
    """

    epsilon: float = field(default=0.0, kw_only=True)

    random = True
    revision = 2
    drift_filter: ClassVar[DriftFilter] = DriftFilter()
    constants: ClassVar[AutoConstants] = AutoConstants()

    def __post_init__(self) -> None:
        self._check("epsilon", number, UNIT)

    @property
    def untried(self) -> ArmBelief:
        return UNTRIED

    @property
    def shared(self) -> AutoShared:
        return AutoShared(self.drift_filter.start, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0)

    def observe(self, arm: ArmBelief, now: Now, reward: float) -> AutoShared:
        tune, t = self.constants, now.t
        world = self.drift_filter.observe(arm, now.shared.world, t, reward)
        mean, trust = world.total / world.tried, larger(world.tried - 3.0, 0.0) / world.tried
        width = sqrt(where(world.pooled > 0, world.pooled + world.spread, 1.0))

        # Knowledge is worth having for as long as there is to go, or as it will stay true.
        reach = t + tune.least_horizon
        horizon = reach / (1.0 + reach * world.drift)

        highest = larger(now.shared.highest, reward - world.origin)
        ceiling = highest + width * (1.0 / t + world.drift * horizon)

        # Untried arms are let in at a pace that leaves time to profit from the best.
        is_due = world.tried < 10.0 + tune.trial_rate * sqrt(t)
        opening = where(is_due, world.level + 1.5 * width, mean - 9.0 * width)

        # Where rewards are rare and large, an arm that has never paid is of unknown size.
        rarity = where(is_due & (world.third > 0), larger(world.rarity - 1.0, 0.0), 0.0)
        least_pulls = smaller(tune.unpaid_pulls * rarity * log(t), MOST_UNPAID * t / now.k)
        return AutoShared(
            world, mean, trust, highest, ceiling, horizon, least_pulls, opening, width
        )

    def current_value(self, arm: ArmBelief, now: Now) -> float:
        return self.drift_filter.value(arm, now.shared.world)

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
        noise = self.drift_filter.noise(arm, world)

        # Shrink toward the mean of the arms, as James and Stein do, if there are enough of them.
        prior = tune.prior_variance * world.spread + noise * arm.variance
        kept = prior / (prior + view.trust * noise * arm.variance)
        value = view.mean + kept * (self.current_value(arm, now) - world.origin - view.mean)
        staleness = self.drift_filter.staleness(arm, world, now.t)
        variance = kept * arm.variance + tune.staleness_weight * staleness

        stakes, skew = log(1.0 + view.horizon * variance), larger(world.third, 0.0)
        errors = tune.bonus_scale * stakes + tune.long_run_bonus * larger(stakes - LONG_RUN, 0.0)
        bonus = _score_bound(errors, variance, noise, skew)
        jitter = tune.jitter * sqrt(variance * (noise + skew * bonus))
        if now.waiting:  # What the awaited rewards will settle is drawn, as Thompson would draw it.
            left = 1.0 / (1.0 + now.waiting * variance)
            # It is as if the arm had had one more rare, large reward, since it may have had none.
            drawn = variance * (noise + skew * skew * variance)
            jitter = sqrt(left * jitter * jitter + (1.0 - left) * drawn)
            bonus *= left

        # No arm is likely to average more than the highest reward yet seen.
        room = larger(view.ceiling - value, TINY)
        squeeze = room / (room + tune.ceiling_weight * bonus)
        is_unknown = (arm.has_varied == 0) & (arm.count <= view.least_pulls)
        centre = where(is_unknown, view.opening, value + squeeze * bonus)
        return centre, where(is_unknown, 1.5 * view.width, squeeze * jitter)

    def explain(self, arm: ArmBelief, now: Now) -> dict[str, float]:
        world = now.shared.world
        variance = self.drift_filter.variance(arm, world, now.t)
        noise = self.drift_filter.noise(arm, world) if world.pooled > 0 else nan
        value, down, up = self.current_value(arm, now), inf, inf
        if arm.count and world.pooled > 0:  # The skew is pooled, so it may widen but not narrow.
            error = self.drift_filter.squared_error(arm, world, now.t)
            down, up = (
                _score_bound(1.96, error, noise, max(side * world.third, 0.0)) for side in (-1, 1)
            )
        return {
            "low": value - down,
            "high": value + up,
            "step_size": variance / (1.0 + variance) if arm.count else 1.0,
            "noise": sqrt(noise),
            "drift": sqrt(noise * world.drift),
            "common_drift": sqrt(noise) * float(world.weights[APART:] @ COMMON_DRIFTS**0.5),
            "jumps": world.jumps,
        }


def _score_bound(z: float, variance: float, noise: float, skew: float) -> float:
    """How far above its estimate a true value may lie, within z of its own standard errors.

    The noise grows by `skew` for each unit that the true value is higher. For clicks this is
    nearly Wilson's bound, which gives an arm that has had few of them its due.
    """
    reach = z * z * variance
    lean = 0.5 * skew * reach
    return lean + sqrt(noise * reach + lean * lean)
