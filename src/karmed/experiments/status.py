"""How an experiment stands, arm by arm."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from karmed.checks import shown
from karmed.checks.labels import Label
from karmed.experiments.answers import Answers
from karmed.experiments.chooser import PROBE_SHARE
from karmed.experiments.reader import Reading
from karmed.logs import PENDING, SETTLED, UNCOUNTED
from karmed.logs.comparison import Verdict, verdict_on
from karmed.logs.estimation.estimator import Estimator, Figures
from karmed.logs.log import Log
from karmed.logs.reading import read_log
from karmed.policies import Auto
from karmed.policies.step_sizes import StepSizePolicy

PLAIN_ROWS = 10_000
"""Up to so many decisions, plain Python is done sooner than the estimator could be compiled."""
UNTRIED = Figures._make((0, *[np.nan] * 4))


def settled_log(decisions: pd.DataFrame) -> Log | None:
    return read_log(decisions) if (decisions["status"] == SETTLED).any() else None


def step_size_of(experiment: Reading) -> Any:
    policy = experiment.policy
    if isinstance(policy, StepSizePolicy):
        return policy.step_size
    return "auto" if isinstance(policy, Auto) else None


def status_of(experiment: Reading, decisions: pd.DataFrame) -> pd.DataFrame:
    """Each arm's settled estimate, its share of all decisions, and how many are pending.

    `so_far` is the same estimate from all decisions, with the pending ones at the default.
    """
    active, step_size = experiment.arms, step_size_of(experiment)
    compiles = len(decisions) > PLAIN_ROWS
    known, notes = _estimates(decisions[decisions["status"] == SETTLED], step_size, compiles)
    so_far = known
    if (decisions["status"] == PENDING).any():
        default = np.nan if experiment.default_reward is None else experiment.default_reward
        so_far, _ = _estimates(decisions.fillna({"reward": default}), step_size, compiles)
    showings = Counter(decisions["arm"].tolist())
    pending = Counter(decisions["arm"][decisions["status"] == PENDING].tolist())
    arms = list(dict.fromkeys([*active, *showings]))
    figures = [known.get(arm, UNTRIED) for arm in arms]
    table = pd.DataFrame(figures, columns=Figures._fields)
    table.insert(0, "arm", pd.Series(arms, dtype=object))
    table["share"] = [showings[arm] / max(len(decisions), 1) for arm in arms]
    table["pending"] = [pending[arm] for arm in arms]
    table["active"] = np.arange(len(arms)) < len(active)
    table["so_far"] = np.array([so_far.get(arm, UNTRIED).value for arm in arms])
    table["mean"] = table.pop("mean")
    table["silent"] = table["active"] & _silent(decisions, arms)
    table.attrs["notes"] = notes + _silence_notes(table["arm"][table["silent"]].tolist(), active)
    return table


def _silent(decisions: pd.DataFrame, arms: list[Label]) -> Any:
    """Whether each arm has stopped answering. With a default reward, none ever has."""
    answers, place = Answers.blank(len(arms)), {arm: n for n, arm in enumerate(arms)}
    if (is_missed := (decisions["status"] == UNCOUNTED).to_numpy()).any():
        places = np.array([place[arm] for arm in decisions["arm"].tolist()])
        answers.take(places, decisions["reward"].notna().to_numpy(), is_missed)
    return answers.silent()


def _silence_notes(silent: list[Label], active: list[Label]) -> list[str]:
    if len(silent) == len(active):
        return ["No arm is getting rewards any more. Check that they are still being sent."]
    return [
        f"Silent: {shown(silent)}. Other arms get rewards, so these share {PROBE_SHARE:.0%} of "
        "the traffic until they get one again."
    ] * bool(silent)


def verdict_of(experiment: Reading, decisions: pd.DataFrame) -> Verdict:
    """What `compare` gives for the experiment."""
    return verdict_on(decisions, experiment.arms, compiles=len(decisions) > PLAIN_ROWS)


def _estimates(
    decisions: pd.DataFrame, step_size: Any, compiles: bool
) -> tuple[dict[Label, Figures], list[str]]:
    """The figures of each arm that has had a reward, and a note if a trend bears on them."""
    rows = decisions.dropna(subset="reward").assign(status=SETTLED)
    if rows.empty:
        return {}, []
    estimator = Estimator(log := read_log(rows), step_size, None, compiles).take_all()
    figures = map(Figures._make, zip(*estimator.figures(), strict=True))
    return dict(zip(log.arms, figures, strict=True)), estimator.trend_notes()
