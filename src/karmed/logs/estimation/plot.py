"""Pictures of a log: estimates, and shares of traffic, over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from karmed.checks import printable
from karmed.checks.files import PathLike
from karmed.logs.estimation import estimates_over_time
from karmed.logs.estimation.estimator import HalfLife, StepSize
from karmed.logs.log import marked
from karmed.logs.reading import read_log
from karmed.plots.canvas import AS_TYPED, COLOURS, band, legend, line_width, panels, saved, title

POINTS = 200


def plot_estimates(
    log: Any,
    path: PathLike | None = None,
    *,
    step_size: StepSize = None,
    half_life: HalfLife = None,
    shares: bool = False,
    ax: Any = None,
) -> Figure:
    """Draw `estimate`'s values and intervals as the log unfolds, for the seven most tried arms.

    With `shares`, a second panel has each arm's share of the traffic.
    """
    log = read_log(log)
    counts = sum(np.bincount(chunk["arm"], minlength=len(log.arms)) for chunk in log.chunks)
    places = np.sort(np.argsort(-np.asarray(counts), kind="stable")[: len(COLOURS)])
    points = int(np.clip(10**7 // len(log.arms), 10, POINTS))
    history = estimates_over_time(log, places, step_size, half_life, points)
    times, totals, figures = zip(*history, strict=True)
    count, value, low, high, _ = np.transpose(figures, (1, 2, 0))
    for y in (value, low, high):
        y[(count == 0) | ~np.isfinite(y)] = np.nan

    figure, axes = panels(1 + shares, ax=ax, sharex=True)
    x = time_axis(axes[-1], log.time_name, times)
    for n, place in enumerate(places):
        band(axes[0], marked(log.arms[place], log.states), x, value[n], low[n], high[n])
    fit_later(axes[0], *(y[:, len(x) // 5 :] for y in (low, value, high)))
    axes[0].set_ylabel("Estimate, with 95% band")
    if shares:
        steps = np.arange(len(x))[::-5][::-1]
        traffic = np.diff(np.take(totals, steps), prepend=0)
        lines = axes[0].lines[-len(places) :]
        for line, row in zip(lines, np.diff(count[:, steps], prepend=0) / traffic, strict=True):
            axes[1].plot(x[steps], row, linewidth=line_width(), color=line.get_color())
        axes[1].set(ylabel="Share of traffic", ylim=(0, 1.02))
        axes[1].yaxis.set_major_formatter(PercentFormatter(1.0))
    legend(axes[0], outside=ax is None)
    if ax is None:
        some = f"The {len(places)} most tried of " * (len(places) < len(log.arms))
        title(figure, f"{some}{len(log.arms):,} arms, over {len(log):,} rows")
    return saved(figure, path)


def time_axis(ax: Axes, name: str | None, times: Any) -> Any:
    """Label the x axis for a log's times, or else its rows, and return them as it takes them."""
    ax.set_xlabel("Time (UTC)" if name is None else printable(name), **AS_TYPED)
    if name is not None:
        return np.array(times)
    ax.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return pd.to_datetime(times, unit="s")


def fit_later(ax: Axes, *parts: Any) -> None:
    """Scale to the later bands, since the first are wide enough to flatten all else."""
    seen = np.concatenate([part[np.isfinite(part)] for part in parts])
    if len(seen) and seen.max() > seen.min():
        margin = 0.1 * (seen.max() - seen.min())
        ax.set_ylim(seen.min() - margin, seen.max() + margin)
