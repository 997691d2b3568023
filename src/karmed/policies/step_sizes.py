"""The way to estimate that the action-value policies share."""

from dataclasses import field
from typing import Any

from karmed.checks import number
from karmed.estimators.schedules import Rate, Schedule, as_schedule, checked_step_size
from karmed.estimators.update import Estimate, toward
from karmed.policies.base import Now, Policy


class ActionValuePolicy(Policy[Estimate]):
    """Estimates by Q ← Q + αₙ(R − Q), from an initial value."""

    step_size: Rate | None = field(default=None, kw_only=True)
    initial: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        self._check("step_size", checked_step_size)
        self._check("initial", number)

    @property
    def alpha(self) -> Schedule:
        return as_schedule(self.step_size)

    @property
    def untried(self) -> Estimate:
        return Estimate(self.initial, 0.0)

    def learns_like(self, other: Policy[Any]) -> bool:
        same_kind = isinstance(other, ActionValuePolicy) and self.step_size == other.step_size
        return same_kind and self.untried == other.untried

    def learn(self, arm: Estimate, now: Now, reward: float, probability: float) -> Estimate:
        n = arm.count + 1.0
        return Estimate(toward(arm.value, reward, self.alpha.at(n)), n)
