"""`evaluate`: what another policy would have earned."""

import warnings
from typing import TYPE_CHECKING, Any

from karmed.checks import InputError
from karmed.logs.evaluation.replay import replay
from karmed.logs.evaluation.weighting import weigh
from karmed.logs.reading import read_log
from karmed.logs.survey import Survey
from karmed.logs.table import Table
from karmed.policies.base import Policy
from karmed.policies.uniform import Uniform
from karmed.random import checked_seed

if TYPE_CHECKING:
    import pandas as pd


class WeakLogWarning(UserWarning):
    """The log says little about the target, so the interval is wide."""


def evaluate(target: Any, log: Any, *, uniform: bool = False, seed: int = 0) -> "pd.DataFrame":
    """The mean reward that `target` would have earned, with a 95% interval (`low`, `high`).

    A fixed target is one arm, probabilities by arm, `Uniform()`, or a frame with a column for each
    arm and a row for each logged row. It gets three estimators: "ips", "snips" (self-normalised)
    and "dr" (doubly robust); `ess` is the effective sample size. Any other policy learns as it
    goes, so it is replayed, over the rows that it can use. `steps` is how many the value is a mean
    over: a policy that learns is not to be set against values with more. With too few, it is NaN.

    The log needs propensities, unless `uniform` says that all arms were always equally likely.
    Where it cannot support an answer the interval is wide, and a `WeakLogWarning` says why, as
    does the table's `attrs["notes"]`.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"arm": list("abab") * 50, "click": [1, 0, 0, 0] * 50})
    >>> evaluate("a", log, uniform=True)["value"].round(2).tolist()
    [0.5, 0.5, 0.5]
    """
    table = evaluation(target, Survey.of(read_log(log)), uniform, seed)
    if table.attrs.pop("doubts"):
        warnings.warn(" ".join(table.attrs["notes"]), WeakLogWarning, stacklevel=2)
    return table.frame()


def evaluation(target: Any, survey: Survey, uniform: bool, seed: int) -> Table:
    """`attrs["doubts"]` has those of the notes that say why the log is weak."""
    log = survey.log
    if "trials" in log.columns:
        raise InputError("evaluate needs a row for each decision, not totals; try estimate")
    if "propensity" not in log.columns and not uniform:
        raise InputError(
            "the log has no propensities, and without them the answer would be biased; name "
            "their column with propensity= (--propensity) or, if all arms were always equally "
            "likely, say so with uniform=True (--uniform)"
        )
    learns = isinstance(target, Policy) and not isinstance(target, Uniform)
    table = replay(target, survey, checked_seed(seed)) if learns else weigh(target, survey)
    table.attrs["notes"] = [*survey.notes(), *table.attrs["notes"], *table.attrs["doubts"]]
    return table
