"""A policy at work in one process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from karmed.agents import saved
from karmed.agents.labelled import LabelledArms
from karmed.checks import InputError, whole
from karmed.checks.files import PathLike
from karmed.checks.labels import Arms, Label
from karmed.engine.arm_table import ArmTable, Choices
from karmed.engine.state import adopted, blank
from karmed.policies.base import Policy, checked_policy
from karmed.random import checked_seed, key_of

if TYPE_CHECKING:
    import pandas as pd

MOST_CHOICES = 10**8


class Agent(LabelledArms):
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
        choices = None if seed is None else Choices(key_of(checked_seed(seed)))
        policy, labels = checked_policy(policy), Arms(arms)
        super().__init__(ArmTable(policy, blank(policy, len(labels.labels)), choices), labels)

    @property
    def policy(self) -> Policy[Any]:
        """The policy. To change it, `save` and `load`."""
        return self._table.policy

    def select(self, among: Iterable[Label] | None = None) -> Label:
        """Choose an arm: any arm, or one `among` some."""
        if among is not None:
            with self._lock:
                return self._arms.labels[self._table.select_one(self._arms.among(among))]
        self._lock.acquire()
        try:
            if (place := self._table.select()) < 0:
                raise self._table.fault()
            return self._arms.labels[place]
        finally:
            self._lock.release()

    def select_many(self, n: int, among: Iterable[Label] | None = None) -> list[Label]:
        """Make n independent choices, as n calls of `select` would."""
        n = whole("n", n, 0, MOST_CHOICES)
        with self._lock:
            allowed = None if among is None else self._arms.among(among)
            return self._arms.at(self._table.select_many(n, allowed))

    def rank(self, n: int | None = None, among: Iterable[Label] | None = None) -> list[Label]:
        """Choose n distinct arms, or all: each as `select` would among those that are left.

        A policy that samples its priorities, as Thompson's does, samples them once.
        """
        with self._lock:
            allowed = self._arms.among(among)
            n = len(allowed) if n is None else whole("n", n, 0, len(allowed))
            return self._arms.at(self._table.rank(n, allowed))

    def probabilities(self, among: Iterable[Label] | None = None) -> dict[Label, float]:
        """The chance that `select(among)` returns each arm. Arms that are left out have 0.

        They are exact, except for a policy that samples its priorities: Thompson's are within
        1e-4, by quadrature, and those of a policy with no `below` come from 100,000 choices.
        """
        with self._lock:
            allowed = self._arms.among(among)
            return self._arms.spread(allowed, self._table.chances(allowed))

    def explain(self) -> "pd.DataFrame":
        """A row for each arm: its count, value and probability, and what else the policy infers.

        `Auto` adds a 95% interval (`low`, `high`), the `step_size` of the arm's next reward, the
        standard deviations of the `noise` and of a step's `drift` and `common_drift`, and the
        `jumps` it has seen.
        """
        import pandas as pd

        with self._lock:
            inferred = pd.DataFrame(self._table.explain())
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
            key, waiting = key_of(checked_seed(seed)), stored["choices"].waiting
            stored |= {"choices": Choices(key, waiting=waiting), "is_seeded": True}
        agent = cls.__new__(cls)
        agent.__setstate__(stored)
        return agent

    def __repr__(self) -> str:
        return f"<Agent {self.policy!r}: {self._summary()}>"

    def _shown_columns(self) -> dict[str, list[float]]:
        return {**super()._shown_columns(), "probability": list(self.probabilities().values())}
