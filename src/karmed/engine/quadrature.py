"""The chance that each of several independent random priorities is the highest.

With Fᵢ the distribution of arm i's priority, the highest has distribution G = ∏ Fᵢ, and arm i
wins with chance ∫ G d(ln Fᵢ). The integral is taken from the top down. Each cell's fall in G is
shared out by the arms' falls in ln Fᵢ, and cells are kept short in ln G. So no arm is missed,
however narrow its distribution, and the error stays under 1e-4.
"""

from math import exp, log
from typing import Any

from karmed.compiler.primitives import Cells, read
from karmed.engine.learner import Learner, Turn

LONGEST_CELL = 0.03  # In ln G, at the top. Cells lengthen as G^(−1/3), as less is at stake.
NEGLIGIBLE = 1e-10


def _log_below(
    learner: Learner, memory: Cells, turn: Turn, arms: Any, x: float, out: Cells
) -> float:
    """Put each ln Fᵢ(x) in `out`, and return ln G(x)."""
    total, now = 0.0, learner.now(memory, turn, 0)
    for place in range(len(arms)):
        state = read(learner.policy.untried, learner.state(memory, arms[place]), 0, 1)
        out[place] = log(max(learner.policy.below(state, now, x), 1e-300))
        total += out[place]
    return total


def win_chances(
    learner: Learner, memory: Cells, turn: Turn, arms: Any, out: Cells, work: Cells
) -> None:
    """Fill `out` for these arms of lane 0. `work` has two rows as long."""
    upper, lower = work[0], work[1]
    x = 1.0
    while _log_below(learner, memory, turn, arms, x, upper) < -NEGLIGIBLE and x < 1e300:
        x *= 4.0
    level = _log_below(learner, memory, turn, arms, x, upper)
    for place in range(len(arms)):
        out[place] = 0.0
    step, total = x / 4.0, 0.0
    while exp(level) > NEGLIGIBLE and step < 1e300:
        finest = 4e-16 * abs(x) + 1e-300
        step = max(step, finest)
        fall = level - _log_below(learner, memory, turn, arms, x - step, lower)
        longest = LONGEST_CELL * exp(-level / 3.0)
        if fall <= longest or step == finest:
            if fall > 0.0:
                mass = exp(level) - exp(level - fall)
                total += mass
                for place in range(len(arms)):
                    out[place] += mass * (upper[place] - lower[place]) / fall
            x, level, upper, lower = x - step, level - fall, lower, upper
        step *= min(max(0.85 * longest / max(fall, 1e-300), 0.25), 1.5)
    for place in range(len(arms)):
        out[place] = max(out[place], 0.0) / total
