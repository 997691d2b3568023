"""A policy's state over labelled arms: the part that `ActionValues` and `Agent` share."""

import html
import math
import os
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from karmed.checks import PROBABILITY, shown
from karmed.checks.labels import Arms, Label, checked_column, checked_reward
from karmed.engine.arm_table import ArmTable

SHOWN_ROWS = 50
PLAIN = frozenset([float, int, bool])
"""A reward of these types needs only its range checked."""

_all: "weakref.WeakSet[LabelledArms]" = weakref.WeakSet()


class LabelledArms:
    """Adds labels, checks and a lock to a table, so that threads may share it."""

    def __init__(self, table: ArmTable, arms: Arms) -> None:
        self._table, self._arms, self._lock = table, arms, threading.RLock()
        self._rewards = table.policy.rewards
        self._lowest, self._highest, _ = self._rewards
        _ = table.update, table.chooses and table.select  # Compile now, not in the first call.
        _all.add(self)

    @property
    def arms(self) -> list[Label]:
        """The arms, in the order in which they were added."""
        return list(self._arms.labels)

    @property
    def values(self) -> dict[Label, float]:
        """Each arm's estimated value."""
        with self._lock:
            return self._arms.each(self._table.values().tolist())

    @property
    def counts(self) -> dict[Label, float]:
        """How many rewards each arm has had; with a discount, how many it still counts."""
        with self._lock:
            return self._arms.each(self._table.counts())

    def update(self, arm: Label, reward: float, probability: float | None = None) -> None:
        """Learn from one reward. Rewards may come late, and in any order.

        `probability` is the chance that the arm had when it was chosen. `Exp3` and `TsallisINF` use
        it, or else the present chance; give it if rewards are late or `among` was used.
        """
        if type(reward) not in PLAIN or not self._lowest <= reward <= self._highest:
            reward = checked_reward(arm, reward, self._rewards)
        chance = math.nan
        if probability is not None:
            chance = checked_reward(arm, probability, PROBABILITY, "probability")
        self._lock.acquire()  # A `with` block would add a tenth to the call.
        try:
            if self._table.update(self._arms.place(arm), float(reward), chance) < 0:
                raise self._table.fault()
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
            self._table.update_many(places, earned, chances)

    def add_arm(self, arm: Label) -> None:
        """Add an untried arm."""
        with self._lock:
            self._arms.add(arm)
            try:
                self._table.add_arm()
            except Exception:  # A user's `newcomer` may fail.
                self._arms.remove(arm)
                raise

    def remove_arm(self, arm: Label) -> None:
        """Remove an arm, and forget what it paid."""
        with self._lock:
            self._table.remove_arm(self._arms.removable(arm))  # A user's code may fail here.
            self._arms.remove(arm)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "policy": self._table.policy,
                "arms": self.arms,
                "state": self._table.state(),
                "choices": self._table.choices,
                "is_seeded": self._table.is_seeded,
                "process": os.getpid(),
            }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        table = ArmTable(saved["policy"], saved["state"], saved["choices"], hasattr(self, "select"))
        table.is_seeded = saved["is_seeded"]
        if saved["process"] != os.getpid() and not table.is_seeded:
            table.rekey()
        LabelledArms.__init__(self, table, Arms(saved["arms"]))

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
            state, labels = self._table.state(), self._arms.labels
            values = np.where(state.columns["count"] > 0, self._table.values(), -np.inf)
            summary = f"arms {shown(labels)}, {state.rewards:,} reward{'s' * (state.rewards != 1)}"
            leader = f", best {shown(labels[int(values.argmax())])} at {values.max():.4g}"
            return summary + leader if values.max() > -np.inf else summary


def _after_fork() -> None:
    for one in _all:
        one._lock = threading.RLock()  # noqa: SLF001 (Another thread may have held it.)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
