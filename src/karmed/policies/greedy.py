"""Greedy and ε-greedy choice."""

from dataclasses import field

from karmed.checks import UNIT
from karmed.estimators.schedules import Rate, Schedule, as_schedule, checked_rate
from karmed.estimators.update import Estimate
from karmed.policies.base import Now
from karmed.policies.step_sizes import ActionValuePolicy


class EpsilonGreedy(ActionValuePolicy):
    """With probability `epsilon` any of the k arms, uniformly; otherwise one with the highest Q.

    `epsilon` is a number in [0, 1] or a schedule over t. Q starts at `initial` and moves by
    `step_size`, which is the sample average if left out. Sutton and Barto, section 2.2.

    >>> EpsilonGreedy(0.1, step_size=0.5)
    EpsilonGreedy(epsilon=0.1, step_size=0.5)
    """

    epsilon: Rate = 0.1

    local = True

    def __post_init__(self) -> None:
        self._check("epsilon", checked_rate, UNIT)
        super().__post_init__()

    @property
    def epsilons(self) -> Schedule:
        return as_schedule(self.epsilon, "epsilon", UNIT)

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        return arm.value

    def exploration(self, now: Now) -> float:
        return self.epsilons.at(now.t)


class Greedy(EpsilonGreedy):
    """An arm with the highest Q: ε-greedy with ε = 0.

    A high `initial` value makes it try every arm. Sutton and Barto, sections 2.2 and 2.6.

    >>> Greedy(step_size=0.1, initial=5)
    Greedy(step_size=0.1, initial=5)
    """

    epsilon: Rate = field(default=0.0, init=False)
