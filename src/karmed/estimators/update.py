"""The update rule, Q ← Q + α(R − Q), and the weights that it gives to past rewards."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from karmed.checks import whole
from karmed.estimators.schedules import Rate, as_schedule, checked_step_size


class Estimate(NamedTuple):
    """What is known of one arm: the estimate Q of its value, and how many rewards it has had."""

    value: float
    count: float  # type: ignore[assignment]


def toward(value: float, reward: float, step_size: float) -> float:
    """Q + α(R − Q). A step of 1 gives exactly R, however large Q was."""
    return reward if step_size == 1.0 else value + step_size * (reward - value)


def averaged(value: float, count: float, reward: float) -> Estimate:
    """The sample average after one more reward."""
    return Estimate(toward(value, reward, 1.0 / (count + 1.0)), count + 1.0)


def reward_weights(step_size: Rate | None, n: int) -> NDArray[np.float64]:
    """The weights of Q₁, R₁, ..., Rₙ in the estimate after n rewards. They sum to 1.

    Rᵢ has weight αᵢ ∏ⱼ₌ᵢ₊₁ⁿ (1 − αⱼ). `step_size` is None for the sample average.

    >>> reward_weights(0.5, n=3).tolist()
    [0.125, 0.125, 0.25, 0.5]
    """
    schedule = as_schedule(checked_step_size("step_size", step_size))
    n = whole("n", n, 0, 10**8)
    steps = np.ones(n + 1)
    steps[1:] = np.fromiter(map(schedule, map(float, range(1, n + 1))), np.float64, n)
    steps[:-1] *= np.cumprod(1 - steps[:0:-1])[::-1]
    return steps
