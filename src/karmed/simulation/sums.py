"""What is kept of a policy's runs: moments that merge, so memory does not grow with runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.compiler.primitives import Cells

MEASURES = ("reward", "optimal", "regret")
RUN_MEASURES = (*MEASURES, "simple_regret")
TOTALS = len(RUN_MEASURES)
MOST_KEPT = 100_000
"""The first so many runs have their own totals kept."""
SUMS = 3
"""A point of a curve has a centre, and the sums of runs' differences from it and their squares."""
POINT_SIZE = len(MEASURES) * SUMS
GROUPS = 2**14
"""Paired gaps come from sums over this many groups of runs; with fewer runs, from the runs."""
ARRAYS = ("means", "deviations", "regrets")


@dataclass(frozen=True)
class Sums:
    """Means and squared deviations of each measure: a row for each bin, then one for whole runs.

    `regrets` holds sums of final regret. Run r counts in group r mod GROUPS, and the array
    starts at the group of the first run. `kept` has a row of totals for each run, in pieces.
    """

    runs: int
    means: Cells
    deviations: Cells
    regrets: Cells
    kept: tuple[Cells, ...] = ()

    @classmethod
    def of_batch(cls, curves: Cells, totals: Cells) -> "Sums":
        """From the arrays that `SimulationLoop.advance` fills."""
        if not (np.isfinite(curves).all() and np.isfinite(totals).all()):
            raise InputError("the problem gave a true value or a reward that is not finite")
        centres, sums, squares = curves.reshape(-1, len(MEASURES), SUMS).transpose(2, 0, 1)
        kept = totals.reshape(-1, TOTALS)
        totals = kept[:, : len(MEASURES)]
        runs, offsets = len(totals), totals - totals[0]
        means = np.vstack([centres + sums / runs, totals[0] + offsets.mean(axis=0)])
        deviations = np.vstack([squares - sums * sums / runs, offsets.var(axis=0) * runs])
        finals = totals[:, MEASURES.index("regret")]
        regrets = np.bincount(np.arange(runs) % GROUPS, finals).astype(np.float64)
        return cls(runs, means, np.maximum(deviations, 0.0), regrets, (kept[:MOST_KEPT],))

    @classmethod
    def of_file(cls, file: Any, n: object, runs: int) -> "Sums":
        """From an archive of the `arrays` with this number. Version 1 has no totals."""
        means, deviations, regrets = (file[f"{name}_{n}"] for name in ARRAYS)
        totals = file.get(f"totals_{n}", ())
        return cls(runs, means, deviations, regrets, (totals,) if len(totals) else ())

    def arrays(self, n: object) -> dict[str, Any]:
        return {f"{name}_{n}": getattr(self, name) for name in (*ARRAYS, "totals")}

    def plus(self, later: "Sums") -> "Sums":
        """These runs and the next batch's, by Chan, Golub and LeVeque's formula."""
        runs, gap = self.runs + later.runs, later.means - self.means
        between = gap * gap * (self.runs * later.runs / runs)
        regrets = np.append(self.regrets, np.zeros(min(runs, GROUPS) - len(self.regrets)))
        regrets[(self.runs + np.arange(len(later.regrets))) % GROUPS] += later.regrets
        means = self.means + gap * (later.runs / runs)
        kept = self.kept + later.kept if self.kept and self.runs < MOST_KEPT else self.kept
        return Sums(runs, means, self.deviations + later.deviations + between, regrets, kept)

    @property
    def totals(self) -> Cells:
        """A row for each run that was kept."""
        return np.vstack([np.zeros((0, TOTALS)), *self.kept])[:MOST_KEPT]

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
