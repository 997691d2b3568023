"""Keeps a worker's state in step with the log in the store, and adds to that log."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import count, repeat
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from karmed.checks import InputError, Interval
from karmed.experiments.chooser import PendingChooser
from karmed.experiments.definition import Definition
from karmed.experiments.errors import ReadOnlyStoreError
from karmed.experiments.events import Changed, Commit, Event, Events, Position, Record, Waited
from karmed.experiments.reader import replaced_meanwhile
from karmed.experiments.snapshots import Snapshot
from karmed.experiments.state import LogState
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.store import Store, Stored
from karmed.policies.base import Policy

SNAPSHOT_EVERY = 2000
"""Settled events between snapshots, and ten more for each arm, since each makes them larger."""
SETTLE_EVERY = 128
IDLE_BACKLOG = 25_000
"""A worker that opens takes a snapshot, if that will spare the next one so many events."""
FREE_TRIES = 4
"""A commit that is turned down is tried so many times, even if its call has no time left."""


class Proposal(NamedTuple):
    """Records that a worker has made from its state, and wants in the log."""

    records: Sequence[Record]
    deadline: float = inf
    """The experiment's time after which they are no longer valid."""
    rewards: Interval | None = None
    """For a change of policy, the rewards that the new policy can learn from."""
    snapshot: Snapshot | None = None


