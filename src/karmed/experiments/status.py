"""How an experiment stands, arm by arm."""

import html
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from karmed.checks import shown
from karmed.checks.durations import spelt
from karmed.checks.labels import Label
from karmed.display import as_text, with_interval
from karmed.experiments.answers import Answers
from karmed.experiments.chooser import PROBE_SHARE
from karmed.experiments.overview import Overview
from karmed.experiments.reader import Reading
from karmed.experiments.summary import ANSWERED, DELAYS, Summary
from karmed.experiments.values import UNTRIED, values_of
from karmed.logs import UNCOUNTED
from karmed.logs.comparison import Verdict, verdict_on
from karmed.logs.estimation.estimator import Figures

PENDING_KEY = 'A decision is pending until its window closes. "So far" takes it as it stands.'


class Late(NamedTuple):
    """The rewards that came after their windows had closed. Delays are up to 9% too long."""

    count: int  # type: ignore[assignment]
    median: timedelta
    longest: timedelta
    """A window as long as this would have held them all."""


class Status:
    """What `Experiment.status` returns. Printing it gives the table, the verdict and the notes."""

    table: pd.DataFrame
    """A row for each arm: the `count`, `value`, `low`, `high` and `mean` of its settled decisions,
    as from `estimate`; its `share` of all decisions, and how many are `pending`; its value
    `so_far`, with those as they stand; its `late` rewards; and whether it is `active` (not
    removed), `paused` or `silent`."""
    verdict: Verdict
    late: Late | None
    decisions: int
    notes: list[str]

    def __init__(self, reading: Reading, overview: Overview) -> None:
        plan, self.decisions = overview.plan, int(overview.decisions.sum())
        self.verdict = verdict_on(overview.judged, keeper=reading)
        self.late = _late(overview.summary)
        size = f"{self.decisions:,} decision{'s' * (self.decisions != 1)}, window {reading.window}"
        self.heading = f"{reading.name}: {reading.policy!r}, {size}"
        arms = list(dict.fromkeys([*reading.arms, *overview.arms]))

        def by_arm(numbers: Any) -> Any:
            known = dict(zip(overview.arms, numbers, strict=True))
            return np.array([known.get(arm, 0) for arm in arms], np.int64)

        known, so_far, notes = values_of(overview)
        table = pd.DataFrame([known.get(arm, UNTRIED) for arm in arms], columns=Figures._fields)
        table.insert(0, "arm", pd.Series(arms, dtype=object))
        table["share"] = by_arm(overview.decisions) / max(self.decisions, 1)
        table["pending"] = by_arm(overview.pending)
        table["active"] = np.arange(len(arms)) < len(reading.arms)
        table["so_far"] = np.array([so_far.get(arm, UNTRIED).value for arm in arms])
        table["mean"] = table.pop("mean")
        table["paused"] = [arm in plan.paused for arm in arms]
        table["silent"] = [arm in plan.offered for arm in arms] & _silent(overview, arms)
        table["late"] = by_arm(overview.summary.late)
        silent = table["arm"][table["silent"]].tolist()
        self.late_notes = self._late_notes(overview)
        self.silence_notes = _silence_notes(silent, len(plan.offered), plan.split is None)
        self.table, self.notes = table, [*_life_notes(reading), *self.late_notes, *notes]
        self.notes += self.silence_notes

    def readable(self) -> dict[str, list[str]]:
        """The table, for people."""
        table = self.table
        marks = {"removed": ~table["active"], "paused": table["paused"], "silent": table["silent"]}
        columns = {
            "arm": [
                str(arm) + "".join(f" ({word})" for word, is_so in marks.items() if is_so[n])
                for n, arm in enumerate(table["arm"])
            ],
            "settled": [f"{n:,}" for n in table["count"]],
            **with_interval(table),
            "share": [f"{share:.1%}" for share in table["share"]],
            "pending": [f"{n:,}" for n in table["pending"]],
            "so far": [f"{value:.3g}".replace("nan", "?") for value in table["so_far"]],
        }
        return columns | ({"late": [f"{n:,}" for n in table["late"]]} if self.late else {})

    @property
    def footer(self) -> list[str]:
        key = [PENDING_KEY] * bool(self.table["pending"].any())
        return [self.verdict.headline, self.verdict.notes[-1], *self.notes, *key]

    def __repr__(self) -> str:
        return as_text(self.readable(), self.heading, self.footer)

    def _repr_html_(self) -> str:
        heading, *notes = (f"<p>{html.escape(line)}</p>" for line in (self.heading, *self.footer))
        return (
            heading + pd.DataFrame(self.readable()).to_html(index=False, border=0) + "".join(notes)
        )

    def _late_notes(self, overview: Overview) -> list[str]:
        if not (late := self.late):
            return []
        share = late.count / (late.count + overview.summary.cells[..., ANSWERED].sum())
        window = spelt(late.longest.total_seconds(), round_up=True)
        part = f"{share:.0%}" if share >= 0.01 else "under 1%"
        count = f"{late.count:,} reward{'s' * (late.count > 1)} ({part})"
        return [
            f"{count} came too late to count, with a median delay of "
            f"{spelt(late.median.total_seconds())}. A window of {window} would have held them all; "
            "set_window brings in any whose decisions are not purged."
        ]


def _late(summary: Summary) -> Late | None:
    if not (count := int(summary.delays.sum())):
        return None
    bins = summary.delays.cumsum().searchsorted([count / 2, count]).clip(max=len(DELAYS) - 1)
    return Late(count, *(timedelta(seconds=seconds) for seconds in DELAYS[bins]))


def _silent(overview: Overview, arms: list[Label]) -> Any:
    """Whether each arm has stopped answering. With a default reward, none ever has."""
    answers, place = Answers.blank(len(arms)), {arm: n for n, arm in enumerate(arms)}
    if (
        overview.default is None
        and (is_missed := (overview.rows["status"] == UNCOUNTED).to_numpy()).any()
    ):
        places = np.array([place[arm] for arm in overview.rows["arm"].tolist()])
        answers.take(places, overview.rows["reward"].notna().to_numpy(), is_missed)
    return answers.silent()


def _silence_notes(silent: list[Label], offered: int, is_held_back: bool) -> list[str]:
    if len(silent) == offered:
        return ["No arm is getting rewards any more. Check that they are still being sent."]
    held = f", so these share {PROBE_SHARE:.0%} of the traffic until they get one again"
    return [f"Silent: {shown(silent)}. Other arms get rewards{held * is_held_back}."] * bool(silent)


def _life_notes(reading: Reading) -> list[str]:
    if (arm := reading.shipped) is not None:
        return [f"Finished: every decision is {shown(arm)}, and the verdict is as it stood then."]
    shares = ", ".join(f"{shown(x)} {100 * y:.3g}%" for x, y in (reading.pinned or {}).items())
    return [f"Pinned: {shares}."] * bool(shares)
