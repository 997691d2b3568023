"""Tells whether the traffic and the rates have moved, and allows for a level that all arms share.

A bandit shifts traffic while the world shifts too. An arm that was shown mostly in good times then
has a high mean, whatever it is worth.
"""

from collections.abc import Callable
from math import log, sqrt
from typing import Any

import numpy as np

from karmed.compiler.primitives import Cells
from karmed.inference.blocks import TINY, Blocks
from karmed.inference.intervals import POOLED_COUNT

PARTS = (2, 4, 8, 16, 64)
"""A log is cut in each of these ways: few parts show a trend best, and many a cycle."""
SURE = 3.3
"""The normal score beyond which a thing has moved. Chance gets there in one log in 500."""
STEADY_BONUS = 0.5
"""A steady trend is the likeliest kind, and a bandit that switches arms hides much of it."""


def normal_score(chi_squared: float, degrees: float) -> float:
    """By Wilson and Hilferty's cube root."""
    if degrees < 1:
        return 0.0
    return float(np.cbrt(chi_squared / degrees) - 1 + 2 / (9 * degrees)) * sqrt(4.5 * degrees)


def _scores(blocks: Blocks, score: Callable[[Any], float]) -> dict[int, float]:
    ways = {min(parts, len(blocks.cells)) for parts in PARTS} - {1}
    return {parts: score(blocks.merged(parts).sums) for parts in ways} or {1: 0.0}


def variances(blocks: Blocks) -> Any:
    """Each arm's, drawn toward that of all."""
    arms = blocks.arms
    squares = arms.count * arms.second + POOLED_COUNT * blocks.noise
    return np.maximum(squares / (arms.count + POOLED_COUNT), TINY**0.5)


def shares_moved(blocks: Blocks) -> bool:
    def score(sums: Any) -> float:
        n = sums.count[sums.count.any(axis=1)][:, blocks.arms.count > 0]
        expected = np.outer(n.sum(axis=1), n.sum(axis=0) / max(n.sum(), 1))
        degrees = (n.shape[0] - 1) * (n.shape[1] - 1) if n.size else 0
        # Where few rows are expected, the statistic varies more than chi-squared does.
        spread = sqrt(1 + (1 / expected).sum() / max(2 * degrees, 1))
        return normal_score(((n - expected) ** 2 / expected).sum(), degrees) / spread

    # The blocks themselves show a cycle that is too quick for any of the parts.
    return max(score(blocks.sums), *_scores(blocks, score).values()) > SURE


def level_moved(blocks: Blocks) -> bool:
    """Whether a steady trend, or parts of the log, explain rewards beyond what the arms do."""
    precision = 1 / variances(blocks)

    def score(sums: Any) -> float:
        n = sums.count * precision
        errors = (sums.total - sums.count * blocks.arms.mean) @ precision
        spread = np.diag(n.sum(axis=1)) - (n / np.maximum(n.sum(axis=0), TINY)) @ n.T
        sizes, axes = np.linalg.eigh(spread)
        is_free, ramp = sizes > 1e-9 * n.sum(), np.arange(len(n))
        steady = (errors @ ramp) ** 2 / max(ramp @ spread @ ramp, 1e-9 * n.sum())
        squares = ((errors @ axes)[is_free] ** 2 / sizes[is_free]).sum()
        return max(normal_score(squares, is_free.sum()), sqrt(steady) + STEADY_BONUS)

    # A cycle that is too quick for any of those parts still makes neighbouring blocks agree.
    errors = (blocks.sums.total - blocks.sums.count * blocks.arms.mean) @ precision
    pairs = errors[1:] * errors[:-1] / max(errors @ errors, TINY)
    agreement = pairs.sum() / max(np.linalg.norm(pairs), TINY)
    return bool(blocks.noise > 0 and max(agreement, *_scores(blocks, score).values()) > SURE)


