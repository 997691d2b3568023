"""Hands a study's batches to threads, and sums what comes back in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from karmed.simulation.player import Player
from karmed.simulation.study import Study
from karmed.simulation.sums import Sums


def play_study(study: Study, threads: int, show: Callable[[float], None]) -> list[Sums]:
    """Each policy's sums. `show` is called with the fraction done."""
    runners = [study.runner(policy) for policy in study.policies.values()]
    study.check_memory(runners, threads)
    work, done = len(runners) * study.runs * study.steps, 0
    lock, stopped = threading.Lock(), threading.Event()

    def report(steps: int) -> None:
        nonlocal done
        if stopped.is_set():
            raise CancelledError
        with lock:
            done += steps

    def submissions() -> Iterator[tuple[int, Future[Sums]]]:
        for n, runner in enumerate(runners):
            player, batches = Player(runner), study.batches(runner.learner.lanes)
            for first in batches:
                last = min(first + batches.step, study.runs)
                yield n, pool.submit(player.play, first, last, report)

    def collect(n: int, future: Future[Sums]) -> None:
        while True:
            show(done / work)
            try:
                batch = future.result(timeout=0.1)
                break
            except TimeoutError:
                continue
        if n < len(sums):
            sums[n].add(batch)
        else:
            sums.append(batch)

    sums: list[Sums] = []
    waiting: deque[tuple[int, Future[Sums]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for submission in submissions():
            waiting.append(submission)
            if len(waiting) > 4 * threads:
                collect(*waiting.popleft())
        while waiting:
            collect(*waiting.popleft())
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
    return sums
