"""Finds a level that rises and falls within a block, where comparing arms cannot cancel it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karmed.inference.levels import SURE, normal_score

SHORTEST, PARTS = 20, 5
"""Parts of so many rows are compared with their neighbours, so many at a time. Then each such group
becomes a part, and so on."""


def swing_rows(stretches: Sequence[tuple[Any, Any]], block: int) -> int | None:
    """The rows of the shortest parts that differ within a block, beyond what their arms explain.

    A stretch is the arms and the rewards of consecutive rows. This is a nested analysis of
    variance, and it gives None if it finds nothing.
    """
    errors = [_grouped([_errors(arms, rewards)], SHORTEST) for arms, rewards in stretches]
    shortest = [rows @ np.full(SHORTEST, 1 / SHORTEST) for rows in errors]  # The parts' means.
    spread = sum(np.vdot(x, x) - SHORTEST * y @ y for x, y in zip(errors, shortest, strict=True))
    noise, size = spread / max(sum(map(len, shortest)) * (SHORTEST - 1), 1), SHORTEST
    while noise > 0 and (parts := min(block // size, PARTS)) > 1:
        each = size // SHORTEST
        means = _grouped(shortest, parts * each).reshape(-1, parts, each).mean(axis=2)
        squares = means.var(axis=1).sum() * parts * size / noise
        if normal_score(squares, len(means) * (parts - 1)) > SURE:
            return size
        size *= PARTS
    return None


def _errors(arms: Any, rewards: Any) -> Any:
    arms = arms.astype(np.int64)  # NumPy would otherwise do this three times.
    means = np.bincount(arms, rewards) / np.maximum(np.bincount(arms), 1)
    return rewards - means[arms]


def _grouped(stretches: list[Any], size: int) -> Any:
    """A row for each whole group of so many numbers."""
    return np.concatenate([x[: len(x) // size * size] for x in stretches]).reshape(-1, size)
