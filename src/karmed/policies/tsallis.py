"""One policy for rewards that are random and for those that an adversary sets."""

from math import inf, sqrt
from typing import NamedTuple

from karmed.checks import UNIT
from karmed.compiler.primitives import smaller, where
from karmed.estimators.update import averaged
from karmed.policies.base import Columns, Now, Policy

TINY = 1e-300
TOLERANCE = 1e-3
"""From weights that sum to within this of 1, one more of Newton's steps leaves about its square."""


class Loser(NamedTuple):
    value: float
    count: float  # type: ignore[assignment]
    loss: float


class Root(NamedTuple):
    """A guess at x, and what a pass over the arms has found with it."""

    x: float
    least_loss: float
    squares: float  # Σ 1/(L − x)².
    cubes: float  # Σ 1/(L − x)³.


class TsallisINF(Policy[Loser]):
    """Each arm with probability 4/(η(L − x))², where η = 2/√t and x makes them sum to 1.

    A reward R in [0, 1], from an arm that was chosen with probability p, adds (1 − R)/p to its L.
    Zimmert and Seldin, "Tsallis-INF: an optimal algorithm for stochastic and adversarial bandits"
    (2021), with α = ½ and importance-weighted losses.

    >>> TsallisINF()
    TsallisINF()
    """

    proportional = True
    needs_probability = True
    rewards = UNIT
    untried = Loser(0.0, 0.0, 0.0)
    unsurveyed = Root(-inf, inf, 0.0, 0.0)

    def newcomer(self, others: Columns) -> Loser:
        """Losses only grow, so a new arm starts level with the leader, or it would take over."""
        return Loser(0.0, 0.0, float(others["loss"].min()))

    def survey(self, arm: Loser, now: Now) -> Root:
        x, least_loss, squares, cubes = now.survey
        inverse = 1.0 / (arm.loss - x)
        return Root(x, smaller(arm.loss, least_loss), squares + inverse**2, cubes + inverse**3)

    def conclude(self, now: Now) -> tuple[Root, bool]:
        """The first pass finds the x that gives the leader a weight of 1. Newton's method goes on
        from there, on one over the root of the sum, which is nearly straight."""
        x, least_loss, squares, cubes = now.survey
        total = now.t * squares
        step = (sqrt(total) - 1.0) * squares / (cubes + TINY)
        x = where(x == -inf, least_loss - sqrt(now.t), x - step)
        return Root(x, inf, 0.0, 0.0), abs(total - 1.0) > TOLERANCE

    def priority(self, arm: Loser, now: Now, draw: int) -> float:
        return now.t / (arm.loss - now.survey.x) ** 2  # type: ignore[no-any-return]

    def learn(self, arm: Loser, now: Now, reward: float, probability: float) -> Loser:
        value, count = averaged(arm.value, arm.count, reward)
        return Loser(value, count, arm.loss + (1.0 - reward) / probability)
