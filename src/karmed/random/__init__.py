"""Counter-based random numbers: a draw is a hash of where it is needed, so there is no state.

A *draw* is 64 random bits. `fork` derives independent draws from one; the other functions turn
a draw into a number. The engines fork a seed's key by purpose, step and arm, and mix in the
run's key. So a run's numbers do not depend on its block, its thread or other policies.
"""

import hashlib
import secrets
from math import copysign, erfc, exp, log, pi, sqrt

import numpy as np

from karmed.checks import whole
from karmed.compiler.elementary import ONE
from karmed.compiler.primitives import Cells, from_bits, to_bits, wrap

# What a draw is for.
CHOICE, PRIORITY, START, PAYMENT, MOVE, RUN, THINNING, RANKING, PROBING, COMMON = range(10)

GOLDEN = 0x9E3779B97F4A7C15
TWO = to_bits(2.0)
TAIL = 3.6541528853610088


def checked_seed(seed: int | None) -> int:
    """The seed as an int; for None, a new one from the operating system."""
    return secrets.randbits(63) if seed is None else whole("seed", seed, 0, 2**128)


def key_of(seed: int) -> int:
    """The root of a seed's draws. It has 53 bits, so that a float holds it exactly."""
    return int.from_bytes(hashlib.blake2b(b"%d" % seed, digest_size=8).digest()) >> 11


def mix(z: int) -> int:
    """Scramble 64 bits, by SplitMix64's finaliser."""
    z = wrap(z)
    z = wrap((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9)
    z = wrap((z ^ (z >> 27)) * 0x94D049BB133111EB)
    return z ^ (z >> 31)


def fork(draw: int, n: int) -> int:
    """The n-th draw that derives from this one: the n-th output of SplitMix64 seeded by it."""
    return mix(wrap(draw) + wrap(n + 1) * GOLDEN)


def run_draw(occasion: int, run_key: int) -> int:
    """One run's own draw, from the draw for an occasion that all runs have."""
    return mix(wrap(occasion) + wrap(run_key))


def uniform(draw: int) -> float:
    """A number in [0, 1), from the draw's top 52 bits."""
    return from_bits((wrap(draw) >> 12) | wrap(ONE)) - 1.0


def _layer_edges() -> Cells:
    """The widths of 256 layers of equal area that cover e^(−x²/2). The lowest holds the tail."""
    area = TAIL * exp(-(TAIL**2) / 2) + sqrt(pi / 2) * erfc(TAIL / sqrt(2))
    edges = [area / exp(-(TAIL**2) / 2), TAIL]
    while len(edges) < 256:
        edges.append(sqrt(-2 * log(exp(-(edges[-1] ** 2) / 2) + area / edges[-1])))
    return np.array([*edges, 0.0])


EDGES = _layer_edges()
HEIGHTS = np.exp(-(EDGES**2) / 2)


def normal(draw: int) -> float:
    """A standard normal number, by Marsaglia and Tsang's ziggurat, which is exact."""
    draw = wrap(draw)
    while True:
        layer = draw & wrap(255)
        x = (from_bits((draw >> 12) | wrap(TWO)) - 3.0) * float(EDGES[layer])  # [2, 4) − 3
        if abs(x) < EDGES[layer + wrap(1)]:
            return x
        if layer == 0:
            return copysign(_tail(fork(draw, 0)), x)
        low, high = HEIGHTS[layer], HEIGHTS[layer + wrap(1)]
        y = low + uniform(fork(draw, 0)) * (high - low)
        # The curve is at low·eᵈ, and 1 + d < eᵈ < 1 + d + d², which nearly always settles it.
        d = 0.5 * (float(EDGES[layer]) ** 2 - x * x)
        if y < low * (1.0 + d) or (y < low * (1.0 + d + d * d) and y < exp(-0.5 * x * x)):
            return x
        draw = fork(draw, 1)


def _tail(draw: int) -> float:
    while True:
        x = -log(1.0 - uniform(fork(draw, 0))) / TAIL
        if -2.0 * log(1.0 - uniform(fork(draw, 1))) > x * x:
            return TAIL + x
        draw = fork(draw, 2)
