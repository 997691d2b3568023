"""The state of the drift filter, which `drift.py` updates. Field names are keys in saved files."""

from typing import NamedTuple

import numpy as np

from karmed.compiler.primitives import Cells

DRIFTS = np.array([0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2])
"""In the first filters arms move apart: this is the variance of a step, over that of the noise."""
COMMON_DRIFTS = np.array([3e-7, 1e-5, 3e-4])
"""In the rest they keep their distances, and a level that they have in common moves."""
APART, COMMON = len(DRIFTS), len(COMMON_DRIFTS)
FILTERS = APART + COMMON


class ArmBelief(NamedTuple):
    """What is known of one arm, as of its latest reward."""

    value: float
    count: float  # type: ignore[assignment]
    variance: float  # Of `value`, in units of the noise.
    noise: float  # The mean squared error of its predictions.
    stamp: float  # t.
    shaken: float  # `SharedBelief.shaken`.
    recent: float  # The mean of the last few rewards.
    rise: float  # The evidence for a jump up.
    fall: float  # And down.
    has_varied: float  # 0 while all its rewards are alike, and then 1.
    means: Cells  # In a filter with a common level, the arm's distance from that.
    variances: Cells


class SharedBelief(NamedTuple):
    """What all arms share."""

    weights: Cells
    levels: Cells  # The common level, in each filter that has one.
    level_variances: Cells
    apart: float  # The weight of the filters in which arms move apart.
    common: float  # The sum of the levels, each times its filter's weight.
    jumps: float
    rise: float  # The evidence, from all arms, that the level has stepped up.
    fall: float  # And down.
    shaken: float  # The variance that jumps of other arms have added to every arm, in all.
    origin: float  # The first reward. Values are summed from here, to keep their precision.
    tried: float
    total: float
    squares: float
    say: float  # The sum of the arms' say in the pooled noise.
    said: float  # The sum of their noises, so weighted.
    second: float  # The mean squared error of all predictions.
    third: float  # The mean cube of the errors, over `second`: the size of a rare, large reward.
    rarity: float  # The square of the errors' skewness: about one over the rate of such rewards.
    level: float  # The value of the arms that have lately been played.
    pooled: float  # The variance of the noise, pooled over arms.
    spread: float  # The variance of the arms' values.
    drift: float  # DRIFTS, averaged by their roots, so that an unlikely fast one counts little.
    latest: ArmBelief  # The arm that had the latest reward.


UNTRIED = ArmBelief(0.0, 0.0, 1.0, *[0.0] * 7, np.zeros(FILTERS), np.ones(FILTERS))  # type: ignore[call-arg,arg-type]


def before_any_reward(weights: Cells) -> SharedBelief:
    levels, apart = (np.zeros(COMMON), np.zeros(COMMON)), float(weights[:APART].sum())
    return SharedBelief(weights, *levels, apart, *[0.0] * 18, UNTRIED)  # type: ignore[call-arg,arg-type]
