"""The interval for a mean that all estimates from logs use. docs/logs.md has its coverage.

Gaffke's bound adds to the sample one imagined reward at the edge of what is possible, weighs all
by a flat Dirichlet, and takes a quantile of the weighted mean. Here that quantile comes from a
beta distribution of the same mean and variance. For clicks this is exactly Clopper and Pearson's
interval, and for many normal rewards it tends to the textbook one.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from karmed.compiler.primitives import Cells
from karmed.logs.spool import Chunk

FIXED_TAIL = 0.015
"""In name 97%, so that skew and uneven weights leave at least 95%."""
ADAPTIVE_TAIL = 0.005
"""A bandit stops pulling an arm when it looks bad, which biases its mean. The interval makes
room for that by being, in name, one of 99%."""


def interval(
    mean: Any, variance: Any, n: Any, low: Any, high: Any, tail: float
) -> tuple[Cells, Cells]:
    """Bounds on the mean of rewards between `low` and `high`, from a sample worth n of them."""
    lower = -_upper(-np.asarray(mean), variance, n, -np.asarray(high), -np.asarray(low), tail)
    return lower + 0.0, _upper(np.asarray(mean), variance, n, low, high, tail)


def _upper(mean: Any, variance: Any, n: Any, low: Any, high: Any, tail: float) -> Any:
    with np.errstate(all="ignore"):
        span = high - low
        room, n = np.clip((high - mean) / span, 0, 1), np.asarray(n, float)
        gap = room * n / (n + 1)  # From the mean, imagined reward included, to the edge.
        spread = (n * variance / span**2 + room * gap) / (n + 1) / (n + 2)
        size = np.maximum(gap * (1 - gap) / spread - 1, 1e-9)
        reach = _beta_quantiles(np.ravel(gap * size), np.ravel((1 - gap) * size), tail)
        bound = high - span * reach.reshape(size.shape)
        return np.where((gap > 0) & np.isfinite(span), bound, high)


def _beta_quantiles(a: Cells, b: Cells, tail: float) -> Any:
    """They are slow. So many arms share the work among threads, and the answers where they can."""
    if len(a) < 1000:
        return betaincinv(a, b, tail)
    places, shapes = pd.factorize(a + 1j * b, use_na_sentinel=False)
    with ThreadPoolExecutor() as pool:
        parts = pool.map(lambda x: betaincinv(x.real, x.imag, tail), np.array_split(shapes, 8))
    return np.concatenate(list(parts))[places]


def padded(below: float, above: float, degrees: float) -> tuple[float, float]:
    """How far rewards may lie from their mean, given how far they did. Few rewards show little."""
    pad = (below + above) * 24 / degrees**2 if degrees > 0 and below + above > 0 else np.inf
    return below + pad, above + pad


class Character:
    """What a log's rows have shown of how it was made."""

    def __init__(self) -> None:
        self.is_binary = self.is_fixed = True
        self._by_arm: Cells | None = None

    def take(self, chunk: Chunk, k: int) -> None:
        rewards = chunk["reward"]
        if self.is_binary and "trials" not in chunk:
            self.is_binary = bool(((rewards == 0) | (rewards == 1)).all())
        self.is_fixed &= "propensity" in chunk
        if self.is_fixed:
            arms, chances = chunk["arm"], chunk["propensity"]
            known = self._by_arm = np.zeros(k) if self._by_arm is None else self._by_arm
            if (differ := known.take(arms) != chances).any():
                is_new = differ & (known.take(arms) == 0)
                known[arms[is_new]] = chances[is_new]
                self.is_fixed = bool((known.take(arms) == chances).all() and known.sum() < 1.01)

    @property
    def tail(self) -> float:
        """A log is taken to be a bandit's unless each arm kept one propensity throughout."""
        return FIXED_TAIL if self.is_fixed else ADAPTIVE_TAIL
