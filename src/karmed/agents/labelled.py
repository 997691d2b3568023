"""A policy's state over labelled arms: the part that `ActionValues` and `Agent` share."""

import html
import math
import os
import secrets
import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from karmed.checks import PROBABILITY, shown
from karmed.checks.labels import Arms, Label, checked_column, checked_reward
from karmed.compiler.mirror import mirror
from karmed.compiler.primitives import Cells
from karmed.engine import learner_for
from karmed.engine.agent_kernels import ARMS, CHOICES, FAULT, HEADER, KEY, REWARDS, AgentKernels
from karmed.engine.learner import ROWS, Learner
from karmed.engine.state import State, blank, named
from karmed.notation import spelling
from karmed.policies.base import Columns, Policy

if TYPE_CHECKING:
    from karmed.compiler.backend import cpu

SHOWN_ROWS = 50
PLAIN = frozenset([float, int, bool])
"""A reward of these types needs only its range checked."""

_tables: "weakref.WeakSet[Table]" = weakref.WeakSet()


class Table:
    """Threads may share one: every public method holds its lock."""

    def __init__(
        self,
        policy: Policy[Any],
        arms: Arms,
        state: State | None = None,
        key: int | None = None,
        choices: int = 0,
    ) -> None:
        self._policy, self._arms, self._seeded = policy, arms, key is not None
        self._rewards = policy.rewards
        self._lowest, self._highest, _ = policy.rewards
        # A user's code can fail half-way through an update, which must then be undone.
        self._may_fail = spelling(policy) is None
        self._may_tear = self._may_fail and (policy.ages or bool(policy.shared))
        self._lock = threading.RLock()
        key = secrets.randbits(53) if key is None else key
        self._allocate(len(arms.labels), state or blank(policy, len(arms.labels)), key, choices)
        _tables.add(self)

    @property
    def arms(self) -> list[Label]:
        """The arms, in the order in which they were added."""
        return list(self._arms.labels)

    @property
    def values(self) -> dict[Label, float]:
        """Each arm's estimated value."""
        return self._by_arm("value")

    @property
    def counts(self) -> dict[Label, float]:
        """How many rewards each arm has had; with a discount, how many it still counts."""
        return {arm: int(n) if n % 1 == 0 else n for arm, n in self._by_arm("count").items()}

    def update(self, arm: Label, reward: float, probability: float | None = None) -> None:
        """Learn from one reward. Rewards may come late, and in any order.

        `probability` is the chance that the arm had when it was chosen. Only `Exp3` uses it, and
        takes the present chance if there is none; give it if rewards are late or `among` was used.
        """
        if type(reward) not in PLAIN or not self._lowest <= reward <= self._highest:
            reward = checked_reward(arm, reward, self._rewards)
        chance = math.nan
        if probability is not None:
            chance = checked_reward(arm, probability, PROBABILITY, "probability")
        if self._may_tear:
            self.update_many([arm], [reward], None if probability is None else [chance])
            return
        self._lock.acquire()  # A `with` block would add a tenth to the call.
        try:
            if self._update((self._memory, self._arms.place(arm), float(reward), chance)) == FAULT:
                raise self._stepper.fault(self._memory)
        finally:
            self._lock.release()

    def update_many(
        self,
        arms: Iterable[Label],
        rewards: Iterable[float],
        probabilities: Iterable[float] | None = None,
    ) -> None:
        """Make an `update` for each row, in order. The batch is applied whole or not at all.

        Each column is a list, a NumPy array, or a pandas or Polars column.
        """
        with self._lock:
            places, chances = self._arms.column(arms), np.zeros(0)
            earned = checked_column("reward", rewards, self._arms, places, self._rewards)
            if probabilities is not None:
                chances = checked_column(
                    "probability", probabilities, self._arms, places, PROBABILITY
                )
            self._call("update_many", places, earned, chances)

    def add_arm(self, arm: Label) -> None:
        """Add an untried arm."""
        with self._lock:
            k, state = len(self._arms.labels), self._state()
            newcomer = [value for _, value in named(self._policy.newcomer(state.columns))]
            self._arms.add(arm)
            if k == self._learner.capacity:
                self._allocate(2 * k, state, int(self._memory[KEY]), int(self._memory[CHOICES]))
            self._memory[ARMS] = k + 1
            self._rows()[k] = newcomer
            self._call("refresh", k)

    def remove_arm(self, arm: Label) -> None:
        """Remove an arm, and forget what it paid."""
        with self._lock:
            place, rows = self._arms.remove(arm), self._rows()
            rows[place:-1] = rows[place + 1 :]
            self._memory[ARMS] -= 1
            self._call("refresh", -1)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "policy": self._policy,
                "arms": self.arms,
                "state": self._state(copy=True),
                "generator": (int(self._memory[KEY]), int(self._memory[CHOICES]), self._seeded),
                "process": os.getpid(),
            }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        key, choices, seeded = saved["generator"]
        Table.__init__(self, saved["policy"], Arms(saved["arms"]), saved["state"], key, choices)
        self._seeded = seeded
        if saved["process"] != os.getpid():
            self._enter_process()

    def _repr_html_(self) -> str:
        import pandas as pd

        with self._lock:
            columns, labels = self._shown_columns(), self.arms
        table = pd.DataFrame({"arm": list(map(str, labels)), **columns})
        rows = table.to_html(
            index=False, max_rows=SHOWN_ROWS, float_format="{:.6g}".format, border=0
        )
        return f"<p>{html.escape(repr(self))}</p>{rows}"

    def _shown_columns(self) -> dict[str, list[float]]:
        return {"count": list(self.counts.values()), "value": list(self.values.values())}

    def _summary(self) -> str:
        """The arms, how much has been learnt and the leader, for a repr."""
        with self._lock:
            state, labels = self._state(), self._arms.labels
            values = np.where(state.columns["count"] > 0, state.columns["value"], -np.inf)
            summary = f"arms {shown(labels)}, {state.rewards:,} reward{'s' * (state.rewards != 1)}"
            leader = f", best {shown(labels[int(values.argmax())])} at {values.max():.4g}"
            return summary + leader if values.max() > -np.inf else summary

    def _make_learner(self, capacity: int) -> Learner:
        return learner_for(self._policy, capacity)

    def _allocate(self, capacity: int, state: State, key: int, choices: int) -> None:
        """Lay the state out in new memory that has room for `capacity` arms."""
        self._learner = learner = self._make_learner(capacity)
        self._stepper = AgentKernels(learner)
        self._mirror = mirror(self._stepper)
        self._kernels: dict[str, cpu.Kernel] = {}
        self._fields, self._shared = list(state.columns), list(state.shared)
        self._first_row = HEADER + learner.pulled_row + learner.fields
        self._memory = self._stepper.memory(len(state.columns["count"]), key, choices)
        self._restore(state)
        self._update = self._kernel("update", 0, 0.0, 0.0)

    def _restore(self, state: State) -> None:
        memory = self._memory
        memory[REWARDS], memory[ARMS] = state.rewards, len(state.columns["count"])
        memory[HEADER + ROWS : HEADER + ROWS + len(state.shared)] = list(state.shared.values())
        self._rows()[:] = np.column_stack(list(state.columns.values()))
        self._call("refresh", -1)

    def _rows(self) -> Cells:
        """A view of the memory, with a row for each arm and a column for each field."""
        k, width = int(self._memory[ARMS]), len(self._fields)
        return self._memory[self._first_row : self._first_row + k * width].reshape(k, width)

    def _state(self, copy: bool = False) -> State:
        rows, start = self._rows(), HEADER + ROWS
        columns: Columns = dict(zip(self._fields, (rows.copy() if copy else rows).T, strict=True))
        numbers = self._memory[start : start + len(self._shared)].tolist()
        shared = dict(zip(self._shared, numbers, strict=True))
        return State(int(self._memory[REWARDS]), shared, columns)

    def _by_arm(self, field: str) -> dict[Label, float]:
        with self._lock:
            return dict(zip(self._arms.labels, self._column(field).tolist(), strict=True))

    def _column(self, field: str) -> Cells:
        return self._rows()[:, self._fields.index(field)]

    def _kernel(self, method: str, *example: Any) -> "cpu.Kernel":
        if method not in self._kernels:
            from karmed.compiler.backend import cpu

            self._kernels[method] = cpu.kernel(self._mirror, method, (self._memory, *example))
        return self._kernels[method]

    def _call(self, method: str, *arguments: Any) -> Any:
        """Run a method of the stepper. If a rule fails, put the memory back and say why."""
        kernel = self._kernels.get(method) or self._kernel(method, *arguments)
        before = self._memory.copy() if self._may_fail and method.endswith("many") else None
        try:
            result = kernel((self._memory, *arguments))
            if result == FAULT or result != result:
                raise self._stepper.fault(self._memory)
        except Exception:
            if before is not None:
                self._memory[:] = before
            raise
        return result

    def _enter_process(self) -> None:
        """Leave the draws of the process that this was copied from, unless they were asked for."""
        self._lock = threading.RLock()
        if not self._seeded:
            self._memory[KEY] = secrets.randbits(53)
            self._call("refresh", -1)


def _after_fork() -> None:
    for table in _tables:
        table._enter_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
