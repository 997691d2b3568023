"""A policy for finding the best arm soon, and not for earning while it looks."""

from math import inf
from typing import NamedTuple

from karmed.compiler.primitives import larger, smaller, where
from karmed.estimators.update import averaged, toward
from karmed.policies.base import Now, Policy

FLOOR = 0.02
LEVEL_STEP = 0.002
PATIENCE = 100
"""A leader that has had none of this many rewards has been removed, or is not on offer."""


class Contender(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    edge: float  # The mean of its rewards less the level at the time.


class Race(NamedTuple):
    """The leader as of reward number `stamp`, and what all rewards have in common."""

    edge: float = 0.0
    count: float = 0.0  # type: ignore[assignment]
    stamp: float = 0.0
    level: float = 0.0
    next_level: float = 0.0
    noise: float = 0.0
    errors: float = 0.0  # How many the noise rests on.


class TopTwo(Policy[Contender]):
    """Shares its choices between the leader and the arms that could still overtake it.

    An arm that is z standard errors behind the leader has the weight exp(−z²/2), so the evidence
    against all of them grows at one pace. The leader's is the root of the sum of their squares:
    half of the choices against one close rival, and a quarter against nine. That is what `compare`
    needs to name a winner soonest. Rewards may have any scale, and are measured from their recent
    level, so that a trend hides no arm. One choice in fifty is uniform.
    After Russo, "Simple Bayesian algorithms for best arm identification" (2016).

    >>> TopTwo()
    TopTwo()
    """

    softmax = True
    top_two = True

    @property
    def untried(self) -> Contender:
        return Contender(0.0, 0.0, 0.0)

    @property
    def shared(self) -> Race:
        return Race()

    def observe(self, arm: Contender, now: Now, reward: float) -> Race:
        race = now.shared
        level = where(now.t == 1, reward, race.next_level)
        edge, count = averaged(arm.edge, arm.count, reward - level)
        errors = race.errors + (arm.count > 0)
        square = (reward - level - arm.edge) * (reward - level - edge)
        noise = where(
            arm.count > 0, toward(race.noise, square, 1.0 / larger(errors, 1.0)), race.noise
        )
        next_level = toward(level, reward - edge, larger(1.0 / now.t, LEVEL_STEP))
        is_leader = (arm.edge == race.edge) & (arm.count == race.count)
        leads = is_leader | (edge >= race.edge) | (now.t - race.stamp > PATIENCE)
        edge, count = where(leads, edge, race.edge), where(leads, count, race.count)
        return Race(edge, count, where(leads, now.t, race.stamp), level, next_level, noise, errors)

    def learn(self, arm: Contender, now: Now, reward: float, probability: float) -> Contender:
        value, count = averaged(arm.value, arm.count, reward)
        return Contender(
            value, count, averaged(arm.edge, arm.count, reward - now.shared.level).value
        )

    def priority(self, arm: Contender, now: Now, draw: int) -> float:
        race, gap = now.shared, arm.edge - now.shared.edge
        variance = race.noise * (1.0 / larger(arm.count, 1.0) + 1.0 / larger(race.count, 1.0))
        score = smaller(larger(0.5 * gap * abs(gap) / larger(variance, 1e-300), -1e6), 1e6)
        return where(arm.count > 0, where(variance > 0, score, 0.0), inf)

    def exploration(self, now: Now) -> float:
        return FLOOR
