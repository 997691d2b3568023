"""Pictures of a simulation: learning curves, and parameter studies."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from karmed.checks import InputError, unknown
from karmed.compiler.spec import spell
from karmed.plots.canvas import Z, band, ink, legend, line_width, panels, style, thinned, title
from karmed.plots.runs import AXIS_NAMES, draw_runs, plot_shares
from karmed.problems.bounds import lai_robbins

if TYPE_CHECKING:
    from karmed.simulation import Result

MEASURES = {
    "curves": ("reward", "optimal", "regret", "error", "fixed_regret", "share"),
    "sweep": ("reward", "optimal", "regret"),
    "runs": ("reward", "optimal", "regret", "simple_regret"),
}
"""What each kind of plot can show."""
SHORTEST_SWEEP = 4
MOST_IN_CURVE = 1000


class Sweep(NamedTuple):
    """One line of a parameter study."""

    name: str
    parameter: str
    settings: dict[str, float]
    """The parameter's value, by the label of the policy that has it."""


class View(NamedTuple):
    """What `Result.plot` was asked for."""

    measures: list[str]
    kind: str = "curves"
    after: int = 0
    log: bool = False
    bound: bool = False

    @classmethod
    def of(cls, measure: Any, kind: str, after: int, log: bool, bound: bool) -> "View":
        measures = [measure] if isinstance(measure, str) else list(measure or ["regret"] * bound)
        if kind not in ("auto", *MEASURES):
            raise unknown("kind", str(kind), ("auto", *MEASURES))
        if kind == "auto" and "simple_regret" in measures:
            kind = "runs"
        elif kind == "auto" and (log or bound or not {*measures} <= {*MEASURES["sweep"]}):
            kind = "curves"
        for name in {*measures} - {*(known := MEASURES.get(kind, MEASURES["sweep"]))}:
            raise unknown(f"measure for {kind}", str(name), known)
        if after and (kind == "runs" or {"regret", "fixed_regret", "share"} & {*measures}):
            raise InputError("that is summed from step 1; leave after out, or plot reward")
        if "share" in measures and len(measures) > 1:
            raise InputError("share takes a panel for each policy; plot it alone")
        if bound and (kind != "curves" or "regret" not in measures):
            raise InputError("the bound is drawn on curves of regret; plot those, or leave it out")
        return cls(measures, kind, after, log, bound)

    def heading(self, caption: str) -> str:
        return caption + f"\nAfter step {self.after:,}" * bool(self.after)


def plot_study(result: "Result", view: View, ax: Any) -> Figure:
    """See `Result.plot`."""
    if view.measures == ["share"]:
        return plot_shares(result, view.log, ax)
    if view.kind == "auto":
        view = view._replace(kind="sweep" if is_swept(result.study.policies) else "curves")
    if not view.measures:
        is_single = view.kind == "sweep" or isinstance(ax, Axes)
        measures = ["reward"] if is_single else ["reward", "optimal"]
        view = view._replace(measures=["regret"] if view.kind == "runs" else measures)
    figure, axes = panels(len(view.measures), ax=ax, sharex=view.kind != "runs")
    for panel, measure in zip(axes, view.measures, strict=True):
        draw_measure(panel, result, view, measure)
        if ax is None and view.kind != "runs":
            panel.label_outer()
    legend(max(axes, key=lambda panel: len(panel.lines)), outside=ax is None, maths=True)
    if ax is None:
        title(figure, view.heading(result.caption))
    return figure


def draw_measure(ax: Axes, result: "Result", view: View, measure: str) -> None:
    if view.kind == "runs":
        draw_runs(ax, result.runs, measure)
    elif view.kind == "sweep":
        table = result.after(view.after) if view.after else result.summary
        draw_sweeps(ax, table, find_sweeps(result.study.policies), measure)
    else:
        slope = lai_robbins(result.study.problem) if view.bound else 0.0
        replay = {"error": result.errors, "fixed_regret": result.fixed_regret}.get(measure)
        curves = replay() if replay else result.curves
        draw_curves(ax, curves[curves["step"] > view.after], measure, view.log)
        if view.bound and measure == "regret":
            steps = np.geomspace(1, result.study.steps, 200)
            name = f"Lai–Robbins: {slope:.3g} ln t, as t grows"
            ax.plot(steps, slope * np.log(steps), color=ink(), linestyle=":", label=name)


def draw_curves(ax: Axes, curves: pd.DataFrame, measure: str, log: bool = False) -> None:
    """A measure against steps, a line for each policy."""
    for label, rows in curves.groupby("policy", sort=False):
        rows = rows.iloc[thinned(rows["step"].to_numpy(), MOST_IN_CURVE, log)]
        y, margin = rows[measure].to_numpy(), Z * rows[f"{measure}_se"].to_numpy()
        band(ax, str(label), rows["step"].to_numpy(), y, y - margin, y + margin)
    ax.set_xlabel("Steps")
    if log:
        ax.set_xscale("log")
    _name_measure(ax, measure)


def draw_sweeps(ax: Axes, summary: pd.DataFrame, sweeps: Sequence[Sweep], measure: str) -> None:
    """A measure against the swept parameter. A policy in no sweep is a level line."""
    table = summary.set_index("policy")
    for name, _, places in sweeps:
        rows = table.loc[sorted(places, key=places.__getitem__)]
        y, margin = rows[measure].to_numpy(), Z * rows[f"{measure}_se"].to_numpy()
        x, size = sorted(places.values()), 3 if len(places) < 40 else 0
        band(ax, name, x, y, y - margin, y + margin, marker="o", markersize=size)
    others = table.drop([label for sweep in sweeps for label in sweep.settings])
    for n, (label, row) in enumerate(others.iterrows(), len(sweeps)):
        line = ax.axhline(row[measure], **style(n, linewidth=line_width()))
        line.set_label(str(label))
        if (margin := Z * row[f"{measure}_se"]) > 0:
            low, high = row[measure] - margin, row[measure] + margin
            ax.axhspan(low, high, color=line.get_color(), alpha=0.22, linewidth=0)
    settings = sorted({x for sweep in sweeps for x in sweep.settings.values()})
    if settings and settings[0] > 0 and settings[-1] >= 8 * settings[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda x, _: f"{x:,.0f}" if x >= 1000 else f"{x:.3g}")
        )
        logs = np.log(settings)
        if np.diff(logs).min() > np.ptp(logs) / 12:  # A tick for each has room.
            ax.set_xticks(settings)
            ax.xaxis.set_minor_locator(NullLocator())
    swept = dict.fromkeys(sweep.parameter for sweep in sweeps)
    ax.set_xlabel(f"{' or '.join(swept) or 'Parameter'} (·)")
    _name_measure(ax, measure)


def is_swept(policies: Mapping[str, Any]) -> bool:
    return any(len(sweep.settings) >= SHORTEST_SWEEP for sweep in find_sweeps(policies))


def find_sweeps(policies: Mapping[str, Any]) -> list[Sweep]:
    """Group policies, or problems, that differ in one number alone, the longest groups first."""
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
