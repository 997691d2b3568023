"""Explore, then commit."""

from typing import NamedTuple

from karmed.checks import whole
from karmed.compiler.primitives import where
from karmed.estimators.update import averaged
from karmed.policies.base import Now, Policy

BEYOND_ANY_VALUE = 1e200


class Tested(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    verdict: float  # The value when the test ended.


class ExploreFirst(Policy[Tested]):
    """Every arm in turn until each has had `pulls` rewards, then for good the one that did best.

    This is an A/B test of fixed size. Lattimore and Szepesvári, "Bandit Algorithms" (2020),
    chapter 6.

    >>> ExploreFirst(100)
    ExploreFirst(pulls=100)
    """

    pulls: int

    local = True

    def __post_init__(self) -> None:
        self._check("pulls", whole, 1, 10**15)

    @property
    def untried(self) -> Tested:
        return Tested(0.0, 0.0, 0.0)

    def priority(self, arm: Tested, now: Now, draw: int) -> float:
        owed = self.pulls - arm.count
        return where(owed > 0, owed * BEYOND_ANY_VALUE, arm.verdict)

    def learn(self, arm: Tested, now: Now, reward: float, probability: float) -> Tested:
        value, count = averaged(arm.value, arm.count, reward)
        return Tested(value, count, value if count <= self.pulls else arm.verdict)
