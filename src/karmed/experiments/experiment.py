"""The public face of an experiment."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from karmed.checks import InputError, shown, unknown, whole
from karmed.experiments import DEFAULT_STORE, ids
from karmed.experiments.definition import Definition, open_store, storable
from karmed.experiments.journal import Journal
from karmed.experiments.rewards import reward_events
from karmed.experiments.store import Event, Store
from karmed.files import PathLike
from karmed.live.arms import Arms, Label, checked_label, listed
from karmed.policies.base import Policy

if TYPE_CHECKING:
    import pandas as pd

TIMEOUT = 20.0
MOST_IN_A_BATCH = 1_000_000

_experiments: "weakref.WeakSet[Experiment]" = weakref.WeakSet()
_forking: list["Experiment"] = []
_fork_lock = threading.Lock()


class Decision(NamedTuple):
    id: str
    """What `reward` takes. It cannot be guessed, so it may be handed to a browser."""
    arm: Label
    probability: float
    """The chance that this arm had."""


class Experiment:
    """A durable bandit. Any number of threads, processes and hosts may use one at once.

    Make one with `create` or `open`. A call that returns is on disk; one that raises has changed
    nothing, unless the connection to a server broke just as it committed.
    """

    def __init__(self, name: str, store: Store, wanted: Definition | None = None) -> None:
        self.name, self._lock = name, threading.RLock()
        weakref.finalize(self, store.close)
        if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= 200:
            raise InputError(f"name is {shown(name)}; it must be 1 to 200 printable characters")
        if wanted and not store.find(name):
            store.define(name, wanted.to_json())
        if not (found := store.find(name)):
            raise unknown("experiment", name, store.names())
        definition = Definition.from_json(found[1])
        if wanted and (differences := definition.differences(wanted)):
            raise InputError(
                f"{name!r} was created with {'; '.join(differences)}. Pass the first definition "
                "and use add_arm, remove_arm or set_policy, or choose another name"
            )
        self._journal = Journal(store, found[0], definition)
        self._journal.compact()
        self._journal.chooser.agent(self._journal.now).prepare()
        _experiments.add(self)

    @classmethod
    def create(
        cls,
        name: str,
        arms: int | Iterable[Label],
        policy: Policy[Any],
        *,
        default_reward: float | None,
        window: timedelta | str | float = timedelta(hours=1),
        store: PathLike = DEFAULT_STORE,
        timeout: float = TIMEOUT,
    ) -> Self:
        """Create an experiment, or open it if it was created with this very definition.

        A reward may come for `window` after its decision. A decision that gets none counts as
        `default_reward`: 0 for clicks, or None for latencies and scores, where it never counts.
        `store` is a SQLite file or a postgresql:// URL. `timeout` is how many seconds a call
        waits for another writer.
        """
        wanted = Definition.checked(arms, policy, default_reward, window)
        return cls(name, open_store(store, timeout, may_create=True), wanted)

    @classmethod
    def open(cls, name: str, store: PathLike = DEFAULT_STORE, *, timeout: float = TIMEOUT) -> Self:
        """Open an experiment that exists."""
        return cls(name, open_store(store, timeout, may_create=False))

    @staticmethod
    def names(store: PathLike = DEFAULT_STORE) -> list[str]:
        """The experiments in a store."""
        opened = open_store(store, TIMEOUT, may_create=False)
        try:
            return opened.names()
        finally:
            opened.close()

    def decide(self, among: Iterable[Label] | None = None) -> Decision:
        """Choose an arm, or one `among` some, and store the decision."""
        return self._decide(1, among)[0]

    def decide_many(self, n: int, among: Iterable[Label] | None = None) -> list[Decision]:
        """Make n decisions in one transaction."""
        n = whole("n", n, 0, MOST_IN_A_BATCH)
        return self._decide(n, among) if n else []

    def _decide(self, n: int, among: Iterable[Label] | None) -> list[Decision]:
        journal, tokens = self._journal, ids.new_tokens(n)
        among = None if among is None else listed("among", among)
        labels: list[Label] = []

        def make() -> list[Event]:
            ledger, now = journal.ledger, journal.now
            choices = journal.chooser.choose(ledger.arms.among(among), n, now)
            labels[:] = [ledger.arms.labels[place] for place, _ in choices]
            return [
                Event(seq, now, ledger.text(place), probability, token)
                for seq, (place, probability), token in zip(count(ledger.seq + 1), choices, tokens)
            ]

        with self._lock:
            events = journal.commit(make, is_single=n == 1)
        return [
            Decision(ids.make_id(event.seq, event.token), label, event.probability)
            for event, label in zip(events, labels, strict=True)
        ]

    def reward(self, id: str, reward: float) -> None:
        """Record what a decision earned. Repeating the call is harmless, so it may be retried.

        Raises `UnknownDecisionError`, `ConflictingRewardError` or `WindowClosedError`.
        """
        self._reward([id], [reward])

    def reward_many(
        self, ids: Iterable[str] | Mapping[str, float], rewards: Iterable[float] | None = None
    ) -> None:
        """Record rewards in one transaction, all or none: two columns, or a mapping by id."""
        if rewards is None:
            by_id: dict[str, float] = dict(ids)  # type: ignore[arg-type]
            ids, rewards = by_id.keys(), by_id.values()
        keys, values = listed("ids", ids), listed("rewards", rewards)
        if len(keys) != len(values):
            raise InputError(f"there are {len(keys):,} ids and {len(values):,} rewards")
        whole("the number of rewards", len(keys), 0, MOST_IN_A_BATCH)
        self._reward(keys, values)

    def _reward(self, keys: list[Any], rewards: list[Any]) -> None:
        with self._lock:
            self._journal.commit(
                lambda: reward_events(self._journal, keys, rewards), len(keys) == 1
            )

    def add_arm(self, arm: Label) -> None:
        """Add an untried arm, for every worker. If it is there already, nothing happens."""
        with self._lock, self._journal.writing() as events:
            if (label := checked_label(arm)) not in self._journal.ledger.arms.places:
                events.append(self._journal.change("add", label))

    def remove_arm(self, arm: Label) -> None:
        """Stop choosing an arm. Its decisions stay in the log, and may still be rewarded."""
        with self._lock, self._journal.writing() as events:
            Arms(self._journal.ledger.arms.labels).remove(arm)
            events.append(self._journal.change("remove", checked_label(arm)))

    def set_policy(self, policy: Policy[Any]) -> None:
        """Change the policy, for every worker. One that learns differently replays the log."""
        with self._lock:
            if storable(policy, self.default_reward) != self.policy:
                self._journal.set_policy(policy)

    @property
    def arms(self) -> list[Label]:
        with self._lock:
            return list(self._journal.read().arms.labels)

    @property
    def policy(self) -> Policy[Any]:
        with self._lock:
            return self._journal.read().policy

    @property
    def default_reward(self) -> float | None:
        return self._journal.definition.default_reward

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self._journal.definition.window)

    @property
    def values(self) -> dict[Label, float]:
        """Each arm's estimate from the log as it stands, with pending decisions at the default."""
        with self._lock:
            return self._journal.read().present().values

    @property
    def counts(self) -> dict[Label, float]:
        """How many rewards each of those estimates rests on."""
        with self._lock:
            return self._journal.read().present().counts

    def probabilities(self, among: Iterable[Label] | None = None) -> dict[Label, float]:
        """The chance that each arm would have in a decision made now."""
        with self._lock:
            self._journal.read()
            return self._journal.chooser.agent(self._journal.now).probabilities(among)

    def log(self) -> "pd.DataFrame":
        """A row for each decision: `time`, `id`, `arm`, `probability`, `reward` and `status`.

        The status is "settled", "pending" or, where no reward came and there is no default,
        "uncounted". A pending decision's reward is NaN until it comes.
        """
        from karmed.experiments.history import history

        with self._lock:
            return history(self._journal)

    def close(self) -> None:
        """Let go of the connection. The next call opens another."""
        with self._lock:
            self._journal.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        ledger, store = self._journal.ledger, self._journal.store.name
        arms = shown(ledger.arms.labels)
        return f"<Experiment {self.name!r} in {store}: {ledger.policy!r}, arms {arms}>"


def _before_fork() -> None:
    """A connection must not cross a fork: a child that inherits SQLite's can lose its writes."""
    _fork_lock.acquire()
    _forking[:] = _experiments
    for experiment in _forking:
        experiment._lock.acquire()
        experiment.close()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._lock.release()
    _fork_lock.release()


def _in_child() -> None:
    while _forking:
        _forking.pop()._lock = threading.RLock()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
