"""Keeps a ledger in step with its store, and appends to the log."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from karmed.checks import InputError
from karmed.experiments.chooser import Chooser
from karmed.experiments.definition import Definition
from karmed.experiments.ledger import Ledger
from karmed.experiments.store import PAGE, Event, Store
from karmed.policies.base import Policy

SNAPSHOT_EVERY = 2000
"""Settled events between snapshots. Opening reads the last snapshot and what follows it."""
SETTLE_EVERY = 128
TRUSTED = 1.0
"""For so many seconds after a read, the store's clock is taken to keep pace with ours."""
POLICY_CHANGE = '{"policy"'


class Journal:
    def __init__(self, store: Store, experiment: int, definition: Definition) -> None:
        self.store, self.experiment, self.definition = store, experiment, definition
        self._snapshot_seq = self._settled_at = self._policy_seq = 0
        self._is_alone = self._is_torn = True
        self._read_clock = self._read_at = 0.0
        self.now = 0.0
        """The store's clock. It never runs backward past a logged time."""
        self.read()

    def read(self) -> Ledger:
        """Catch up with the log."""
        if self._is_torn:
            self._load()
        while True:
            now, events = self.store.tail(self.experiment, self.ledger.seq)
            changes = [e[0] for e in events if e[-1] and e[-1].startswith(POLICY_CHANGE)]
            if changes and changes[-1] > self._policy_seq:
                self._load()  # The new policy's snapshot was written along with the change.
                self._policy_seq = changes[-1]
                continue
            self._take(events)
            if len(events) < PAGE:
                self.now = max(now, self.ledger.clock)
                self._read_clock, self._read_at = now, time.monotonic()
                return self.ledger

    @contextlib.contextmanager
    def writing(self) -> Iterator[list[Event]]:
        """Catch up as the only writer, then commit the events that the block adds to the list."""
        events: list[Event] = []
        with self.store.writing(self.experiment):
            ledger = self.read()
            if self._is_snapshot_due():
                self.store.keep(self.experiment, ledger.snapshot())
                self._snapshot_seq = ledger.settled_seq
            yield events
            self.store.append(self.experiment, events)
        if not (events and (events[0].change or "").startswith(POLICY_CHANGE)):
            self._take(events)

    def commit(self, make: Callable[[], list[Event]], is_single: bool) -> list[Any]:
        """Commit the events that `make` gives for the log as it stands, and return them.

        A single event is made with no lock held, and offered to the store in one statement. If
        that is turned down, or for a batch, `make` is called under the lock.
        """
        if is_single and not self._is_snapshot_due():
            if self._is_alone and (made := self._offer_unread(make)):
                return made
            seq = self.ledger.seq
            self._is_alone = self.read().seq == seq
            if not (made := make()):
                return made
            if logged := self.store.append_last(self.experiment, made[0], self.definition.window):
                if logged.seq == self.ledger.seq + 1:
                    self._take([logged])
                return [logged]
        with self.writing() as events:
            events += make()
        return events

    def _offer_unread(self, make: Callable[[], list[Event]]) -> list[Event]:
        """Take it that nobody else has written. The store turns the event down if somebody has."""
        if self._is_torn or (elapsed := time.monotonic() - self._read_at) > TRUSTED:
            return []
        self.now = max(self._read_clock + elapsed, self.now)
        try:
            made = make()
        except InputError:  # What was missed may put it right.
            return []
        if not (made and self.store.append_next(self.experiment, made[0])):
            return []
        self._take(made)
        return made

    def change(self, kind: str, value: Any) -> Event:
        return Event(self.ledger.seq + 1, self.now, change=json.dumps({kind: value}))

    def compact(self) -> None:
        """After an idle spell, log the time and take a snapshot, so the next to open reads less."""
        if self.ledger.first_open(self.now) - self._snapshot_seq > PAGE // 4:
            with self.writing() as events:
                events.append(Event(self.ledger.seq + 1, self.now))
            self._take([], settle=True)
            with self.writing():
                pass

    def set_policy(self, policy: Policy[Any]) -> None:
        """Most of a replay is done before other writers are shut out."""
        alike = policy.learns_like(self.read().policy)
        ledger = Ledger(self.definition, policy, self.ledger.snapshot() if alike else None)
        self._replay(ledger)
        with self.writing() as events:
            self._replay(ledger)
            self.store.keep(self.experiment, ledger.snapshot())
            events.append(self.change("policy", repr(policy)))

    def _is_snapshot_due(self) -> bool:
        every = SNAPSHOT_EVERY + 10 * len(self.ledger.arms.labels)
        return self.ledger.settled_seq - self._snapshot_seq > every

    def _replay(self, ledger: Ledger) -> None:
        while True:
            ledger.take(events := self.store.tail(self.experiment, ledger.seq)[1])
            ledger.settle()
            if len(events) < PAGE:
                return

    def _load(self) -> None:
        self.ledger = Ledger.resumed(self.definition, self.store.snapshot(self.experiment))
        self.chooser = Chooser(self.ledger)
        self._snapshot_seq = self._settled_at = self._policy_seq = self.ledger.seq
        self._is_torn = False

    def _take(self, events: Sequence[Any], settle: bool = False) -> None:
        ledger = self.ledger
        self._is_torn = True  # Until the end, in case of Ctrl-C half-way through an event.
        ledger.take(events)
        if settle or ledger.seq - self._settled_at > SETTLE_EVERY + ledger.pending // 100:
            ledger.settle()
            self._settled_at = ledger.seq
        self._is_torn = False
