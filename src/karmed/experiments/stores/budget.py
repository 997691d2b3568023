"""Holds all the waits of one call to its `timeout`."""

from time import monotonic

GRACE = 0.25
"""Seconds that a server always has to answer in, so that it can itself report a timeout."""
SECONDS_PER_ROW = 50e-6
"""A server gets this much longer for each event that it has to write."""


class WaitBudget:
    """The seconds that a call may still wait: for a lock, a connection or a server's answer.

    Only the time inside `with budget:` is spent. So compiling or replaying, however long it
    takes, does not make a call time out.
    """

    __slots__ = ("_entered", "_left", "timeout")

    def __init__(self, timeout: float) -> None:
        self.timeout = self._left = timeout
        self._entered = 0.0  # It is 0 outside a block.

    @property
    def left(self) -> float:
        left = self._left - (monotonic() - self._entered) if self._entered else self._left
        return left if left > 0 else 0.0

    def renew(self) -> None:
        """Start again. A job with many pages calls this after each, since it is not stuck."""
        self._left, self._entered = self.timeout, self._entered and monotonic()

    def longest_answer(self, rows: int = 0) -> float:
        """The seconds within which a server must answer, if it has so many rows to write."""
        return self.left + GRACE + rows * SECONDS_PER_ROW

    def __enter__(self) -> None:
        self._entered = monotonic()

    def __exit__(self, *_: object) -> None:
        self._left, self._entered = self._left - (monotonic() - self._entered), 0.0
