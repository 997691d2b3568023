"""`estimate`: what each arm is worth now."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from karmed.checks.labels import Places
from karmed.logs.estimation.estimator import Estimator, Figures, HalfLife, StepSize
from karmed.logs.log import Log
from karmed.logs.reading import read_log
from karmed.logs.table import Table
from karmed.progress import progress_bar

if TYPE_CHECKING:
    import pandas as pd


def estimate(
    log: Any, step_size: StepSize = None, *, half_life: HalfLife = None, minimise: bool = False
) -> "pd.DataFrame":
    """Each arm's `count`, `value`, 95% interval (`low`, `high`) and plain `mean`, best first.

    `log` is a `Log`, or anything that `read_log` reads. The value is the sample average, unless
    both the arms' shares and the level of rewards have moved: it then allows for that level.

    Old rewards are forgotten by a `half_life` such as "7d", or by a `step_size`, which gives
    exactly the update rule. The interval is then for the true values, weighted the same way.
    `step_size="auto"` uses `Auto`'s filter, and sets the table's `attrs["moving"]`. With
    `minimise`, the lowest is best. `attrs["notes"]` has what else a reader should know.

    >>> import pandas as pd
    >>> estimate(pd.DataFrame({"arm": ["a"] * 100, "click": 0})).round(3)
      arm  count  value  low   high  mean
    0   a    100    0.0  0.0  0.037   0.0
    """
    return estimates(read_log(log), step_size, half_life, minimise).frame()


def estimates(log: Log, step_size: StepSize, half_life: HalfLife, minimise: bool) -> Table:
    with progress_bar("Estimating") as show:
        estimator = Estimator(log, step_size, half_life).take_all(show)
    figures = estimator.figures()
    rank = np.where(figures.count > 0, figures.value if minimise else -figures.value, np.inf)
    order = np.argsort(rank, kind="stable")
    columns = {name: column[order] for name, column in figures._asdict().items()}
    moving = {"moving": estimator.is_moving()} if estimator.is_auto else {}
    arms = list(map(log.arms.__getitem__, order.tolist()))
    if log.states:
        columns["state"] = [log.states.get(arm, "active") for arm in arms]
    return Table({"arm": arms, **columns}, {"notes": estimator.notes(), **moving})


def estimates_over_time(
    log: Log, places: Places, step_size: StepSize, half_life: HalfLife, points: int
) -> Iterator[tuple[float, float, Figures]]:
    """As the log unfolds: the time or else the row, all arms' count, and some arms' figures."""
    estimator = Estimator(log, step_size, half_life)
    estimator.whole = Estimator(log, None, None).take_all().whole
    survey, stride = estimator.survey, -(-len(log) // points)
    stops = np.append(np.arange(stride, len(log), stride), len(log))
    if "trials" in log.columns:  # A day is shown only once all its arms are in.
        stops = np.unique(survey.ends[survey.ends.searchsorted(stops)])
    for first, chunk in zip(log.chunks.starts, log.chunks, strict=True):
        start, inside = 0, stops[(first < stops) & (stops <= first + len(chunk["arm"]))] - first
        for end in np.union1d(inside, [len(chunk["arm"])]):
            estimator.take(part := {name: x[start:end] for name, x in chunk.items()})
            if (start := end) in inside:
                time = part["time"][-1] if "time" in part else survey.rows
                yield time, survey.blocks.arms.count.sum(), estimator.figures(places)
