"""Pictures of the same policies on several problems."""

from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from karmed.checks import InputError
from karmed.plots.canvas import legend, panel_title, panels, title
from karmed.plots.results import (
    SHORTEST_SWEEP,
    Sweep,
    View,
    draw_measure,
    draw_sweeps,
    find_sweeps,
    is_swept,
)
from karmed.plots.runs import grid

if TYPE_CHECKING:
    from karmed.simulation import Results


def plot_problems(results: "Results", view: View, ax: Any) -> Figure:
    """See `Results.plot`."""
    if view.measures == ["share"]:
        raise InputError("share takes a panel for each policy; plot it for one of the problems")
    policies = next(iter(results.values())).study.policies
    sweeps = find_sweeps({label: result.study.problem for label, result in results.items()})
    is_one_sweep = bool(sweeps) and len(sweeps[0].settings) == len(results)
    if is_one_sweep and (
        view.kind == "sweep" or (view.kind == "auto" and len(results) >= SHORTEST_SWEEP)
    ):
        figure, axes = panels(len(view.measures), ax=ax, sharex=True)
        table = results.after(view.after) if view.after else results.summary
        name, parameter, settings = sweeps[0]
        lines = [
            Sweep(x, parameter, {f"{x} {y}": z for y, z in settings.items()}) for x in policies
        ]
        table["policy"] += " " + table["problem"]
        for panel, measure in zip(axes, view.measures, strict=True):
            draw_sweeps(panel, table, lines, measure)
        caption = next(iter(results.values())).study.caption(problem=name)
    else:
        if view.kind == "auto":
            view = view._replace(kind="sweep" if is_swept(policies) else "curves")
        parts = [(measure, label) for measure in view.measures for label in results]
        figure, axes = grid(len(parts), "problems and measures", ax)
        for panel, (measure, label) in zip(axes, parts, strict=True):
            draw_measure(panel, results[label], view, measure)
            panel_title(panel, label)
        caption = results.caption
    legend(axes[0], outside=ax is None, maths=True)
    if ax is None:
        title(figure, view.heading(caption))
    return figure
