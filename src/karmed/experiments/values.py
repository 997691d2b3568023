"""Each arm's value and interval, for an experiment's status."""

from typing import Any

import numpy as np
import pandas as pd

from karmed.checks.labels import Label
from karmed.experiments.overview import PLAIN_ROWS, Overview, log_of
from karmed.inference import levels
from karmed.inference.blocks import Blocks
from karmed.logs import SETTLED
from karmed.logs.estimation.estimator import Estimator, Figures, plain_figures, weighted_figures
from karmed.policies import Auto
from karmed.policies.base import Policy
from karmed.policies.linear import unwrapped
from karmed.policies.step_sizes import StepSizePolicy

UNTRIED = Figures._make((0, *[np.nan] * 4))


def step_size_of(policy: Policy[Any]) -> Any:
    if isinstance(policy, StepSizePolicy):
        return policy.step_size
    return "auto" if isinstance(policy, Auto) else None


def values_of(overview: Overview) -> tuple[dict[Label, Figures], dict[Label, Figures], list[str]]:
    """Each arm's figures from its settled decisions, and from all; and notes on them.

    A policy that forgets gets its own kind of estimate. In a long log, a step size is run over the
    latest decisions alone, and in place of `Auto`'s the values are of the latest stretch in which
    the arms kept still.
    """
    step_size = step_size_of(unwrapped(overview.plan.definition.policy))
    if overview.weighting:
        return *_weighted(overview), [overview.weighting] * bool(overview.decisions.any())
    if overview.is_whole:
        return _of_rows(overview, step_size)
    settled, so_far = overview.settled, overview.so_far()
    whole, notes = _from_blocks(settled.arms, settled.blocks)
    if step_size not in (None, "auto"):
        recent, latest, notes = _of_rows(overview, step_size)
    elif step_size and whole and (parts := levels.epochs(settled.blocks)) > 1:
        first = settled.blocks.starts_of(parts)[-1]
        recent, _ = _from_blocks(settled.arms, settled.blocks, first)
        latest, _ = _from_blocks(
            overview.arms, so_far, overview.summary.times.searchsorted(settled.times[first])
        )
        rows = sum(figures.count for figures in recent.values())
        notes = [f"The rates have moved, so the values are of the last {rows:,} settled decisions."]
    else:
        return whole, _from_blocks(overview.arms, so_far)[0], notes
    kept = {x: recent.get(x, y)._replace(count=y.count, mean=y.mean) for x, y in whole.items()}
    return kept, whole | latest, notes


def _weighted(overview: Overview) -> tuple[dict[Label, Figures], dict[Label, Figures]]:
    outlines = [overview.settled, overview.weighted_so_far()] if overview.decisions.any() else []
    found = [{} if x.plain is None else _by_arm(x.arms, weighted_figures(x)) for x in outlines]
    return (found[0], found[1]) if found else ({}, {})


def _of_rows(
    overview: Overview, step_size: Any
) -> tuple[dict[Label, Figures], dict[Label, Figures], list[str]]:
    rows, default = overview.rows, np.nan if overview.default is None else overview.default
    settled, notes = _from_rows(rows[rows["status"] == SETTLED], step_size)
    if not overview.pending.any():
        return settled, settled, notes
    return settled, _from_rows(rows.fillna({"reward": default}), step_size)[0], notes


def _from_blocks(
    arms: list[Label], blocks: Blocks, first: Any = 0
) -> tuple[dict[Label, Figures], list[str]]:
    """From a block on."""
    if not len(cells := blocks.cells[first:][blocks.sums.count[first:].any(axis=1)]):
        return {}, []
    figures, notes = plain_figures(Blocks(cells, blocks.origin))
    return _by_arm(arms, figures), notes


def _from_rows(rows: pd.DataFrame, step_size: Any) -> tuple[dict[Label, Figures], list[str]]:
    if (rows := rows.dropna(subset="reward").assign(status=SETTLED)).empty:
        return {}, []
    estimator = Estimator(log := log_of(rows), step_size, None, len(rows) > PLAIN_ROWS).take_all()
    return _by_arm(log.arms, estimator.figures()), estimator.trend_notes()


def _by_arm(arms: list[Label], figures: Figures) -> dict[Label, Figures]:
    rows = map(Figures._make, zip(*figures, strict=True))
    return {arm: row for arm, row in zip(arms, rows, strict=True) if row.count}