def epochs(blocks: Blocks) -> int:
    """Into how many parts the log falls in which the arms keep still: 1 if they never move."""
    noise = np.maximum(variances(blocks), blocks.noise)

    def score(sums: Any) -> float:
        # A few rare rewards are far from normal, so a small sample counts for less.
        skew = blocks.arms.third.sum() ** 2 / max(blocks.arms.second.sum() ** 3, TINY)
        is_ample = sums.count > 2 * skew * np.count_nonzero(blocks.arms.count)
        squares = (sums.total - sums.count * blocks.arms.mean) ** 2 / noise
        degrees = is_ample.sum() - is_ample.any(axis=0).sum()
        return normal_score((squares[is_ample] / sums.count[is_ample]).sum(), degrees)

    scores = {parts: x for parts, x in _scores(blocks, score).items() if parts <= 16} or {1: 0.0}
    parts = max(scores, key=scores.__getitem__)
    if scores[parts] > SURE:
        return parts
    return 4 if level_moved(blocks) else 1


def levelled(blocks: Blocks, weights: Cells, usual: Cells) -> tuple[Cells, Cells]:
    """Each arm's value at the usual level, and how many rewards that is worth.

    A reward is taken to be its arm's value plus its block's level. `weights` says what each block
    counts for in each arm's mean, and `usual` what it counts for in the usual level. An arm that
    nothing links to the others keeps its plain mean, and is worth no rewards.
    """
    sums, noise = blocks.sums, variances(blocks)
    counts, is_linked = sums.count, _linked(sums.count > 0)
    weights = weights / np.maximum(weights.sum(axis=0), TINY)
    means = (weights * sums.total / np.maximum(counts, TINY)).sum(axis=0)
    own = noise * (weights**2 / np.maximum(counts, TINY)).sum(axis=0)  # The variance of the means.
    kept = (counts * is_linked).any(axis=1)
    counts, weights, usual = counts[kept], weights[kept], usual[kept] / usual[kept].sum()
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]

    # A level is its block's mean error, given the values; and a value is its arm's mean, less the
    # levels. Solving both at once makes each arm's correction a weighted sum of the errors.
    errors = sums.total[kept].sum(axis=1) / rows - shares @ means
    left, right = np.column_stack([weights, -usual]), np.column_stack([shares, np.ones(len(rows))])
    leverage = _solved(left, right, (weights - usual[:, None]) * is_linked)
    with_means = weights * noise / rows[:, None]  # The covariance of blocks' means with arms'.
    with_errors = with_means - shares * own
    spread = (shares @ noise / rows)[:, None] * leverage - 2 * with_errors
    spread -= np.linalg.multi_dot([with_means + with_errors, shares.T, leverage])
    variance = own + (leverage * spread).sum(axis=0)
    worth = noise / np.maximum(np.maximum(variance, own), TINY) * is_linked
    return blocks.origin + means - errors @ leverage, worth


def evenly_levelled(blocks: Blocks) -> tuple[Cells, Cells]:
    """`levelled`, where every reward counts alike."""
    counts = blocks.sums.count
    return levelled(blocks, counts, counts.sum(axis=1))


def _solved(left: Cells, right: Cells, targets: Cells) -> Any:
    """X where X − left·rightᵀ·X = targets, from the smaller of two equal systems."""
    identity = np.eye(min(left.shape))
    if len(left) == len(identity):
        return np.linalg.solve(identity - left @ right.T, targets)
    return targets + left @ np.linalg.solve(identity - right.T @ left, right.T @ targets)


def _linked(is_shown: Any) -> Any:
    """The arms that ran beside those of the latest block, or beside any that did."""
    arms = is_shown[is_shown.any(axis=1)][-1]
    while ((more := is_shown[is_shown @ arms].any(axis=0)) != arms).any():
        arms = more
    return arms


def fading(counts: Cells, times: Cells, half_life: float) -> tuple[Cells, Cells]:
    """The weights for `levelled`, where rewards fade by the clock."""
    latest = np.where(counts > 0, times[:, None], times[0]).max(axis=0)
    ages = np.clip((latest - times[:, None]) / half_life, 0, 20)
    return counts * 0.5**ages, counts.sum(axis=1) * np.exp(log(2) * (times - times[-1]) / half_life)


def recent(counts: Cells, windows: Cells) -> tuple[Cells, Cells]:
    """The same, where an arm's value rests on so many of its latest rewards."""
    later = counts[::-1].cumsum(axis=0)[::-1] - counts
    weights = np.clip(np.maximum(windows, 1) - later, 0, counts)
    weights = weights / np.maximum(weights.sum(axis=0), TINY)
    weights += 0.01 * counts / np.maximum(counts.sum(axis=0), TINY)  # This keeps the arms linked.
    return weights, weights @ counts[-1]
