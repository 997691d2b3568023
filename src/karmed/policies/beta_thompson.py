"""Thompson sampling for rewards in [0, 1]."""

from collections.abc import Iterable, Sequence
from math import log

from karmed.checks import UNIT, InputError, Interval, number, shown
from karmed.estimators.update import Estimate
from karmed.policies.base import Now
from karmed.policies.discounted import Discounted
from karmed.random.distributions import beta_below, beta_log_odds, beta_odds

PRIOR = Interval(1e-6, 1e12, "a number from 1e-6 to 1e12")


class BetaThompson(Discounted[Estimate]):
    """The arm with the highest draw from its posterior, Beta(a + ΣR, b + Σ(1 − R)).

    `prior` is (a, b). Rewards lie in [0, 1]; one between 0 and 1 counts as part of a success.
    Thompson, "On the likelihood that one unknown probability exceeds another" (1933).

    >>> BetaThompson(prior=(1, 99))
    BetaThompson(prior=[1, 99])
    """

    prior: Sequence[float] = (1.0, 1.0)

    random = True
    rewards = UNIT

    def __post_init__(self) -> None:
        prior = tuple(self.prior) if isinstance(self.prior, Iterable) else ()
        if len(prior) != 2:
            raise InputError(f"prior is {shown(self.prior)}; it must be a pair, such as (1, 1)")
        object.__setattr__(self, "prior", tuple(number("a prior", x, PRIOR) for x in prior))
        super().__post_init__()

    @property
    def a(self) -> float:
        return self.prior[0]

    @property
    def b(self) -> float:
        return self.prior[1]

    @property
    def in_logs(self) -> bool:
        """Below 1, a prior gives odds too extreme for a float, so priorities are their logs."""
        return min(self.prior) < 1

    def posterior(self, arm: Estimate) -> tuple[float, float]:
        return self.a + arm.value * arm.count, self.b + (1.0 - arm.value) * arm.count

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        a, b = self.posterior(arm)
        return beta_log_odds(a, b, draw) if self.in_logs else beta_odds(a, b, draw)

    def below(self, arm: Estimate, now: Now, x: float) -> float:
        a, b = self.posterior(arm)
        return beta_below(a, b, x if self.in_logs else log(max(x, 1e-300)))
