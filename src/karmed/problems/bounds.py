"""How little regret any policy can have."""

import math

from karmed.checks import InputError, shown
from karmed.problems.bernoulli import Bernoulli
from karmed.problems.gaussian import Gaussian


def lai_robbins(problem: object) -> float:
    """C = Σ Δ/kl over the worse arms, where Δ is an arm's gap and kl its divergence from the best.

    As t grows, a policy that does well on every problem of this kind has regret of at least C·ln t.
    Over a finite run it may have less. Lai and Robbins, "Asymptotically efficient adaptive
    allocation rules" (1985).

    >>> lai_robbins(Gaussian(means=[1, 0.5, 0]))
    6.0
    """
    if type(problem) is Gaussian and problem.means and not problem.moves:
        best = max(problem.means)
        return float(sum(2 * problem.noise**2 / (best - x) for x in problem.means if x < best))
    if type(problem) is Bernoulli and problem.means:
        best = max(problem.means)
        return float(sum((best - x) / _divergence(x, best) for x in problem.means if x < best < 1))
    raise InputError(
        f"there is no Lai–Robbins bound for {shown(problem)}; it needs arms that keep still and "
        "are the same in every run: Bernoulli(means=[...]) or Gaussian(means=[...])"
    )


def _divergence(p: float, q: float) -> float:
    """Between two coins. Pinsker's inequality keeps it above 0 where rounding would not."""
    heads = p * math.log1p((p - q) / q) if p else 0.0
    return max(heads + (1 - p) * math.log1p((q - p) / (1 - q)), 2 * (p - q) ** 2)
