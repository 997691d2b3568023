"""Looks at an experiment without taking part in it."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from karmed.checks import shown, unknown
from karmed.checks.labels import Label
from karmed.experiments.definition import Definition, checked_name
from karmed.experiments.errors import StoreError
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.store import Store, Stored
from karmed.logs import LogKeeper
from karmed.policies.base import Policy

if TYPE_CHECKING:
    import pandas as pd


class Reading(LogKeeper):
    """An experiment as it stood when `Experiment.read` was called.

    It compiles nothing, writes nothing and holds up no worker, so it works on a read-only store.
    """

    def __init__(self, name: str, store: Store, timeout: float) -> None:
        self.name, self._store, self._timeout = name, store, timeout
        self._stored = stored = find(store, name, budget := WaitBudget(timeout))
        self._definition = Definition.from_json(stored.definition)
        present = self._definition.after(store.changes(stored, budget))
        self._arms: list[Label] = present.arms
        self.policy: Policy[Any] = present.policy
        self.default_reward: float | None = present.default_reward
        self.window = timedelta(seconds=present.window)
        check_unchanged(store, stored, budget)

    @property
    def arms(self) -> list[Label]:
        return self._arms

    def log(self) -> "pd.DataFrame":
        """The table of `Experiment.log`."""
        from karmed.experiments.history import history

        pages = self._store.decisions(self._stored, budget := WaitBudget(self._timeout))
        table = history(pages, self._definition, self._stored.now)
        check_unchanged(self._store, self._stored, budget)
        return table

    def __repr__(self) -> str:
        arms = shown(self.arms)
        return f"<Reading of {self.name!r} in {self._store.name}: {self.policy!r}, arms {arms}>"


def find(store: Store, name: str, budget: WaitBudget) -> Stored:
    """An experiment that must exist."""
    if (stored := store.find(checked_name(name), budget)) is None:
        raise unknown("experiment", name, store.names(budget))
    return stored


def check_unchanged(store: Store, stored: Stored, budget: WaitBudget) -> None:
    """Make sure that what has been read since an experiment was found is all of one history."""
    if not store.has(stored.id, stored.end, budget):
        raise replaced_meanwhile(store)


def replaced_meanwhile(store: Store) -> StoreError:
    return store.database.unusable("it was restored or replaced while being read; try again")
