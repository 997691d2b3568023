"""`Auto` beside the best textbook setting for each of three problems."""

from typing import Any

from matplotlib.figure import Figure

from karmed.plots.canvas import legend, panels, title
from karmed.plots.results import draw_curves
from karmed.policies import UCB, Auto, EpsilonGreedy
from karmed.policies.base import Policy
from karmed.problems import Gaussian, Switching
from karmed.simulation import simulate

# The settings are the winners of the search in benchmarks/auto_problems.py.
CASES: dict[str, tuple[Any, int, Policy[Any]]] = {
    "still": (Gaussian(10), 1000, UCB(0.7)),
    "drifting": (Gaussian(10, spread=0, drift=0.01), 10_000, EpsilonGreedy(0.03, step_size=0.1)),
    "switching": (
        Switching([Gaussian(10)], every=2000),
        10_000,
        EpsilonGreedy(0.03, step_size=0.3),
    ),
}


def comparison(seed: int, runs: int | None) -> Figure:
    policies: dict[str, Policy[Any]] = {"Auto()": Auto()}
    policies |= {
        f"{policy!r}, tuned for {name} arms": policy for name, (_, _, policy) in CASES.items()
    }
    figure, axes = panels(1, len(CASES))
    for ax, (name, (problem, steps, _)) in zip(axes, CASES.items(), strict=True):
        result = simulate(policies, problem, steps, runs or 1000, seed)
        draw_curves(ax, result.curves, "regret")
        ax.set_title(f"{name.capitalize()} arms", fontsize=10)
        ax.set_ylim(0, 1.6 * result.summary["regret"].nsmallest(3).max())
    legend(axes[0])
    title(
        figure,
        f"One setting of Auto against each problem's tuned method: 10 arms, {runs or 1000:,} runs",
    )
    return figure
