"""What is kept of a policy's runs: moments that merge, so memory does not grow with runs."""

from dataclasses import dataclass

import numpy as np

from karmed.checks import InputError
from karmed.compiler.primitives import Cells

MEASURES = ("reward", "optimal", "regret")
TOTALS = len(MEASURES)
"""A run has a total of each measure."""
SUMS = 3
"""A point of a curve has a centre, and the sums of runs' differences from it and their squares."""
POINT_SIZE = len(MEASURES) * SUMS
GROUPS = 2**14
"""Paired gaps come from sums over this many groups of runs; with fewer runs, from the runs."""


@dataclass(frozen=True)
class Sums:
    """Means and squared deviations of each measure: a row for each bin, then one for whole runs.

    `regrets` holds sums of final regret. Run r counts in group r mod GROUPS, and the array
    starts at the group of the first run.
    """

    runs: int
    means: Cells
    deviations: Cells
    regrets: Cells

    @classmethod
    def of_batch(cls, curves: Cells, totals: Cells) -> "Sums":
        """From the arrays that `SimulationLoop.advance` fills."""
        if not (np.isfinite(curves).all() and np.isfinite(totals).all()):
            raise InputError("the problem gave a true value or a reward that is not finite")
        centres, sums, squares = curves.reshape(-1, len(MEASURES), SUMS).transpose(2, 0, 1)
        totals = totals.reshape(-1, TOTALS)
        runs, offsets = len(totals), totals - totals[0]
        means = np.vstack([centres + sums / runs, totals[0] + offsets.mean(axis=0)])
        deviations = np.vstack([squares - sums * sums / runs, offsets.var(axis=0) * runs])
        finals = totals[:, MEASURES.index("regret")]
        regrets = np.bincount(np.arange(runs) % GROUPS, finals).astype(np.float64)
        return cls(runs, means, np.maximum(deviations, 0.0), regrets)

    def plus(self, later: "Sums") -> "Sums":
        """These runs and the next batch's, by Chan, Golub and LeVeque's formula."""
        runs, gap = self.runs + later.runs, later.means - self.means
        between = gap * gap * (self.runs * later.runs / runs)
        regrets = np.append(self.regrets, np.zeros(min(runs, GROUPS) - len(self.regrets)))
        regrets[(self.runs + np.arange(len(later.regrets))) % GROUPS] += later.regrets
        means = self.means + gap * (later.runs / runs)
        return Sums(runs, means, self.deviations + later.deviations + between, regrets)

    @property
    def errors(self) -> Cells:
        """The standard errors of the means. One run has none."""
        if self.runs == 1:
            return np.full_like(self.means, np.nan)
        return np.sqrt(self.deviations / (self.runs * (self.runs - 1.0)))

    def paired_error(self, other: "Sums") -> float:
        """The standard error of the mean difference in regret, run for run."""
        if (groups := len(self.regrets)) == 1:
            return np.nan
        sizes = self.runs // groups + (np.arange(groups) < self.runs % groups)
        differences = self.regrets - other.regrets
        spread = np.sum(sizes * (differences / sizes - differences.sum() / self.runs) ** 2)
        return float(np.sqrt(spread / (groups - 1) / self.runs))
