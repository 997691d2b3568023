"""The simulator's compiled loop: a learner plays a problem, in blocks of runs."""

from math import inf
from typing import Any

from karmed.compiler.primitives import (
    Cells,
    across,
    add_unordered,
    cells,
    larger,
    read,
    words,
    wrap,
)
from karmed.compiler.spec import Spec
from karmed.engine.learner import ARM, PROBABILITY, REWARD, Learner, Turn
from karmed.problems.base import Problem
from karmed.random import MOVE, PAYMENT, START, fork

MEASURES = ("reward", "optimal", "regret")

# The rows of the world: the measures over the current bin (regret is never reset), their totals
# over the run, the best and the chosen true value, draws, each arm's true value, late rewards.
EARNED, OPTIMAL, REGRET, ALL_EARNED, ALL_OPTIMAL, BEST, CHOSEN, DRAWS, VALUES = range(9)
LATE_ROWS = PROBABILITY + 1

SOUND = -1


class SimulationLoop(Spec):
    """Plays `steps` steps of each run, and sums the measures over runs, bin by bin.

    `problem` gives the form of every segment. Segment n is packed at `starts[n]` of `segments`.
    """

    learner: Learner
    problem: Problem
    segments: Cells
    starts: Cells
    every: int
    steps: int
    bin: int
    delay: int
    key: int

    @property
    def size(self) -> int:
        """The cells that the world needs."""
        return (VALUES + self.learner.capacity + LATE_ROWS * self.delay) * self.learner.lanes

    def advance(
        self,
        memory: Cells,
        world: Cells,
        curves: Cells,
        totals: Cells,
        runs: tuple[int, int],
        ticks: tuple[int, int],
    ) -> int:
        """Play a range of the ticks of a range of runs. A tick is one step of one block.

        For each bin and measure, `curves` gets the first run's figure, and the sums of all runs'
        differences from it and of their squares. `totals` gets each run's three totals. Returns
        SOUND, or the step at which a rule gave NaN.
        """
        lanes, tick = self.learner.lanes, ticks[0]
        while tick < ticks[1]:
            block, first = divmod(tick, self.steps)
            run, into = runs[0] + block * lanes, first % self.every
            live = min(lanes, runs[1] - run)
            last = min(self.steps, first + self.every - into, first + ticks[1] - tick)
            problem, point = self.segment(first), first // self.bin
            if first == 0:
                self.reset(memory, world, run)
            if into == 0:
                self.start(memory, world, problem, first)
            for step in range(first, last):
                if not self.play(memory, world, problem, self.turn(step)):
                    return step
                if step + 1 == min((point + 1) * self.bin, self.steps):
                    self.record(world, cells(curves, 9 * point), live, block == 0)
                    self.next_bin(world)
                    point += 1
            if last == self.steps:
                for lane in range(live):
                    self.total(world, cells(totals, 3 * (block * lanes + lane)), lane)
            tick += last - first
        return SOUND

    def turn(self, step: int) -> Turn:
        return Turn(max(step - self.delay, 0) + 1.0, int(self.learner.capacity), self.key, step)

    def segment(self, step: int) -> Problem:
        at = int(self.starts[step // self.every % len(self.starts)])
        return read(self.problem, self.segments, at, 1)

    def reset(self, memory: Cells, world: Cells, run: int) -> None:
        self.learner.reset(memory, self.turn(0), run)
        for cell in across(BEST * self.learner.lanes):
            world[cell] = 0.0

    def true_value(self, world: Cells, arm: int, lane: int) -> float:
        return float(self.learner.row(world, VALUES + arm)[lane])

    def set_true_value(self, world: Cells, arm: int, lane: int, value: float) -> None:
        self.learner.row(world, VALUES + arm)[lane] = value

    def total(self, world: Cells, out: Cells, lane: int) -> None:
        """Give a run's three totals."""
        out[0] = self.learner.row(world, ALL_EARNED)[lane]
        out[1] = self.learner.row(world, ALL_OPTIMAL)[lane]
        out[2] = self.learner.row(world, REGRET)[lane]

    def draws(self, memory: Cells, world: Cells, occasion: int) -> Any:
        """Each lane's draw, in a loop of its own: it vectorises where a sampler may not."""
        draws = words(self.learner.row(world, DRAWS))
        for lane in across(self.learner.lanes):
            draws[lane] = self.learner.draw(memory, occasion, lane)
        return draws

    def start(self, memory: Cells, world: Cells, problem: Problem, step: int) -> None:
        """Draw the true values of a segment."""
        learner = self.learner
        best = learner.row(world, BEST)
        for arm in range(learner.capacity):
            draw = fork(fork(fork(self.key, START), step), arm)
            for lane in range(learner.lanes):
                value = problem.start(arm, learner.draw(memory, draw, lane))
                self.set_true_value(world, arm, lane, value)
                best[lane] = value if (arm == 0) | (value > best[lane]) else best[lane]

    def move(self, memory: Cells, world: Cells, problem: Problem, turn: Turn) -> None:
        """Move the true values on by a step."""
        learner = self.learner
        best = learner.row(world, BEST)
        for lane in across(learner.lanes):
            best[lane] = -inf
        for arm in range(turn.k):
            draws = self.draws(memory, world, fork(fork(fork(turn.key, MOVE), turn.step), arm))
            for lane in across(learner.lanes):
                value = problem.move(arm, self.true_value(world, arm, lane), wrap(draws[lane]))
                self.set_true_value(world, arm, lane, value)
        for arm in range(turn.k):
            values = learner.row(world, VALUES + arm)
            for lane in across(learner.lanes):
                best[lane] = larger(values[lane], best[lane])

    def play(self, memory: Cells, world: Cells, problem: Problem, turn: Turn) -> bool:
        """One step of every lane: choose, earn, learn."""
        learner, lanes = self.learner, self.learner.lanes
        if not learner.choose(memory, turn):
            return False
        arms, rewards = learner.row(memory, ARM), learner.row(memory, REWARD)
        best, chosen = learner.row(world, BEST), learner.row(world, CHOSEN)
        draws = self.draws(memory, world, fork(fork(turn.key, PAYMENT), turn.step))
        for lane in range(lanes):
            arm = int(arms[lane])
            chosen[lane] = value = self.true_value(world, arm, lane)
            rewards[lane] = problem.pay(arm, value, wrap(draws[lane]))
        for lane in across(lanes):
            learner.row(world, EARNED)[lane] += rewards[lane]
            learner.row(world, OPTIMAL)[lane] += 1.0 if chosen[lane] == best[lane] else 0.0
            learner.row(world, REGRET)[lane] += best[lane] - chosen[lane]
        if problem.moves:
            self.move(memory, world, problem, turn)
        if self.delay:  # Swap this step's outcome for the one of `delay` steps ago.
            now = cells(memory, 0)
            late = learner.row(world, VALUES + turn.k + LATE_ROWS * (turn.step % self.delay))
            for cell in across(LATE_ROWS * lanes):
                now[cell], late[cell] = late[cell], now[cell]
        return turn.step < self.delay or learner.learn(memory, turn)

    def record(self, world: Cells, point: Cells, live: int, is_first: bool) -> None:
        """Add the bin that has ended to its point of the curves."""
        learner = self.learner
        for measure in range(3):
            row, sums = learner.row(world, measure), cells(point, 3 * measure)
            if is_first:
                sums[0] = row[0]
            centre, total, squares = sums[0], 0.0, 0.0
            for lane in across(live):
                difference = row[lane] - centre
                total = add_unordered(total, difference)
                squares = add_unordered(squares, difference * difference)
            sums[1] += total
            sums[2] += squares

    def next_bin(self, world: Cells) -> None:
        learner = self.learner
        for cell in across(2 * learner.lanes):
            learner.row(world, ALL_EARNED)[cell] += learner.row(world, EARNED)[cell]
            learner.row(world, EARNED)[cell] = 0.0
