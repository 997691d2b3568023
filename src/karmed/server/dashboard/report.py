"""What the pages say of an experiment."""

from typing import Any, NamedTuple

import numpy as np

from karmed.checks.durations import spelt
from karmed.experiments.overview import Overview
from karmed.experiments.periods import Periods, periods_of
from karmed.experiments.reader import Reading
from karmed.experiments.status import Status
from karmed.logs.comparison import Verdict, live_verdict
from karmed.logs.outline import Outline
from karmed.server.dashboard.charts import Chart, Scale, Series
from karmed.tables import records

COLOURS, PERIODS = 7, 16
MOST_CONTROLLED = 200
"""With more arms than this, they are left to the API."""


class Brief:
    """A row of the list."""

    def __init__(self, reading: Reading) -> None:
        self.experiment, status = reading, reading.status()
        self.decisions, self.winner = status.decisions, status.verdict.winner
        self.headline = _headline(reading, status, status.verdict)
        self.has_trouble = bool(status.late_notes or status.silence_notes)


class Check(NamedTuple):
    title: str
    trouble: list[str]
    if_well: str


class Report:
    """Differences are from the first arm, unless another `control` is named."""

    def __init__(self, reading: Reading, control: str | None) -> None:
        def look(overview: Overview) -> tuple[Status, Periods, list[str], Outline]:
            status, periods = Status(reading, overview), periods_of(overview, PERIODS)
            return status, periods, overview.misfit, overview.judged

        status, periods, misfit, outline = reading.look(look)
        self.base = reading.arms[0] if control is None else reading.arm_named(control)
        self.verdict = verdict = live_verdict(reading, outline, self.base)
        self.decisions, self.pending = status.decisions, int(status.table["pending"].sum())
        self.is_settled = bool(status.table["count"].any())
        self.headline = _headline(reading, status, verdict)
        self.window = spelt(reading.window.total_seconds())
        self.arms = reading.arms if len(reading.arms) <= MOST_CONTROLLED else []
        self.colours = {arm: n % COLOURS for n, arm in enumerate(status.table["arm"])}
        standings = status.readable()
        del standings["value"], standings["95% interval"]  # The differences say that better.
        self.standings = {heading: x[:MOST_CONTROLLED] for heading, x in standings.items()}
        self.notes = [note for note in verdict.footer if note not in misfit]
        self.checks = [
            Check("Late rewards", status.late_notes, "None has come after its window."),
            Check("Silent arms", status.silence_notes, "No arm has stopped answering."),
            Check("Counts", misfit, "They fit the probabilities that were logged."),
        ]
        self.rows, self.zero = self._differences(verdict)
        ranked = [verdict.control, *verdict.columns()["arm"], *status.table["arm"]]
        by_colour = {self.colours[arm]: arm for arm in reversed(ranked) if arm in periods.shares}
        self.drawn = [by_colour[colour] for colour in sorted(by_colour)]
        """The arms in the charts: for each colour, the best that has it."""
        self.history = self._history(verdict)
        has_periods = len(periods.times) > 1 and periods.times[0] < periods.times[-1]
        self.values = self._values(periods) if has_periods else None
        self.traffic = self._traffic(periods) if has_periods else None

    def _differences(self, verdict: Verdict) -> tuple[list[dict[str, Any]], float]:
        """The verdict's rows, each with a bar for its interval; and where 0 is among those."""
        columns, rows = verdict.columns(), records(verdict.readable())
        ends = np.array([columns[x][: len(rows)] for x in ("low", "difference", "high")])
        scale = Scale.around(ends, [0.0])
        for row, arm, (low, _, high), bar in zip(
            rows, columns["arm"], ends.T, scale(ends.T).clip(0, 100), strict=False
        ):
            is_known = np.isfinite(high - low) and arm != verdict.control
            row["bar"] = bar.tolist() if is_known else None
            row["side"] = "ahead" if low > 0 else "behind" if high < 0 else "open"
            row["colour"], row["wins"] = self.colours.get(arm, 0), arm == verdict.winner
        return rows, scale(0.0)

    def _history(self, verdict: Verdict) -> Chart | None:
        times, by_arm = verdict.history()
        drawn = {x: by_arm[x] for x in self.drawn if x in by_arm and x != verdict.control}
        if not (drawn and times[0] < times[-1]):
            return None
        series = [Series(self.colours[arm], x[0], (x[1], x[2])) for arm, x in drawn.items()]
        # The first bounds are wide enough to flatten all else.
        scale = Scale.around([0.0], *(x[:, len(times) // 4 :] for x in drawn.values()))
        return Chart(times, series, scale, lambda y: f"{y:+.4g}" if y else "0")

    def _values(self, periods: Periods) -> Chart:
        series = [Series(self.colours[arm], periods.values[arm]) for arm in self.drawn]
        scale = Scale.around(*(x.line for x in series), margin=0.15)
        return Chart(periods.times, series, scale, "{:.4g}".format)

    def _traffic(self, periods: Periods) -> Chart:
        shares = np.array([periods.shares[arm] for arm in self.drawn])
        series = [
            Series(self.colours[arm], band=(top - share, top))
            for arm, share, top in zip(self.drawn, shares, shares.cumsum(axis=0), strict=True)
        ]
        return Chart(periods.times, series, Scale(0.0, 1.0), "{:.0%}".format)


def _headline(reading: Reading, status: Status, verdict: Verdict) -> str:
    if not status.decisions:
        return "Waiting for the first decision."
    if not status.table["count"].any():
        window = spelt(reading.window.total_seconds())
        return f"No decision has settled yet. Each has {window} for its reward to come."
    return verdict.headline
