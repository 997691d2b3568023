"""Samplers with no branches, which vectorise inside a policy's priority, and their CDFs."""

from math import erfc, exp, factorial, lgamma, log, log1p, nan, pi, sqrt

from karmed.compiler.elementary import ATANH_SERIES, polynomial, positive_log
from karmed.compiler.primitives import larger, multiply_add, where, wrap
from karmed.random import fork, uniform

# Series cut where their error, under 1e-7, is below the resolution of the angle.
SINE = tuple((-1) ** n * pi ** (2 * n + 1) / factorial(2 * n + 1) for n in range(6))
COSINE = tuple((-1) ** n * pi ** (2 * n) / factorial(2 * n) for n in range(8))
SHORT_LOG = ATANH_SERIES[:4]


def _polar(draw: int) -> tuple[float, float]:
    """Box and Muller's squared radius, from 40 bits, and a turn in (−½, ½), from 24."""
    square = -2.0 * positive_log(uniform(wrap(draw << 24)) + 2.0**-41, SHORT_LOG)
    return square, uniform(wrap(draw >> 40) << 40) + (2.0**-25 - 0.5)


def smooth_normal(draw: int) -> float:
    """A standard normal number. Its tails reach 7.5."""
    square, turn = _polar(draw)
    return sqrt(square) * turn * polynomial(turn * turn, SINE)


def normal_below(z: float) -> float:
    return 0.5 * erfc(-z * sqrt(0.5))


def _gamma(d: float, root: float) -> tuple[float, float]:
    """Marsaglia and Tsang's candidate d·root³ for the shape d + ⅓, where the root is 1 + z/√(9d)
    for a normal z; and ln of its chance to stand, less z²/2."""
    root = larger(1e-100, root)
    cube = root * root * root
    return d * cube, d * multiply_add(3.0, positive_log(root, SHORT_LOG), 1.0 - cube)


def _log_uniform(draw: int) -> float:
    return positive_log(uniform(draw) + 2.0**-53, SHORT_LOG)


def beta_odds(a: float, b: float, draw: int) -> float:
    """X/(1 − X) for X from Beta(a, b), where a, b ≥ 1; or NaN, at most a tenth of the time.

    It is a ratio of two gamma numbers, which are accepted or rejected together. Their two normal
    numbers are the radius times the sine and the cosine of twice the turn. Roots and divisions
    take most of the time, so the radius goes under the same root as 9d.
    """
    square, turn = _polar(draw)
    sine, cosine = turn * polynomial(turn * turn, SINE), polynomial(turn * turn, COSINE)
    top_d, bottom_d = a - 1.0 / 3.0, b - 1.0 / 3.0
    scale = square * ((4.0 / 9.0) / (top_d * bottom_d))
    top, top_stands = _gamma(top_d, multiply_add(sqrt(scale * bottom_d), sine * cosine, 1.0))
    bottom_root = multiply_add(sqrt(scale * top_d), multiply_add(-sine, sine, 0.5), 1.0)
    bottom, bottom_stands = _gamma(bottom_d, bottom_root)
    stands = multiply_add(0.5, square, top_stands + bottom_stands)
    return where(_log_uniform(fork(draw, 0)) < stands, top / bottom, nan)


def beta_log_odds(a: float, b: float, draw: int) -> float:
    """Its log, for any a and b: Gamma(a) is Gamma(a + 1)·U^(1/a), which may underflow."""
    shrink = _log_uniform(fork(draw, 1)) / a - _log_uniform(fork(draw, 2)) / b
    return log(beta_odds(a + 1.0, b + 1.0, draw)) + shrink


def beta_below(a: float, b: float, log_odds: float) -> float:
    """The chance that Beta(a, b) has at most these log odds, to within 2e-5."""
    if min(a, b) > 2000:  # The log odds are nearly normal; correct for their skew.
        spread = sqrt(1.0 / (a - 0.5) + 1.0 / (b - 0.5))
        z = min(max((log_odds - log((a - 0.5) / (b - 0.5))) / spread, -40.0), 40.0)
        return normal_below(z - (1.0 / (b * b) - 1.0 / (a * a)) / spread**3 * (z * z - 1.0) / 6.0)
    tail = log1p(exp(-abs(log_odds)))
    log_x, log_rest = min(log_odds, 0.0) - tail, min(-log_odds, 0.0) - tail
    front = exp(a * log_x + b * log_rest + lgamma(a + b) - lgamma(a) - lgamma(b))
    if log_odds < log((a + 1.0) / (b + 1.0)):
        return front * _fraction(a, b, exp(log_x)) / a if front > 0.0 else 0.0
    return 1.0 - front * _fraction(b, a, exp(log_rest)) / b if front > 1e-17 * b else 1.0


def _fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22)."""
    top_before, bottom_before, value = 0.0, 1.0, 1.0
    for m in range(10_000):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1.0))
        even = (m + 1.0) * (b - m - 1.0) * x / ((a + 2 * m + 1.0) * (a + 2 * m + 2.0))
        top, bottom = value + odd * top_before, 1.0 + odd * bottom_before
        scale, previous = 1.0 / (bottom + even), value
        top_before, bottom_before, value = top * scale, bottom * scale, (top + even * value) * scale
        if abs(value - previous) < 1e-9 * abs(value):
            break
    return value
