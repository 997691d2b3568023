"""The public face of an experiment."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from karmed.checks import InputError, number, shown, whole
from karmed.checks.files import PathLike
from karmed.checks.labels import Arms, Label, checked_label, listed
from karmed.experiments import DEFAULT_STORE, backups, ids
from karmed.experiments.definition import SECONDS, Definition, checked_name, storable
from karmed.experiments.errors import ReadOnlyStoreError
from karmed.experiments.events import Changed, Decided
from karmed.experiments.reader import Reading, find
from karmed.experiments.rewards import propose_rewards
from karmed.experiments.state import LogState
from karmed.experiments.stores import store_at
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.store import Store
from karmed.experiments.sync import LogSync, Proposal
from karmed.logs import LogKeeper
from karmed.policies.base import Policy

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

TIMEOUT = 20.0
MOST_IN_A_BATCH = 1_000_000

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_forking: list["threading.RLock"] = []
_fork_lock = threading.Lock()


class Decision(NamedTuple):
    id: str
    """What `reward` takes. It cannot be guessed, so it may be handed to a browser."""
    arm: Label
    probability: float
    """The chance that this arm had."""


class Experiment(LogKeeper):
    """A durable bandit. Any number of threads, processes and hosts may use one at once.

    Make one with `create` or `open`. A call that returns is on disk; one that raises has changed
    nothing, unless the connection to a server broke just as it committed.
    """

    def __init__(
        self, name: str, store: Store, timeout: float, wanted: Definition | None = None
    ) -> None:
        self.name, self._store, self._lock = checked_name(name), store, threading.RLock()
        self._timeout = number("timeout", timeout, SECONDS)
        budget = WaitBudget(self._timeout)
        try:
            store.upgrade(budget, may_create=wanted is not None)
        except ReadOnlyStoreError:
            if wanted:
                raise
        if wanted and not store.find(name, budget):
            store.define(name, wanted.to_json(), budget)
        definition = Definition.from_json(find(store, name, budget).definition)
        if wanted and (differences := definition.differences(wanted)):
            raise InputError(
                f"{name!r} was created with {'; '.join(differences)}. Pass the first definition "
                "and use add_arm, remove_arm or set_policy, or choose another name"
            )
        self._sync = sync = LogSync(store, name, definition)
        sync.catch_up(budget)
        sync.compact(budget)
        sync.chooser.prepare(sync.now)
        with _fork_lock:
            _locks.add(self._lock)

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
        may wait, in all, for locks and for the store.
        """
        wanted = Definition.checked(arms, policy, default_reward, window)
        return cls(name, store_at(store), timeout, wanted)

    @classmethod
    def open(cls, name: str, store: PathLike = DEFAULT_STORE, *, timeout: float = TIMEOUT) -> Self:
        """Open an experiment that exists."""
        return cls(name, store_at(store), timeout)

    @staticmethod
    def read(name: str, store: PathLike = DEFAULT_STORE, *, timeout: float = TIMEOUT) -> Reading:
        """Look at an experiment's `log()`, `arms` and `policy`, with no compiling or writing."""
        return Reading(name, store_at(store), number("timeout", timeout, SECONDS))

    @staticmethod
    def names(store: PathLike = DEFAULT_STORE) -> list[str]:
        """The experiments in a store."""
        return store_at(store).names(WaitBudget(TIMEOUT))

    @staticmethod
    def backup(file: PathLike, store: PathLike = DEFAULT_STORE) -> list[str]:
        """Copy every experiment to a file, while workers go on, and return their names.

        The file must be new. It is itself a SQLite store, whichever kind the store is.
        """
        return backups.back_up(store_at(store), file, TIMEOUT)

    @staticmethod
    def restore(file: PathLike, store: PathLike = DEFAULT_STORE) -> list[str]:
        """Put a backup's experiments in place of any with their names, and return the names.

        What has been logged for them since the backup is lost. Workers may go on running.
        """
        return backups.copy(store_at(file), store_at(store), TIMEOUT)

    def decide(self, among: Iterable[Label] | None = None) -> Decision:
        """Choose an arm, or one `among` some, and store the decision."""
        return self._decide(1, among)[0]

    def decide_many(self, n: int, among: Iterable[Label] | None = None) -> list[Decision]:
        """Make n decisions in one transaction."""
        n = whole("n", n, 0, MOST_IN_A_BATCH)
        return self._decide(n, among) if n else []

    def _decide(self, n: int, among: Iterable[Label] | None) -> list[Decision]:
        sync, tokens = self._sync, [ids.new_token()] if n == 1 else ids.new_tokens(n)
        among = None if among is None else listed("among", among)
        labels: list[Label] = []

        def propose() -> Proposal:
            state = sync.state
            choices = sync.chooser.choose(state.arms.among(among), n, sync.now)
            labels[:] = [state.arms.labels[place] for place, _ in choices]
            pairs = zip(choices, tokens, strict=True)
            return Proposal([Decided(state.text(place), p, token) for (place, p), token in pairs])

        first, records = self._in_turn(lambda budget: sync.commit(propose, budget, n == 1))
        return [
            Decision(ids.make_id(seq, record.token), label, record.probability)
            for seq, record, label in zip(count(first), records, labels)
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
        def commit(budget: WaitBudget) -> None:
            propose = functools.partial(propose_rewards, self._sync, keys, rewards, budget)
            self._sync.commit(propose, budget, is_cheap=len(keys) == 1)

        self._in_turn(commit)

    def add_arm(self, arm: Label) -> None:
        """Add an untried arm, for every worker. If it is there already, nothing happens."""

        def propose() -> Proposal:
            if (label := checked_label(arm)) in (arms := self._sync.state.arms).places:
                return Proposal([])
            Arms(arms.labels).add(label)  # A trial on a copy, which raises if it is not allowed.
            return Proposal([Changed.of("add", label)])

        self._in_turn(lambda budget: self._sync.commit(propose, budget))

    def remove_arm(self, arm: Label) -> None:
        """Stop choosing an arm. Its decisions stay in the log, and may still be rewarded."""

        def propose() -> Proposal:
            Arms(self._sync.state.arms.labels).remove(arm)
            return Proposal([Changed.of("remove", checked_label(arm))])

        self._in_turn(lambda budget: self._sync.commit(propose, budget))

    def set_policy(self, policy: Policy[Any]) -> None:
        """Change the policy, for every worker. One that learns differently replays the log."""
        policy = storable(policy, self.default_reward)
        self._in_turn(lambda budget: self._sync.set_policy(policy, budget))

    @property
    def arms(self) -> list[Label]:
        return self._look(lambda state: list(state.arms.labels))

    @property
    def policy(self) -> Policy[Any]:
        return self._look(lambda state: state.policy)

    @property
    def default_reward(self) -> float | None:
        return self._sync.definition.default_reward

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self._sync.definition.window)

    @property
    def values(self) -> dict[Label, float]:
        """Each arm's estimate from the log as it stands, with pending decisions at the default."""
        return self._look(lambda state: state.arms.each(state.present().values().tolist()))

    @property
    def counts(self) -> dict[Label, float]:
        """How many rewards each of those estimates rests on."""
        return self._look(lambda state: state.arms.each(state.present().counts()))

    def probabilities(self, among: Iterable[Label] | None = None) -> dict[Label, float]:
        """The chance that each arm would have in a decision made now."""

        def chances(state: LogState) -> dict[Label, float]:
            allowed, sync = state.arms.among(among), self._sync
            return state.arms.spread(allowed, sync.chooser.chances(allowed, sync.now))

        return self._look(chances)

    def log(self) -> "pd.DataFrame":
        """A row for each decision: `time`, `id`, `arm`, `probability`, `reward` and `status`.

        The status is "settled", "pending" or, where no reward came and there is no default,
        "uncounted". A pending decision's reward is NaN until it comes.
        """
        return Reading(self.name, self._store, self._timeout).log()

    def close(self) -> None:
        """Close the store's idle connections. The next call opens another."""
        self._store.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state, store = self._sync.state, self._store.name
        arms = shown(state.arms.labels)
        return f"<Experiment {self.name!r} in {store}: {state.policy!r}, arms {arms}>"

    def _look(self, at: Callable[[LogState], T]) -> T:
        """Look at the state, once it has caught up with the log."""
        return self._in_turn(lambda budget: at(self._sync.catch_up(budget)))

    def _in_turn(self, job: Callable[[WaitBudget], T]) -> T:
        """Run a job when no other thread is using the state. The wait is part of the timeout."""
        budget = WaitBudget(self._timeout)
        if not self._lock.acquire(blocking=False):
            with budget:
                if not self._lock.acquire(timeout=self._timeout):
                    raise self._store.database.silent(budget)
        try:
            return job(budget)
        finally:
            self._lock.release()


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
