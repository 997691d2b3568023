"""Looks at an experiment without taking part in it."""

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from karmed.checks import InputError, shown, unknown
from karmed.checks.labels import Label
from karmed.experiments.definition import Definition
from karmed.experiments.events import NEVER
from karmed.experiments.finding import check_unchanged, find, plan_of
from karmed.experiments.plan import Plan
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.lookups import Lookups
from karmed.experiments.stores.store import Store
from karmed.logs import LogKeeper
from karmed.policies.base import Policy

if TYPE_CHECKING:
    import pandas as pd

    from karmed.experiments.overview import Overview
    from karmed.experiments.status import Status
    from karmed.logs.outline import Outline


class Viewed(LogKeeper):
    """What can be seen of an experiment, by a worker or by a reader."""

    name: str
    _first: Definition

    def _present_plan(self) -> Plan:
        raise NotImplementedError

    def _reading(self) -> "Reading":
        raise NotImplementedError

    @property
    def arms(self) -> list[Label]:
        """The arms, paused ones among them."""
        return list(self._present_plan().definition.arms)

    @property
    def paused(self) -> list[Label]:
        plan = self._present_plan()
        return [arm for arm in plan.definition.arms if arm in plan.paused]

    @property
    def pinned(self) -> dict[Label, float] | None:
        """The shares that `pin` has fixed, if any."""
        return None if (shares := self._present_plan().pinned) is None else dict(shares)

    @property
    def shipped(self) -> Label | None:
        """The arm that the experiment finished with, if it has."""
        return finish["arm"] if (finish := self._present_plan().finish) else None

    @property
    def state(self) -> str:
        """One of "running", "pinned" and "finished"."""
        plan = self._present_plan()
        return "finished" if plan.finish else "pinned" if plan.pinned else "running"

    @property
    def policy(self) -> Policy[Any]:
        return self._present_plan().definition.policy

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self._present_plan().definition.window)

    @property
    def default_reward(self) -> float | None:
        return self._first.default_reward

    @property
    def min_share(self) -> float:
        return self._first.min_share

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return self._first.reward_range

    @property
    def context(self) -> list[str]:
        """The features that each decision has."""
        return list(self._first.context)

    @property
    def is_personalised(self) -> bool:
        """Whether its policy chooses by the context, or an earlier one did."""
        return self._present_plan().is_personalised

    def arm_named(self, text: str) -> Label:
        """The arm that is written so, whatever its type."""
        arms = {str(arm): arm for arm in self.arms}
        if text not in arms:
            raise unknown("arm", text, arms)
        return arms[text]

    def log(self) -> "pd.DataFrame":
        """A row for each decision: `time`, `id`, `arm`, `probability`, `reward`, `status`, `unit`.

        The status is "settled", "pending" or, where no reward came and there is no default,
        "uncounted". A pending decision's reward is what has come so far, or else NaN. After a
        purge it has the decisions that are left, and `attrs["purged"]` counts the others. Each
        feature of a context has a column, as in `context.device`.
        """
        return self._reading().table()

    def status(self) -> "Status":
        """Each arm's value and share, the verdict, and the late rewards, from a log of any size."""
        from karmed.experiments.status import Status

        return (reading := self._reading()).look(lambda overview: Status(reading, overview))

    def whole_log(self) -> "pd.DataFrame":
        if (reading := self._reading()).plan.purge:
            raise InputError(
                f"part of the log of {self.name!r} has been purged, so it cannot be replayed; use "
                "compare or status, which still have it all, or pass .log() for the rest alone"
            )
        return reading.table()

    def compared_log(self) -> "pd.DataFrame | None":
        if not self._first.context:
            return None
        reading = self._reading()
        return reading.table(reading.plan.finish["seq"] if reading.plan.finish else NEVER)

    def outline(self) -> "Outline":
        from karmed.experiments.frozen_outline import thawed

        if finish := (reading := self._reading()).plan.finish:  # Then no event need be read.
            return thawed(finish["outline"])
        return reading.look(lambda overview: overview.settled)


class Reading(Viewed):
    """An experiment as it stood when `Experiment.read` was called.

    It compiles no policy, writes nothing and holds up no worker, so it works on a read-only store.
    """

    def __init__(self, name: str, store: Store, timeout: float) -> None:
        self.name, self._store, self._timeout = name, store, timeout
        stored = find(store, name, budget := WaitBudget(timeout))
        self.plan, self._now = plan_of(store, stored, budget), stored.now
        self._first = self.plan.first
        check_unchanged(store, self.plan, stored.end, budget)

    def table(self, last: int = NEVER) -> "pd.DataFrame":
        from karmed.experiments.history import history
        from karmed.experiments.summary import DECISIONS, Summary

        plan, budget = self.plan, WaitBudget(self._timeout)
        last = min(last, plan.position.seq)
        pages = Lookups(self._store, plan.id, budget).decisions(plan.purged, last)
        table = history(pages, plan, plan.position.seq, self._now)
        check_unchanged(self._store, plan, plan.position, budget)
        if plan.purge:
            table.attrs["purged"] = int(Summary.purged(plan).cells[..., DECISIONS].sum())
        return table

    def exported(self, is_partial: bool, flag: str) -> "pd.DataFrame":
        """The log, unless it could be taken for whole and is not. `flag` allows that."""
        if (purged := (log := self.table()).attrs.get("purged")) and not is_partial:
            raise InputError(
                f"the first {purged:,} decisions have been purged; pass {flag} to export the rest"
            )
        return log

    def look[T](self, at: "Callable[[Overview], T]") -> T:
        from karmed.experiments.overview import Overview

        overview = Overview(self._store, self.plan, self._now, budget := WaitBudget(self._timeout))
        seen = at(overview)
        check_unchanged(self._store, self.plan, overview.end, budget)
        return seen

    def _present_plan(self) -> Plan:
        return self.plan

    def _reading(self) -> "Reading":
        return self

    def __repr__(self) -> str:
        arms = shown(self.arms)
        return f"<Reading of {self.name!r} in {self._store.name}: {self.policy!r}, arms {arms}>"
