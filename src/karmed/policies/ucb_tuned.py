"""Upper confidence bounds that use each arm's variance."""

from math import inf, log, sqrt
from typing import NamedTuple

from karmed.checks import UNIT
from karmed.compiler.primitives import smaller
from karmed.estimators.update import averaged, toward
from karmed.policies.base import Now, Policy


class Spread(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    variance: float
    width: float  # 1/√count


class UCBTuned(Policy[Spread]):
    """The arm with the highest Q + √(ln t / N · min(¼, V + √(2 ln t / N))).

    V is the variance of the arm's rewards, which lie in [0, 1]. Untried arms go first. Auer,
    Cesa-Bianchi and Fischer, "Finite-time analysis of the multiarmed bandit problem" (2002).

    >>> UCBTuned()
    UCBTuned()
    """

    untried_first = True
    rewards = UNIT

    @property
    def untried(self) -> Spread:
        return Spread(0.0, 0.0, 0.0, inf)

    def priority(self, arm: Spread, now: Now, draw: int) -> float:
        log_t = log(now.t)
        variance = smaller(arm.variance + sqrt(2.0 * log_t) * arm.width, 0.25)
        return inf if arm.width == inf else arm.value + sqrt(log_t * variance) * arm.width

    def learn(self, arm: Spread, now: Now, reward: float, probability: float) -> Spread:
        value, n = averaged(arm.value, arm.count, reward)
        variance = toward(arm.variance, (reward - arm.value) * (reward - value), 1.0 / n)
        return Spread(value, n, variance, 1.0 / sqrt(n))
