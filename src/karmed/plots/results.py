"""Pictures of a simulation: learning curves, and parameter studies."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from karmed.checks import unknown
from karmed.compiler.spec import spell
from karmed.plots.canvas import Z, band, legend, panels, style, title
from karmed.policies.base import Policy

AXIS_NAMES = {"reward": "Average reward", "optimal": "Optimal action", "regret": "Regret"}
SHORTEST_SWEEP = 3


class Sweep(NamedTuple):
    """One line of a parameter study."""

    name: str
    parameter: str
    settings: dict[str, float]
    """The parameter's value, by the label of the policy that has it."""


def plot_study(
    policies: Mapping[str, Policy[Any]],
    table_of: Callable[[str], pd.DataFrame],
    heading: str,
    measure: str | list[str] | None,
    kind: str,
    ax: Any,
) -> Figure:
    """See `Result.plot`. `table_of` gives the rows to draw, for "curves" or for a "sweep"."""
    if kind not in ("auto", "curves", "sweep"):
        raise unknown("kind", kind, ("auto", "curves", "sweep"))
    sweeps = find_sweeps(policies)
    if kind == "auto":
        is_sweep = any(len(sweep.settings) >= SHORTEST_SWEEP for sweep in sweeps)
        kind = "sweep" if is_sweep else "curves"
    if measure is None:
        measure = "reward" if kind == "sweep" or isinstance(ax, Axes) else ["reward", "optimal"]
    measures = [measure] if isinstance(measure, str) else measure
    for name in set(measures) - AXIS_NAMES.keys():
        raise unknown("measure", name, AXIS_NAMES)

    figure, axes = panels(len(measures), ax=ax, sharex=True)
    for panel, name in zip(axes, measures, strict=True):
        if kind == "sweep":
            draw_sweeps(panel, table_of(kind), sweeps, name)
        else:
            draw_curves(panel, table_of(kind), name)
        if ax is None:
            panel.label_outer()
    legend(axes[0], outside=ax is None)
    if ax is None:
        title(figure, heading)
    return figure


def draw_curves(ax: Axes, curves: pd.DataFrame, measure: str) -> None:
    """A measure against steps, a line for each policy."""
    for n, (label, rows) in enumerate(curves.groupby("policy", sort=False)):
        y, margin = rows[measure].to_numpy(), Z * rows[f"{measure}_se"].to_numpy()
        band(ax, n, str(label), rows["step"].to_numpy(), y, y - margin, y + margin)
    ax.set_xlabel("Steps")
    _name_measure(ax, measure)


def draw_sweeps(ax: Axes, summary: pd.DataFrame, sweeps: Sequence[Sweep], measure: str) -> None:
    """A measure against the swept parameter. A policy in no sweep is a level line."""
    table = summary.set_index("policy")
    for n, (name, _, places) in enumerate(sweeps):
        rows = table.loc[sorted(places, key=places.__getitem__)]
        y, margin = rows[measure].to_numpy(), Z * rows[f"{measure}_se"].to_numpy()
        x, size = sorted(places.values()), 3 if len(places) < 40 else 0
        band(ax, n, name, x, y, y - margin, y + margin, marker="o", markersize=size)
    others = table.drop([label for sweep in sweeps for label in sweep.settings])
    for n, (label, row) in enumerate(others.iterrows(), len(sweeps)):
        look, margin = style(n), Z * row[f"{measure}_se"]
        ax.axhline(row[measure], linewidth=1.1, **look).set_label(str(label))
        if margin > 0:
            low, high = row[measure] - margin, row[measure] + margin
            ax.axhspan(low, high, color=look["color"], alpha=0.22, linewidth=0)
    settings = sorted({x for sweep in sweeps for x in sweep.settings.values()})
    if settings and settings[0] > 0 and settings[-1] >= 8 * settings[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.3g}"))
        logs = np.log(settings)
        if np.diff(logs).min() > np.ptp(logs) / 12:  # A tick for each has room.
            ax.set_xticks(settings)
            ax.xaxis.set_minor_locator(NullLocator())
    swept = dict.fromkeys(sweep.parameter for sweep in sweeps)
    ax.set_xlabel(f"{' or '.join(swept) or 'Parameter'} (·)")
    _name_measure(ax, measure)


def find_sweeps(policies: Mapping[str, Policy[Any]]) -> list[Sweep]:
    """Group policies that differ in one number alone, the longest groups first."""
    groups: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for label, policy in policies.items():
        for name, parameter, setting in _numbers(policy):
            groups[name, parameter][label] = setting
    sweeps: list[Sweep] = []
    taken: set[str] = set()
    for names, settings in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len(set(settings.values())) > 1 and taken.isdisjoint(settings):
            sweeps.append(Sweep(*names, settings))
            taken.update(settings)
    return sweeps


def _numbers(spec: Any) -> list[tuple[str, str, float]]:
    """Each number in a policy: its spelling with a dot for the number, the name, and the value."""
    found = []
    fields = [field for field in dataclasses.fields(spec) if field.init]
    spelt = {field.name: spell(getattr(spec, field.name)) for field in fields}
    fixed = {f.name: spelt[f.name] for f in fields if spelt[f.name] != spell(f.default)}
    for field in fields:
        value = getattr(spec, field.name)
        inner = _numbers(value) if dataclasses.is_dataclass(value) else []
        for text, parameter, place in (
            [("·", field.name, value)] if type(value) in (int, float) else inner
        ):
            parts = {**fixed, field.name: text}
            call = ", ".join(f"{name}={parts[name]}" for name in sorted(parts))
            found.append((f"{type(spec).__name__}({call})", parameter, place))
    return found


def _name_measure(ax: Axes, measure: str) -> None:
    ax.set_ylabel(AXIS_NAMES[measure])
    if measure == "optimal":
        ax.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        ax.set_ylim(0, 1.02)
