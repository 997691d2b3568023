"""Plays batches on a GPU, a thread to a run. Only the loop and the sums are its own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from karmed.compiler.backend import gpu
from karmed.compiler.mirror import mirror
from karmed.compiler.primitives import Cells, Fixed, cells, where
from karmed.compiler.spec import Spec
from karmed.engine.arm_scan import ArmScan
from karmed.engine.lane_scan import LaneScan
from karmed.engine.learner import ARM, ROWS, RUN_KEY, Learner
from karmed.engine.softmax_draw import SoftmaxDraw
from karmed.simulation.cpu_executor import CpuExecutor, checked_sums
from karmed.simulation.loop import VALUES, SimulationLoop
from karmed.simulation.sums import Sums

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


class UnrolledScan(Unrolled, LaneScan):
    pass


class UnrolledSoftmax(Unrolled, SoftmaxDraw):
    pass


class UnrolledLoop(SimulationLoop):
    def true_value(self, world: Cells, arm: int, lane: int) -> float:
        value = 0.0
        for other in range(self.learner.capacity):
            value = where(other == arm, world[VALUES + other], value)
        return value

    def set_true_value(self, world: Cells, arm: int, lane: int, value: float) -> None:
        for other in range(self.learner.capacity):
            world[VALUES + other] = where(other == arm, value, world[VALUES + other])


class Launch(Spec):
    """A loop's steps for many runs. Between launches, state waits in `saved`."""

    loop: SimulationLoop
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
        """`partial` gets each block's sums, as `SimulationLoop.advance` makes them."""
        loop, thread, count = self.loop, cuda.grid(1), cuda.gridsize(1)
        own = cuda.local.array(self.private, np.float64)
        tile = cuda.shared.array((TILE_ROWS, PADDED), np.float64)
        if self.private > 1:
            memory = cells(own, 0)
            for cell in range(self.private):
                memory[cell] = saved[cell * count + thread] if self.lasts(cell) else 0.0
        else:
            memory = cells(saved, thread * (loop.learner.size + loop.size))
        world = cells(memory, loop.learner.size)
        live = min(THREADS, runs[1] - runs[0] - cuda.blockIdx.x * THREADS)
        problem, left = loop.segment(steps[0]), -steps[0] % loop.every
        points, end, sound = 0, (steps[0] // loop.bin + 1) * loop.bin, True
        if steps[0] == 0:
            loop.reset(memory, world, runs[0] + thread)
        for step in range(steps[0], steps[1]):
            if left == 0:
                problem, left = loop.segment(step), loop.every
                loop.start(memory, world, problem, step)
            sound = sound and loop.play(memory, world, problem, loop.turn(step))
            left -= 1
            if step + 1 == min(end, loop.steps):
                for measure in range(3):
                    tile[3 * (points % TILE) + measure, cuda.threadIdx.x] = world[measure]
                loop.next_bin(world)
                points, end = points + 1, end + loop.bin
                if points % TILE == 0:
                    self.sum_tile(tile, partial, points - TILE, TILE, live)
        self.sum_tile(tile, partial, points - points % TILE, points % TILE, live)
        loop.total(world, cells(totals, 3 * thread), 0)
        if not sound:
            totals[3 * thread] = np.nan
        if self.private > 1:
            for cell in range(self.private):
                if self.lasts(cell):
                    saved[cell * count + thread] = memory[cell]

    def lasts(self, cell: int) -> bool:
        """Whether a cell outlives a step. Saving the others would tie up registers."""
        learner = self.loop.learner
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


def launch_of(loop: SimulationLoop) -> Launch:
    """With few arms, their number is built into the kernel and state can live in registers."""
    learner = loop.learner
    kind = UnrolledSoftmax if learner.policy.softmax else UnrolledScan
    small = kind(learner.policy, Fixed(learner.capacity), Fixed(1))
    if loop.delay or small.size + loop.size > MOST_REGISTERS:
        if isinstance(learner, ArmScan):  # Its branches and vectors suit a CPU.
            loop = replace(loop, learner=LaneScan(**vars(learner)))
        return Launch(loop, Fixed(1))
    unrolled = UnrolledLoop(**vars(replace(loop, learner=small, delay=Fixed(0))))
    return Launch(unrolled, Fixed(small.size + unrolled.size))


class GpuExecutor:
    """Does what `CpuExecutor` does, for a loop of one lane."""

    def __init__(self, loop: SimulationLoop) -> None:
        self.loop, self.launch = loop, launch_of(loop)
        kernel = functools.partial(gpu.kernel, mirror(self.launch), threads=THREADS)
        self.advance, self.merge = kernel("advance"), kernel("merge")

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        loop, runs = self.launch.loop, last - first
        blocks, points = -(-runs // THREADS), -(-loop.steps // loop.bin)
        effort = max(runs, 2**17) * (loop.learner.capacity + 4)
        chunk = max(min(LAUNCH // effort, MOST_POINTS * loop.bin), 1)
        saved = cuda.device_array(blocks * THREADS * (loop.learner.size + loop.size))
        partial = cuda.device_array((blocks, 3 * min(points, chunk // loop.bin + 2), 3))
        curves, totals = cuda.device_array(9 * points), cuda.device_array(3 * blocks * THREADS)
        for start in range(0, loop.steps, chunk):
            stop = min(start + chunk, loop.steps)
            self.advance(blocks, (saved, partial, totals, (first, last), (start, stop)))
            done = (points if stop == loop.steps else stop // loop.bin) - start // loop.bin
            self.merge(3 * done // THREADS + 1, (partial, curves, runs, start // loop.bin, done))
            finals: Any = totals.copy_to_host()[: 3 * runs]
            for run in np.flatnonzero(np.isnan(finals))[:1] // 3:  # The CPU can say why.
                CpuExecutor(self.loop).play(first + int(run), first + int(run) + 1, lambda _: None)
                checked_sums(finals, finals)
            report((stop - start) * runs)
        return checked_sums(curves.copy_to_host(), finals)
