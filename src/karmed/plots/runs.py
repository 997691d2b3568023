"""Pictures of what averages hide: how runs differ, and where their pulls went."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from karmed.checks import InputError
from karmed.plots.canvas import COLOURS, Z, band, legend, line_width, panel_title, panels, title

if TYPE_CHECKING:
    from karmed.simulation import Result

AXIS_NAMES = {
    "reward": "Average reward",
    "optimal": "Optimal action",
    "regret": "Regret",
    "simple_regret": "Simple regret",
    "fixed_regret": "Regret against the best fixed arm",
    "error": "Mean error |Q − q*|",
}
MARKED = [0.05, 0.25, 0.5, 0.75, 0.95]
MOST_PANELS, MOST_COLUMNS = 12, 3


def draw_runs(ax: Axes, runs: pd.DataFrame, measure: str) -> None:
    """Each policy's distribution function, with dots at some quantiles."""
    for label, rows in runs.groupby("policy", sort=False):
        shares = np.linspace(0, 1, min(len(rows), 1000) + 1)
        x = np.quantile(rows[measure], shares, method="inverted_cdf")
        (line,) = ax.plot(x, shares, drawstyle="steps-post", linewidth=line_width())
        line.set_label(str(label))
        ax.scatter(np.quantile(rows[measure], MARKED), MARKED, 14, color=line.get_color())
    ax.set(xlabel=f"{AXIS_NAMES[measure]} of a run", ylabel="Runs with at most this")
    ax.set_yticks(MARKED)
    ax.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))


def grid(count: int, what: str, ax: Any, **options: Any) -> tuple[Figure, list[Axes]]:
    """So many panels, in rows."""
    if count > MOST_PANELS:
        raise InputError(f"there are {count} {what}, and a plot has room for {MOST_PANELS} panels")
    if ax is not None:
        return panels(count, ax=ax)
    rows = -(-count // MOST_COLUMNS)
    figure, axes = panels(rows, -(-count // rows), **options)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def plot_shares(result: "Result", log: bool, ax: Any) -> Figure:
    """The most pulled arms' shares: by arm if every run lists the same ones, and else by rank."""
    figure, axes = grid(len(result.study.policies), "policies", ax, sharey=True)
    by_rank = any(getattr(problem, "means", None) is None for problem in result.study.segments)
    shares, key = result.shares(by_rank), "rank" if by_rank else "arm"
    last = shares[shares["step"] == result.study.steps].groupby(key)["share"].sum()
    shown = shares[shares[key].isin(last.nlargest(len(COLOURS)).index)]
    for panel, (label, table) in zip(axes, shown.groupby("policy", sort=False), strict=True):
        for arm, rows in table.groupby(key):
            name = "best arm" if by_rank and arm == 1 else f"{key} {arm}"
            y, margin = rows["share"].to_numpy(), Z * rows["share_se"].to_numpy()
            band(panel, name, rows["step"].to_numpy(), y, y - margin, y + margin)
        panel.set(xlabel="Steps", ylim=(0, 1.02), xscale="log" if log else "linear")
        panel.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        panel_title(panel, str(label))
    axes[0].set_ylabel("Share of the pulls so far")
    legend(axes[0], outside=ax is None)
    if ax is None:
        title(figure, result.caption)
    return figure
