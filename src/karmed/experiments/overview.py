"""What an experiment's decisions add up to, in a time that does not grow with their number."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from karmed.checks.labels import Label
from karmed.compiler.primitives import Cells
from karmed.experiments.events import Position, label_of
from karmed.experiments.frozen_outline import thawed
from karmed.experiments.history import history
from karmed.experiments.plan import Plan
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.lookups import Lookups
from karmed.experiments.stores.store import Store
from karmed.experiments.summarising import stored_summary
from karmed.experiments.summary import (
    ANSWERED,
    DECISIONS,
    GROWING,
    Summary,
)
from karmed.inference.balancing import by_powers
from karmed.inference.blocks import LEAST_ROWS, Blocks, Sums, sums_of
from karmed.inference.swings import swing_rows
from karmed.logs import CONTEXT, PENDING, SETTLED
from karmed.logs.log import Log
from karmed.logs.outline import WEIGHTED, Outline, weighted
from karmed.logs.reading import read_log
from karmed.logs.survey import Survey
from karmed.logs.weights import outline_of, weights_of

SUMS = len(Sums())
RECENT = 20_000
"""The events that are read one by one. A log with no more is read whole."""
MOST_REREAD = 10**6
"""A log of up to so many is read whole too, if its rewards swing within a block."""
SWINGING = (
    "Rewards may move faster than the summary's blocks can follow, so each decision is weighted by "
    "one over its probability. Where an arm had next to no chance, little can be said."
)
PLAIN_ROWS = 10_000
"""Up to so many decisions, plain Python is done sooner than an estimator could be compiled."""


class Overview:
    """Blocks whose decisions have all settled come from the summary. So do the counts of the rest,
    but for the first such block, whose decisions are read."""

    def __init__(self, store: Store, plan: Plan, now: float, budget: WaitBudget) -> None:
        self.plan, self._lookups = plan, Lookups(store, plan.id, budget)
        live, purged = stored_summary(store, plan, budget), Summary.purged(plan)
        if live.position.seq < plan.position.seq:
            live.advance(self._lookups, plan, plan.position)
        self.end: Position = live.position if live.position.stamp else plan.position
        self.now, self.summary = max(now, self.end.time), live.after(purged)
        self.is_whole = self.end.seq <= RECENT and not plan.purge
        """Whether `rows` has every decision."""
        self._is_coarse = live.is_coarse(max(len(live.arms), len(plan.definition.arms)))
        self.arms: list[Label] = list(map(label_of, self.summary.arms))
        self.default = plan.definition.default_reward

        cells = self.summary.cells
        self._is_closed = self.now > self.summary.times + plan.definition.window
        self._is_closed[: len(purged.cells)] = True
        self._unanswered = cells[..., DECISIONS] - cells[..., ANSWERED]
        self._first_seq, self._width = live.start - len(purged.cells) * live.width, live.width
        self._find_edge()
        if len(self._edge_rows) and (self._edge_rows["status"] != PENDING).all():
            self._is_closed[self._edge] = True  # Its open decisions all have their final rewards.
            self._find_edge()

    def _find_edge(self) -> None:
        """Find the first block that may have a pending decision, and read its decisions."""
        growing: Any = self.summary.cells[..., GROWING].any(axis=1)
        is_done = self._is_closed | ~(growing | self._unanswered.any(axis=1))
        self._edge, blocks = int(np.append(is_done, False).argmin()), np.arange(len(is_done))
        self._is_settled = blocks < self._edge
        if self.default is None:  # A reward then counts without waiting for earlier decisions.
            self._is_settled |= (blocks > self._edge) & ~growing
        first = self._first_seq + self._edge * self._width
        self._edge_seqs = first, last = first, min(first + self._width, self.end.seq)
        pages = self._lookups.decisions(
            first, last if self._edge < len(growing) else first, is_brief=True
        )
        self._edge_rows = history(pages, self.plan, self.end.seq, self.now)

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """As in the log: the last decisions to have settled, and the latest."""
        (first, last), end = self._edge_seqs, self.end.seq
        start, later = max(min(last - RECENT, first), self.plan.purged), max(end - RECENT, last)
        pages = [*self._lookups.decisions(start, last), *self._lookups.decisions(later, end)]
        return history(pages, self.plan, self.end.seq, self.now)

    @functools.cached_property
    def decisions(self) -> Cells:
        """How many each arm has had."""
        return self.summary.cells[..., DECISIONS].sum(axis=0)

    @functools.cached_property
    def pending(self) -> Cells:
        """How many of those are pending."""
        if self.is_whole:
            places = self._places(self.rows[self.rows["status"] == PENDING])
            return np.bincount(places, minlength=len(self.arms)).astype(float)
        waiting = self._unanswered[self._is_settled & ~self._is_closed].sum(axis=0)
        waiting += self.summary.cells[~self._is_settled, :, DECISIONS].sum(axis=0)
        done = self._places(self._edge_rows[self._edge_rows["status"] != PENDING])
        return waiting - np.bincount(done, minlength=len(self.arms))

    def so_far(self) -> Blocks:
        """All decisions as they stand."""
        return Blocks(self.summary.sums(self.default)[..., :SUMS], self.summary.origin or 0.0)

    def weighted_so_far(self) -> Outline:
        """The same, for an experiment whose decisions are weighted."""
        outline = Outline(self.arms, self.so_far(), self.summary.times, [])
        return weighted(outline, self.summary.sums(self.default))

    @functools.cached_property
    def _is_reread(self) -> bool:
        """Whether blocks are too long, so that the verdict reads every row of a longer log."""
        if self.is_whole or self.plan.purge or self.plan.is_personalised:
            return False
        return self._is_coarse or (self.end.seq <= MOST_REREAD and self._swings)

    @functools.cached_property
    def weighting(self) -> str | None:
        """Why decisions are weighted by their probabilities, if they are. It suits any trend."""
        if self.plan.is_personalised:
            return WEIGHTED
        if self.is_whole or self._is_reread:
            return None
        return SWINGING if self._is_coarse or self._swings else None

    @functools.cached_property
    def settled(self) -> Outline:
        rows = self.rows if self.is_whole else None
        if self._is_reread:
            pages = self._lookups.decisions(0, self.end.seq)
            rows = history(pages, self.plan, self.end.seq, self.now)
        if rows is not None and len(rows := rows[rows["status"] == SETTLED]):
            (log := log_of(rows)).is_personalised = self.plan.is_personalised
            return outline_of(log, weights_of(log), len(rows) > PLAIN_ROWS)
        origin, edge = (
            self.summary.origin or 0.0,
            self._edge_rows[self._edge_rows["status"] == SETTLED],
        )
        cells = self.summary.sums(self.default) * self._is_settled[:, None, None]
        if len(edge):
            sums = sums_of(edge["reward"].to_numpy(), origin)
            sums = by_powers(sums, 1 / edge["probability"])
            np.add.at(cells[self._edge], self._places(edge), sums)
        if not (kept := cells[..., 0].any(axis=1)).any():
            arms = self.plan.definition.arms
            return Outline(
                arms,
                Blocks(np.zeros((1, len(arms), SUMS)), 0.0),
                np.zeros(1),
                [],
                time_name="Rows",
            )
        waiting = int(self.pending.sum())
        notes = [f"{waiting:,} decisions still pending were left out."] * bool(waiting)
        if self.default is None:  # Only then can decisions drop out of the count.
            notes += self.misfit
        blocks = Blocks(cells[kept][..., :SUMS], origin)
        outline = Outline(self.arms, blocks, self.summary.times[kept], notes)
        return weighted(outline, cells[kept], self.weighting) if self.weighting else outline

    @property
    def judged(self) -> Outline:
        """What the verdict rests on, which `finish` freezes."""
        return thawed(self.plan.finish["outline"]) if self.plan.finish else self.settled

    @functools.cached_property
    def _swings(self) -> bool:
        """Whether the latest rewards rise and fall too quickly for the summary's blocks."""
        first, last = self._edge_seqs[1] - RECENT, self._edge_seqs[1]
        pages = self._lookups.decisions(max(first, self.plan.purged), last, is_brief=True)
        rows = history(pages, self.plan, self.end.seq, self.now)
        rows = rows[rows["status"] == SETTLED]
        stretch = pd.factorize(rows["arm"])[0], rows["reward"].to_numpy()
        longest = self.summary.cells[..., DECISIONS].sum(axis=1).max(initial=0)
        return bool(len(rows) and swing_rows([stretch], max(int(longest), LEAST_ROWS)))

    @functools.cached_property
    def misfit(self) -> list[str]:
        """A note, if the arms of the latest settled decisions do not fit their probabilities."""
        if (rows := self.rows[self.rows["status"] == SETTLED]).empty:
            return []
        return Survey.of(log_of(rows), len(rows) > PLAIN_ROWS).misfit()

    def _places(self, rows: pd.DataFrame) -> Any:
        places = {arm: n for n, arm in enumerate(self.arms)}
        return np.array([places[arm] for arm in rows["arm"].tolist()], int)


def log_of(rows: pd.DataFrame) -> Log:
    """Units matter only where one has several decisions, and reading them would mean compiling."""
    rows = rows[[name for name in rows.columns if not name.startswith(CONTEXT)]]
    return read_log(rows, unit=None if rows["unit"].dropna().duplicated().any() else "")
