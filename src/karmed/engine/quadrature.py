"""The chance that each of several independent random priorities is the highest.

With Fᵢ the distribution of arm i's priority, the highest has distribution G = ∏ Fᵢ, and arm i
wins with chance ∫ G d(ln Fᵢ). The integral is taken from the top down. Each cell's fall in G is
shared out by the arms' falls in ln Fᵢ, so no arm is missed, however narrow its distribution.

That is exact where the shares do not change within a cell. So cells are taken in pairs, and the
change in the shares from cell to cell both corrects the result and says whether the cells were
short enough. The error stays under 1e-4.
"""

from math import exp, expm1, log
from typing import Any

import numpy as np

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells, read
from karmed.engine.learner import Learner, Turn

TOP_CELL = 0.01
"""The most that ln G falls in the first cell, which reaches to infinity."""
MOST_CORRECTION = 1e-4
"""For a pair of cells, over all arms. The error that it leaves is far smaller."""
NEGLIGIBLE = 1e-10
FLAT = 1e-14  # A smaller fall in ln G is only rounding.
WORK_ROWS = 4


def alike(states: Cells) -> tuple[Places, Places]:
    """One row of each kind, and each row's kind. Arms in one state are integrated only once."""
    with np.errstate(all="ignore"):  # The order only serves to bring equal rows together.
        order = np.argsort(np.einsum("ij,j", states, np.sqrt(np.arange(2, 2 + states.shape[1]))))
    rows, kinds = states[order], np.empty_like(order)
    is_new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    kinds[order] = is_new.cumsum() - 1
    return order[is_new], kinds


def _log_below(
    learner: Learner, memory: Cells, turn: Turn, arms: Any, copies: Any, x: float, out: Cells
) -> float:
    """Put each ln Fᵢ(x) in `out`, and return ln G(x)."""
    total = 0.0
    for n in range(len(arms)):
        state = read(learner.policy.untried, learner.state(memory, arms[n]), 0, 1)
        now = learner.choosing(memory, turn, 0, arms[n])
        out[n] = log(max(learner.policy.below(state, now, x), 1e-300))
        total += copies[n] * out[n]
    return total


def _cell(level: float, fall: float) -> tuple[float, float]:
    """A cell's fall in G, from ln G = level; and its moment in ln G, about the cell's middle."""
    mass = -exp(level) * expm1(-fall)
    return mass, max(fall * (exp(level) - 0.5 * mass) - mass, 0.0)


def win_chances(
    learner: Learner, memory: Cells, turn: Turn, arms: Any, copies: Any, out: Cells, work: Cells
) -> None:
    """Fill `out` for these arms of lane 0, each of which stands for so many `copies` of itself."""
    upper, middle, lower, last_shares = work[0], work[1], work[2], work[3]
    x, level = 0.25, -1.0
    while level < -TOP_CELL and x < 1e300:
        x *= 4.0
        level = _log_below(learner, memory, turn, arms, copies, x, upper)
    for n in range(len(arms)):
        last_shares[n] = upper[n] / min(level, -FLAT)
        out[n] = -expm1(level) * last_shares[n]
    step = x / 4.0
    while exp(level) > NEGLIGIBLE and step < 1e300:
        finest = 4e-16 * abs(x) + 1e-300
        step = max(step, finest)
        half_way = _log_below(learner, memory, turn, arms, copies, x - step, middle)
        bottom = _log_below(learner, memory, turn, arms, copies, x - 2.0 * step, lower)
        high_fall, low_fall = max(level - half_way, FLAT), max(half_way - bottom, FLAT)
        high_mass, high_moment = _cell(level, high_fall)
        low_mass, low_moment = _cell(half_way, low_fall)
        weight, change = 2.0 * (high_moment + low_moment) / (high_fall + low_fall), 0.0
        for n in range(len(arms)):
            high, low = (upper[n] - middle[n]) / high_fall, (middle[n] - lower[n]) / low_fall
            change += copies[n] * (abs(last_shares[n] - high) + abs(high - low))
        excess = max(weight * change / MOST_CORRECTION, ((level - bottom) / (3.0 - level)) ** 3)
        if excess <= 1.0 or step == finest:
            for n in range(len(arms)):
                high, low = (upper[n] - middle[n]) / high_fall, (middle[n] - lower[n]) / low_fall
                correction = weight * (high - low) if excess <= 1.0 else 0.0
                out[n] += max(high_mass * high + low_mass * low + correction, 0.0)
                last_shares[n] = low
            x, level, upper, lower = x - 2.0 * step, bottom, lower, upper
        step *= min(max(0.75 * max(excess, 1e-9) ** (-1.0 / 3.0), 0.25), 2.0)
