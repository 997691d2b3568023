"""Hands a study's batches to threads or to an executor, and sums what comes back in order."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

from karmed.checks import InputError, shown
from karmed.compiler.parallel import compile_all
from karmed.simulation import remote
from karmed.simulation.checkpoint import Checkpoint
from karmed.simulation.cpu_executor import CpuExecutor, kernel_of
from karmed.simulation.devices import executor_for
from karmed.simulation.loop import SimulationLoop
from karmed.simulation.study import Study
from karmed.simulation.sums import Sums

TASK = 2**25
"""The steps of ten arms that make a task worth sending to a worker."""

RECOUNT = 1.0  # Seconds.
REHEARSED_RUNS = 64

Tasks = Iterator["Future[list[Sums]]"]


class Threads:
    """Batches on this machine. They report as they go, and stop within one call of a kernel."""

    def __init__(self, study: Study, threads: int) -> None:
        self.study, self.window, self.done = study, 4 * threads, 0
        self._lock, self._stopped = threading.Lock(), False
        self._pool = ThreadPoolExecutor(threads)

    def submit(self, loop: SimulationLoop, batches: range) -> Tasks:
        on_device = executor_for(loop, self.study.device)

        def play(first: int) -> list[Sums]:
            return [on_device.play(first, min(first + batches.step, self.study.runs), self._report)]

        return (self._pool.submit(play, first) for first in batches)

    def close(self) -> None:
        self._stopped = True
        self._pool.shutdown(cancel_futures=True)

    def _report(self, steps: int) -> None:
        if self._stopped:
            raise CancelledError
        with self._lock:
            self.done += steps


class Workers:
    """Batches on an executor, which sees to scheduling and to workers that die."""

    done = 0

    def __init__(self, study: Study, executor: Any) -> None:
        self.study = study
        self._share: Callable[[SimulationLoop], Any] = _same
        self._count_workers: Callable[[], int]
        if hasattr(executor, "get_executor"):  # A Dask client.
            client = executor
            self._count_workers = lambda: sum(client.nthreads().values())
            executor = client.get_executor(pure=False)
            # A log is sent once. As a task's result, not scattered, it outlives a worker.
            self._share = lambda x: (
                x if x.segments.size + x.ends.size < 10**4 else client.submit(_same, x, pure=False)
            )
        elif hasattr(executor, "submit"):
            self._count_workers = lambda: getattr(executor, "_max_workers", 256)
        else:
            raise InputError(f"executor is {shown(executor)}; give a Dask Client or an Executor")
        self._executor, self._workers, self._count_due = executor, 0, 0.0

    @property
    def window(self) -> int:
        """The tasks to keep in hand. Workers may join at any time, so they are counted again."""
        if time.monotonic() >= self._count_due:
            self._workers, self._count_due = self._count_workers(), time.monotonic() + RECOUNT
        return max(4 * self._workers, 16)

    def submit(self, loop: SimulationLoop, batches: range) -> Tasks:
        study, shared = self.study, self._share(loop)
        spare = len(batches) * len(study.policies) // (4 * self.window)
        size = max(min(TASK // (batches.step * study.effort), spare), 1)
        for start in range(0, len(batches), size):
            task = remote.build(), shared, study.device, batches[start : start + size], study.runs
            yield self._executor.submit(remote.play_batches, *task)

    def close(self) -> None:
        """The executor is the caller's, and stays open."""


def _same(loop: SimulationLoop) -> SimulationLoop:
    return loop


def _rehearse(study: Study, loops: list[SimulationLoop]) -> None:
    """Play the first runs of a user's code here, since a GPU checks no index."""
    for loop in (loop for loop in loops if not study.is_built_in(loop.learner.policy)):
        CpuExecutor(loop).play(0, min(study.runs, REHEARSED_RUNS), lambda _: None)


def play_study(
    study: Study,
    threads: int,
    executor: Any,
    checkpoint: Checkpoint | None,
    show: Callable[[float], None],
) -> list[Sums]:
    """Each policy's sums. `show` is called with the fraction done."""
    loops = [study.loop(policy) for policy in study.policies.values()]
    study.check_memory(loops, threads if executor is None and study.device == "cpu" else 0)
    if executor is None and study.device == "cpu" and len(loops) > 1:
        compile_all(kernel_of(loop) for loop in loops if study.is_built_in(loop.learner.policy))
    if study.device != "cpu":
        _rehearse(study, loops)
    sums = dict(checkpoint.sums) if checkpoint else {}
    before = summed = sum(one.runs for one in sums.values()) * study.steps
    waiting: deque[tuple[int, Future[list[Sums]]]] = deque()
    pool = Threads(study, threads) if executor is None else Workers(study, executor)

    def collect() -> None:
        """Add the oldest task to the sums, if it ends soon."""
        nonlocal summed
        n, future = waiting[0]
        show(max(summed, before + pool.done) / (len(loops) * study.runs * study.steps))
        if not wait([future], timeout=0.1).done:
            return
        for batch in future.result():
            sums[n] = sums[n].plus(batch) if n in sums else batch
            summed += batch.runs * study.steps
        waiting.popleft()
        if checkpoint:
            checkpoint.keep(sums)

    with contextlib.ExitStack() as stack:
        if checkpoint:
            stack.callback(checkpoint.keep, sums, at_once=True)
        stack.callback(pool.close)
        stack.callback(lambda: [future.cancel() for _, future in waiting])
        starts = [sums[n].runs if n in sums else 0 for n in range(len(loops))]
        for n, loop in enumerate(loops):
            if batches := range(starts[n], study.runs, study.batch_runs(loop)):
                for future in pool.submit(loop, batches):
                    waiting.append((n, future))
                    while len(waiting) > pool.window:
                        collect()
        while waiting:
            collect()
    return [sums[n] for n in range(len(loops))]
