"""Figures that show what a step size does."""

import numpy as np
from matplotlib.figure import Figure

from karmed.estimators.schedules import Harmonic, Polynomial, Rate, Unbiased, as_schedule
from karmed.estimators.update import reward_weights, toward
from karmed.plots.canvas import ink, legend, panels, style, title

STEP_SIZES: dict[str, Rate | None] = {
    "sample average": None,
    "constant 0.05": 0.05,
    "Unbiased(0.05)": Unbiased(0.05),
    "Polynomial(0.7)": Polynomial(0.7),
    "Harmonic(5)": Harmonic(5),
}


def weights(seed: int, runs: int | None) -> Figure:
    n = 30
    figure, (ax,) = panels(1)
    for line, (label, step_size) in enumerate(STEP_SIZES.items()):
        initial, *rewards = reward_weights(step_size, n)
        ax.plot(range(1, n + 1), rewards, label=label, **style(line, marker="o", markersize=3))
        if initial:
            ax.plot(0, initial, **style(line, marker="D", markersize=5))
            note = "the initial value's weight; it is 0 for the other step sizes"
            ax.annotate(note, (0, initial), (8, -3), textcoords="offset points", fontsize=9)
    ticks = range(5, n + 1, 5)
    ax.set_xticks([0, *ticks], ["$Q_1$", *(f"$R_{{{i}}}$" for i in ticks)])
    ax.set(xlabel="Oldest to newest", ylabel="Weight in the estimate")
    legend(ax)
    title(figure, f"How each step size weighs the past, after {n} rewards")
    return figure


def estimates(seed: int, runs: int | None) -> Figure:
    n, generator = 1000, np.random.default_rng(seed)
    noise = generator.standard_normal(n)
    arms = {
        "A still arm": np.full(n, 2.0),
        "A drifting arm": 2 + generator.normal(0, 0.06, n).cumsum(),
    }
    figure, axes = panels(2, sharex=True)
    for ax, (name, truth) in zip(axes, arms.items(), strict=True):
        for line, (label, step_size) in enumerate(STEP_SIZES.items()):
            schedule, path = as_schedule(step_size), [0.0]
            for count, reward in enumerate(truth + noise, 1):
                path.append(toward(path[-1], reward, schedule(count)))
            ax.plot(path, label=label, **style(line, linewidth=1))
        ax.plot(range(1, n + 1), truth, color=ink(), linewidth=1.2, label="true value")
        ax.set_title(name, fontsize=10, loc="left")
        ax.set(xlabel="Rewards", ylabel="Estimate Q")
        ax.label_outer()
    legend(axes[0])
    title(figure, "Estimates from the same rewards (noise 1, Q₁ = 0)")
    return figure
