"""Fixed policies to evaluate, in the forms that users give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from karmed.checks import UNIT, InputError, number, shown
from karmed.checks.labels import Label, checked_label
from karmed.compiler.primitives import Cells
from karmed.logs.log import Log
from karmed.policies.uniform import Uniform


def target_table(target: Any, log: Log) -> tuple[Cells, list[Label]]:
    """The target's probabilities, and the arms that it has beyond the log's.

    There is one row, or one for each logged row; and a column for each of the log's arms, then
    one for all the others together.
    """
    labels, table = _as_table(target, log)
    sums = table.sum(axis=1)
    if (wrong := ~(np.abs(sums - 1) < 1e-3) | (table < 0).any(axis=1)).any():
        row = f" in row {wrong.argmax()}" * (len(table) > 1)
        raise InputError(
            f"the target's probabilities{row} sum to {sums[wrong.argmax()]:g}; they must be 0 or "
            "more, and sum to 1"
        )
    # A file's arms are text, so 3 also finds "3", and the other way round.
    known = {str(arm): n for n, arm in enumerate(log.arms)}
    known |= {arm: n for n, arm in enumerate(log.arms)}
    places = np.array([known.get(label, known.get(str(label), -1)) for label in labels])
    result = np.zeros((len(table), len(log.arms) + 1))
    np.add.at(result.T, places, table.T / sums)
    return result, [labels[n] for n in np.flatnonzero((places < 0) & table.any(axis=0))]


def _as_table(target: Any, log: Log) -> tuple[list[Label], Cells]:
    if isinstance(target, Uniform):
        return log.arms, np.full((1, len(log.arms)), 1 / len(log.arms))
    if isinstance(target, Mapping) or (hasattr(target, "items") and not hasattr(target, "columns")):
        chances = [number(f"the probability of {shown(arm)}", p, UNIT) for arm, p in target.items()]
        return list(map(checked_label, target.keys())), np.array([chances])
    if not hasattr(target, "columns"):
        return [checked_label(target)], np.ones((1, 1))
    if len(target) != len(log):
        raise InputError(
            f"the target has {len(target):,} rows and the log {len(log):,}; they must match"
        )
    try:
        table = np.asarray(target.to_numpy(), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "the target must have only probabilities, in a column for each arm"
        ) from None
    return list(target.columns), table[log.source_rows()]
