"""The gradient bandit."""

from typing import NamedTuple

from karmed.checks import POSITIVE, InputError, number, shown
from karmed.estimators.update import averaged, toward
from karmed.policies.base import Now, Policy


class Preferred(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    preference: float


class Baseline(NamedTuple):
    mean: float
    push: float  # α(R − R̄) for the latest reward.


class Gradient(Policy[Preferred]):
    """A softmax π over preferences H, which learn by H += α(R − R̄)(1[a = A] − π).

    α is `step_size`, any positive number. R̄ is the mean of all rewards, the current one
    included, or 0 without a `baseline`. Sutton and Barto, section 2.8.

    >>> Gradient(0.4, baseline=False)
    Gradient(step_size=0.4, baseline=False)
    """

    step_size: float = 0.1
    baseline: bool = True

    softmax = True

    def __post_init__(self) -> None:
        self._check("step_size", number, POSITIVE)
        if not isinstance(self.baseline, bool):
            raise InputError(f"baseline is {shown(self.baseline)}; it must be True or False")

    @property
    def untried(self) -> Preferred:
        return Preferred(0.0, 0.0, 0.0)

    @property
    def shared(self) -> Baseline:
        return Baseline(0.0, 0.0)

    def priority(self, arm: Preferred, now: Now, draw: int) -> float:
        return arm.preference

    def observe(self, arm: Preferred, now: Now, reward: float) -> Baseline:
        mean = toward(now.shared.mean, reward, 1.0 / now.t)
        return Baseline(mean, self.step_size * (reward - mean if self.baseline else reward))

    def age(self, arm: Preferred, now: Now, share: float) -> Preferred:
        return Preferred(arm.value, arm.count, arm.preference - now.shared.push * share)

    def learn(self, arm: Preferred, now: Now, reward: float, probability: float) -> Preferred:
        value, count = averaged(arm.value, arm.count, reward)
        return Preferred(value, count, arm.preference + now.shared.push)
