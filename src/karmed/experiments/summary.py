"""Sums over blocks of an experiment's log, so that looking at a long one need not read it.

A decision counts in the block of its own seq, whenever its reward comes. So each event changes one
cell, and a summary is brought up to date from the events that follow it alone. Like a snapshot, one
that is in any doubt is passed over and made again.
"""

import json
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from karmed.agents.packing import packed, unpacked
from karmed.compiler.primitives import Cells
from karmed.experiments.events import Position
from karmed.experiments.plan import Plan
from karmed.experiments.stores.lookups import Lookups
from karmed.inference.balancing import POWERS, by_powers
from karmed.inference.blocks import LEAST_ROWS, LEAST_ROWS_AN_ARM, Sums, added, origin_for, sums_of

MOST_BLOCKS, FEWEST_BLOCKS, MOST_CELLS = 2048, 8, 2**19
# A cell has the `Sums` of the rewards that have come, and then these: its decisions, and how many
# of their rewards are amounts that may yet grow.
ANSWERED, DECISIONS, GROWING, CELL = 0, *range(len(Sums()), len(Sums()) + 3)
# It has all that twice more: times one over the probability, and times that again.
DELAYS = 2.0 ** (np.arange(-80, 250) / 8)
"""The seconds at which bins of delay end. Each ends 9% later than the last."""


class Rewards(NamedTuple):
    """Columns of what `Lookups.rewards` gives."""

    seq: Any
    time: Any
    decision: Any
    reward: Any
    part: Any
    previous: Any
    arm: Any
    decided: Any
    probability: Any


SEQ, DECISION, ARM = map(Rewards._fields.index, ("seq", "decision", "arm"))


