"""Plays batches on a GPU, a thread to a run. Only the loop and the sums are its own."""

import functools
import time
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
from karmed.engine.unrolled import UnrolledScan, UnrolledSoftmax
from karmed.problems.base import Problem
from karmed.problems.world import VALUES, World
from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.loop import SimulationLoop
from karmed.simulation.sums import MEASURES, POINT_SIZE, SUMS, TOTALS, Sums
from karmed.simulation.tally import Tally

cuda = gpu.api()

THREADS = 4 if gpu.IS_SIMULATED else 128
TILE = 8
"""The points of the curves that a block keeps in shared memory between one sum and the next."""
POINT_ROWS = len(MEASURES)
TILE_ROWS = POINT_ROWS * TILE
PADDED = THREADS + 1  # So that the threads that sum rows use different banks of shared memory.
MOST_REGISTERS = 100
"""A run's state of up to this many floats is kept in registers for the length of a launch."""
MOST_PRIVATE = 1024
"""Up to this many, it is kept in local memory, which the hardware lays out so that neighbouring
threads read neighbouring cells."""
FIRST_LAUNCH = 2**27  # Arm-steps.
LAUNCH_SECONDS = 0.2
"""Launches grow until they take about this long, so that progress shows and Ctrl-C is felt."""
MOST_POINTS = 1024


class UnrolledWorld(World):
    """Reaches an arm by comparing with each in turn, since registers have no index."""

    def true_value(self, memory: Cells, arm: int, lane: int) -> float:
        value = 0.0
        for other in range(self.k):
            value = where(other == arm, memory[VALUES + other], value)
        return value

    def set_state(self, memory: Cells, problem: Problem, arm: int, lane: int, state: Any) -> None:
        for other in range(self.k):
            memory[VALUES + other] = where(other == arm, state, memory[VALUES + other])


class Launch(Spec):
    """A loop's steps for many runs. Between launches, state waits in `saved`."""

    loop: SimulationLoop
    private: Fixed
    """The room for a run's state, if that is private to its thread, and otherwise 1."""
    size: int
    """The floats of that state. It is `Fixed` if they are in registers."""

    @property
    def is_in_registers(self) -> bool:
        return isinstance(self.size, Fixed)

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
        private = cuda.local.array(self.private, np.float64)
        tile = cuda.shared.array((TILE_ROWS, PADDED), np.float64)
        if self.private > 1:
            memory = cells(private, 0)
            for cell in range(self.size):
                memory[cell] = saved[cell * count + thread] if self.lasts(cell) else 0.0
        else:
            memory = cells(saved, thread * self.size)
        own = cells(memory, loop.learner.size)
        live = min(THREADS, runs[1] - runs[0] - cuda.blockIdx.x * THREADS)
        problem, left = loop.segment(steps[0]), -steps[0] % loop.every
        first, points, sound = loop.point_of(steps[0]), 0, True
        totals[TOTALS * thread] = np.nan  # It stays if a rule raises, which ends the thread.
        if steps[0] == 0:
            loop.reset(memory, own, runs[0] + thread)
        for step in range(steps[0], steps[1]):
            if left == 0:
                problem, left = loop.segment(step), loop.every
                loop.start(memory, own, problem, step)
            sound = sound and loop.play(memory, own, problem, step)
            left -= 1
            if step + 1 == loop.ends[first + points]:
                for measure in range(POINT_ROWS):
                    tile[POINT_ROWS * (points % TILE) + measure, cuda.threadIdx.x] = own[measure]
                loop.next_bin(own)
                points += 1
                if points % TILE == 0:
                    self.sum_tile(tile, partial, points - TILE, TILE, live)
        self.sum_tile(tile, partial, points - points % TILE, points % TILE, live)
        if sound:
            loop.total(memory, own, cells(totals, TOTALS * thread), 0, steps[1])
        if self.private > 1:
            for cell in range(self.size):
                if self.lasts(cell):
                    saved[cell * count + thread] = memory[cell]

    def lasts(self, cell: int) -> bool:
        """Whether a cell outlives a step. Saving the others would tie up registers."""
        learner = self.loop.learner
        return not self.is_in_registers or cell >= learner.size or learner.outlives_a_step(cell)

    def sum_tile(self, tile: Cells, partial: Cells, first: int, points: int, live: int) -> None:
        """One thread sums each row, in order, so that a sum never depends on timing."""
        cuda.syncthreads()
        for row in range(cuda.threadIdx.x, POINT_ROWS * points, THREADS):
            centre, total, squares = tile[row, 0], 0.0, 0.0
            for thread in range(live):
                total += tile[row, thread] - centre
                squares += (tile[row, thread] - centre) ** 2
            sums = partial[cuda.blockIdx.x, POINT_ROWS * first + row]
            sums[0], sums[1], sums[2] = centre, total, squares
        cuda.syncthreads()

    def merge(self, partial: Cells, curves: Cells, runs: int, first: int, points: int) -> None:
        """Add up the blocks' sums, about the first block's centres. A thread takes a row."""
        row = cuda.grid(1)
        if row < POINT_ROWS * points:
            centre, total, squares = partial[0, row, 0], 0.0, 0.0
            for block in range(len(partial)):
                live, sums = min(THREADS, runs - block * THREADS), partial[block, row]
                shift = sums[0] - centre
                total += sums[1] + live * shift
                squares += sums[2] + shift * (2.0 * sums[1] + live * shift)
            at = SUMS * (POINT_ROWS * first + row)
            curves[at], curves[at + 1], curves[at + 2] = centre, total, squares


