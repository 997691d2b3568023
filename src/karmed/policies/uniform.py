"""The even split."""

from karmed.estimators.update import Estimate
from karmed.policies.base import Now, Policy


class Uniform(Policy[Estimate]):
    """Every arm with probability 1/k, whatever it has paid: an A/B test that never ends.

    >>> Uniform()
    Uniform()
    """

    local = True

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        return arm.value

    def exploration(self, now: Now) -> float:
        return 1.0
