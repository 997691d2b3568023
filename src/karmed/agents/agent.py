"""A policy at work in one process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from karmed.agents import saved
from karmed.agents.labelled import Table
from karmed.checks import InputError, whole
from karmed.checks.files import PathLike
from karmed.checks.labels import Arms, Label, Places
from karmed.compiler.primitives import Cells, read
from karmed.engine.agent_kernels import CHOICES, FAULT, HEADER, KEY
from karmed.engine.state import State, adopted
from karmed.policies.base import Policy, checked_policy
from karmed.random import checked_seed, key_of

if TYPE_CHECKING:
    import pandas as pd

MOST_CHOICES = 10**8
SAMPLES = 100_000


class Agent(Table):
    """Chooses among arms, and learns from their rewards, by the rules that `simulate` runs.

    `arms` is a count or a sequence of labels: strings, integers, floats or tuples of them. With
    no `seed`, each process that the agent is forked or pickled into gets draws of its own.

    >>> from karmed import EpsilonGreedy
    >>> agent = Agent(EpsilonGreedy(0.5), arms=["a", "b"], seed=0)
    >>> agent.update("b", 1.0)
    >>> agent.probabilities()
    {'a': 0.25, 'b': 0.75}
    """

    def __init__(
        self, policy: Policy[Any], arms: int | Iterable[Label], seed: int | None = None
    ) -> None:
        key = None if seed is None else key_of(checked_seed(seed))
        super().__init__(checked_policy(policy), Arms(arms), key=key)

    @property
    def policy(self) -> Policy[Any]:
        """The policy. To change it, `save` and `load`."""
        return self._policy

    def select(self, among: Iterable[Label] | None = None) -> Label:
        """Choose an arm: any arm, or one `among` some."""
        if among is not None:
            return self.select_many(1, among)[0]
        self._lock.acquire()
        try:
            place = self._select((self._memory,))
            if place == FAULT:
                raise self._stepper.fault(self._memory)
            return self._arms.labels[place]
        finally:
            self._lock.release()

    def select_many(self, n: int, among: Iterable[Label] | None = None) -> list[Label]:
        """Make n independent choices, as n calls of `select` would."""
        places = np.empty(whole("n", n, 0, MOST_CHOICES), dtype=np.int64)
        with self._lock:
            if among is None:
                self._call("select_many", places)
            else:
                self._call("select_among", self._arms.among(among), places)
            return list(map(self._arms.labels.__getitem__, places.tolist()))

    def rank(self, n: int | None = None, among: Iterable[Label] | None = None) -> list[Label]:
        """Choose n distinct arms, or all: each as `select` would among those that are left.

        A policy that samples its priorities, as Thompson's does, samples them once.
        """
        with self._lock:
            allowed = self._arms.among(among)
            n = len(allowed) if n is None else whole("n", n, 0, len(allowed))
            priorities = np.empty(len(allowed))
            epsilon = self._call("priorities", allowed, priorities)
            rng = np.random.default_rng([int(self._memory[KEY]), int(self._memory[CHOICES])])
            self._memory[CHOICES] += 1
            if self._policy.softmax:  # Sorting by these draws from a softmax without replacement.
                priorities += rng.gumbel(size=len(allowed))
            shuffled = rng.permutation(len(allowed))
            by_priority = shuffled[np.argsort(-priorities[shuffled], kind="stable")]
            orders = iter(allowed[by_priority]), iter(rng.permutation(allowed))
            ranking: dict[int, Label] = {}
            for explores in (rng.random(n) < epsilon).tolist():
                place = next(place for place in orders[explores] if place not in ranking)
                ranking[place] = self._arms.labels[place]
            return list(ranking.values())

    def probabilities(self, among: Iterable[Label] | None = None) -> dict[Label, float]:
        """The chance that `select(among)` returns each arm. Arms that are left out have 0.

        They are exact, except for a policy that samples its priorities: Thompson's are within
        1e-4, by quadrature, and those of a policy with no `below` come from 100,000 choices.
        """
        with self._lock:
            allowed, chances = self._arms.among(among), np.zeros(len(self._arms.labels))
            chances[allowed] = self._chances(allowed)
            return dict(zip(self._arms.labels, chances.tolist(), strict=True))

    def explain(self) -> "pd.DataFrame":
        """A row for each arm: its count, value and probability, and what else the policy infers.

        `Auto` adds a 95% interval (`low`, `high`), the `step_size` of the arm's next reward, the
        standard deviations of the `noise` and of a step's `drift`, and the `jumps` it has seen.
        """
        import pandas as pd

        with self._lock:
            now = self._learner.now(self._memory[HEADER:], self._stepper.turn(self._memory), 0)
            states = (read(self._policy.untried, row, 0, 1) for row in self._rows())
            inferred = pd.DataFrame([self._policy.explain(state, now) for state in states])
            return pd.DataFrame({"arm": self.arms, **self._shown_columns()}).join(inferred)

    def save(self, path: PathLike) -> None:
        """Write the agent as JSON. The file is replaced whole or not at all."""
        saved.write(path, self.__getstate__())

    @classmethod
    def load(
        cls, path: PathLike, policy: Policy[Any] | None = None, seed: int | None = None
    ) -> Self:
        """An agent that continues exactly where a saved one stopped.

        With a `policy`, that takes over what was learnt. With a `seed`, the draws start anew:
        give each worker that loads the same file its own.
        """
        stored = saved.read(path)
        if policy is None and stored["policy"] is None:
            raise InputError(
                f"{str(path)!r} was saved with code of your own, which is never stored; "
                "load it with policy=..."
            )
        policy = checked_policy(stored["policy"] if policy is None else policy)
        stored["state"] = adopted(stored["state"], policy, policy == stored["policy"])
        stored["policy"] = policy
        if seed is not None:
            stored["generator"] = key_of(checked_seed(seed)), 0, True
        agent = cls.__new__(cls)
        agent.__setstate__(stored)
        return agent

    def __repr__(self) -> str:
        return f"<Agent {self._policy!r}: {self._summary()}>"

    def _chances(self, allowed: Places) -> Cells:
        chances = np.empty(len(allowed))
        if not self._policy.random:
            self._call("chances", allowed, chances)
        elif type(self._policy).below is not Policy.below:
            self._call("integrate", allowed, chances, np.empty((2, len(allowed))))
        else:
            choices, places = self._memory[CHOICES], np.empty(SAMPLES, dtype=np.int64)
            self._memory[CHOICES] = 2**52  # Draws that no choice will use.
            try:
                self._call("select_among", allowed, places)
            finally:
                self._memory[CHOICES] = choices
            chances[:] = np.bincount(places, minlength=allowed[-1] + 1)[allowed] / SAMPLES
        return chances

    def _shown_columns(self) -> dict[str, list[float]]:
        return {**super()._shown_columns(), "probability": list(self.probabilities().values())}

    def _allocate(self, capacity: int, state: State, key: int, choices: int) -> None:
        super()._allocate(capacity, state, key, choices)
        self._select = self._kernel("select")
