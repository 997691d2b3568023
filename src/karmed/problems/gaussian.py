"""The testbed."""

from collections.abc import Sequence

from karmed.checks import FINITE, NOT_NEGATIVE, InputError, number
from karmed.problems.base import Listed
from karmed.random import normal


class Gaussian(Listed):
    """Rewards from N(q*, noise²). The defaults are Sutton and Barto's 10-armed testbed.

    Every run draws its own true values q* from N(mean, spread²), unless `means` fixes them.
    After every step each moves by N(0, drift²).

    >>> Gaussian(spread=0, drift=0.01)
    Gaussian(k=10, spread=0, drift=0.01)
    """

    mean: float = 0.0
    spread: float = 1.0
    noise: float = 1.0
    drift: float = 0.0
    means: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check_arms(self.means, FINITE)
        self._check("mean", number)
        for name in ("spread", "noise", "drift"):
            self._check(name, number, NOT_NEGATIVE)
        if self.means and (self.mean, self.spread) != (0, 1):
            raise InputError("means fixes the true values; leave mean and spread out")

    @property
    def moves(self) -> bool:
        return self.drift > 0

    def start(self, arm: int, draw: int) -> float:
        return self.fixed[arm] if len(self.fixed) else self.mean + self.spread * normal(draw)

    def pay(self, arm: int, value: float, draw: int) -> float:
        return value + self.noise * normal(draw)

    def move(self, arm: int, value: float, draw: int) -> float:
        return value + self.drift * normal(draw)
