"""One process's part in an experiment: its state, and the turns that its threads take at it."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from karmed.checks.labels import Label
from karmed.experiments import ids, summarising, units
from karmed.experiments.contexts import text_of
from karmed.experiments.errors import StoreError
from karmed.experiments.events import NEVER, Assigned, Changed, Decided, label_of
from karmed.experiments.plan import Plan
from karmed.experiments.rewards import Refusal, Review
from karmed.experiments.state import LogState
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.lookups import Assignment, Lookups
from karmed.experiments.stores.store import Store
from karmed.experiments.sync import LogSync, Proposal

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_forking: list["threading.RLock"] = []
_fork_lock = threading.Lock()


class Decision(NamedTuple):
    """An `arm` that has been chosen, and is on disk."""

    id: str
    """What `reward` takes. It cannot be guessed, so it may be handed to a browser."""
    arm: Label
    probability: float
    """The chance that this arm had."""


class Worker:
    """Its arguments have been checked, but for those that depend on the log."""

    def __init__(self, store: Store, name: str, plan: Plan, budget: WaitBudget) -> None:
        self._store, self._timeout, self._lock = store, budget.timeout, threading.RLock()
        self.sync = sync = LogSync(store, name, plan)
        self._summary_every = summarising.interval(plan)
        sync.catch_up(budget)
        sync.compact(budget)
        sync.chooser.prepare(sync.now)
        if sync.has_replayed:
            summarising.refresh(store, sync.plan, sync.known, self._timeout)
        with _fork_lock:
            _locks.add(self._lock)

    def decide_for(self, unit: str, among: list[Label] | None, context: Any) -> Decision:
        """A repeat takes one query, and no lock."""
        plan = self.sync.plan
        lookups = Lookups(self._store, plan.id, WaitBudget(self._timeout))
        if (earlier := lookups.assignments_if_unchanged(unit, plan.position)) is None:
            return self.assign([unit], among, [context])[0]
        if kept := units.standing(plan, earlier, among):
            return _decision(kept.seq, kept)
        return self.assign([unit], among, [context], {unit: earlier})[0]

    def _choices(self, among: list[Label] | None, contexts: list[Any]) -> list[Decided]:
        sync, n = self.sync, len(contexts)
        choices, text = (
            sync.chooser.choose(sync.plan, among, n, sync.now, contexts),
            sync.state.text,
        )
        if n == 1:
            return [
                Decided(text(choices[0][0]), choices[0][1], ids.new_token(), text_of(contexts[0]))
            ]
        rows = zip(choices, ids.new_tokens(n), map(text_of, contexts), strict=True)
        return [Decided(text(place), chance, token, x) for (place, chance), token, x in rows]

    def decide(self, among: list[Label] | None, contexts: list[Any]) -> list[Decision]:
        """A decision for each context, which is None if the experiment has none."""
        first, records = self._commit(
            lambda _: Proposal(self._choices(among, contexts)), len(contexts) == 1
        )
        return list(map(_decision, count(first), records))

    def assign(
        self, texts: list[str], among: list[Label] | None, contexts: list[Any], guess: Any = None
    ) -> list[Decision]:
        """A decision for each unit. `guess` is their earlier ones, as they were a moment ago."""
        given: dict[str, Decision] = {}
        guesses, first_context = (
            [guess] if guess else [],
            dict(zip(texts[::-1], contexts[::-1], strict=True)),
        )

        def propose(budget: WaitBudget) -> Proposal:
            plan, distinct = self.sync.plan, list(dict.fromkeys(texts))
            lookups = Lookups(self._store, plan.id, budget)
            known = guesses.pop() if guesses else lookups.assignments(distinct)
            kept = (units.standing(plan, earlier, among) for earlier in known.values())
            given.clear()
            given.update((x.unit, _decision(x.seq, x)) for x in kept if x)
            new = [(x, known[x][-1].seq if known.get(x) else 0) for x in distinct if x not in given]
            choices = self._choices(among, [first_context[x] for x, _ in new]) if new else []
            return Proposal([Assigned(*x, *y) for x, y in zip(choices, new, strict=True)])

        first, records = self._commit(propose, len(texts) == 1)
        given.update((x.unit, _decision(seq, x)) for seq, x in enumerate(records, first))
        return [given[text] for text in texts]

    def pay(
        self, check: Callable[[Review], Review], is_whole: bool, is_single: bool = False
    ) -> list[Refusal]:
        refusals: list[Refusal] = []

        def propose(budget: WaitBudget) -> Proposal:
            review = check(Review(self.sync, budget))
            refusals[:] = review.refusals
            return review.proposal(is_whole)

        self._commit(propose, is_single)
        if is_whole and refusals:
            raise refusals[0].error
        return refusals

    def change(self, step: Callable[..., Changed | None], *arguments: Any) -> None:
        self._commit(lambda _: Proposal([x] if (x := step(self.sync.plan, *arguments)) else []))

    def _commit(
        self, propose: Callable[[WaitBudget], Proposal], is_cheap: bool = False
    ) -> tuple[int, Sequence[Any]]:
        first, records = self.in_turn(self.sync.commit, propose, is_cheap)
        every = self._summary_every
        if (first - 1) % every + len(records) >= every and records:
            self._summarise(4 * every + len(records))
        return first, records

    def aside[T](self, job: Callable[..., T], *arguments: Any) -> T:
        """Run a job that may replay the log on a state of its own, so that other threads go on."""
        sync = LogSync(self._store, self.sync.name, self.sync.plan)
        result = job(sync, WaitBudget(self._timeout), *arguments)
        self._summarise()
        return result

    def _summarise(self, most: int = NEVER) -> None:
        """This takes the lock only to see where the log ends."""
        with contextlib.suppress(StoreError):
            plan, end = self.look(lambda _: (self.sync.plan, self.sync.known))
            summarising.refresh(self._store, plan, end, self._timeout, most)

    def look[T](self, at: Callable[[LogState], T]) -> T:
        """Look at the state, once it has caught up with the log."""
        return self.in_turn(lambda budget: at(self.sync.catch_up(budget)))

    def in_turn[T](self, job: Callable[..., T], *arguments: Any) -> T:
        """Run a job, with a budget, when no other thread is using the state. The wait counts."""
        budget = WaitBudget(self._timeout)
        if not self._lock.acquire(blocking=False):
            with budget:
                if not self._lock.acquire(timeout=self._timeout):
                    raise self._store.database.silent(budget)
        try:
            return job(budget, *arguments)
        finally:
            self._lock.release()


def _decision(seq: int, record: Decided | Assigned | Assignment) -> Decision:
    return Decision(ids.make_id(seq, record.token), label_of(record.arm), record.probability)


def _before_fork() -> None:
    """Wait for calls in other threads, so that no child starts with a half-changed state."""
    _fork_lock.acquire()
    _forking[:] = _locks
    for lock in _forking:
        lock.acquire()


def _after_fork() -> None:
    while _forking:
        _forking.pop().release()
    _fork_lock.release()


# Hooks run before a fork in reverse order, so this one runs before the stores close connections.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