def launch_of(loop: SimulationLoop) -> Launch:
    """With few arms, their number is built into the kernel and state can live in registers."""
    learner = loop.learner
    kind = UnrolledSoftmax if learner.policy.is_weighted else UnrolledScan
    small = kind(learner.policy, Fixed(learner.capacity), Fixed(1))
    is_plain = not loop.ring and type(loop.world) is World and small.is_copied
    if (
        not is_plain
        or learner.policy.surveys
        or learner.policy.ages_one
        or small.size + loop.size > MOST_REGISTERS
    ):
        if isinstance(learner, ArmScan):  # Its branches and vectors suit a CPU.
            loop = replace(loop, learner=LaneScan(learner.policy, learner.capacity, learner.lanes))
        size = loop.learner.size + loop.size
        room = 1 << (size - 1).bit_length()  # Problems of about one size share a kernel.
        return Launch(loop, Fixed(room if room <= MOST_PRIVATE else 1), size)
    world = UnrolledWorld(small.capacity, small.lanes, loop.world.key)
    unrolled = replace(loop, learner=small, world=world, tally=Tally(Fixed(0), small.lanes))
    unrolled = replace(unrolled, delay=Fixed(0), batch=Fixed(1))
    size = Fixed(small.size + unrolled.size)
    return Launch(unrolled, size, size)


class GpuExecutor:
    """Does what `CpuExecutor` does, for a loop of one lane."""

    def __init__(self, loop: SimulationLoop) -> None:
        self.loop, self.launch = loop, launch_of(loop)
        kernel = functools.partial(gpu.kernel, mirror(self.launch), threads=THREADS)
        self.advance, self.merge = kernel("advance"), kernel("merge")
        first = FIRST_LAUNCH // (2**17 * (loop.learner.capacity + 4))
        self.chunk = max(first, 1)
        """The steps in the next launch. No number in the result depends on it."""

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        loop, runs = self.launch.loop, last - first
        blocks, points = -(-runs // THREADS), len(loop.ends)
        gpu.check_memory(state := blocks * THREADS * self.launch.size)
        saved = cuda.device_array(state)
        partial = cuda.device_array((blocks, POINT_ROWS * min(points, MOST_POINTS), SUMS))
        curves = cuda.device_array(POINT_SIZE * points)
        totals = cuda.device_array(TOTALS * blocks * THREADS)
        stop = 0
        while (start := stop) < loop.steps:
            point, began = loop.point_of(start), time.perf_counter()
            stop = min(start + self.chunk, int(loop.ends[min(point + MOST_POINTS, points) - 1]))
            self.advance(blocks, (saved, partial, totals, (first, last), (start, stop)))
            done = (points if stop == loop.steps else loop.point_of(stop)) - point
            self.merge(POINT_ROWS * done // THREADS + 1, (partial, curves, runs, point, done))
            finals: Any = totals.copy_to_host()[: TOTALS * runs]
            for run in np.flatnonzero(np.isnan(finals))[:1] // TOTALS:  # The CPU can say why.
                CpuExecutor(self.loop).play(first + int(run), first + int(run) + 1, lambda _: None)
                Sums.of_batch(finals, finals)  # If the CPU finds no fault, this raises.
            report((stop - start) * runs)
            fitting = int((stop - start) * LAUNCH_SECONDS / (time.perf_counter() - began))
            self.chunk = max(min(fitting, 8 * self.chunk), 1)
        return Sums.of_batch(curves.copy_to_host(), finals)