@dataclass
class Summary:
    start: int = 0
    """It is of the decisions after this seq."""
    position: Position = Position(0, 0.0, 0)  # noqa: RUF009
    """It has the events up to here."""
    window: float = 0.0
    """What `Plan.window_at` gave for that position."""
    origin: float | None = None
    width: int = 1
    """The seqs in a block."""
    arms: list[str] = field(default_factory=list)
    cells: Cells = field(default_factory=lambda: np.zeros((0, 0, POWERS * CELL)))
    """By block and arm."""
    times: Cells = field(default_factory=lambda: np.zeros(0))
    """The time of each block's last decision."""
    late: Cells = field(default_factory=lambda: np.zeros(0))
    """How many rewards of each arm came too late."""
    delays: Cells = field(default_factory=lambda: np.zeros(len(DELAYS) + 1))
    """The same, by bin of delay."""

    @classmethod
    def purged(cls, plan: Plan) -> "Summary":
        """That of the decisions which are gone."""
        return cls(**unpacked(plan.purge["summary"])) if plan.purge else cls()

    @classmethod
    def blank(cls, plan: Plan) -> "Summary":
        """The start of that of the decisions which are not."""
        if not plan.purge:
            return cls()
        return cls(plan.purged, Position(plan.purged, 0.0, 0), origin=cls.purged(plan).origin)

    def to_json(self) -> str:
        return json.dumps(packed(vars(self)))

    @classmethod
    def from_json(cls, text: Any) -> "Summary | None":
        try:
            summary = cls(**unpacked(json.loads(text)))
            summary.position = Position(*summary.position)
        except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
            return None
        return summary

    def advance(self, lookups: Lookups, plan: Plan, end: Position) -> None:
        """Take in the events up to a position."""
        self._count(lookups, plan, self.position.seq, end.seq)
        for rows in lookups.rewards(self.position.seq, end.seq, "seq"):
            self._pay(plan, [x for x in rows if x[DECISION] > self.start or x[SEQ] > plan.summed])
        self.position, self.window = end, plan.window_at(end.seq)

    def take_decisions(self, lookups: Lookups, plan: Plan, last: int, summed: int) -> None:
        """Take in the decisions up to a seq, and their rewards up to another, for a purge."""
        self._count(lookups, plan, self.start, last)
        for rows in lookups.rewards(self.start, last, "decision"):
            self._pay(plan, [x for x in rows if x[SEQ] <= summed])
        for rows in lookups.rewards(plan.summed, summed if plan.purge else 0, "seq"):
            self._pay(plan, [x for x in rows if x[DECISION] <= self.start])

    def after(self, earlier: "Summary") -> "Summary":
        """Both as one, for reading: its blocks no longer follow from seqs."""
        whole = Summary(origin=self.origin, delays=self.delays + earlier.delays)
        whole._make_room([*earlier.arms, *self.arms], len(earlier.cells) + len(self.cells))
        for part, first in ((earlier, 0), (self, len(earlier.cells))):
            places = whole._places(part.arms)
            whole.cells[first : first + len(part.cells), places] = part.cells
            whole.late[places] += part.late
        whole.times = np.append(earlier.times, self.times)
        return whole

    def shorten(self) -> None:
        """Join neighbouring blocks, until they are few enough."""
        if len(self.cells) > self._most_blocks(len(self.arms)):
            rows = self.cells[..., DECISIONS].sum(axis=1).cumsum()
            parts = rows * (self._most_blocks(len(self.arms)) - 1) // rows[-1]
            self._join(np.unique(parts, return_index=True)[1])

    def sums(self, default: float | None) -> Cells:
        """The cells as from `by_powers`, with any default for decisions that had no reward."""
        cells = self.cells.reshape(*self.cells.shape[:2], POWERS, CELL)
        sums = cells[..., :DECISIONS].copy()
        if default is not None:
            missing = (cells[..., DECISIONS] - cells[..., ANSWERED]).clip(0.0)
            sums += missing[..., None] * np.array(added(Sums(), default, self.origin or 0.0))
        return sums.reshape(*sums.shape[:2], POWERS * DECISIONS)

    def is_coarse(self, k: int) -> bool:
        """Whether so many arms have left room only for blocks that could hide a daily cycle."""
        is_joined = self.width >= 2 * max(LEAST_ROWS_AN_ARM * k, LEAST_ROWS)
        return is_joined and self.position.seq - self.start < self.width * MOST_BLOCKS // 2

    def _count(self, lookups: Lookups, plan: Plan, after: int, last: int) -> None:
        k = max(len(self.arms), len(plan.definition.arms))
        least = max((last - self.start) / self._most_blocks(k), LEAST_ROWS_AN_ARM * k, LEAST_ROWS)
        while self.width < least:
            self._join(np.arange(0, len(self.cells), 2))
            self.width *= 2
        if rows := list(lookups.counts(after, last, self.start, self.width)):
            blocks, arms, counts, times, *weights = map(list, zip(*rows, strict=True))
            self._make_room(arms, max(blocks) + 1)
            np.add.at(
                self.cells[..., DECISIONS::CELL],
                (blocks, self._places(arms)),
                np.transpose([counts, *weights]),
            )
            np.maximum.at(self.times, blocks, times)
            self.times = np.maximum.accumulate(self.times)

    def _pay(self, plan: Plan, rows: list[Any]) -> None:
        if not (rows := [row for row in rows if row[ARM] is not None]):
            return
        columns: list[Any] = list(zip(*rows, strict=True))
        self._make_room(columns[ARM], 0)
        columns[ARM] = self._places(columns[ARM])
        paid = Rewards(*np.array(columns, float))
        delays = paid.time - paid.decided
        is_late = (paid.time > paid.decided + plan.windows_at(paid.seq)) | (
            paid.decision <= self.start
        )
        np.add.at(self.late, paid.arm[is_late].astype(int), 1)
        np.add.at(self.delays, DELAYS.searchsorted(delays[is_late]), 1)
        paid = Rewards(*(column[~is_late] for column in paid))
        if self.origin is None and len(paid.reward):
            self.origin = origin_for(paid.reward[0])
        changes, is_first = np.zeros((len(paid.seq), CELL)), paid.part == 0
        new, old = (sums_of(x, self.origin or 0.0) for x in (paid.reward, paid.previous))
        changes[:, :DECISIONS] = new - np.where(is_first[:, None], 0.0, old)
        changes[:, GROWING] = is_first & ~np.isnan(paid.previous)
        changes = by_powers(changes, 1 / paid.probability)
        blocks = (paid.decision.astype(int) - self.start - 1) // self.width
        np.add.at(self.cells, (blocks, paid.arm.astype(int)), changes)

    def _most_blocks(self, k: int) -> int:
        return int(np.clip(MOST_CELLS // max(k, 1), FEWEST_BLOCKS, MOST_BLOCKS))

    def _join(self, starts: Any) -> None:
        if len(starts):
            self.cells = np.add.reduceat(self.cells, starts)
            self.times = np.maximum.reduceat(self.times, starts)

    def _make_room(self, arms: Any, blocks: int) -> None:
        self.arms = list(dict.fromkeys([*self.arms, *arms]))
        rows, columns = max(blocks - len(self.cells), 0), len(self.arms) - len(self.late)
        if rows or columns:
            self.cells = np.pad(self.cells, [(0, rows), (0, columns), (0, 0)])
            self.times, self.late = np.pad(self.times, (0, rows)), np.pad(self.late, (0, columns))

    def _places(self, arms: Any) -> list[int]:
        places = {arm: n for n, arm in enumerate(self.arms)}
        return list(map(places.__getitem__, arms))
