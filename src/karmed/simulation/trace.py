"""One run of a study, step by step."""

import functools
from typing import TYPE_CHECKING, Any

from karmed.checks import InputError, shown, whole
from karmed.checks.files import PathLike
from karmed.compiler.primitives import Cells
from karmed.simulation.replay import one_run
from karmed.simulation.study import Study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Trace:
    """What `Result.trace` returns. Its tables of arms have a row for each step, from 1."""

    def __init__(self, study: Study, label: str, run: int, steps: int | range | None) -> None:
        self.policy, self.run = label, whole("run", run, 0, study.runs - 1)
        if not isinstance(steps, range):
            steps = range(
                1, 1 + whole("steps", study.steps if steps is None else steps, 1, study.steps)
            )
        if not (steps and 1 <= steps[0] <= steps[-1] <= study.steps):
            raise InputError(f"steps is {shown(steps)}; it must rise within 1 to {study.steps:,}")
        self.caption = study.caption(f"run {self.run:,}")
        self._steps, self.tally = steps, one_run(study, study.policies[label], self.run, steps)

    @functools.cached_property
    def steps(self) -> "pd.DataFrame":
        """Each `step`, with the `arm` that was pulled and its `reward`."""
        import pandas as pd

        arms, rewards = self.tally.arm.astype(int), self.tally.reward
        return pd.DataFrame({"step": self._steps, "arm": arms, "reward": rewards})

    @functools.cached_property
    def values(self) -> "pd.DataFrame":
        """Each arm's estimate Q, once the policy has learnt what came by the end of the step."""
        return self._by_arm(self.tally.estimate)

    @functools.cached_property
    def true_values(self) -> "pd.DataFrame":
        """Each arm's true value q* at the step."""
        return self._by_arm(self.tally.true_value)

    @functools.cached_property
    def counts(self) -> "pd.DataFrame":
        """How often each arm has been pulled, the step's own pull included."""
        return self._by_arm(self.tally.pulls.astype(int))

    def plot(self, path: PathLike | None = None, *, ax: Any = None) -> "Figure":
        """Draw each arm's estimate against its true value, with the pulls along the bottom.

        Of many arms it shows the best and the most pulled, ten in all. `ax` is a Matplotlib axes
        for the estimates, or a pair with one for the pulls too.
        """
        from karmed.plots.canvas import saved
        from karmed.plots.traces import plot_traces

        return saved(plot_traces([self], ax), path)

    def __repr__(self) -> str:
        return f"<Trace of {self.policy} on {self.caption}>"

    def _by_arm(self, table: Cells) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(table, pd.Index(self._steps, name="step")).rename_axis(columns="arm")
