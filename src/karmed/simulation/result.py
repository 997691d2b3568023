"""A study's results as tables."""

import functools
import html
import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from karmed.checks import InputError, whole
from karmed.checks.files import PathLike
from karmed.compiler.primitives import Cells
from karmed.random.student import student_critical
from karmed.simulation.study import Study
from karmed.simulation.sums import GROUPS, MEASURES, Sums

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_REPLAYED = 1000


class Result:
    """What `simulate` found. `study` holds the policies, problem, steps, runs and seed."""

    def __init__(self, study: Study, sums: list[Sums]) -> None:
        self.study = study
        self._sums = sums

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each policy.

        `reward` and `optimal` are means over all steps, and `regret` is at the last step; each
        has a standard error in `_se`. `gap` is the regret beyond the best policy's, and `gap_low`
        and `gap_high` bound it, paired run for run, with 95% confidence for all policies at once.
        """
        return _frame(self.summary_columns())

    def summary_columns(self) -> dict[str, list[Any]]:
        """The summary as plain lists, which spares loading pandas."""
        columns = self._columns(slice(-1, None), np.array([self.study.steps]))
        # The data picked the best, so the 5% is shared among all pairs.
        pairs = max(math.comb(len(self._sums), 2), 1)
        gap, margin = self.gaps_to(int(columns["regret"].argmin()), 0.05 / pairs)
        columns |= {"gap": gap, "gap_low": gap - margin, "gap_high": gap + margin}
        return {"policy": list(self.study.policies)} | {x: y.tolist() for x, y in columns.items()}

    def gaps_to(self, place: int, alpha: float = 0.05) -> tuple[Cells, Cells]:
        """Each policy's regret less that of the one at this place, and its paired margin."""
        regrets = self._columns(slice(-1, None), np.array([self.study.steps]))["regret"]
        errors = np.array([sums.paired_error(self._sums[place]) for sums in self._sums])
        critical = student_critical(max(min(self.study.runs, GROUPS) - 1, 1), alpha)
        return regrets - regrets[place], critical * errors

    @functools.cached_property
    def curves(self) -> "pd.DataFrame":
        """A row for each policy and step, with the measures and their standard errors.

        Past 10,000 steps a row stands for a bin: `step` is its last step, `reward` and `optimal`
        are means over it, and `regret` is at its end.
        """
        import pandas as pd

        ends, labels = self._ends, pd.Index(self.study.policies)
        labels, steps = labels.repeat(len(ends)), np.tile(ends, len(labels))
        columns = self._columns(slice(-1), np.diff(ends, prepend=0))
        return pd.DataFrame({"policy": labels, "step": steps, **columns})

    def after(self, step: int) -> "pd.DataFrame":
        """Each policy's mean `reward` and `optimal` over the steps after this one.

        A bin counts whole if it ends after the step. Each `_se` is the mean of the bins'
        standard errors, which is never less than the true one.
        """
        step = whole("step", step, 0, self.study.steps - 1)
        first, names = step // self.study.bin, ["reward", "reward_se", "optimal", "optimal_se"]
        widths = np.diff(self._ends, prepend=0)[first:]
        columns = self._columns(slice(first, -1), widths)
        means = {x: columns[x].reshape(-1, len(widths)) @ widths / widths.sum() for x in names}
        return _frame({"policy": list(self.study.policies), **means})

    def stops(self, by_run: bool = False) -> "pd.DataFrame":
        """When `compare`, with `watching`, would have named a winner, in up to 1,000 of the runs.

        A row for each policy has the shares of runs in which it named the best arm (`right`),
        another (`wrong`) or none (`undecided`), and the steps by which half and nine tenths had
        stopped (`median_stop`, `stop_90`; NaN if they had not). With `by_run`, a row for each run
        has its `step` (or NaN), its `winner` (or −1) and whether that `is_right`.
        """
        return _frame(self._stops if by_run else self.stop_columns())

    def stop_columns(self) -> dict[str, list[Any]]:
        """The first of those tables as plain lists."""
        from karmed.simulation.stops import summary

        return summary(self._stops, min(self.study.runs, MOST_REPLAYED))

    @functools.cached_property
    def _stops(self) -> dict[str, list[Any]]:
        from karmed.simulation.stops import stops

        return stops(self.study, min(self.study.runs, MOST_REPLAYED))

    def plot(
        self,
        path: PathLike | None = None,
        *,
        measure: str | list[str] | None = None,
        kind: Literal["auto", "curves", "sweep"] = "auto",
        after: int = 0,
        ax: Any = None,
    ) -> "Figure":
        """Draw the measures, with 95% bands, and save them to `path` (.png, .svg or .pdf).

        `measure` is "reward", "optimal", "regret" or a list of them. `ax` is a Matplotlib axes to
        draw on, or one for each measure. Three or more settings of one parameter are drawn as
        a parameter study, unless `kind` says otherwise. With `after`, only later steps count.
        """
        from karmed.plots.canvas import saved
        from karmed.plots.results import plot_study

        after = whole("after", after, 0, self.study.steps - 1)
        if after and "regret" in np.ravel(measure or []):
            raise InputError("regret is summed from step 1; leave after out, or plot reward")

        def table_of(kind: str) -> "pd.DataFrame":
            if kind == "curves":
                return self.curves[self.curves["step"] > after]
            return self.after(after) if after else self.summary

        heading = self.caption + f"\nAfter step {after:,}" * bool(after)
        return saved(plot_study(self.study.policies, table_of, heading, measure, kind, ax), path)

    @property
    def caption(self) -> str:
        """The study in one line."""
        study = self.study
        problem = repr(study.problem)
        problem = problem if len(problem) <= 70 else problem[:66] + "...)"
        delay = f", delay {study.delay:,}" if study.delay else ""
        runs = f"{study.runs:,} run{'s' * (study.runs > 1)}"
        return f"{problem}: {runs} of {study.steps:,} steps{delay}, seed {study.seed}"

    def __repr__(self) -> str:
        return (
            f"{self.caption}\n{self.summary.to_string(index=False, float_format='{:.4g}'.format)}"
        )

    def _repr_html_(self) -> str:
        table = self.summary.to_html(index=False, float_format="{:.4g}".format, border=0)
        return f"<p>{html.escape(self.caption)}</p>{table}"

    @property
    def _ends(self) -> Any:
        """The last step of each bin."""
        return np.minimum(np.arange(1, self.study.points + 1) * self.study.bin, self.study.steps)

    def _columns(self, rows: slice, widths: Any) -> dict[str, Cells]:
        """The measures in these rows of the sums, where row n spans `widths[n]` steps."""
        scale = np.column_stack([widths ** (measure != "regret") for measure in MEASURES])
        means = np.concatenate([sums.means[rows] / scale for sums in self._sums])
        errors = np.concatenate([sums.errors[rows] / scale for sums in self._sums])
        columns = {}
        for n, measure in enumerate(MEASURES):
            columns[measure], columns[f"{measure}_se"] = means[:, n], errors[:, n]
        return columns


def _frame(columns: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
