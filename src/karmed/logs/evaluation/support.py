"""What a log cannot speak for."""

from typing import Any

import numpy as np

from karmed.checks import shown
from karmed.compiler.primitives import Cells
from karmed.logs.log import Log
from karmed.logs.spool import Chunk
from karmed.logs.survey import Survey


def propensities(chunk: Chunk, k: int) -> Cells:
    """The logged propensities, or those of a uniform policy."""
    return chunk["propensity"] if "propensity" in chunk else np.full(len(chunk["arm"]), 1 / k)


def reward_range(log: Log) -> tuple[float, float]:
    ends = np.array([(chunk["reward"].min(), chunk["reward"].max()) for chunk in log.chunks])
    return float(ends.min()), float(ends.max())


def edges_of(survey: Survey) -> tuple[float, float]:
    """The rewards that seem possible, which is all that is known where a log has no rows."""
    if survey.blocks.is_binary:
        return 0.0, 1.0
    (lowest, highest), degrees = reward_range(survey.log), survey.rows - 1
    pad = (highest - lowest) * 24 / degrees**2 if highest > lowest else np.inf  # Few show little.
    return lowest - pad, highest + pad


def shortfall_of(expected: Cells, weights: Cells, squares: Cells, n: int) -> Any:
    """How far each arm's mean weight falls short of what it must be, beyond chance.

    It falls short where the logging policy gave the arm no chance, or next to none.
    """
    chance = 3 * np.sqrt(squares) + 9 * squares / np.maximum(weights, 1e-300)
    return np.maximum(expected - (weights + chance) / n, 0.0)


def complaints(shortfall: Cells, log: Log) -> list[str]:
    if not (arms := [log.arms[place] for place in np.flatnonzero(shortfall > 1e-9)]):
        return []
    return [
        f"For part of the log, {shown(arms)} had next to no chance or was not on offer, so any "
        "reward is possible there."
    ]


def widened(low: float, high: float, share: float, survey: Survey) -> tuple[float, float]:
    """The interval, when this share of the value may be any reward."""
    if share <= 0:
        return low, high
    lowest, highest = edges_of(survey)
    if share >= 1 or not np.isfinite([low, high, lowest, highest]).all():
        return lowest, highest
    return low + share * min(lowest - low, 0), high + share * max(highest - high, 0)
