"""What a log cannot speak for."""

from typing import Any

import numpy as np

from karmed.checks import shown
from karmed.compiler.primitives import Cells
from karmed.logs.intervals import Character, padded
from karmed.logs.log import Log
from karmed.logs.spool import Chunk


def propensities(chunk: Chunk, k: int) -> Cells:
    """The logged propensities, or those of a uniform policy."""
    return chunk["propensity"] if "propensity" in chunk else np.full(len(chunk["arm"]), 1 / k)


class Support:
    """The range of a log's rewards, which is all that is known where it has no rows."""

    def __init__(self) -> None:
        self.lowest, self.highest, self.rows = np.inf, -np.inf, 0

    def take(self, chunk: Chunk) -> None:
        self.lowest = min(self.lowest, chunk["reward"].min())
        self.highest = max(self.highest, chunk["reward"].max())
        self.rows += len(chunk["arm"])

    def edges(self, character: Character) -> tuple[float, float]:
        if character.is_binary:
            return 0.0, 1.0
        below, above = padded(0.0, self.highest - self.lowest, self.rows - 1)
        return self.lowest - below, self.lowest + above

    @staticmethod
    def shortfall(expected: Cells, weights: Cells, squares: Cells, n: int) -> Any:
        """How far each arm's mean weight falls short of what it must be, beyond chance.

        It falls short where the logging policy gave the arm no chance, or next to none.
        """
        chance = 3 * np.sqrt(squares) + 9 * squares / np.maximum(weights, 1e-300)
        return np.maximum(expected - (weights + chance) / n, 0.0)

    @staticmethod
    def complaints(shortfall: Cells, log: Log) -> list[str]:
        if not (arms := [log.arms[place] for place in np.flatnonzero(shortfall > 1e-9)]):
            return []
        return [
            f"The log often gave {shown(arms)} next to no chance, so any reward is possible there."
        ]

    @staticmethod
    def widened(
        low: float, high: float, share: float, edges: tuple[float, float]
    ) -> tuple[float, float]:
        """The interval, when this share of the value may be anything between the edges."""
        if share <= 0 or not np.isfinite(edges).all():
            return (low, high) if share <= 0 else edges
        return low + share * (edges[0] - low), high + share * (edges[1] - high)
