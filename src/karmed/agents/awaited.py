"""The probabilities of the choices that await their rewards, for a policy that learns from them.

A reward names only its arm, so it is taken to be for that arm's oldest choice. In any other order,
each probability is still used once. But some choices may never get a reward. That shows if every
reward has followed its own choice at once, or if the share of choices that await one is not
falling. A reward is then for the arm's latest choice.
"""

from collections import deque
from dataclasses import asdict, dataclass
from typing import Any

from karmed.checks import PROBABILITY, number, whole
from karmed.checks.labels import Label

MOST_RUNS = 10_000
SURELY_PROMPT = 5
"""So many rewards must follow their choices at once, before that is taken for the rule."""
STEADY = 0.75
"""When the choices double, the share that is awaited halves if rewards are only late."""

type Key = tuple[int, Label]
"""The number of a context, or 0 if there are none; and an arm."""


@dataclass
class Backlog:
    """Tells late rewards, whose number levels off, from missing ones, whose number grows."""

    choices: int = 0
    rewards: int = 0
    choices_then: int = 0
    awaited_then: int = 0
    """These two are as of the last check. There is one each time that the choices have doubled."""
    is_growing: bool = False

    def check(self) -> None:
        if self.choices >= 2 * self.choices_then:
            awaited = self.choices - self.rewards
            share_then = self.awaited_then / max(self.choices_then, 1)
            self.is_growing = 0 < STEADY * share_then < awaited / self.choices
            self.choices_then, self.awaited_then = self.choices, awaited


class Awaited:
    def __init__(self) -> None:
        self._runs: dict[Key, deque[list[Any]]] = {}
        """Oldest first. A run is a probability, and how many choices in a row had it."""
        self._latest: Key | None = None
        self._prompt = 0
        """How many rewards have followed their choices at once, or −1 if any has not."""
        self._backlog = Backlog()

    @property
    def has_any(self) -> bool:
        return any(self._runs.values())

    def add(self, key: Key, probability: float, count: int = 1) -> None:
        if self._latest is None and self._backlog.rewards:  # The backlog is lowest after a reward.
            self._backlog.check()
        self._backlog.choices += count
        if (runs := self._runs.get(key)) is None:
            runs = self._runs[key] = deque(maxlen=MOST_RUNS)
        if runs and runs[-1][0] == probability:
            runs[-1][1] += count
        else:
            runs.append([probability, count])
        self._latest = key

    def take(self, key: Key, given: float) -> float:
        """The probability for a reward: the `given` one, unless that is NaN."""
        if not (runs := self._runs.get(key)):
            return given
        self._prompt = self._prompt + 1 if key == self._latest and self._prompt >= 0 else -1
        self._latest, self._backlog.rewards = None, self._backlog.rewards + 1
        end = -1 if self._prompt > SURELY_PROMPT or self._backlog.is_growing else 0
        probability, runs[end][1] = runs[end][0], runs[end][1] - 1
        if not runs[end][1]:
            del runs[end]
        return given if given == given else probability

    def forget(self, arm: Label) -> None:
        self._runs = {key: runs for key, runs in self._runs.items() if key[1] != arm}

    def to_fields(self, arms: list[Label]) -> dict[str, Any]:
        """For JSON. The latest choice's run comes last."""
        places = {arm: place for place, arm in enumerate(arms)}
        keys = sorted(self._runs, key=lambda key: key == self._latest)
        runs = [[key[0], places[key[1]], *run] for key in keys for run in self._runs[key]]
        return {
            "runs": runs,
            "prompt": self._prompt,
            "has_latest": self._latest is not None,
            "backlog": asdict(self._backlog),
        }

    @classmethod
    def of_fields(cls, fields: dict[str, Any], arms: list[Label]) -> "Awaited":
        awaited = cls()
        for context, place, probability, count in fields["runs"]:
            chance = number("a probability", probability, PROBABILITY)
            awaited.add((context, arms[place]), chance, whole("a count", count, 1, 2**53))
        awaited._prompt = whole("prompt", fields["prompt"], -1, 2**53)
        awaited._latest = awaited._latest if fields["has_latest"] else None
        *counts, is_growing = map(fields["backlog"].__getitem__, asdict(Backlog()))
        awaited._backlog = Backlog(*(whole("a count", x, 0, 2**53) for x in counts))  # type: ignore[arg-type]
        awaited._backlog.is_growing = bool(is_growing)
        return awaited
