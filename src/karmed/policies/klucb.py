"""Upper confidence bounds by Kullback-Leibler divergence."""

from math import expm1, inf, log, sqrt
from typing import NamedTuple

from karmed.checks import UNIT
from karmed.compiler.elementary import ATANH_SERIES, positive_log
from karmed.compiler.primitives import larger, smaller, where
from karmed.policies.base import Now
from karmed.policies.discounted import Discounted

TINY = 1e-300


class Divergence(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    entropy: float  # Of a coin that has this value.


class KLUCB(Discounted[Divergence]):
    """The arm with the largest q such that N·kl(Q, q) ≤ ln t.

    kl is the divergence between two coins, and rewards lie in [0, 1]. Untried arms go first.
    Garivier and Cappé, "The KL-UCB algorithm for bounded stochastic bandits and beyond" (2011).

    >>> KLUCB(discount=0.999)
    KLUCB(discount=0.999)
    """

    untried_first = True
    rewards = UNIT

    def summary(self, value: float, count: float) -> Divergence:
        rest = 1.0 - value
        return Divergence(value, count, -value * log(value + TINY) - rest * log(rest + TINY))

    def priority(self, arm: Divergence, now: Now, draw: int) -> float:
        limit = self.log_t(now) / (arm.count + TINY)
        return where(arm.count > 0, upper_bound(arm.value, arm.entropy, limit), inf)


def upper_bound(p: float, entropy: float, limit: float) -> float:
    """The largest q with kl(p, q) ≤ limit, to within 1e-6.

    It starts from the least of three bounds on q, and takes two of Halley's steps in
    y = −ln(1 − q), where the divergence is nearly straight.
    """
    limit, rest = smaller(limit, 40.0), larger(1.0 - p, TINY)
    reach = smaller(limit + sqrt(limit * (limit + 2.0 * p)), sqrt(2.0 * limit * rest))
    y = smaller((entropy + limit) / rest, -_log(larger(rest - reach, 1e-18)))
    y = _halley(p, entropy + limit, _halley(p, entropy + limit, y))
    return larger(-expm1(-y), p)


def _halley(p: float, target: float, y: float) -> float:
    q = larger(-expm1(-y), TINY)
    excess, gap = (1.0 - p) * y - p * _log(q) - target, q - p
    stride = excess * q * gap / larger(gap * gap - 0.5 * excess * p * (1.0 - q), TINY)
    return y - where(gap > 1e-9, stride, 0.0)


def _log(x: float) -> float:
    return positive_log(x, ATANH_SERIES)
