"""The picture of one run: estimates closing in on true values, over the pulls that moved them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from karmed.checks import InputError
from karmed.plots.canvas import (
    COLOURS,
    ink,
    is_default,
    legend,
    line_width,
    panel_title,
    panels,
    style,
    thinned,
    title,
)

if TYPE_CHECKING:
    from karmed.simulation.trace import Trace

MORE_COLOURS = ("#882255", "#999933", "#888888")
MOST_ARMS = len(COLOURS) + len(MORE_COLOURS)
MOST_TRACES = 4
TRUTH: dict[str, Any] = {"linestyle": "-", "linewidth": 5, "alpha": 0.25, "solid_capstyle": "butt"}
"""A true value is a broad, pale stroke, which still shows behind an estimate that has found it."""
MOST_POINTS, MOST_STRIPES = 1000, 500


def plot_traces(traces: Sequence["Trace"], ax: Any = None) -> Figure:
    """Some policies' traces of one run, side by side."""
    if len(traces) > MOST_TRACES:
        raise InputError(f"there are {len(traces)} policies; a plot has room for {MOST_TRACES}")
    arms = _arms_to_show(traces)
    palette = (*COLOURS, *MORE_COLOURS) if is_default("axes.prop_cycle") else None
    colours = [palette[n] if palette else style(n).get("color", ink()) for n in range(len(arms))]
    strip = 0.25 + 0.13 * len(arms)
    options: dict[str, Any] = {"sharex": True, "sharey": "row", "height_ratios": [3, strip]}
    figure, axes = panels(1 if isinstance(ax, Axes) else 2, len(traces), ax, 4.4 + strip, **options)
    for panel, trace in zip(axes, traces, strict=False):
        _draw_values(panel, trace, arms, colours)
        panel_title(panel, trace.policy)
    for panel, trace in zip(axes[len(traces) :], traces, strict=False):
        _draw_pulls(panel, trace, arms, colours)
    for panel in axes:
        panel.set_xlabel("Steps")
        if ax is None:
            panel.label_outer()
    axes[0].plot([], color=ink(), linestyle="-", label="estimate Q")
    axes[0].plot([], color=ink(), label="true value q*", **TRUTH)
    legend(axes[0], outside=ax is None)
    if ax is None:
        k = traces[0].counts.shape[1]
        title(figure, traces[0].caption + f"\n{len(arms)} of the {k:,} arms" * (len(arms) < k))
    return figure


def _arms_to_show(traces: Sequence["Trace"]) -> list[int]:
    pulls = np.sum([trace.counts.to_numpy()[-1] for trace in traces], axis=0, dtype=float)
    pulls[traces[0].true_values.to_numpy()[-1].argmax()] = np.inf
    return sorted(np.argsort(-pulls, kind="stable")[:MOST_ARMS].tolist())


def _draw_values(ax: Axes, trace: "Trace", arms: list[int], colours: list[Any]) -> None:
    rows = thinned(steps := trace.values.index.to_numpy(), MOST_POINTS)
    values, truths = (
        table.to_numpy()[np.ix_(rows, arms)].T for table in (trace.values, trace.true_values)
    )
    for value, truth, colour in zip(values, truths, colours, strict=True):
        ax.plot(steps[rows], truth, color=colour, **TRUTH)
        ax.plot(steps[rows], value, color=colour, linestyle="-", linewidth=line_width())
    ax.set_ylabel("Value")
    ax.margins(x=0)


def _draw_pulls(ax: Axes, trace: "Trace", arms: list[int], colours: list[Any]) -> None:
    """A row for each arm, darker where it had more of the pulls. A single pull still shows."""
    steps, counts = trace.counts.index.to_numpy(), trace.counts.to_numpy()[:, arms]
    if steps[0] == 1:
        steps, counts = np.append(0, steps), np.vstack([0 * counts[0], counts])
    edges = np.linspace(0, len(steps) - 1, min(len(steps), MOST_STRIPES + 1)).round().astype(int)
    shares = np.diff(counts[edges], axis=0).T / np.diff(steps[edges])
    image = np.repeat(to_rgba_array(colours)[:, None], shares.shape[1], axis=1)
    image[..., 3] = np.where(shares > 0, 0.15 + 0.85 * shares, 0.0)
    if image.size:
        extent = steps[0], steps[-1], len(arms) - 0.5, -0.5
        ax.imshow(image, aspect="auto", interpolation="nearest", extent=extent)
    ax.set_yticks(range(len(arms)), [f"arm {arm}" for arm in arms], fontsize="small")
    for text, colour in zip(ax.get_yticklabels(), colours, strict=False):
        text.set_color(colour)
    ax.set_ylabel("Pulls")
    ax.tick_params(axis="y", length=0)
    ax.grid(False)
