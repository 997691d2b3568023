"""Upper confidence bounds."""

from dataclasses import field
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from karmed.checks import NOT_NEGATIVE, number
from karmed.estimates import toward
from karmed.policies.base import Columns, Now, Policy
from karmed.schedules import Rate, Schedule, as_schedule, checked_step_size


class Bound(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    width: float  # 1/√count, kept because only one arm's count changes at a step.


class UCB(Policy[Bound]):
    """The arm with the highest Q + c·√(ln t / N), where N is its count. Untried arms go first.

    Auer's UCB1 is c = √2, for rewards in [0, 1]. Sutton and Barto, section 2.7.

    >>> UCB(2)
    UCB(c=2)
    """

    c: float = 2.0
    step_size: Rate | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._check("c", number, NOT_NEGATIVE)
        self._check("step_size", checked_step_size)

    @property
    def alpha(self) -> Schedule:
        return as_schedule(self.step_size)

    @property
    def untried(self) -> Bound:
        return Bound(0.0, 0.0, inf)

    def derived(self, stored: Columns) -> Columns:
        with np.errstate(divide="ignore"):
            return {"width": 1.0 / np.sqrt(stored["count"])}

    def priority(self, arm: Bound, now: Now, draw: int) -> float:
        bound = arm.value + self.c * sqrt(log(now.t)) * arm.width
        return inf if arm.width == inf else bound

    def learn(self, arm: Bound, now: Now, reward: float, probability: float) -> Bound:
        n = arm.count + 1.0
        return Bound(toward(arm.value, reward, self.alpha.at(n)), n, 1.0 / sqrt(n))
