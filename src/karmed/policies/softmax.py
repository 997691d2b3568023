"""Boltzmann exploration."""

from karmed.checks import POSITIVE
from karmed.compiler.primitives import larger
from karmed.estimators.schedules import Rate, Schedule, as_schedule, checked_rate
from karmed.estimators.update import Estimate
from karmed.policies.base import Now
from karmed.policies.step_sizes import ActionValuePolicy


class Softmax(ActionValuePolicy):
    """Each arm with probability in proportion to exp(Q / temperature).

    `temperature` is a positive number, in the units of the reward, or a schedule over t.
    Sutton and Barto, 1st edition, section 2.3.

    >>> Softmax(0.2)
    Softmax(temperature=0.2)
    """

    temperature: Rate

    softmax = True

    def __post_init__(self) -> None:
        self._check("temperature", checked_rate, POSITIVE)
        super().__post_init__()

    @property
    def temperatures(self) -> Schedule:
        return as_schedule(self.temperature, "temperature", POSITIVE)

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        return arm.value * (1.0 / larger(1e-200, self.temperatures.at(now.t)))
