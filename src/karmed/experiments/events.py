"""The records that an experiment's log is made of. docs/formats.md has their columns."""

import json
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, NamedTuple, TypeAlias

from karmed.checks import FINITE, Interval


class Decided(NamedTuple):
    arm: str
    """The arm's label, as JSON."""
    probability: float
    token: str
    """The secret part of the decision's id."""


class Rewarded(NamedTuple):
    decision: int
    """The seq of the decision that earned the reward."""
    reward: float


class Changed(NamedTuple):
    """An arm was added or removed, or the policy was replaced."""

    change: str
    """JSON with one key: "add", "remove" or "policy"."""

    @classmethod
    def of(cls, kind: str, value: Any) -> "Changed":
        return cls(json.dumps({kind: value}))

    def parsed(self) -> tuple[str, Any]:
        """The kind of change, and its arm or policy."""
        ((kind, value),) = json.loads(self.change).items()
        return kind, value


class Waited(NamedTuple):
    """Nothing happened. The event's time is all that it has to tell."""


Record: TypeAlias = Decided | Rewarded | Changed | Waited


class Event(NamedTuple):
    """A record, with the place and the time that the store gave it."""

    seq: int
    time: float
    record: Record


Events: TypeAlias = Iterable[tuple[int, float, Record]]


class Claim(NamedTuple):
    """What a reward for a decision is checked against."""

    token: str
    time: float
    reward: float | None
    """The reward that the decision already has."""


class Position(NamedTuple):
    """A point in one history of an experiment: an event, or for seq 0 the empty log.

    Every commit has a random stamp. A store that has been restored, or made again, may use a seq
    for a second time, but never with the same stamp. So if a position is still in the store, all
    that came before it is there too.
    """

    seq: int
    time: float
    stamp: int


class Commit(NamedTuple):
    """Records of one kind to add to the log together, and when they must be turned down.

    They are always turned down if the store no longer has `after`, if the arms or the policy have
    changed since, or if a decision would get a second reward.
    """

    after: Position
    """The latest event that the records' maker knew of."""
    records: Sequence[Record]
    must_be_next: bool = False
    """Whether any other event since `after` turns them down."""
    deadline: float = inf
    """The latest time that they may be given."""
    rewards: Interval = FINITE
    """A reward outside this interval, since `after`, turns them down."""
    snapshot: str | None = None
    """A snapshot to store along with them."""
