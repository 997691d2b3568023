"""`UCB(window=...)`: upper confidence bounds from the latest rewards alone."""

from dataclasses import field
from math import inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np

from karmed.checks import NOT_NEGATIVE, InputError, number, whole
from karmed.compiler.primitives import Cells, larger, smaller, where
from karmed.policies import ucb
from karmed.policies.base import Now, Policy

LONGEST = 10**5


class Recent(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    total: float
    width: float  # 1/√count.


class History(NamedTuple):
    """The rewards in the window and their arms' places, as rings; and the one just lost."""

    places: Cells
    rewards: Cells
    lost_place: float
    lost_reward: float


class UCB(ucb.UCB):
    """The highest Q + c·√(ln min(t, τ) / N), where Q and N are of the last τ rewards of all arms.

    Garivier and Moulines, "On upper-confidence bound policies for switching bandit problems"
    (2011).
    """

    window: int = field(default=None, kw_only=True)  # type: ignore[assignment]

    ages = True
    untried = Recent(0.0, 0.0, 0.0, inf)  # type: ignore[assignment]
    summary = Policy.summary  # This state does not follow from an estimate.

    def __post_init__(self) -> None:
        self._check("c", number, NOT_NEGATIVE)
        self._check("window", whole, 1, LONGEST)
        if self.step_size is not None or self.discount != 1:
            raise InputError("window, step_size and discount are each a way to forget; give one")

    @property
    def shared(self) -> History:
        return History(np.full(self.window, -1.0), np.zeros(self.window), -1.0, 0.0)

    def shared_without(self, shared: History, place: int) -> History:
        places = np.where(shared.places == place, -1.0, shared.places - (shared.places > place))
        return shared._replace(places=places)

    def observe(self, arm: Any, now: Now, reward: float) -> History:
        places, rewards = now.shared.places, now.shared.rewards
        oldest = int(now.t) % len(places)
        history = History(places, rewards, places[oldest], rewards[oldest])
        places[oldest], rewards[oldest] = now.place, reward
        return history

    def place_to_age(self, now: Now) -> float:
        return now.shared.lost_place  # type: ignore[no-any-return]

    def age(self, arm: Any, now: Now, share: float) -> Any:
        return _recent(arm.count - 1.0, arm.total - now.shared.lost_reward)

    def learn(self, arm: Any, now: Now, reward: float, probability: float) -> Any:
        return _recent(arm.count + 1.0, arm.total + reward)

    def log_t(self, now: Now) -> float:
        return log(smaller(now.t, self.window))


def _recent(count: float, total: float) -> Recent:
    """An arm with no reward in the window is as if untried."""
    total, some = where(count > 0, total, 0.0), larger(count, 1.0)
    return Recent(total / some, count, total, where(count > 0, 1.0 / sqrt(some), inf))
