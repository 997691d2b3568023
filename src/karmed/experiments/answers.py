"""Which arms' decisions get rewards, and which arms have fallen silent.

With no default reward, a decision that gets none teaches a policy nothing. So a policy cannot
notice that an arm has stopped answering, as a model does when it is down.
"""

from math import log
from typing import Any

import numpy as np

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells

FALSE_ALARM = 1e-6
"""An arm is silent once its run of unanswered decisions is less likely than this."""
MOST_RELIABLE = 0.9
"""No arm is expected to answer more often than this, so a run is at least six decisions long."""
PRIOR_DECISIONS = 10.0


class Answers:
    """Three counts for each arm, in rows: its decisions that were `answered`, those whose windows
    closed on no answer, and how many of those came since its latest answered one."""

    def __init__(self, counts: Cells) -> None:
        self.counts = counts

    @classmethod
    def blank(cls, k: int) -> "Answers":
        return cls(np.zeros((3, k)))

    @property
    def answered(self) -> Cells:
        return self.counts[0]  # type: ignore[no-any-return]

    def take(self, places: Places, is_answered: Any, is_closed: Any) -> None:
        """Count the next decisions, in the order in which they were made."""
        answered, missed, run = self.counts
        k, answers = len(run), np.flatnonzero(is_answered)
        answered += np.bincount(places[answers], minlength=k)
        latest = np.full(k, -1)
        np.maximum.at(latest, places[answers], answers)
        run[latest >= 0] = 0
        if len(misses := np.flatnonzero(is_closed & ~is_answered)):
            missed += np.bincount(arms := places[misses], minlength=k)
            run += np.bincount(arms[misses > latest[arms]], minlength=k)

    def silent(self) -> Any:
        """Whether each arm is silent, going by how often it, and all arms, answered before."""
        answered, missed, run = self.counts
        asked = answered + missed - run
        pooled = answered.sum() / (asked.sum() + PRIOR_DECISIONS)
        usual = (answered + PRIOR_DECISIONS * pooled) / (asked + PRIOR_DECISIONS)
        return run * np.log1p(-np.minimum(usual, MOST_RELIABLE)) < log(FALSE_ALARM)

    def add_arm(self) -> None:
        self.counts = np.pad(self.counts, [(0, 0), (0, 1)])

    def remove_arm(self, place: int) -> None:
        self.counts = np.delete(self.counts, place, axis=1)
