"""How one uniform number u decides a whole choice.

Below ε it says which arm to explore. What lies beyond ε is stretched back to [0, 1), and breaks
a tie or draws from a softmax.
"""

from karmed.compiler.primitives import floor

TINY = 1e-300  # Keeps a division that is not needed, at ε = 0 or 1, from dividing by zero.


def nth(fraction: float, n: float) -> float:
    """Which of n equal parts of [0, 1) the fraction falls in."""
    part = floor(fraction * n)
    return part if part < n - 1.0 else n - 1.0


def explored(epsilon: float, u: float, n: int, otherwise: float) -> float:
    """Any of n arms with probability ε."""
    arm = nth(u * (1.0 / (epsilon + TINY)), float(n))
    return arm if u < epsilon else otherwise


def beyond(epsilon: float, u: float) -> float:
    """A uniform number in [0, 1), given that u did not explore."""
    return (u - epsilon) * (1.0 / (1.0 - epsilon + TINY))
