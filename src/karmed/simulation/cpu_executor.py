"""Plays batches of one policy's runs on this processor."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.compiler.parallel import Job
from karmed.compiler.primitives import Cells, aligned
from karmed.engine.context_learners import fault_of
from karmed.engine.faults import fault
from karmed.simulation.context_loop import ContextLoop
from karmed.simulation.loop import REGRET, SOUND, TALLY, SimulationLoop
from karmed.simulation.sums import POINT_SIZE, TOTALS, Sums
from karmed.simulation.tally import Tallies

CHUNK = 2**21
"""Arm-steps in one call of a kernel: at most some tens of milliseconds, so that Ctrl-C is felt."""
CALL_SECONDS, MOST_STRETCH = 0.01, 64
"""Where steps prove cheap, a call takes up to so many chunks. Between calls a thread needs the
interpreter, and short calls would spend their time waiting for it. No number depends on this."""
SNAPSHOT_CELLS = 2**17


def kernel_of(loop: SimulationLoop) -> Job:
    return Job(loop, "advance", (*[np.zeros(1)] * 4, (0, 0), (0, 0)), nogil=True)


class CpuExecutor:
    """A compiled `SimulationLoop`."""

    def __init__(self, loop: SimulationLoop) -> None:
        self.loop = loop
        self._advance = kernel_of(loop).load()
        self._chunk = max(CHUNK // loop.effort, 1)
        self._stretch = 1

    def play(self, first: int, last: int, report: Callable[[int], None]) -> Sums:
        """Play the runs from `first` up to `last`. `report` hears of steps done, and may raise."""
        steps, arrays = self.loop.steps, self.arrays(self.loop, last - first)
        ticks = -(-(last - first) // self.loop.learner.lanes) * steps
        stop = 0
        while (start := stop) < ticks:
            stop, began = min(start + self._chunk * self._stretch, ticks), time.perf_counter()
            self._play_ticks(arrays, (first, last), (start, stop))
            fitting = (stop - start) * CALL_SECONDS / max(time.perf_counter() - began, 1e-9)
            self._stretch = min(max(int(fitting / self._chunk), 1), MOST_STRETCH)
            report((stop - start) * (last - first) * steps // ticks)
        return Sums.of_batch(*arrays[2:])

    def watch(
        self, first: int, last: int, pauses: Sequence[int], report: Callable[[int], None]
    ) -> Iterator[Tallies]:
        """Play one block of runs with a tally, and give it as it stands after each of these steps.

        They come some pauses at a time, so that memory does not grow with the pauses.
        """
        loop, runs, done = self.loop, (first, last), 0
        arrays = self.arrays(loop, last - first)
        live = arrays[1][: loop.world_start].reshape(-1, loop.learner.lanes)[:, : last - first]
        at_once = max(SNAPSHOT_CELLS // live.size, 1)
        for start in range(0, len(pauses), at_once):
            snapshots = np.empty((len(some := pauses[start : start + at_once]), *live.shape))
            for n, pause in enumerate(some):
                while done < pause:
                    self._play_ticks(arrays, runs, (done, done := min(done + self._chunk, pause)))
                    report(done)
                snapshots[n] = live
            yield Tallies.of(snapshots[:, REGRET], snapshots[:, TALLY:])

    @staticmethod
    def arrays(loop: SimulationLoop, runs: int) -> list[Cells]:
        """The learner's memory, the loop's, the curves and the totals."""
        memories = map(aligned, (loop.learner.size, loop.size))
        return [*memories, np.zeros(POINT_SIZE * len(loop.ends)), np.zeros(TOTALS * runs)]

    def _play_ticks(self, arrays: list[Cells], runs: Any, ticks: Any) -> None:
        if (step := self._advance(*arrays, runs, ticks)) == SOUND:
            return
        loop, learner = self.loop, self.loop.learner
        paid, allowed = learner.rewards(arrays[0])[: learner.lanes], learner.policy.rewards
        if loop.checks_rewards and len(
            strays := paid[(paid < allowed.low) | (paid > allowed.high)]
        ):
            raise InputError(
                f"{learner.policy!r} needs each reward to be {allowed.words}, and the problem paid "
                f"{strays[0]:g} at step {step + 1:,}"
            )
        if isinstance(loop, ContextLoop):
            raise fault_of(learner, arrays[0])
        raise fault(learner, arrays[0], loop.turn(step, loop.known(step)))
