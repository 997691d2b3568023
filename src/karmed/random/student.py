"""Student's t. SciPy has it, but takes longer to load than a study to run."""

import functools
from math import cos, erfc, exp, inf, lgamma, log, pi, sin, sqrt, tan
from typing import Any

import numpy as np

MANY = 100


def _normal_critical(alpha: float) -> float:
    """By Newton's method, on the log of the tail."""
    z = sqrt(-2 * log(alpha))
    for _ in range(8):
        tail = erfc(z / sqrt(2))
        z += log(tail / alpha) * tail * exp(z * z / 2) * sqrt(pi / 2)
    return z


def _expanded(degrees: Any, alpha: float) -> Any:
    """The expansion of t in powers of 1/ν: Abramowitz and Stegun, 26.7.5."""
    z = _normal_critical(alpha)
    terms = (
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (z**3 + z) / 4,
        z,
    )
    return np.polyval(terms, 1 / degrees)


@functools.lru_cache(1024)
def student_critical(degrees: int, alpha: float = 0.05) -> float:
    """The t that is exceeded in size with probability `alpha`. For 0.05, it has ten figures.

    >>> round(student_critical(1), 3), round(student_critical(10, 0.01), 3)
    (12.706, 3.169)
    """
    if degrees > MANY or degrees < 1:
        return float(_expanded(degrees, alpha)) if degrees > 0 else inf
    # With t = √ν·tan θ, the density of θ is in proportion to cos^(ν − 1). Newton's method finds θ.
    scale, angle = 2 * exp(lgamma((degrees + 1) / 2) - lgamma(degrees / 2)) / sqrt(pi), 0.0
    for _ in range(40):
        area = angle if degrees % 2 else sin(angle)
        for n in range(3 - degrees % 2, degrees, 2):
            area = (cos(angle) ** (n - 1) * sin(angle) + (n - 1) * area) / n
        if (shortfall := (1 - alpha) / scale - area) < 1e-15:
            break
        angle += shortfall / cos(angle) ** (degrees - 1)
    return sqrt(degrees) * tan(angle)


def student_criticals(degrees: Any, alpha: float = 0.05) -> Any:
    """The same for an array of degrees of freedom, which may be fractions or infinite."""
    degrees = np.asarray(degrees, float)
    criticals, is_few = np.array(_expanded(np.maximum(degrees, 10), alpha)), degrees < 10
    exact = [student_critical(n, alpha) for n in range(10)] if is_few.any() else []
    criticals[is_few] = np.take(exact, np.round(degrees[is_few]).astype(int).clip(0, 9))
    return criticals
