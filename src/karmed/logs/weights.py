"""Finds whether the context decided which arms a log shows, and if so weights its rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from karmed.compiler.primitives import Cells
from karmed.inference.balancing import POWERS, by_powers
from karmed.inference.blocks import TINY, Sums, sums_of
from karmed.inference.levels import normal_score
from karmed.logs.log import Log
from karmed.logs.outline import Outline, weighted
from karmed.logs.segments import Levels, Segment, crossed, levels_of, segments_of
from karmed.logs.survey import Survey
from karmed.logs.timeline import block_ends

MOST_PARTS, MOST_CELLS = 32, 10**7
ROWS_A_CELL = 50
"""A log is cut into no more parts than leave each arm so many rows in each context, on average."""
SURE = 3.5
"""Arms and contexts are taken to go together if a test says so by this many standard errors."""


def weights_of(log: Log) -> Cells | None:
    """One over each row's propensity, if arms went by the context.

    A log with no propensities gets the arm's share of that context's rows at about that time.
    """
    has_chances = "propensity" in log.columns
    if log.is_personalised is False or not (log.features or log.is_personalised):
        return None
    if not log.is_personalised:
        features = [levels_of(log, feature) for feature in log.features]
        tried = [*features, crossed(features)] if len(features) > 1 else features
        if not any(_go_together(log, levels) for levels in tried):
            return None
    if has_chances:
        return np.asarray(1 / log.chunks.column("propensity"))
    cells, counts = _counted(log, crossed([levels_of(log, feature) for feature in log.features]))
    return (counts.sum(axis=2, keepdims=True) / np.maximum(counts, TINY)).ravel()[cells]  # type: ignore[no-any-return]


def _counted(log: Log, levels: Levels) -> tuple[Any, Any]:
    """Each row's cell; and the rows or trials by part of the log, level and arm."""
    k, arms = len(log.arms), log.chunks.column("arm")
    trials = log.chunks.column("trials") if "trials" in log.columns else np.ones(len(arms))
    size = len(levels.labels) * k
    parts = int(np.clip(min(trials.sum() / ROWS_A_CELL, MOST_CELLS) // size, 1, MOST_PARTS))
    part = np.arange(len(arms)) * parts // len(arms)
    if "time" in log.columns:  # Rows at one time may be sorted by arm, so they stay together.
        times = log.chunks.column("time")
        firsts = np.flatnonzero(np.append(True, times[1:] != times[:-1]))
        part = np.repeat(part[firsts], np.diff(firsts, append=len(times)))
    elif len(block_ends(log)) == 1:
        part[:] = 0
    cells = part * size + levels.codes * k + arms
    return cells, np.bincount(cells, trials, parts * size).reshape(parts, -1, k)


def _go_together(log: Log, levels: Levels) -> bool:
    """Pearson's test, within parts of the log, for a link that lasts and for one that changes."""
    if len(levels.labels) * len(log.arms) > MOST_CELLS:
        return False
    counts = _counted(log, levels)[1]
    by_level, by_arm = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = by_level * by_arm / np.maximum(by_arm.sum(axis=2, keepdims=True), TINY)
    for seen, due in ((counts, expected), (counts.sum(0)[None], expected.sum(0)[None])):
        levels_met, arms_met = (np.count_nonzero(seen.sum(axis), axis=1) for axis in (2, 1))
        degrees = np.maximum(levels_met - 1, 0) @ np.maximum(arms_met - 1, 0)
        # The 1 keeps cells that expect next to nothing from deciding the matter.
        if normal_score(((seen - due) ** 2 / (due + 1)).sum(), degrees) > SURE:
            return True
    return False


def outline_of(log: Log, weights: Cells | None, compiles: bool = True) -> Outline:
    outline = (survey := Survey.of(log, compiles)).outline()
    if weights is None:
        return outline
    cells = np.zeros((*outline.blocks.cells.shape[:2], POWERS * len(Sums())))
    for start, chunk in zip(log.chunks.starts, log.chunks, strict=True):
        rows, rewards = start + np.arange(len(chunk["arm"])), chunk["reward"]
        sums = sums_of(rewards, survey.origin)
        if "trials" in chunk:
            ends = sums_of(np.array([0.0, 1.0]), survey.origin)
            sums = chunk["trials"][:, None] * (np.column_stack([1 - rewards, rewards]) @ ends)
        places = survey.ends.searchsorted(rows, "right") * len(log.arms) + chunk["arm"]
        for field, column in enumerate(by_powers(sums, weights[rows]).T):
            cells[..., field] += np.bincount(places, column, cells[..., 0].size).reshape(
                len(cells), -1
            )
    return weighted(outline, cells)


def parts_of(log: Log, weights: Cells | None) -> Iterator[tuple[Segment, Log, Cells | None]]:
    """Each segment, its log, and its weights if contexts within it may have decided its arms."""
    own = {name for feature in log.features for name in feature.columns}
    columns = {name: x for name, x in log.chunks.joined().items() if name not in own}
    for segment in segments_of(log):
        is_plain = weights is None or segment.is_exact
        yield segment, segment.of(log, columns), None if is_plain else weights[segment.rows]  # type: ignore[index]
