"""How an experiment stands, arm by arm."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from karmed.experiments.experiment import Experiment
from karmed.logs.estimation import estimate
from karmed.logs.log import Log
from karmed.logs.reading import read_log
from karmed.policies import UCB, Auto
from karmed.policies.stepped import Stepped


def settled_log(decisions: pd.DataFrame) -> Log | None:
    return read_log(decisions) if (decisions["status"] == "settled").any() else None


def step_size_of(experiment: Experiment) -> Any:
    policy = experiment.policy
    if isinstance(policy, Stepped | UCB):
        return policy.step_size
    return "auto" if isinstance(policy, Auto) else None


def status_of(experiment: Experiment, decisions: pd.DataFrame) -> pd.DataFrame:
    """Each arm's settled estimate, its share of all decisions, and how many are pending.

    `so_far` is the policy's own estimate, with pending decisions at the default.
    """
    log, active = settled_log(decisions), experiment.arms
    rows = estimate(log, step_size_of(experiment)).itertuples(index=False) if log else ()
    known = {row[0]: row[1:] for row in rows}
    shown = Counter(decisions["arm"].tolist())
    pending = Counter(decisions["arm"][decisions["status"] == "pending"].tolist())
    arms = list(dict.fromkeys([*active, *shown]))
    figures = [known.get(arm, (0, np.nan, np.nan, np.nan)) for arm in arms]
    table = pd.DataFrame(figures, columns=["count", "value", "low", "high"])
    table.insert(0, "arm", pd.Series(arms, dtype=object))
    table["share"] = [shown[arm] / max(len(decisions), 1) for arm in arms]
    table["pending"] = [pending[arm] for arm in arms]
    table["active"] = np.arange(len(arms)) < len(active)
    values, counts = experiment.values, experiment.counts
    table["so_far"] = [values[arm] if counts.get(arm) else np.nan for arm in arms]
    return table
