"""What the events of an experiment add up to. There is no I/O here.

Decisions are *settled*, in order, once their reward is final: it has come and is no sum of amounts,
or the log shows a time past their window. Settled decisions are folded into an `ArmTable`. The rest
are *pending*. They wait in arrays, and are replayed on a copy of that table whenever the present
state is wanted.
"""

import json
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from math import inf, isnan, nan
from typing import Any, NamedTuple, Protocol

import numpy as np

from karmed.agents.saved import label_from_json
from karmed.checks import number
from karmed.checks.labels import Arms, Label, Places
from karmed.compiler.primitives import Cells
from karmed.engine.arm_table import ArmTable
from karmed.engine.tables import AnyTable, first_state, table_of, taken_over
from karmed.experiments.answers import Answers
from karmed.experiments.delays import Delays
from karmed.experiments.events import (
    NEVER,
    Added,
    Assigned,
    Changed,
    Claim,
    Decided,
    Events,
    Position,
    Rewarded,
    label_of,
)
from karmed.experiments.ids import TOKEN_BYTES
from karmed.experiments.plan import Plan
from karmed.experiments.snapshots import Snapshot
from karmed.policies.linear import Linear

FINAL = -1
DECISION_RECORDS = Decided, Assigned


class HasArms(Protocol):
    def add_arm(self) -> None: ...

    def remove_arm(self, place: int) -> None: ...


class Rows(NamedTuple):
    """Pending decisions. A reward that has not come is NaN, and so is its delay."""

    times: Cells
    places: Places
    probabilities: Cells
    rewards: Cells
    delays: Cells
    contexts: Cells
    """Rows of the table's vocabulary. They have no cells, unless it chooses by them."""


class ArmChange(NamedTuple):
    seq: int
    label: Label
    place: int | None
    """Where a removed arm was. It is None for one that was added."""


