"""An agent that is fed by place rather than by label, and reset to another's state."""

import functools

import numpy as np

from karmed.agents.agent import Agent
from karmed.checks.labels import Arms, Places
from karmed.compiler.primitives import Cells
from karmed.engine.agent_kernels import CHOICES, KEY
from karmed.engine.state import State

LEAST_CHANCE = 1e-12


class Replica(Agent):
    @property
    def state(self) -> State:
        return self._state()

    def become(self, labels: list[object], state: State) -> None:
        """Take on these arms and this state, and keep to its own draws."""
        if self._arms.labels != labels:
            self._arms = Arms(labels)
        if len(labels) > self._learner.capacity:
            self._allocate(len(labels), state, int(self._memory[KEY]), int(self._memory[CHOICES]))
        else:
            self._restore(state)

    def prepare(self) -> None:
        """Compile what `feed` and `draw` need, so that no decision has to wait for it."""
        none, places = np.zeros(0), np.zeros(1, np.int64)
        self._call("update_many", places[:0], none, none)
        self.draw(places, 0)

    def expected(self, guess: float) -> Cells:
        """Each arm's value. An untried arm's is the guess or, if that is NaN, the others' mean."""
        values, tried = self._column("value"), self._column("count") > 0
        if guess != guess:
            guess = values[tried].mean() if tried.any() else values[0]
        return np.where(tried, values, guess)

    def book(self, place: int, probability: float, guess: float) -> None:
        """Learn that an arm paid what was `expected`."""
        row = self._first_row + place * len(self._fields)
        value = self._memory.item(row + self._fields.index("value"))
        if self._memory.item(row + self._fields.index("count")) == 0:
            value = self.expected(guess)[place]
        self._update((self._memory, place, value, probability))

    def feed(self, places: Places, rewards: Cells, probabilities: Cells) -> None:
        """Learn from checked rewards. Those that are NaN do not count."""
        if len(places):
            counted = rewards == rewards
            self._call("update_many", places[counted], rewards[counted], probabilities[counted])

    def draw(self, allowed: Places, n: int) -> tuple[Places, Cells]:
        """n choices, and the probability that each had."""
        chances, places = self._chances(allowed), np.empty(n, dtype=np.int64)
        self._call("select_among", allowed, places)
        chances = chances[places if allowed[-1] < len(allowed) else allowed.searchsorted(places)]
        return places, np.minimum(np.maximum(chances, LEAST_CHANCE), 1.0)

    def draw_one(self, allowed: Places) -> tuple[int, float]:
        """`draw` for one choice, where arrays would take most of the time."""
        chances = self._chances(allowed)
        self._call("select_among", allowed, self._choice)
        row = place = self._choice.item()
        if len(allowed) < len(self._arms.labels):
            row = int(allowed.searchsorted(place))
        return place, min(max(chances.item(row), LEAST_CHANCE), 1.0)

    @functools.cached_property
    def _choice(self) -> Places:
        return np.empty(1, dtype=np.int64)
