"""Thompson sampling for normal rewards."""

from math import sqrt
from typing import NamedTuple

from karmed.checks import Interval, number
from karmed.policies.base import Now
from karmed.policies.discounted import Discounted
from karmed.random.distributions import normal_below, smooth_normal

SCALE = Interval(1e-50, 1e50, "a positive number (1e-50 to 1e50)")


class Belief(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    centre: float
    spread: float


class GaussianThompson(Discounted[Belief]):
    """The arm with the highest draw from the posterior of its mean.

    Rewards are taken to be normal with standard deviation `noise`, and true values to come from
    N(prior_mean, prior_spread²). The posterior's precision is 1/prior_spread² + N/noise².
    Russo and others, "A tutorial on Thompson sampling" (2018).

    >>> GaussianThompson(noise=2)
    GaussianThompson(noise=2)
    """

    noise: float = 1.0
    prior_mean: float = 0.0
    prior_spread: float = 1.0

    random = True

    def __post_init__(self) -> None:
        self._check("noise", number, SCALE)
        self._check("prior_mean", number)
        self._check("prior_spread", number, SCALE)
        super().__post_init__()

    @property
    def prior_count(self) -> float:
        """How many rewards the prior is worth."""
        return (self.noise / self.prior_spread) ** 2

    def summary(self, value: float, count: float) -> Belief:
        each = 1.0 / (self.prior_count + count)
        centre = self.prior_mean * (self.prior_count * each) + value * (count * each)
        return Belief(value, count, centre, self.noise * sqrt(each))

    def priority(self, arm: Belief, now: Now, draw: int) -> float:
        return arm.centre + arm.spread * smooth_normal(draw)

    def below(self, arm: Belief, now: Now, x: float) -> float:
        return normal_below((x - arm.centre) / arm.spread)
