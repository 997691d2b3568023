"""Work on later batches while an earlier one is in use."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from karmed.checks.machine import cores

T = TypeVar("T")
U = TypeVar("U")
MOST_THREADS = 8


def ahead(function: Callable[[T], U], items: Iterable[T]) -> Generator[U, None, None]:
    """`map`, on several threads, with only a few items in hand at once."""
    threads = min(cores(), MOST_THREADS)
    waiting: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
