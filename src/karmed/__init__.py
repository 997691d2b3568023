"""Action-value methods on k-armed bandits: write a policy once, simulate it, run it live."""

import importlib
from typing import TYPE_CHECKING, Any

from karmed import policies, problems
from karmed.checks import InputError
from karmed.estimates import reward_weights
from karmed.experiments.errors import (
    ConflictingRewardError,
    StoreError,
    UnknownDecisionError,
    WindowClosedError,
)
from karmed.policies import *  # noqa: F403
from karmed.policies.base import Policy
from karmed.problems import *  # noqa: F403
from karmed.problems.base import Problem
from karmed.schedules import Harmonic, Polynomial, Unbiased

if TYPE_CHECKING:
    from karmed.conformance import check_policy
    from karmed.experiments.experiment import Decision, Experiment
    from karmed.live.action_values import ActionValues
    from karmed.live.agent import Agent
    from karmed.logs.estimation import estimate
    from karmed.logs.evaluation import WeakLogWarning, evaluate
    from karmed.logs.log import Log
    from karmed.logs.reading import read_log
    from karmed.plots.logs import plot_estimates
    from karmed.simulation import Result, simulate
    from karmed.simulation.tuning import tune

__version__ = "0.1.0"

# These need Numba or pandas, so they are imported when first used.
_LAZY = {
    "ActionValues": "live.action_values",
    "Agent": "live.agent",
    "Decision": "experiments.experiment",
    "Experiment": "experiments.experiment",
    "Log": "logs.log",
    "Result": "simulation",
    "WeakLogWarning": "logs.evaluation",
    "estimate": "logs.estimation",
    "evaluate": "logs.evaluation",
    "plot_estimates": "plots.logs",
    "read_log": "logs.reading",
    "tune": "simulation.tuning",
    "check_policy": "conformance",
    "simulate": "simulation",
}

__all__ = [
    "ActionValues",
    "Agent",
    "ConflictingRewardError",
    "Decision",
    "Experiment",
    "Harmonic",
    "InputError",
    "Log",
    "Policy",
    "Polynomial",
    "Problem",
    "Result",
    "StoreError",
    "Unbiased",
    "UnknownDecisionError",
    "WeakLogWarning",
    "WindowClosedError",
    "check_policy",
    "estimate",
    "evaluate",
    "plot_estimates",
    "read_log",
    "reward_weights",
    "simulate",
    "tune",
]
__all__ += policies.__all__
__all__ += problems.__all__


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'karmed' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"karmed.{_LAZY[name]}"), name)
        return globals()[name]
