"""What the events of an experiment add up to. There is no I/O here.

Decisions are *settled*, in order, once their reward is final: it has come, or the log shows a
time past their window. Settled decisions are folded into an agent. The rest wait in arrays, and
are replayed on a copy of that agent whenever the present state is wanted.
"""

import json
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable
from math import isnan, nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from karmed.checks import number
from karmed.compiler.primitives import Cells
from karmed.experiments.definition import Definition
from karmed.experiments.replica import Replica
from karmed.live import saved
from karmed.live.arms import Arms, Places
from karmed.live.state import adopted
from karmed.notation import parse_policies
from karmed.policies.base import Policy

FEW = 16
FADE = 0.998


class Rows(NamedTuple):
    """Pending decisions between two changes of the arms. A reward that has not come is NaN."""

    times: Cells
    places: Places
    probabilities: Cells
    rewards: Cells

    def part(self, rows: slice) -> "Rows":
        return Rows._make(column[rows] for column in self)


class Delays(NamedTuple):
    """How late recent rewards have been: a fading count, sum and sum of squares."""

    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, delay: float) -> "Delays":
        weight, total, squares = self
        return Delays(FADE * weight + 1.0, FADE * total + delay, FADE * squares + delay * delay)

    def horizon(self, window: float) -> float:
        """The age by which most rewards have come."""
        if not self.weight:
            return window
        mean = self.total / self.weight
        return min(mean + 2 * sqrt(max(self.squares / self.weight - mean * mean, 0.0)), window)


class Ledger:
    def __init__(
        self, definition: Definition, policy: Policy[Any], snapshot: str | None = None
    ) -> None:
        """Start from nothing or from a snapshot, whose state the policy must learn alike."""
        self.definition, self.policy = definition, policy
        self.default = nan if definition.default_reward is None else definition.default_reward
        self.settled = Replica(policy, definition.arms)
        self.settled_seq, self.clock, self.delays = 0, 0.0, Delays()
        if snapshot:
            fields = json.loads(snapshot)
            agent = saved.from_document(fields["agent"])
            self.settled.become(agent["arms"], adopted(agent["state"], policy, is_own=True))
            self.settled_seq, self.clock = fields["seq"], fields["time"]
            self.delays = Delays(*fields["delays"])
        self.seq = self.settled_seq
        self.arms = Arms(self.settled.arms)
        self.revision = 0
        """The seq of the latest change to the arms."""
        self.rewarded = 0
        """How many rewards have been taken in."""
        self._places: dict[str, int] = {}
        self._texts: dict[int, str] = {}
        self._changes: list[tuple[int, str, Any]] = []
        self._seqs = array("q")
        self._columns: list[Any] = [array("d"), array("q"), array("d"), array("d")]
        self._copy = Replica(policy, 1)

    @classmethod
    def resumed(cls, definition: Definition, snapshot: str | None) -> "Ledger":
        text = json.loads(snapshot)["agent"]["policy"] if snapshot else None
        return cls(definition, parse_policies(text)[0] if text else definition.policy, snapshot)

    def snapshot(self) -> str:
        """What is settled, as JSON."""
        agent = saved.to_document(self.settled.__getstate__())
        fields = {"seq": self.settled_seq, "time": self.clock, "delays": self.delays}
        return json.dumps({**fields, "agent": agent})

    @property
    def pending(self) -> int:
        return len(self._seqs)

    def text(self, place: int) -> str:
        """An arm as the log writes it."""
        if place not in self._texts:
            self._texts[place] = json.dumps(self.arms.labels[place])
        return self._texts[place]

    def take(self, events: Iterable[Any]) -> None:
        """Take in the next events of the log."""
        seqs, (times, places, probabilities, rewards) = self._seqs, self._columns
        for seq, time, arm, probability, _, decision, reward, change in events:
            if arm is not None:
                if arm not in self._places:
                    self._places[arm] = self.arms.place(saved.label_from_json(json.loads(arm)))
                seqs.append(seq)
                times.append(time)
                places.append(self._places[arm])
                probabilities.append(probability)
                rewards.append(nan)
            elif decision is not None and decision > self.settled_seq:
                low, high, _ = allowed = self.policy.rewards
                if not low <= reward <= high:
                    number(f"for {self.policy!r}, a reward in the log", reward, allowed)
                row = bisect_left(seqs, decision)
                rewards[row], self.delays = reward, self.delays.plus(time - times[row])
                self.rewarded += 1
            elif change is not None:
                ((kind, label),) = json.loads(change).items()
                if kind != "policy":
                    getattr(self.arms, kind)(label := saved.label_from_json(label))
                    self._changes.append((seq, f"{kind}_arm", label))
                    self._places, self._texts, self.revision = {}, {}, seq
            self.seq = seq
        if events:
            self.clock = max(self.clock, time)

    def first_open(self, now: float) -> int:
        """The seq of the first decision that may yet get a reward, or else the next seq."""
        times, _, _, rewards = self._columns
        row = bisect_left(times, now - self.definition.window)
        if row < len(rewards) and rewards[row] == rewards[row]:
            missing = np.isnan(np.frombuffer(rewards)[row:])
            row += int(missing.argmax()) if missing.any() else len(missing)
        return self._seqs[row] if row < len(rewards) else self.seq + 1

    def settle(self) -> None:
        """Fold in what is final. Only the log's own clock can tell: a reward may be on its way."""
        end = self.first_open(self.clock)
        if end > self.settled_seq + 1:
            self.replay(self.settled, self.as_logged, 0, end)
            rows = bisect_left(self._seqs, end)
            for column in (self._seqs, *self._columns):
                del column[:rows]
            self._changes = [change for change in self._changes if change[0] >= end]
            self.settled_seq = end - 1

    def as_logged(self, agent: Replica, rows: Rows) -> None:
        """Learn the log as it stands: a reward that has not come counts as the default."""
        rewards = np.where(np.isnan(rows.rewards), self.default, rows.rewards)
        agent.feed(rows.places, rewards, rows.probabilities)

    def replay(
        self, agent: Replica, learn: Callable[[Replica, Rows], None], start: int, end: int
    ) -> None:
        """Put the pending decisions and changes with seqs from `start` up to `end` to an agent."""
        changes = [change for change in self._changes if start <= change[0] < end]
        for seq, method, label in [*changes, (end, "", None)]:
            rows = slice(bisect_left(self._seqs, start), bisect_left(self._seqs, seq))
            learn(agent, Rows(*(np.frombuffer(x[rows], x.typecode) for x in self._columns)))
            if method:
                getattr(agent, method)(label)
            start = seq

    def few_unrewarded(self, start: int) -> list[tuple[int, float]] | None:
        """The place and probability of each decision from `start` on, if there are too few to be
        worth arrays and none has a reward."""
        row, (_, places, probabilities, rewards) = bisect_left(self._seqs, start), self._columns
        if len(rewards) - row > FEW or not all(map(isnan, rewards[row:])):
            return None
        return list(zip(places[row:], probabilities[row:], strict=True))

    def present(self) -> Replica:
        """An agent that has learnt the log as it stands. It is reused by the next call."""
        self._copy.become(self.settled.arms, self.settled.state)
        self.replay(self._copy, self.as_logged, 0, self.seq + 1)
        return self._copy
