"""Indexed minimum empirical divergence."""

from math import inf
from typing import NamedTuple

from karmed.checks import UNIT
from karmed.compiler.elementary import ATANH_SERIES, positive_log
from karmed.compiler.primitives import larger, where
from karmed.policies.base import Now, Policy

TINY = 1e-300


class Sample(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    offset: float  # ln N − N·H(Q), the part of the index that the best arm has no say in.
    log_count: float


class Best(NamedTuple):
    """Q*, and the logarithms of it and of 1 − Q*."""

    value: float
    log_value: float
    log_rest: float


class IMED(Policy[Sample]):
    """The arm with the lowest N·kl(Q, Q*) + ln N, where Q* is the highest estimate.

    kl is the divergence between two coins, and rewards lie in [0, 1]. Untried arms go first.
    Honda and Takemura, "Non-asymptotic analysis of a new bandit algorithm for semi-bounded
    rewards" (2015).

    >>> IMED()
    IMED()
    """

    untried_first = True
    rewards = UNIT
    unsurveyed = Best(0.0, 0.0, 0.0)

    def summary(self, value: float, count: float) -> Sample:
        entropy = -value * _log(value) - (1.0 - value) * _log(1.0 - value)
        log_count = _log(count)
        return Sample(value, count, log_count - count * entropy, log_count)

    def survey(self, arm: Sample, now: Now) -> Best:
        best = now.survey
        return Best(larger(arm.value, best.value), best.log_value, best.log_rest)

    def conclude(self, now: Now) -> tuple[Best, bool]:
        best = now.survey.value
        return Best(best, _log(best), _log(1.0 - best)), False

    def priority(self, arm: Sample, now: Now, draw: int) -> float:
        best = now.survey
        cross_entropy = -arm.value * best.log_value - (1.0 - arm.value) * best.log_rest
        index = where(arm.value < best.value, arm.offset + arm.count * cross_entropy, arm.log_count)
        return where(arm.count > 0, -index, inf)


def _log(x: float) -> float:
    """It is finite at 0, so that 0·ln 0 is 0."""
    return positive_log(x + TINY, ATANH_SERIES)