class LogState:
    def __init__(self, plan: Plan, snapshot: Snapshot | None = None) -> None:
        """Start from nothing, or from the snapshot of a policy that learns like this one."""
        definition, policy = plan.first, plan.definition.policy
        self.plan, self.policy, self.window = plan, policy, plan.definition.window
        self.default = nan if definition.default_reward is None else definition.default_reward
        self.is_personalised, self.settled_arms = (
            plan.definition.is_personalised,
            Arms(definition.arms),
        )
        state = first_state(policy, len(definition.arms), self.is_personalised)
        self.settled_seq, self.delays = 0, Delays()
        self.answers = Answers.blank(len(definition.arms))
        if snapshot:
            self.settled_arms, state = (
                Arms(snapshot.arms),
                taken_over(snapshot.state, policy, policy),
            )
            self.settled_seq = snapshot.settled_seq
            self.answers = Answers(snapshot.answers.copy())
            self.delays = snapshot.delays if snapshot.window == self.window else Delays()
        self.settled: Any = table_of(policy, state)
        self.most_entries = inf
        """A worker checks the limit of a vocabulary as it decides. What is logged must be read."""
        self.seq = self.settled_seq
        """The latest event that has been taken in."""
        self.time = 0.0
        """That event's time. A later time would close windows whose rewards are yet to be read."""
        self.arms = Arms(self.settled_arms.labels)
        self.revision = 0
        """The seq of the latest change to the arms."""
        self.rewarded = 0
        """How many rewards have been taken in."""
        self._places: dict[str, int] = {}
        self._texts: dict[int, str] = {}
        self._changes: list[ArmChange] = []
        self._seqs = array("q")
        self._columns: list[Any] = [array(kind) for kind in "dqddd"]  # Those of `Rows`.
        self._tokens, self._contexts = bytearray(), array("d")
        # A feature has at most a value and an indicator, each of which takes two cells.
        is_linear = isinstance(policy, Linear)
        self._width = self.is_personalised * (4 * len(definition.context) if is_linear else 2)
        self._parts = array("i")
        """How many amounts each reward is the sum of, or FINAL."""

    def snapshot(self, position: Position) -> Snapshot:
        """What is settled. `position` is that of the latest event that has been taken in."""
        learnt = self.policy, self.settled_arms.labels, self.settled.state()
        counts = self.plan.window_at(position.seq), self.delays, self.answers.counts
        return Snapshot(position, self.settled_seq, *counts, *learnt)

    @property
    def pending(self) -> int:
        return len(self._seqs)

    def text(self, place: int) -> str:
        """An arm as the log writes it."""
        if place not in self._texts:
            self._texts[place] = json.dumps(self.arms.labels[place])
        return self._texts[place]

    def claim(self, seq: int) -> Claim | None:
        """What a reward for a pending decision is checked against, if there is such a decision."""
        if (row := self._row_of(seq)) is None:
            return None
        times, _, _, rewards, _ = self._columns
        token = self._tokens[row * TOKEN_BYTES : (row + 1) * TOKEN_BYTES].hex()
        reward = None if isnan(rewards[row]) else rewards[row]
        return Claim(token, times[row], reward, max(self._parts[row], 0))

    def _row_of(self, seq: int) -> int | None:
        row = bisect_left(self._seqs, seq)
        return row if row < len(self._seqs) and self._seqs[row] == seq else None

    def take(self, events: Events) -> None:
        """Take in the next events of the log."""
        times, places, probabilities, rewards, delays = self._columns
        for seq, time, record in events:
            if isinstance(record, DECISION_RECORDS):
                if (arm := record.arm) not in self._places:
                    self._places[arm] = self.arms.place(label_of(arm))
                if self._width:
                    self._take_context(record.context)
                self._seqs.append(seq)
                self._tokens += bytes.fromhex(record.token)
                times.append(time)
                places.append(self._places[arm])
                probabilities.append(record.probability)
                rewards.append(nan)
                delays.append(nan)
                self._parts.append(0)
            elif type(record) is Rewarded or type(record) is Added:
                if record.decision > self.settled_seq:
                    self._take_reward(seq, time, record)
            elif type(record) is Changed:
                self._take_change(seq, record)
            self.seq, self.time = seq, time

    def _take_context(self, text: Any) -> None:
        row = self.settled.vocabulary.row(json.loads(text), self.most_entries).tobytes()
        half, padding = len(row) // 2, bytes((8 * self._width - len(row)) // 2)
        self._contexts.frombytes(row[:half] + padding + row[half:] + padding)

    def _take_reward(self, seq: int, time: float, record: Rewarded | Added) -> None:
        (times, _, _, rewards, delays), allowed = self._columns, self.policy.rewards
        if (row := self._row_of(record.decision)) is None:
            raise ValueError(f"it rewards event {record.decision}, which is no decision")
        if time > times[row] + self.plan.window_at(seq):
            return
        if not allowed.low <= record.reward <= allowed.high:
            number(f"for {self.policy!r}, a reward in the log", record.reward, allowed)
        if not self._parts[row]:
            delays[row] = time - times[row]
        rewards[row], self._parts[row] = (
            record.reward,
            record.part + 1 if type(record) is Added else FINAL,
        )
        self.rewarded += 1

    def _take_change(self, seq: int, record: Changed) -> None:
        """Other changes need nothing here. The present policy learns the whole log."""
        kind, value = record.parsed()
        if kind in ("add", "remove"):
            label = label_from_json(value)
            place = (self.arms.add if kind == "add" else self.arms.remove)(label)
            self._changes.append(ArmChange(seq, label, place))
            self._places, self._texts, self.revision = {}, {}, seq

    def first_open(self, now: float) -> int:
        """The seq of the first decision that may yet get a reward, or else the next seq."""
        parts, window = self._parts, self.plan.window_at(self.seq)
        row = bisect_left(self._columns[0], now, key=window.__add__)
        if row < len(parts) and parts[row] == FINAL:
            is_open = np.frombuffer(parts, np.intc)[row:] != FINAL
            row += int(is_open.argmax()) if is_open.any() else len(is_open)
        return self._seqs[row] if row < len(parts) else self.seq + 1

    def settle(self, through: int = NEVER) -> None:
        """Fold in what is final. Only the log's own time can tell: a reward may be on its way."""
        end = min(self.first_open(self.time), through + 1)
        if end > self.settled_seq + 1:
            self.replay(self.settled, self.as_logged, end)
            self.replay(self.answers, _count_answers, end)
            self.delays = self.delays.plus(self.rows(0, end).delays / self.window)
            rows = bisect_left(self._seqs, end)
            for column in (self._seqs, self._parts, *self._columns):
                del column[:rows]
            del self._tokens[: rows * TOKEN_BYTES], self._contexts[: rows * self._width]
            while self._changes and self._changes[0].seq < end:
                _, label, place = self._changes.pop(0)
                (self.settled_arms.add if place is None else self.settled_arms.remove)(label)
            self.settled_seq = end - 1

    def as_logged(self, table: Any, rows: Rows) -> None:
        """Learn the log as it stands: a reward that has not come counts as the default."""
        rewards = np.where(np.isnan(rows.rewards), self.default, rows.rewards)
        feed(table, rows, rewards)

    def replay[Table: HasArms](
        self, table: Table, learn: Callable[[Table, Rows], None], end: int
    ) -> None:
        """Put the pending decisions and changes with seqs before `end` to a table."""
        start = 0
        for change in self._changes:
            if change.seq < end:
                learn(table, self.rows(start, change.seq))
                table.add_arm() if change.place is None else table.remove_arm(change.place)
                start = change.seq
        learn(table, self.rows(start, end))

    def rows(self, start: int, end: int) -> Rows:
        """A place means the same arm only between two changes of the arms."""
        rows = slice(bisect_left(self._seqs, start), bisect_left(self._seqs, end))
        columns = [np.frombuffer(x[rows], x.typecode) for x in self._columns]
        contexts = np.frombuffer(self._contexts[rows.start * self._width : rows.stop * self._width])
        return Rows._make([*columns, contexts.reshape(len(columns[0]), self._width)])

    def places_from(self, start: int) -> Sequence[int]:
        """The places of the pending decisions from this seq on."""
        return self._columns[1][bisect_left(self._seqs, start) :]  # type: ignore[no-any-return]

    def present(self) -> Any:
        """A table that has learnt the log as it stands."""
        self.replay(table := self.settled.twin(0), self.as_logged, self.seq + 1)
        return table


def _count_answers(answers: Answers, rows: Rows) -> None:
    answers.take(rows.places, rows.rewards == rows.rewards, is_closed=True)


def feed(table: AnyTable, rows: Rows, rewards: Cells) -> None:
    """Learn from rewards. Those that are NaN do not count."""
    if len(rewards):
        counted = rewards == rewards
        learnt = rows.places[counted], rewards[counted], rows.probabilities[counted]
        if isinstance(table, ArmTable):
            table.update_many(*learnt)
        else:
            table.update_each(rows.contexts[counted], *learnt)
