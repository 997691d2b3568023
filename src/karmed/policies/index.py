"""A user's own index."""

import inspect
import sys
from collections.abc import Callable
from math import inf

from karmed.checks import InputError, shown
from karmed.compiler.primitives import larger, smaller, where
from karmed.compiler.snapshot import is_rule
from karmed.estimates import Estimate
from karmed.policies.base import Now
from karmed.policies.stepped import Stepped

LARGEST_FLOAT = sys.float_info.max


class IndexPolicy(Stepped):
    """The arm with the highest `score(value, count, step)`, a plain function of your own.

    Untried arms go first, so count ≥ 1; step is t. All three are floats. The function is
    compiled, with the values that it refers to as they are when a study or an agent starts.

    >>> def optimism(value, count, step):
    ...     return value + 1 / count
    >>> IndexPolicy(optimism)
    IndexPolicy(score=optimism)
    """

    score: Callable[[float, float, float], float]

    def __post_init__(self) -> None:
        function = getattr(self.score, "py_func", self.score)
        try:
            inspect.signature(function if is_rule(function) else None).bind(0.0, 1.0, 1.0)  # type: ignore[arg-type]
        except TypeError:
            raise InputError(
                f"score is {shown(self.score)}; it must be a Python function of "
                "(value, count, step), made by def or lambda"
            ) from None
        super().__post_init__()

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        score = self.score(arm.value, larger(arm.count, 1.0), now.t)
        return where(arm.count > 0, smaller(LARGEST_FLOAT, score), inf)
