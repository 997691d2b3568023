"""A problem in play: the true values of many runs' arms, which start, pay and move."""

from math import inf
from typing import Any

from karmed.compiler.primitives import Cells, Fixed, across, cells, larger, words, wrap
from karmed.compiler.spec import Spec
from karmed.problems.base import Problem
from karmed.random import MOVE, PAYMENT, START, fork, run_draw

# The rows of its memory, each with a cell for every lane: the best and the chosen true value, the
# draws in hand, and then each arm's true value.
BEST_VALUE, CHOSEN_VALUE, DRAWS, VALUES = range(4)


class World(Spec):
    """Methods take the world's `memory`, and the `run_keys` that give each lane its own draws."""

    k: int
    lanes: Fixed
    key: int

    @property
    def size(self) -> int:
        return type(self.k)((VALUES + self.k) * self.lanes)

    def row(self, memory: Cells, n: int) -> Cells:
        return cells(memory, n * self.lanes)

    def true_value(self, memory: Cells, arm: int, lane: int) -> float:
        return float(self.row(memory, VALUES + arm)[lane])

    def set_true_value(self, memory: Cells, arm: int, lane: int, value: float) -> None:
        self.row(memory, VALUES + arm)[lane] = value

    def regret(self, memory: Cells, lane: int) -> float:
        """How far the arm that has just paid falls short of the best."""
        return float(self.row(memory, BEST_VALUE)[lane] - self.row(memory, CHOSEN_VALUE)[lane])

    def draws(self, memory: Cells, run_keys: Any, purpose: int, step: int, arm: int) -> Any:
        """Each lane's draw, in a loop of its own: this vectorises where a sampler may not."""
        draws, occasion = words(self.row(memory, DRAWS)), fork(fork(self.key, purpose), step)
        occasion = occasion if purpose == PAYMENT else fork(occasion, arm)
        for lane in across(self.lanes):
            draws[lane] = run_draw(occasion, run_keys[lane])
        return draws

    def start(self, memory: Cells, run_keys: Any, problem: Problem, step: int) -> None:
        """Draw the true values of a segment."""
        best = self.row(memory, BEST_VALUE)
        for arm in range(self.k):
            draws = self.draws(memory, run_keys, START, step, arm)
            for lane in range(self.lanes):
                value = problem.start(arm, wrap(draws[lane]))
                self.set_true_value(memory, arm, lane, value)
                best[lane] = value if (arm == 0) | (value > best[lane]) else best[lane]

    def pay(
        self, memory: Cells, run_keys: Any, problem: Problem, step: int, arms: Cells, out: Cells
    ) -> None:
        """Put the reward of each lane's arm in `out`."""
        draws, chosen = (
            self.draws(memory, run_keys, PAYMENT, step, 0),
            self.row(memory, CHOSEN_VALUE),
        )
        for lane in range(self.lanes):
            arm = int(arms[lane])
            chosen[lane] = value = self.true_value(memory, arm, lane)
            out[lane] = problem.pay(arm, value, wrap(draws[lane]))

    def move(self, memory: Cells, run_keys: Any, problem: Problem, step: int) -> None:
        """Move the true values on by a step."""
        best = self.row(memory, BEST_VALUE)
        for lane in across(self.lanes):
            best[lane] = -inf
        for arm in range(self.k):
            draws = self.draws(memory, run_keys, MOVE, step, arm)
            for lane in across(self.lanes):
                value = problem.move(arm, self.true_value(memory, arm, lane), wrap(draws[lane]))
                self.set_true_value(memory, arm, lane, value)
                best[lane] = larger(value, best[lane])
