"""The picture of a verdict: differences from the control, as the log unfolds."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from karmed.checks import printable
from karmed.checks.files import PathLike
from karmed.logs.comparison.standing import Standing
from karmed.logs.estimation.plot import fit_later, time_axis
from karmed.logs.outline import Outline
from karmed.plots.canvas import COLOURS, band, ink, legend, panels, saved, title


def plot_differences(
    standing: Standing,
    outline: Outline,
    names: list[str],
    headline: str,
    path: PathLike | None,
    ax: Any,
) -> Figure:
    figure, (axes,) = panels(1, ax=ax)
    x = time_axis(axes, outline.time_name, outline.times)
    difference, low, high = (np.where(np.isfinite(y), y, np.nan).T for y in standing.history)
    order = np.argsort(-np.nan_to_num(standing.sign * difference[:, -1], nan=-np.inf))
    places = [place for place in order if place != standing.base][: len(COLOURS) - 2]
    control = printable(names[standing.base])[:40]
    axes.axhline(0, color=ink(), linewidth=1, label=f"{control} (baseline)")
    for place in places:
        band(axes, names[place], x, difference[place], low[place], high[place])
    if len(x) == 1:  # There is no band to draw, so each arm gets a bar of its own.
        for n, (line, place) in enumerate(zip(axes.lines[1:], places, strict=True)):
            line.set_xdata([n])
            axes.vlines(n, low[place], high[place], color=line.get_color())
        axes.set(xlim=(-1, len(places)), xticks=[], xlabel="")
    rows = outline.blocks.sums.count.sum(axis=1).cumsum()
    later = np.s_[places, rows.searchsorted(rows[-1] // 5) :]
    fit_later(axes, low[later], high[later], np.zeros(1))
    looks = "any number of looks" if standing.design.watching else "one look"
    axes.set_ylabel(f"Difference, with 95% bounds\nfor {looks}")
    legend(axes, outside=ax is None)
    if ax is None:
        title(figure, headline)
    return saved(figure, path)
