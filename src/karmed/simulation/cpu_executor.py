"""Plays batches of one policy's runs on this processor."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from karmed.compiler.parallel import Job
from karmed.compiler.primitives import Cells
from karmed.engine.faults import fault
from karmed.simulation.loop import SOUND, SimulationLoop
from karmed.simulation.sums import POINT_SIZE, TOTALS, Sums

CHUNK = 2**21
"""Arm-steps in one call of a kernel: at most some tens of milliseconds, so that Ctrl-C is felt."""


def aligned(size: int) -> Any:
    """Zeroed memory that starts on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size]


def kernel_of(loop: SimulationLoop) -> Job:
    return Job(loop, "advance", (*[np.zeros(1)] * 4, (0, 0), (0, 0)), nogil=True)


class CpuExecutor:
    """A compiled `SimulationLoop`."""

    def __init__(self, loop: SimulationLoop) -> None:
        self.loop = loop
        self._advance = kernel_of(loop).load()

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        """Play the runs from `first` up to `last`. `report` hears of steps done, and may raise."""
        learner, steps = self.loop.learner, self.loop.steps
        ticks, arrays = (
            -(-(last - first) // learner.lanes) * steps,
            self.arrays(self.loop, last - first),
        )
        chunk = max(CHUNK // (learner.lanes * (learner.capacity + 4)), 1)
        for start in range(0, ticks, chunk):
            stop = min(start + chunk, ticks)
            self._play_ticks(arrays, (first, last), (start, stop))
            report((stop - start) * (last - first) * steps // ticks)
        return Sums.of_batch(*arrays[2:])

    def first_run(self) -> Iterator[tuple[int, float]]:
        """The arm and the reward of each step of run 0, in a study with no delay."""
        learner, arrays = self.loop.learner, self.arrays(self.loop, 1)
        for step in range(self.loop.steps):
            self._play_ticks(arrays, (0, 1), (step, step + 1))
            yield int(learner.arms(arrays[0])[0]), learner.rewards(arrays[0])[0]

    @staticmethod
    def arrays(loop: SimulationLoop, runs: int) -> list[Cells]:
        """The learner's memory, the loop's, the curves and the totals."""
        points = -(-loop.steps // loop.bin)
        sizes = loop.learner.size, loop.size
        return [*map(aligned, sizes), np.zeros(POINT_SIZE * points), np.zeros(TOTALS * runs)]

    def _play_ticks(self, arrays: list[Cells], runs: Any, ticks: Any) -> None:
        if (step := self._advance(*arrays, runs, ticks)) != SOUND:
            raise fault(self.loop.learner, arrays[0], self.loop.turn(step))
