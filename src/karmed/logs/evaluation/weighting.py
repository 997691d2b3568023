"""The value of a fixed policy, by importance weights."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from karmed.checks import shown
from karmed.compiler.kernels import Kernels
from karmed.compiler.primitives import Cells, read, write
from karmed.compiler.spec import Spec
from karmed.estimators.update import toward
from karmed.logs.evaluation.support import Support, propensities
from karmed.logs.evaluation.targets import target_table
from karmed.logs.intervals import Character, interval
from karmed.logs.log import Log
from karmed.logs.spool import contiguous


class Weighted(NamedTuple):
    """Sums over one arm's rows. x is the reward less the log's first, and w its weight."""

    count: float = 0.0  # type: ignore[assignment]
    model: float = 0.0  # The mean of x so far.
    w: float = 0.0
    wx: float = 0.0
    wxx: float = 0.0
    ww: float = 0.0
    wwx: float = 0.0
    wwxx: float = 0.0


class Weigher(Spec):
    origin: float

    @property
    def like(self) -> Weighted:
        return Weighted()

    def run(
        self, state: Cells, robust: Cells, target: Cells, arms: Any, rewards: Cells, chances: Cells
    ) -> None:
        """`robust` has the sum and the sum of squares of the doubly robust terms, and the model's
        value of the target. The model is each arm's mean over earlier rows, so it adds no bias."""
        width, by_row = len(self.like), len(target) > 1
        for row in range(len(arms)):
            at, x = arms[row] * width, rewards[row] - self.origin
            arm, wish = read(self.like, state, at, 1), target[row if by_row else 0]
            if by_row or row == 0:
                robust[2] = 0.0
                for other in range(len(wish) - 1):
                    robust[2] += wish[other] * state[other * width + 1]
            w = wish[arms[row]] / chances[row]
            term = robust[2] + w * (x - arm.model)
            model = toward(arm.model, x, 1.0 / (arm.count + 1.0))
            robust[0] += term
            robust[1] += term * term
            robust[2] += wish[arms[row]] * (model - arm.model)
            first = arm.w + w, arm.wx + w * x, arm.wxx + w * x * x
            second = arm.ww + w * w, arm.wwx + w * w * x, arm.wwxx + w * w * x * x
            write(self.like, Weighted(arm.count + 1.0, model, *(first + second)), state, at, 1)


def weigh(target: Any, log: Log) -> pd.DataFrame:
    """The IPS, self-normalised and doubly robust estimates."""
    table, strangers = target_table(target, log)
    k, n, done = len(log.arms), len(log), 0
    origin = float(next(iter(log.chunks))["reward"][0])
    state, robust = np.zeros(k * len(Weighted())), np.zeros(3)
    kernels, character, support = Kernels(Weigher(origin), nogil=True), Character(), Support()
    for chunk in log.chunks:
        chunk = {**chunk, "propensity": propensities(chunk, k)}
        rows = table[done : (done := done + len(chunk["arm"]))] if len(table) > 1 else table
        columns = contiguous(rows, chunk["arm"], chunk["reward"], chunk["propensity"])
        kernels.call("run", state, robust, *columns)
        character.take(chunk, k)
        support.take(chunk)
    arms: Any = Weighted(*state.reshape(k, -1).T)
    total: Any = Weighted(*map(np.sum, arms))
    with np.errstate(all="ignore"):
        snips, ess = total.wx / total.w, np.nan_to_num(total.w**2 / total.ww)
        ips, dr = (total.wx + origin * total.w) / n, robust[0] / n
        variances = [
            (total.wwxx + 2 * origin * total.wwx + origin**2 * total.ww) / n**2 - ips**2 / n,
            (total.wwxx - 2 * snips * total.wwx + snips**2 * total.ww) / total.w**2,
            robust[1] / n**2 - dr**2 / n,
        ]
    values = np.array([ips, snips + origin, dr + origin])
    margins = -ndtri(0.025) * np.sqrt(np.maximum(variances, 0))
    low, high, notes = _bounds(arms, table.mean(axis=0), n, origin, character, support, log)
    if strangers:
        notes.insert(0, f"The log never tried {shown(strangers)}, so any reward is possible there.")
    if 0 < ess < min(0.05 * n, 1000) or 0 < ess < 30:
        notes.append(f"A few rows carry most of the weight: {n:,} rows are worth only {ess:,.1f}.")
    floor, ceiling = (0.0, 1.0) if character.is_binary else (-np.inf, np.inf)
    result = pd.DataFrame({"estimator": ["ips", "snips", "dr"], "value": values})
    result["low"] = np.fmin(np.fmin(low, np.maximum(values - margins, floor)), values)
    result["high"] = np.fmax(np.fmax(high, np.minimum(values + margins, ceiling)), values)
    result["ess"] = ess
    result.attrs["doubts"] = notes
    return result


def _bounds(
    arms: Any,
    wishes: Cells,
    n: int,
    origin: float,
    character: Character,
    support: Support,
    log: Log,
) -> tuple[float, float, list[str]]:
    """An interval that holds where weights are wild, and the reasons for its width.

    Each arm's weights are scaled to the share that the target gives it, so that an arm that the
    log neglected still counts in full. The share that the log cannot speak for counts as anything.
    """
    edges, seen = support.edges(character), arms.w > 0
    unseen = wishes[-1] + wishes[:-1][~seen].sum()
    shortfall = support.shortfall(wishes[:-1], arms.w, arms.ww, n)
    notes = support.complaints(shortfall, log)
    if not seen.any():
        return *edges, notes
    scale = np.where(seen, wishes[:-1] / np.where(seen, arms.w, 1.0), 0.0) / (1.0 - unseen)
    mean, squares = scale @ arms.wx, scale**2 @ arms.ww
    variance = max(
        scale @ arms.wxx - mean**2,
        scale**2 @ (arms.wwxx - 2 * mean * arms.wwx + mean**2 * arms.ww) / squares,
        0.0,
    )
    low, high = interval(mean + origin, variance, 1 / squares, *edges, character.tail)
    return *support.widened(float(low), float(high), unseen + shortfall[seen].sum(), edges), notes
