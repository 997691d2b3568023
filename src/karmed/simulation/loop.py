"""The simulator's compiled loop: a learner plays a problem, in blocks of runs."""

from karmed.compiler.primitives import Cells, across, add_unordered, cells, read
from karmed.compiler.spec import Spec
from karmed.engine.layout import OUTCOME_ROWS
from karmed.engine.learner import Learner, Turn
from karmed.problems.base import Problem
from karmed.problems.world import VALUES, World
from karmed.simulation.sums import MEASURES, POINT_SIZE, SUMS, TOTALS

# The loop's own memory starts with rows for the measures over the current bin, and then for their
# totals over the run. Regret is never reset, so it needs no total. The world comes next, and last
# the outcomes whose rewards are late.
EARNED, OPTIMAL, REGRET, ALL_EARNED, ALL_OPTIMAL, WORLD = range(6)

SOUND = -1


class SimulationLoop(Spec):
    """Plays `steps` steps of each run, and sums the measures over runs, bin by bin.

    `problem` gives the form of every segment. Segment n is packed at `starts[n]` of `segments`.
    """

    learner: Learner
    world: World
    problem: Problem
    segments: Cells
    starts: Cells
    every: int
    steps: int
    bin: int
    delay: int

    @property
    def size(self) -> int:
        """The cells of the loop's `own` memory. The learner's `memory` is apart."""
        return (WORLD + OUTCOME_ROWS * self.delay) * self.learner.lanes + self.world.size

    def advance(
        self,
        memory: Cells,
        own: Cells,
        curves: Cells,
        totals: Cells,
        runs: tuple[int, int],
        ticks: tuple[int, int],
    ) -> int:
        """Play a range of the ticks of a range of runs. A tick is one step of one block.

        For each bin and measure, `curves` gets the first run's figure, and the sums of all runs'
        differences from it and of their squares. `totals` gets each run's totals. Returns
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
                self.reset(memory, own, run)
            if into == 0:
                self.start(memory, own, problem, first)
            for step in range(first, last):
                if not self.play(memory, own, problem, self.turn(step)):
                    return step
                if step + 1 == min((point + 1) * self.bin, self.steps):
                    self.record(own, cells(curves, POINT_SIZE * point), live, block == 0)
                    self.next_bin(own)
                    point += 1
            if last == self.steps:
                for lane in range(live):
                    self.total(own, cells(totals, TOTALS * (block * lanes + lane)), lane)
            tick += last - first
        return SOUND

    def true_values(self, own: Cells) -> Cells:
        """A view with a row for each arm and a column for each lane. It is not compiled."""
        start, lanes = WORLD + VALUES, self.learner.lanes
        return own[start * lanes : (start + self.world.k) * lanes].reshape(-1, lanes)

    def turn(self, step: int) -> Turn:
        t = max(step - self.delay, 0) + 1.0
        return Turn(t, int(self.learner.capacity), self.world.key, step, 0.0)

    def segment(self, step: int) -> Problem:
        at = int(self.starts[step // self.every % len(self.starts)])
        return read(self.problem, self.segments, at, 1)

    def reset(self, memory: Cells, own: Cells, run: int) -> None:
        self.learner.reset(memory, self.turn(0), run)
        for cell in across(WORLD * self.learner.lanes):
            own[cell] = 0.0

    def total(self, own: Cells, out: Cells, lane: int) -> None:
        """Give a run's totals, in the order of MEASURES."""
        out[0] = self.learner.row(own, ALL_EARNED)[lane]
        out[1] = self.learner.row(own, ALL_OPTIMAL)[lane]
        out[2] = self.learner.row(own, REGRET)[lane]

    def start(self, memory: Cells, own: Cells, problem: Problem, step: int) -> None:
        self.world.start(self.learner.row(own, WORLD), self.learner.run_keys(memory), problem, step)

    def play(self, memory: Cells, own: Cells, problem: Problem, turn: Turn) -> bool:
        """One step of every lane: choose, earn, learn."""
        learner, lanes = self.learner, self.learner.lanes
        if not learner.choose(memory, turn):
            return False
        world, keys, rewards = (
            learner.row(own, WORLD),
            learner.run_keys(memory),
            learner.rewards(memory),
        )
        self.world.pay(world, keys, problem, turn.step, learner.arms(memory), rewards)
        for lane in across(lanes):
            regret = self.world.regret(world, lane)
            learner.row(own, EARNED)[lane] += rewards[lane]
            learner.row(own, OPTIMAL)[lane] += 1.0 if regret == 0.0 else 0.0
            learner.row(own, REGRET)[lane] += regret
        if problem.moves:
            self.world.move(world, keys, problem, turn.step)
        if self.delay:  # Swap this step's outcome for the one of `delay` steps ago.
            late = cells(world, self.world.size + OUTCOME_ROWS * lanes * (turn.step % self.delay))
            learner.swap_outcome(memory, late)
        return turn.step < self.delay or learner.learn(memory, turn)

    def record(self, own: Cells, point: Cells, live: int, is_first: bool) -> None:
        """Add the bin that has ended to its point of the curves."""
        learner = self.learner
        for measure in range(len(MEASURES)):
            row, sums = learner.row(own, measure), cells(point, SUMS * measure)
            if is_first:
                sums[0] = row[0]
            centre, total, squares = sums[0], 0.0, 0.0
            for lane in across(live):
                difference = row[lane] - centre
                total = add_unordered(total, difference)
                squares = add_unordered(squares, difference * difference)
            sums[1] += total
            sums[2] += squares

    def next_bin(self, own: Cells) -> None:
        learner = self.learner
        for cell in across(REGRET * learner.lanes):
            learner.row(own, ALL_EARNED)[cell] += learner.row(own, EARNED)[cell]
            learner.row(own, EARNED)[cell] = 0.0
