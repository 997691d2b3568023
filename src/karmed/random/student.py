"""Student's t for a 95% interval. SciPy has it, but takes longer to load than a study to run."""

from math import cos, exp, lgamma, pi, sin, sqrt, tan

Z = 1.959963984540054
# The expansion of t in powers of 1/ν: Abramowitz and Stegun, 26.7.5.
EXPANSION = (
    Z,
    (Z**3 + Z) / 4,
    (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
    (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
)


def student_critical(degrees: int) -> float:
    """The t that is exceeded in size with probability 0.05, to ten figures.

    >>> round(student_critical(1), 3), round(student_critical(10), 3)
    (12.706, 2.228)
    """
    if degrees > 100:
        return sum(term / degrees**n for n, term in enumerate(EXPANSION))
    # With t = √ν·tan θ, the density of θ is in proportion to cos^(ν − 1). Newton's method finds θ.
    scale, angle = 2 * exp(lgamma((degrees + 1) / 2) - lgamma(degrees / 2)) / sqrt(pi), 0.0
    for _ in range(12):
        area = angle if degrees % 2 else sin(angle)
        for n in range(3 - degrees % 2, degrees, 2):
            area = (cos(angle) ** (n - 1) * sin(angle) + (n - 1) * area) / n
        angle += (0.95 / scale - area) / cos(angle) ** (degrees - 1)
    return sqrt(degrees) * tan(angle)
