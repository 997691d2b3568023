"""Estimates of arms' values, with no policy."""

from collections.abc import Iterable

from karmed.agents.labelled import Table
from karmed.checks.labels import Arms, Label
from karmed.compiler.primitives import Fixed
from karmed.engine.learner import Learner
from karmed.estimators.schedules import Rate
from karmed.policies.greedy import Greedy


class ActionValues(Table):
    """Each arm's Q, kept by Q ← Q + αₙ(R − Q) in constant time and memory an update.

    `arms` is a count or a sequence of labels. `step_size` is the sample average if left out.

    >>> q = ActionValues(["a", "b"])
    >>> q.update_many(["a", "a", "a"], [1, 2, 6])
    >>> q.values, q.counts
    ({'a': 3.0, 'b': 0.0}, {'a': 3, 'b': 0})
    """

    def __init__(
        self, arms: int | Iterable[Label], step_size: Rate | None = None, initial: float = 0.0
    ) -> None:
        super().__init__(Greedy(step_size=step_size, initial=initial), Arms(arms))

    def _make_learner(self, capacity: int) -> Learner:
        return Learner(self._policy, capacity, Fixed(1))  # It never chooses, so it has no index.

    def __repr__(self) -> str:
        return f"<ActionValues{repr(self._policy).removeprefix('Greedy')}: {self._summary()}>"
