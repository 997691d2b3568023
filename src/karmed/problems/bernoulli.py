"""Clicks."""

from collections.abc import Sequence

from karmed.checks import UNIT
from karmed.problems.base import Listed
from karmed.random import uniform


class Bernoulli(Listed):
    """A reward of 1 with probability q*, and otherwise 0.

    Every run draws its own true values q* from U[0, 1], unless `means` fixes them.

    >>> Bernoulli(means=[0.1, 0.2])
    Bernoulli(k=2, means=[0.1, 0.2])
    """

    means: Sequence[float] | None = None

    rewards = UNIT

    def __post_init__(self) -> None:
        self._check_arms(self.means, UNIT)

    def start(self, arm: int, draw: int) -> float:
        return self.fixed[arm] if len(self.fixed) else uniform(draw)

    def pay(self, arm: int, value: float, draw: int) -> float:
        return 1.0 if uniform(draw) < value else 0.0
