"""How late an experiment's rewards usually are."""

from math import sqrt
from typing import NamedTuple

FADE = 0.998
"""The share of its weight that a delay keeps each time that another reward comes."""


class Delays(NamedTuple):
    """A fading count, sum and sum of squares of the seconds from a decision to its reward."""

    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, delay: float) -> "Delays":
        weight, total, squares = self
        return Delays(FADE * weight + 1.0, FADE * total + delay, FADE * squares + delay * delay)

    def horizon(self, window: float) -> float:
        """The age by which most rewards have come."""
        if not self.weight:
            return window
        mean = self.total / self.weight
        return min(mean + 2 * sqrt(max(self.squares / self.weight - mean * mean, 0.0)), window)
