"""Exponential weights, for rewards that may be chosen by an adversary."""

from typing import NamedTuple

import numpy as np

from karmed.checks import FRACTION, UNIT, number
from karmed.estimators.update import averaged
from karmed.policies.base import Columns, Now, Policy


class Weighted(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    log_weight: float


class Exp3(Policy[Weighted]):
    """Each arm with probability (1 − γ)·w/Σw + γ/k, where a reward multiplies w by exp(γR/pk).

    γ is `gamma`, p is the probability with which the arm was chosen, and rewards lie in [0, 1].
    Auer, Cesa-Bianchi, Freund and Schapire, "The nonstochastic multiarmed bandit problem" (2002).

    >>> Exp3(0.1)
    Exp3(gamma=0.1)
    """

    gamma: float

    softmax = True
    needs_probability = True
    rewards = UNIT

    def __post_init__(self) -> None:
        self._check("gamma", number, FRACTION)

    @property
    def untried(self) -> Weighted:
        return Weighted(0.0, 0.0, 0.0)

    def newcomer(self, others: Columns) -> Weighted:
        """Weights only grow, so a new arm starts at their mean, or it could never catch up."""
        logs = others["log_weight"]
        return Weighted(0.0, 0.0, float(np.logaddexp.reduce(logs) - np.log(len(logs))))

    def priority(self, arm: Weighted, now: Now, draw: int) -> float:
        return arm.log_weight

    def exploration(self, now: Now) -> float:
        return self.gamma

    def learn(self, arm: Weighted, now: Now, reward: float, probability: float) -> Weighted:
        value, count = averaged(arm.value, arm.count, reward)
        return Weighted(value, count, arm.log_weight + self.gamma * reward / (probability * now.k))
