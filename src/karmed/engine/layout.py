"""Where a policy's state lies in memory. Only this package knows.

Memory is rows of `lanes` floats. The first rows are the named ones below. Then come the shared
state, any survey, a copy of the pulled arm's state, each arm's state, and each arm's priority.
Every innermost loop runs along a row.
"""

import functools
from typing import Any, ClassVar

import numpy as np

from karmed.checks import InputError
from karmed.compiler.mirror import UnusableError, as_state
from karmed.compiler.primitives import Cells, Fixed, across, cells, leaves, words
from karmed.compiler.spec import Spec
from karmed.policies.base import Policy

# A choice leaves ARM and PROBABILITY, and learning takes those and REWARD. RUN_KEY tells a lane's
# draws from those of other runs. The rest serve the choice: TOP is the highest priority.
ARM, REWARD, PROBABILITY, RUN_KEY, LEADER, TOP, RUNNER_UP, TOSS, SPARE, ROWS = range(10)
OUTCOME_ROWS = PROBABILITY + 1

MOST_COPIED = 64
"""An arm with more numbers than this learns where it lies, since copying it would cost more."""


class Layout(Spec):
    policy: Policy[Any]
    capacity: int
    """The most arms. If it is `Fixed`, so is the whole layout."""
    lanes: Fixed

    group: ClassVar[Fixed] = Fixed(4)
    """The arms that a scan takes in between one store of its running result and the next."""

    def _cells_in(self, name: str) -> int:
        try:
            if isinstance(state := as_state(getattr(self.policy, name)), np.ndarray):
                raise UnusableError("is an array; put it in a named tuple")
        except UnusableError as error:
            raise InputError(f"{type(self.policy).__name__}.{name} {error}") from None
        return len(list(leaves((state,))))

    @functools.cached_property
    def fields(self) -> Fixed:
        """The rows that one arm's state takes."""
        return Fixed(self._cells_in("untried"))

    @property
    def is_copied(self) -> bool:
        """Whether the pulled arms are copied into one set of rows to learn, which vectorises."""
        return self.fields <= MOST_COPIED

    @functools.cached_property
    def survey_row(self) -> Fixed:
        return Fixed(ROWS + self._cells_in("shared"))

    @property
    def has_shared(self) -> bool:
        return self.survey_row > ROWS

    @functools.cached_property
    def survey_fields(self) -> Fixed:
        return Fixed(self._cells_in("unsurveyed"))

    @functools.cached_property
    def pulled_row(self) -> Fixed:
        """A survey takes its rows twice over, and one more."""
        return Fixed(self.survey_row + 2 * self.survey_fields + self.policy.surveys)

    @property
    def priority_row(self) -> int:
        return type(self.capacity)(self.pulled_row + (1 + self.capacity) * self.fields)

    @property
    def size(self) -> int:
        """The cells of memory that the learner needs."""
        return type(self.capacity)((self.priority_row + self.capacity + self.group) * self.lanes)

    def row(self, memory: Cells, n: int) -> Cells:
        return cells(memory, n * self.lanes)

    def state(self, memory: Cells, arm: int) -> Cells:
        """The rows of an arm's state. Arm −1 is the copy of the pulled arm."""
        return cells(memory, (self.pulled_row + (1 + arm) * self.fields) * self.lanes)

    def pulled(self, memory: Cells, lane: int) -> Cells:
        """The rows in which a lane's pulled arm learns."""
        return self.state(memory, -1 if self.is_copied else int(memory[ARM * self.lanes + lane]))

    def arms(self, memory: Cells) -> Cells:
        """The arm that each lane has chosen."""
        return cells(memory, ARM * self.lanes)

    def rewards(self, memory: Cells) -> Cells:
        """The reward that each lane is to learn from."""
        return cells(memory, REWARD * self.lanes)

    def run_keys(self, memory: Cells) -> Any:
        return words(cells(memory, RUN_KEY * self.lanes))

    def copy_outcome(self, source: Cells, target: Cells) -> None:
        """Copy each lane's arm, reward and probability, which are the first OUTCOME_ROWS."""
        for cell in across(OUTCOME_ROWS * self.lanes):
            target[cell] = source[cell]

    def outlives_a_step(self, cell: int) -> bool:
        """Whether a cell of one lane must be kept between steps, for a learner with no index."""
        is_arm = self.pulled_row + self.fields <= cell < self.priority_row
        return is_arm or cell == RUN_KEY or ROWS <= cell < self.survey_row
