"""Plays batches on a GPU, a thread to a run. Only the loop and the sums are its own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from karmed.compiler import gpu
from karmed.compiler.mirror import mirror
from karmed.compiler.primitives import Cells, Fixed, cells, where
from karmed.engine.highest import Highest
from karmed.engine.learner import ARM, ROWS, RUN_KEY, Learner
from karmed.engine.proportional import Proportional
from karmed.engine.solitary import Solitary
from karmed.simulation.player import Player, checked_sums
from karmed.simulation.runner import VALUES, Runner
from karmed.simulation.sums import Sums
from karmed.spec import Spec

cuda = gpu.api()

THREADS = 4 if gpu.IS_SIMULATED else 128
TILE = 8
"""The points of the curves that a block keeps in shared memory between one sum and the next."""
TILE_ROWS = 3 * TILE
PADDED = THREADS + 1  # So that the threads that sum rows use different banks of shared memory.
MOST_REGISTERS = 100
"""State up to this many floats is private to its thread for the length of a launch."""
LAUNCH = 2**32
"""Arm-steps in a launch: well under a second, for the sake of progress and Ctrl-C."""
MOST_POINTS = 1024


class Unrolled(Learner):
    """Reaches the pulled arm by comparing with each arm in turn: registers have no index."""

    def gather(self, memory: Cells) -> None:
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                pulled[field] = where(arm == memory[ARM], state[field], pulled[field])

    def scatter(self, memory: Cells) -> None:
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                state[field] = where(arm == memory[ARM], pulled[field], state[field])


class UnrolledHighest(Unrolled, Highest):
    pass


class UnrolledProportional(Unrolled, Proportional):
    pass


class UnrolledRunner(Runner):
    def true_value(self, world: Cells, arm: int, lane: int) -> float:
        value = 0.0
        for other in range(self.learner.capacity):
            value = where(other == arm, world[VALUES + other], value)
        return value

    def set_true_value(self, world: Cells, arm: int, lane: int, value: float) -> None:
        for other in range(self.learner.capacity):
            world[VALUES + other] = where(other == arm, value, world[VALUES + other])


class Launch(Spec):
    """A runner's steps for many runs. Between launches, state waits in `saved`."""

    runner: Runner
    private: Fixed
    """The floats of a run's state, if they are private to its thread, and otherwise 1."""

    def advance(
        self,
        saved: Cells,
        partial: Cells,
        totals: Cells,
        runs: tuple[int, int],
        steps: tuple[int, int],
    ) -> None:
        """`partial` gets each block's sums, as `Runner.advance` makes them."""
        runner, thread, count = self.runner, cuda.grid(1), cuda.gridsize(1)
        own = cuda.local.array(self.private, np.float64)
        tile = cuda.shared.array((TILE_ROWS, PADDED), np.float64)
        if self.private > 1:
            memory = cells(own, 0)
            for cell in range(self.private):
                memory[cell] = saved[cell * count + thread] if self.lasts(cell) else 0.0
        else:
            memory = cells(saved, thread * (runner.learner.size + runner.size))
        world = cells(memory, runner.learner.size)
        live = min(THREADS, runs[1] - runs[0] - cuda.blockIdx.x * THREADS)
        problem, left = runner.segment(steps[0]), -steps[0] % runner.every
        points, end, sound = 0, (steps[0] // runner.bin + 1) * runner.bin, True
        if steps[0] == 0:
            runner.reset(memory, world, runs[0] + thread)
        for step in range(steps[0], steps[1]):
            if left == 0:
                problem, left = runner.segment(step), runner.every
                runner.start(memory, world, problem, step)
            sound = sound and runner.play(memory, world, problem, runner.turn(step))
            left -= 1
            if step + 1 == min(end, runner.steps):
                for measure in range(3):
                    tile[3 * (points % TILE) + measure, cuda.threadIdx.x] = world[measure]
                runner.next_bin(world)
                points, end = points + 1, end + runner.bin
                if points % TILE == 0:
                    self.sum_tile(tile, partial, points - TILE, TILE, live)
        self.sum_tile(tile, partial, points - points % TILE, points % TILE, live)
        runner.total(world, cells(totals, 3 * thread), 0)
        if not sound:
            totals[3 * thread] = np.nan
        if self.private > 1:
            for cell in range(self.private):
                if self.lasts(cell):
                    saved[cell * count + thread] = memory[cell]

    def lasts(self, cell: int) -> bool:
        """Whether a cell outlives a step. Saving the others would tie up registers."""
        learner = self.runner.learner
        is_arm = learner.pulled_row + learner.fields <= cell < learner.priority_row
        is_shared = cell == RUN_KEY or ROWS <= cell < learner.pulled_row
        return is_arm or is_shared or cell >= learner.size

    def sum_tile(self, tile: Cells, partial: Cells, first: int, points: int, live: int) -> None:
        """One thread sums each row, in order, so that a sum never depends on timing."""
        cuda.syncthreads()
        for row in range(cuda.threadIdx.x, 3 * points, THREADS):
            centre, total, squares = tile[row, 0], 0.0, 0.0
            for thread in range(live):
                total += tile[row, thread] - centre
                squares += (tile[row, thread] - centre) ** 2
            sums = partial[cuda.blockIdx.x, 3 * first + row]
            sums[0], sums[1], sums[2] = centre, total, squares
        cuda.syncthreads()

    def merge(self, partial: Cells, curves: Cells, runs: int, first: int, points: int) -> None:
        """Add up the blocks' sums, about the first block's centres. A thread takes a row."""
        row = cuda.grid(1)
        if row < 3 * points:
            centre, total, squares = partial[0, row, 0], 0.0, 0.0
            for block in range(len(partial)):
                live, sums = min(THREADS, runs - block * THREADS), partial[block, row]
                shift = sums[0] - centre
                total += sums[1] + live * shift
                squares += sums[2] + shift * (2.0 * sums[1] + live * shift)
            at = 3 * (3 * first + row)
            curves[at], curves[at + 1], curves[at + 2] = centre, total, squares


def launch_of(runner: Runner) -> Launch:
    """With few arms, their number is built into the kernel and state can live in registers."""
    learner = runner.learner
    kind = UnrolledProportional if learner.policy.softmax else UnrolledHighest
    small = kind(learner.policy, Fixed(learner.capacity), Fixed(1))
    if runner.delay or small.size + runner.size > MOST_REGISTERS:
        if isinstance(learner, Solitary):  # Its branches and vectors suit a CPU.
            runner = replace(runner, learner=Highest(**vars(learner)))
        return Launch(runner, Fixed(1))
    unrolled = UnrolledRunner(**vars(replace(runner, learner=small, delay=Fixed(0))))
    return Launch(unrolled, Fixed(small.size + unrolled.size))


class GpuPlayer:
    """Does what `Player` does, for a runner of one lane."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.launch = runner, launch_of(runner)
        kernel = functools.partial(gpu.kernel, mirror(self.launch), threads=THREADS)
        self.advance, self.merge = kernel("advance"), kernel("merge")

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        runner, runs = self.launch.runner, last - first
        blocks, points = -(-runs // THREADS), -(-runner.steps // runner.bin)
        effort = max(runs, 2**17) * (runner.learner.capacity + 4)
        chunk = max(min(LAUNCH // effort, MOST_POINTS * runner.bin), 1)
        saved = cuda.device_array(blocks * THREADS * (runner.learner.size + runner.size))
        partial = cuda.device_array((blocks, 3 * min(points, chunk // runner.bin + 2), 3))
        curves, totals = cuda.device_array(9 * points), cuda.device_array(3 * blocks * THREADS)
        for start in range(0, runner.steps, chunk):
            stop = min(start + chunk, runner.steps)
            self.advance(blocks, (saved, partial, totals, (first, last), (start, stop)))
            done = (points if stop == runner.steps else stop // runner.bin) - start // runner.bin
            self.merge(3 * done // THREADS + 1, (partial, curves, runs, start // runner.bin, done))
            finals: Any = totals.copy_to_host()[: 3 * runs]
            for run in np.flatnonzero(np.isnan(finals))[:1] // 3:  # The CPU can say why.
                Player(self.runner).play(first + int(run), first + int(run) + 1, lambda _: None)
                checked_sums(finals, finals)
            report((stop - start) * runs)
        return checked_sums(curves.copy_to_host(), finals)
