"""The figures that `karmed figure` draws, by name."""

import importlib
from typing import TYPE_CHECKING

from karmed.checks import unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = {
    "2.1": "book.testbed",
    "2.2": "book.epsilon_greedy",
    "2.3": "book.optimism",
    "2.4": "book.upper_confidence",
    "2.5": "book.gradient",
    "2.6": "book.parameter_study",
    "ex2.5": "book.drift",
    "ex2.11": "book.drifting_parameter_study",
    "auto": "auto.comparison",
    "weights": "step_sizes.weights",
    "estimates": "step_sizes.estimates",
}


def draw(name: str, seed: int = 0, runs: int | None = None) -> "Figure":
    """Draw a figure. Those that simulate use the book's number of runs, unless given one."""
    if name not in FIGURES:
        raise unknown("figure", name, FIGURES)
    module, function = FIGURES[name].split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)(seed, runs)  # type: ignore[no-any-return]
