"""A problem in play: the true values of many runs' arms, which start, pay and move."""

from math import inf
from typing import Any

from karmed.compiler.primitives import Cells, Fixed, across, cells, larger, read, words, wrap, write
from karmed.compiler.spec import Spec
from karmed.problems.base import Moment, Problem
from karmed.random import COMMON, MOVE, PAYMENT, START, fork, run_draw

# The rows of its memory, each with a cell for every lane: the best and the chosen true value, the
# draws in hand, and then each arm's state, which starts with its true value.
BEST_VALUE, CHOSEN_VALUE, DRAWS, VALUES = range(4)


class World(Spec):
    """Methods take the world's `memory`, and the `run_keys` that give each lane its own draws."""

    k: int
    lanes: Fixed
    key: int
    fields: Fixed = Fixed(1)
    """The numbers in an arm's state."""

    @property
    def size(self) -> int:
        return type(self.k)((VALUES + self.k * self.fields) * self.lanes)

    def row(self, memory: Cells, n: int) -> Cells:
        return cells(memory, n * self.lanes)

    def true_value(self, memory: Cells, arm: int, lane: int) -> float:
        return float(self.row(memory, VALUES + arm * self.fields)[lane])

    def state(self, memory: Cells, problem: Problem, arm: int, lane: int) -> Any:
        return self.true_value(memory, arm, lane)

    def set_state(self, memory: Cells, problem: Problem, arm: int, lane: int, state: Any) -> None:
        self.row(memory, VALUES + arm)[lane] = state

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

    def moment(self, step: int, pulled: int, run_key: int) -> Moment:
        return Moment(step, pulled, run_draw(fork(fork(self.key, COMMON), step), run_key))

    def start(self, memory: Cells, run_keys: Any, problem: Problem, step: int) -> None:
        """Draw the true values of a segment."""
        best = self.row(memory, BEST_VALUE)
        for arm in range(self.k):
            draws = self.draws(memory, run_keys, START, step, arm)
            for lane in range(self.lanes):
                now = self.moment(step, -1, run_keys[lane])
                self.set_state(
                    memory, problem, arm, lane, problem.started(arm, wrap(draws[lane]), now)
                )
                value = self.true_value(memory, arm, lane)
                best[lane] = value if (arm == 0) | (value > best[lane]) else best[lane]

    def pay(
        self, memory: Cells, run_keys: Any, problem: Problem, step: int, arms: Cells, out: Cells
    ) -> None:
        """Put the reward of each lane's arm in `out`."""
        draws = self.draws(memory, run_keys, PAYMENT, step, 0)
        chosen = self.row(memory, CHOSEN_VALUE)
        for lane in range(self.lanes):
            arm = int(arms[lane])
            state, now = (
                self.state(memory, problem, arm, lane),
                self.moment(step, arm, run_keys[lane]),
            )
            chosen[lane] = self.true_value(memory, arm, lane)
            out[lane] = problem.paid(arm, state, wrap(draws[lane]), now)

    def move(self, memory: Cells, run_keys: Any, problem: Problem, step: int, arms: Cells) -> None:
        """Move the true values on from a step, at which each lane pulled its one of `arms`."""
        best = self.row(memory, BEST_VALUE)
        for lane in across(self.lanes):
            best[lane] = -inf
        for arm in range(self.k):
            draws = self.draws(memory, run_keys, MOVE, step, arm)
            for lane in across(self.lanes):
                now = self.moment(step + 1, int(arms[lane]), run_keys[lane])
                state = problem.moved(
                    arm, self.state(memory, problem, arm, lane), wrap(draws[lane]), now
                )
                self.set_state(memory, problem, arm, lane, state)
                best[lane] = larger(self.true_value(memory, arm, lane), best[lane])


class StatefulWorld(World):
    """For a problem whose arms keep a named tuple, and not a true value alone."""

    def state(self, memory: Cells, problem: Problem, arm: int, lane: int) -> Any:
        rows = self.row(memory, VALUES + arm * self.fields)
        return read(problem.state_form, rows, lane, self.lanes)

    def set_state(self, memory: Cells, problem: Problem, arm: int, lane: int, state: Any) -> None:
        rows = self.row(memory, VALUES + arm * self.fields)
        write(problem.state_form, state, rows, lane, self.lanes)


def world_for(problem: Problem, lanes: int, key: int) -> World:
    if isinstance(form := problem.state_form, tuple):
        return StatefulWorld(problem.k, Fixed(lanes), key, Fixed(len(form)))
    return World(problem.k, Fixed(lanes), key)