class LogSync:
    """One thread at a time may use it."""

    def __init__(self, store: Store, name: str, definition: Definition) -> None:
        self.store, self.name, self.definition = store, name, definition
        self._is_loaded = False
        """If not, `state` is not to be trusted, and `catch_up` builds it again."""
        self._is_alone = False
        """Whether nobody else had written, the last time that we looked."""
        self._snapshot_seq = self._settled_at = 0

    @property
    def now(self) -> float:
        """The experiment's time: the store's latest word on it, plus what has passed since."""
        return self._time + (monotonic() - self._time_heard_at)

    def catch_up(self, budget: WaitBudget) -> LogState:
        """Read what is new in the log. If it is not the log that we knew, start again."""
        self._is_alone = True
        while True:
            if not self._is_loaded:
                self._load(budget)
            page = self.store.page(self.id, self.state.seq, self._known, budget)
            if page is None or self._has_new_policy(events := page.events()):
                self._is_loaded = False
                continue
            self._time, self._time_heard_at = page.now, monotonic()
            if events:
                self._take(events, max(self._known, page.end))
                self._is_alone = False
            if page.is_last:
                return self.state

    def commit(
        self, propose: Callable[[], Proposal], budget: WaitBudget, is_cheap: bool = False
    ) -> tuple[int, Sequence[Any]]:
        """Store what `propose` makes of the state, and return the first seq and the records.

        No lock is held meanwhile. If the store turns the records down, because of something that
        another worker did, we catch up and propose again.

        A lone worker with a cheap proposal saves a query: it guesses that nothing is new, and
        has the store turn the records down if anything is.
        """
        is_guess, tries = is_cheap and self._is_alone and self._is_loaded, 0
        while tries < FREE_TRIES or budget.left:
            if not is_guess:
                self.catch_up(budget)
            try:
                proposal = propose()
            except InputError:
                if not is_guess:  # Otherwise, what we have not read may put it right.
                    raise
            else:
                if not (proposal.records or is_guess):
                    return 0, []
                if proposal.records and (end := self._append(proposal, budget, is_guess)):
                    return end.seq - len(proposal.records) + 1, proposal.records
            is_guess, tries = False, tries + 1
        raise self.store.database.locked(budget)

    def set_policy(self, policy: Policy[Any], budget: WaitBudget) -> None:
        """Store the change along with the new policy's snapshot, so that only we need replay."""

        def propose() -> Proposal:
            if policy == self.state.policy:
                return Proposal([])
            is_alike = policy.learns_like(self.state.policy)
            state = LogState(
                self.definition, policy, self.state.snapshot(self._known) if is_alike else None
            )
            # A long replay leaves our own state behind, which the store allows for.
            snapshot = state.snapshot(self._replay(state, budget))
            change = Changed.of("policy", repr(policy))
            return Proposal([change], rewards=policy.rewards, snapshot=snapshot)

        self.commit(propose, budget)

    def compact(self, budget: WaitBudget) -> None:
        """After an idle spell, log the time and take a snapshot, so the next to open reads less."""
        if self.state.first_open(self.now) - self._snapshot_seq > IDLE_BACKLOG:
            with contextlib.suppress(ReadOnlyStoreError):
                self.commit(lambda: Proposal([Waited()]), budget)
                self.catch_up(budget)
                self._take([], self._known, settle=True)
                self._append(Proposal([], snapshot=self.state.snapshot(self._known)), budget)

    def _append(
        self, proposal: Proposal, budget: WaitBudget, must_be_next: bool = False
    ) -> Position | None:
        state, (records, deadline, rewards, snapshot) = self.state, proposal
        every = SNAPSHOT_EVERY + 10 * len(state.arms.labels)
        if snapshot is None and state.settled_seq - self._snapshot_seq > every:
            snapshot = state.snapshot(self._known)
        text = snapshot and snapshot.to_json()
        # A server that wakes up after we have given up on it must not store the records then.
        deadline = min(deadline, self.now + budget.longest_answer(len(records)))
        rewards = rewards or state.policy.rewards
        commit = Commit(self._known, records, must_be_next, deadline, rewards, text)
        if (end := self.store.append(self.id, commit, budget)) is None:
            return None
        self._time, self._time_heard_at = end.time, monotonic()
        if snapshot:
            self._snapshot_seq = snapshot.settled_seq
        # Changes are rare, so they are left for `catch_up` to read like anybody else's.
        is_next = end.seq - len(records) == state.seq
        self._is_alone = is_next and bool(records) and type(records[0]) is not Changed
        if self._is_alone:
            self._take(zip(count(state.seq + 1), repeat(end.time), records), end)
        return end

    def _load(self, budget: WaitBudget) -> None:
        stored = self.store.find(self.name, budget)
        if stored is None or Definition.from_json(stored.definition).differences(self.definition):
            fate = "been deleted" if stored is None else "been made again with another definition"
            raise self.store.database.unusable(f"the experiment {self.name!r} has {fate}")
        self.id, self.definition = stored.id, Definition.from_json(stored.definition)
        policy = self.definition.after(self.store.changes(stored, budget)).policy
        self.state = LogState(self.definition, policy, self._snapshot_of(stored, policy, budget))
        self.chooser = PendingChooser(self.state)
        self._known = stored.end
        """The latest position that we know of. Every read and write checks that it is there."""
        self._policy_seq = stored.end.seq
        """The state's policy is the one that was in force at this seq."""
        self._snapshot_seq = self._settled_at = self.state.seq
        self._is_loaded = True

    def _snapshot_of(
        self, stored: Stored, policy: Policy[Any], budget: WaitBudget
    ) -> Snapshot | None:
        """The stored snapshot, if it is whole and is of this policy and this log."""
        snapshot = Snapshot.from_json(stored.snapshot)
        if snapshot is None or snapshot.policy != policy:
            return None
        return snapshot if self.store.has(stored.id, snapshot.taken_at, budget) else None

    def _has_new_policy(self, events: list[Event]) -> bool:
        return any(
            type(record) is Changed and seq > self._policy_seq and record.parsed()[0] == "policy"
            for seq, _, record in events
        )

    def _replay(self, state: LogState, budget: WaitBudget) -> Position:
        """Bring another state to the end of the log, and return the position that it reached."""
        position = self._known
        while page := self.store.page(self.id, state.seq, position, budget):
            state.take(page.events())
            state.settle()
            position = max(position, page.end) if page.rows else position
            if page.is_last:
                return position
        raise replaced_meanwhile(self.store)

    def _take(self, events: Events, known: Position, settle: bool = False) -> None:
        state = self.state
        self._is_loaded = False  # Until the end, in case of Ctrl-C half-way through an event.
        try:
            state.take(events)
        except (ValueError, TypeError) as error:
            raise self.store.database.unusable(
                f"the log of {self.name!r} is damaged after event {state.seq}: {error}"
            ) from None
        if settle or state.seq - self._settled_at > SETTLE_EVERY + state.pending // 100:
            state.settle()
            self._settled_at = state.seq
        self._known, self._is_loaded = known, True
