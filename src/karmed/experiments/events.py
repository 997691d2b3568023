"""The records that an experiment's log is made of. docs/formats.md has their columns."""

import functools
import json
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, NamedTuple

from karmed.agents.saved import label_from_json
from karmed.checks import FINITE, Interval
from karmed.checks.labels import Label

NEVER = 2**62
"""A seq, or a count of events, that no log reaches."""


@functools.lru_cache(4096)
def label_of(text: str) -> Label:
    """An arm, from the log's text for it."""
    return label_from_json(json.loads(text))


class Decided(NamedTuple):
    arm: str
    """The arm's label, as JSON."""
    probability: float
    token: str
    """The secret part of the decision's id."""
    context: str | None = None
    """As a JSON object."""


class Assigned(NamedTuple):
    """A decision for a unit."""

    arm: str
    probability: float
    token: str
    context: str | None
    unit: str
    """The unit's identifier, as JSON."""
    part: int
    """The seq of the unit's decision before this one, or 0. No two of a unit's have the same."""


class Rewarded(NamedTuple):
    decision: int
    """The seq of the decision that earned the reward."""
    reward: float


class Added(NamedTuple):
    """An amount that was added to a decision's reward."""

    decision: int
    reward: float
    """The total, with the amount."""
    previous: float
    """The total without it."""
    part: int
    """How many amounts came before. It is unique to a decision, and 0 for a `Rewarded`."""
    event: str | None
    """A key that no other amount of the experiment has, as JSON."""


class Changed(NamedTuple):
    """A step in the experiment's life. `plan.py` has their meanings."""

    change: str
    """JSON with one key, which is the kind of change."""

    @classmethod
    def of(cls, kind: str, value: Any) -> "Changed":
        return cls(json.dumps({kind: value}))

    def parsed(self) -> tuple[str, Any]:
        """The kind of change, and its value."""
        ((kind, value),) = json.loads(self.change).items()
        return kind, value


class Waited(NamedTuple):
    """Nothing happened. The event's time is all that it has to tell."""


type Record = Decided | Assigned | Rewarded | Added | Changed | Waited


class Event(NamedTuple):
    """A record, with the place and the time that the store gave it."""

    seq: int
    time: float
    record: Record


type Events = Iterable[tuple[int, float, Record]]


class Claim(NamedTuple):
    """What a reward for a decision is checked against."""

    token: str
    time: float
    reward: float | None
    """The reward that the decision already has."""
    parts: int = 0
    """The amounts that it is the sum of."""
    reward_seq: float = 0
    reward_time: float = 0.0
    """Those of the latest record of its reward, which may have come late."""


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

    They are always turned down if the store no longer has `after`, if there has been a change
    since, or if a decision, a unit or an event would have the same `part` twice.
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
