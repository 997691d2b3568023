"""The results of the same policies on several problems."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from karmed.checks import InputError, unknown
from karmed.checks.files import PathLike
from karmed.simulation import saved
from karmed.simulation.result import Result, as_html, as_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class UnknownProblemError(InputError, KeyError):
    __str__ = InputError.__str__


class Results(Mapping[str, Result]):
    """A `Result` for each problem, by its label. Tables are theirs, with a `problem` column.

    Gaps are between policies on one problem.
    """

    def __init__(self, results: dict[str, Result]) -> None:
        self._results = results

    def __getitem__(self, label: Any) -> Result:
        if str(label) not in self._results:
            raise UnknownProblemError(*unknown("problem", str(label), self._results).args)
        return self._results[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def summary(self) -> "pd.DataFrame":
        return self._stacked(lambda result: result.summary)

    @property
    def curves(self) -> "pd.DataFrame":
        return self._stacked(lambda result: result.curves)

    @property
    def runs(self) -> "pd.DataFrame":
        return self._stacked(lambda result: result.runs)

    def after(self, step: int) -> "pd.DataFrame":
        return self._stacked(lambda result: result.after(step))

    def plot(
        self,
        path: PathLike | None = None,
        *,
        measure: str | list[str] | None = None,
        kind: Literal["auto", "curves", "sweep", "runs"] = "auto",
        after: int = 0,
        log: bool = False,
        bound: bool = False,
        ax: Any = None,
    ) -> "Figure":
        """As `Result.plot`, with a panel for each problem and measure, and regret by default.

        Four or more problems that differ in one number are drawn against it, in one panel.
        """
        from karmed.plots.canvas import saved
        from karmed.plots.problems import plot_problems
        from karmed.plots.results import View

        default = "reward" if after else "regret"
        return saved(
            plot_problems(self, View.of(measure or default, kind, after, log, bound), ax), path
        )

    def save(self, path: PathLike) -> None:
        """Write them all to one file, which `Result.load` reads."""
        saved.write(path, [result.findings for result in self.values()], list(self))

    @property
    def caption(self) -> str:
        return next(iter(self.values())).study.caption(
            problem=f"{len(self):,} problem{'s' * (len(self) > 1)}"
        )

    def __repr__(self) -> str:
        return as_text(self.caption, self.summary)

    def _repr_html_(self) -> str:
        return as_html(self.caption, self.summary)

    def _stacked(self, table_of: Callable[[Result], "pd.DataFrame"]) -> "pd.DataFrame":
        import pandas as pd

        parts = pd.concat({label: table_of(one) for label, one in self.items()}, names=["problem"])
        return parts.reset_index("problem").reset_index(drop=True)
