"""`compare`: which arm won, by how much, and whether to stop."""

from typing import Any

import numpy as np

from karmed.checks import InputError, shown
from karmed.checks.labels import Label
from karmed.compiler.primitives import Cells
from karmed.inference import levels
from karmed.inference.contrasts import ALPHA, Design
from karmed.logs import SETTLED, LogKeeper
from karmed.logs.comparison.segments import SegmentVerdicts
from karmed.logs.comparison.standing import Standing
from karmed.logs.comparison.verdict import Verdict
from karmed.logs.log import Log
from karmed.logs.outline import Outline
from karmed.logs.reading import read_log
from karmed.logs.weights import outline_of, parts_of, weights_of

__all__ = ["Verdict", "compare"]


def compare(
    log: Any, control: Label | None = None, *, watching: bool | None = None, minimise: bool = False
) -> Verdict:
    """Which arm won and by how much, or else what is ruled out and how many rows it would take.

    `log` is a `Log`, or anything that `read_log` reads: rows or totals, with or without
    propensities. Arms are compared only over the same stretches of time, so the answer holds where
    a bandit moved the traffic while the rates moved too. Equal arms get a winner in at most one log
    in twenty.

    Differences are from the `control`, or else from the leading arm. With `watching`, the verdict
    holds however often you look, and you may stop as soon as there is a winner; that is the default
    for an `Experiment`. With `minimise`, the lowest value wins, as for costs.

    A log with a context also gets a verdict for each segment, in `segments` and `winners`. Equal
    arms get a winner in any of them in at most one log in twenty.

    >>> import pandas as pd
    >>> totals = pd.DataFrame({"arm": ["old", "new"], "views": 5000, "clicks": [150, 210]})
    >>> compare(totals, control="old").headline
    "'new' wins. It is ahead of 'old' by 0.012 (0.005 to 0.019), which is +40% (+14% to +73%)."
    """
    if isinstance(log, LogKeeper):
        return live_verdict(log, log.outline(), control, watching is not False, minimise)
    weights, settings = weights_of(log := read_log(log)), (control, bool(watching), minimise, None)
    return _with_segments(verdict_on(outline_of(log, weights), *settings), log, weights, settings)


def live_verdict(
    keeper: LogKeeper,
    outline: Outline,
    control: Label | None,
    watching: bool = True,
    minimise: bool = False,
) -> Verdict:
    """An experiment's, from its outline. Only its segments need its rows."""
    settings = control, watching, minimise, keeper
    verdict, rows = verdict_on(outline, *settings), keeper.compared_log()
    if rows is None or not (rows["status"] == SETTLED).any():
        return verdict
    keeper.annotate(log := read_log(rows))
    return _with_segments(verdict, log, weights_of(log), settings)


def _with_segments(
    verdict: Verdict,
    log: Log,
    weights: Cells | None,
    settings: tuple[Label | None, bool, bool, LogKeeper | None],
) -> Verdict:
    if log.context:
        alpha = ALPHA / len(parts := list(parts_of(log, weights)))
        verdict.by_segment = SegmentVerdicts(
            [(x, verdict_on(outline_of(part, own), *settings, alpha)) for x, part, own in parts]
        )
    return verdict


def verdict_on(
    outline: Outline,
    control: Label | None = None,
    watching: bool = True,
    minimise: bool = False,
    keeper: LogKeeper | None = None,
    alpha: float = ALPHA,
) -> Verdict:
    """In an experiment, a winner must beat all its arms but those that are removed.

    An arm with no rewards yet holds that up, unless it is paused.
    """
    arms, blocks, notes = outline.arms, outline.blocks, list(outline.notes)
    is_weighted = outline.plain is not None  # Weights allow for trends too.
    shares_moved = not is_weighted and levels.shares_moved(blocks)
    level_moved = not is_weighted and levels.level_moved(blocks)
    is_pooled = is_weighted or not (watching or shares_moved or level_moved)
    design = Design(
        watching,
        outline.is_clicks,
        is_pooled,
        is_adaptive=shares_moved or is_weighted,
        is_reactive=shares_moved and not outline.is_totals,
        inflation=outline.units.inflation,
        degrees=outline.units.degrees,
        alpha=alpha,
    )
    if shares_moved and level_moved:
        notes.append(
            "Both the arms' shares of traffic and the level of rewards have moved, so plain means "
            "mislead. Arms are compared only over the times when both ran."
        )
    rivals, untried, states = blocks.arms.count > 0, [], {}
    if keeper:
        present, tried = keeper.arms, {arms[place] for place in np.flatnonzero(rivals)}
        states = keeper.states_of([*arms, *present])
        untried = [arm for arm in present if arm not in tried and arm not in states]
        rivals &= [states.get(arm) != "removed" for arm in arms]
        if control in present and control not in arms:
            control = None  # There is nothing to compare with yet.
    elif alpha < ALPHA:  # An arm that a segment never saw has not been beaten there.
        untried = [arm for arm, is_tried in zip(arms, rivals, strict=True) if not is_tried]
    base = None if control is None else _place(control, arms)
    standing = Standing(blocks, design, -1.0 if minimise else 1.0, base, rivals, bool(untried))
    return Verdict(standing, outline, untried, states, notes)


def _place(control: Label, arms: list[Label]) -> int:
    """A file's arms are text, so 3 also finds "3", and the other way round."""
    for known, wanted in ((arms, control), (list(map(str, arms)), str(control))):
        if wanted in known:
            return known.index(wanted)
    raise InputError(f"the control is {shown(control)}, but the log's arms are {shown(arms)}")
