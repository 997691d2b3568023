"""Plays batches of one policy's runs on this processor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.compiler.backend import cpu
from karmed.compiler.mirror import mirror
from karmed.engine.faults import fault
from karmed.simulation.loop import SOUND, SimulationLoop
from karmed.simulation.sums import Sums

CHUNK = 2**21
"""Arm-steps in one call of a kernel: at most some tens of milliseconds, so that Ctrl-C is felt."""


def aligned(size: int) -> Any:
    """Zeroed memory that starts on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size]


class CpuExecutor:
    """A compiled `SimulationLoop`."""

    def __init__(self, loop: SimulationLoop) -> None:
        self.loop = loop
        self.sizes = loop.learner.size, loop.size
        example = (*[np.zeros(1)] * 4, (0, 0), (0, 0))
        self.advance = cpu.kernel(mirror(loop), "advance", example, nogil=True)

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        """Play the runs from `first` up to `last`. `report` hears of steps done, and may raise."""
        loop, learner = self.loop, self.loop.learner
        memory, world = map(aligned, self.sizes)
        curves, totals = np.zeros(9 * -(-loop.steps // loop.bin)), np.zeros(3 * (last - first))
        ticks = -(-(last - first) // learner.lanes) * loop.steps
        chunk = max(CHUNK // (learner.lanes * (learner.capacity + 4)), 1)
        for start in range(0, ticks, chunk):
            stop = min(start + chunk, ticks)
            step = self.advance((memory, world, curves, totals, (first, last), (start, stop)))
            if step != SOUND:
                raise fault(learner, memory, loop.turn(step))
            report((stop - start) * (last - first) * loop.steps // ticks)
        return checked_sums(curves, totals)


def checked_sums(curves: Any, totals: Any) -> Sums:
    if not (np.isfinite(curves).all() and np.isfinite(totals).all()):
        raise InputError("the problem gave a true value or a reward that is not finite")
    return Sums.of_batch(curves, totals)
