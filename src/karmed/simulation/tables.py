"""The columns of a result's tables, from its sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karmed.compiler.primitives import Cells
from karmed.random.student import student_critical
from karmed.simulation.sums import MEASURES, Sums


def measures(means: Cells, errors: Cells, widths: Any) -> dict[str, Cells]:
    """From totals by policy, row and measure, where row n spans `widths[n]` steps."""
    columns = {}
    for n, measure in enumerate(MEASURES):
        scale = widths ** (measure != "regret")
        columns[measure] = (means[..., n] / scale).ravel()
        columns[f"{measure}_se"] = (errors[..., n] / scale).ravel()
    return columns


def in_rows(sums: list[Sums], rows: slice, widths: Any) -> dict[str, Cells]:
    means, errors = np.array([(one.means[rows], one.errors[rows]) for one in sums]).swapaxes(0, 1)
    return measures(means, errors, widths)


def gaps(regrets: Cells, paired_errors: Callable[[int], Cells], runs: int) -> dict[str, Cells]:
    """Regret beyond the best policy's. The data picked that, so all pairs share the 5%."""
    best, pairs = int(regrets.argmin()), max(math.comb(len(regrets), 2), 1)
    margin = student_critical(max(runs - 1, 1), 0.05 / pairs) * paired_errors(best)
    gap = regrets - regrets[best]
    return {"gap": gap, "gap_low": gap - margin, "gap_high": gap + margin}


def after_bin(sums: list[Sums], first: int, steps: int, totals: Cells) -> dict[str, Cells]:
    """A summary of the `steps` steps from a bin on, with errors from some runs' `totals` over them.

    The axes of those are policies, runs and measures.
    """
    means, regret = (
        np.array([one.means[first:-1].sum(axis=0) for one in sums]),
        MEASURES.index("regret"),
    )
    means[:, regret] = [
        x.means[-1, regret] - (x.means[first - 1, regret] if first else 0) for x in sums
    ]
    runs = totals.shape[1]

    def errors(of_runs: Cells) -> Any:
        return np.sqrt(of_runs.var(axis=1) * runs / (runs - 1 or np.nan) / sums[0].runs)

    regrets = totals[..., regret]
    columns = measures(means, errors(totals), steps)
    return columns | gaps(columns["regret"], lambda best: errors(regrets - regrets[best]), runs)
