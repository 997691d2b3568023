"""Action-value methods on k-armed bandits: write a policy once, simulate it, run it live."""

import importlib
from typing import TYPE_CHECKING, Any

from karmed import policies, problems
from karmed.checks import InputError
from karmed.estimates import reward_weights
from karmed.policies import *  # noqa: F403
from karmed.policies.base import Policy
from karmed.problems import *  # noqa: F403
from karmed.problems.base import Problem
from karmed.schedules import Harmonic, Polynomial, Unbiased

if TYPE_CHECKING:
    from karmed.conformance import check_policy
    from karmed.live.action_values import ActionValues
    from karmed.live.agent import Agent
    from karmed.simulation import Result, simulate

__version__ = "0.1.0"

# These need Numba or pandas, so they are imported when first used.
_LAZY = {
    "ActionValues": "live.action_values",
    "Agent": "live.agent",
    "Result": "simulation",
    "check_policy": "conformance",
    "simulate": "simulation",
}

__all__ = [
    "ActionValues",
    "Agent",
    "Harmonic",
    "InputError",
    "Policy",
    "Polynomial",
    "Problem",
    "Result",
    "Unbiased",
    "check_policy",
    "reward_weights",
    "simulate",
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
