"""Estimates of arms' values, with no policy."""

from collections.abc import Iterable

from karmed.agents.labelled import LabelledArms
from karmed.checks.labels import Arms, Label
from karmed.engine.arm_table import ArmTable
from karmed.engine.state import blank
from karmed.estimators.schedules import Rate
from karmed.policies.greedy import Greedy


class ActionValues(LabelledArms):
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
        policy, labels = Greedy(step_size=step_size, initial=initial), Arms(arms)
        super().__init__(ArmTable(policy, blank(policy, len(labels.labels)), chooses=False), labels)

    def __repr__(self) -> str:
        settings = repr(self._table.policy).removeprefix("Greedy")
        return f"<ActionValues{settings}: {self._summary()}>"
