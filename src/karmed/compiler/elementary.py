"""`log`, `exp` and `expm1` without calls or branches, so that loops over them vectorise.

The compiler puts these in place of the `math` functions. They are within 2 ulps of them.
"""

from math import factorial, inf, nan, sqrt

from karmed.compiler.primitives import from_bits, multiply_add, to_bits, wrap

LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # HIGH times an integer is exact.
LOG2_E = 1.4426950408889634
ROUNDER = 1.5 * 2.0**52  # Adding it leaves a float's nearest integer in the low bits.
ONE, ROOT_HALF, TWO_52 = to_bits(1.0), to_bits(sqrt(0.5)), to_bits(2.0**52)
SMALLEST_NORMAL = 2.0**-1022

ATANH_SERIES = tuple(2 / n for n in range(3, 23, 2))
EXP_SERIES = tuple(1 / factorial(n) for n in range(2, 14))


def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """c₀ + c₁x + c₂x² + ..., for an even number of terms. Two chains halve the wait."""
    square = x * x
    even, odd = coefficients[-2], coefficients[-1]
    for n in range(len(coefficients) - 4, -1, -2):
        even = multiply_add(even, square, coefficients[n])
        odd = multiply_add(odd, square, coefficients[n + 1])
    return multiply_add(odd, x, even)


def positive_log(x: float, series: tuple[float, ...]) -> float:
    """ln x for a normal, positive, finite x: with x = 2ᵉm, it is e·ln 2 + 2·atanh((m−1)/(m+1))."""
    bits = to_bits(x)
    biased = wrap(bits + wrap(ONE - ROOT_HALF)) >> 52
    m = from_bits(wrap(bits + wrap(ONE)) - wrap(biased << 52))
    e = from_bits(biased | wrap(TWO_52)) - (2.0**52 + 1023)
    s = (m - 1) / (m + 1)
    square = s * s
    return multiply_add(
        e, LN2_HIGH + LN2_LOW, s * multiply_add(square, polynomial(square, series), 2.0)
    )


def log(x: float) -> float:
    tiny = x < SMALLEST_NORMAL
    result = positive_log(x * (2.0**54 if tiny else 1.0), ATANH_SERIES)
    result -= 54 * (LN2_HIGH + LN2_LOW) if tiny else 0.0
    edge = -inf if x == 0 else (nan if x < 0 else float(x))
    return result if (x > 0) & (x < inf) else edge


def _reduce(x: float) -> tuple[float, float]:
    """Split eˣ into 2ⁿ(1 + r); return r and 2ⁿ⁻¹, since 2ⁿ itself may overflow."""
    x = -708.0 if x < -708.0 else (710.0 if x > 710.0 else x)
    shifted = multiply_add(x, LOG2_E, ROUNDER)
    n = shifted - ROUNDER
    rest = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    half_power = from_bits(wrap(to_bits(shifted) + wrap(1022)) << 52)
    return multiply_add(rest * rest, polynomial(rest, EXP_SERIES), rest), half_power


def exp(x: float) -> float:
    """eˣ, and zero from x = −708 down, where it would soon be subnormal."""
    r, half_power = _reduce(float(x))
    return 0.0 if x <= -708.0 else multiply_add(r, 2.0, 2.0) * half_power


def expm1(x: float) -> float:
    r, half_power = _reduce(float(x))
    return 2 * multiply_add(r, half_power, half_power - 0.5)
