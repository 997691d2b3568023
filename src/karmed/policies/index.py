"""A user's own index."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import field
from math import inf
from typing import Any

from karmed.checks import InputError, number, shown
from karmed.compiler.fingerprints import is_rule
from karmed.compiler.primitives import larger, smaller, where
from karmed.compiler.spec import Spec
from karmed.estimators.update import Estimate
from karmed.policies.base import Now
from karmed.policies.step_sizes import ActionValuePolicy

LARGEST_FLOAT = sys.float_info.max


class Score(Spec):
    function: Callable[..., float]

    def of(self, value: float, count: float, step: float) -> float:
        return self.function(value, count, step)


class ScoreWithParameter(Score):
    parameter: float

    def of(self, value: float, count: float, step: float) -> float:
        return self.function(value, count, step, self.parameter)


class IndexPolicy(ActionValuePolicy):
    """The arm with the highest `score(value, count, step)`, a plain function of your own.

    Untried arms go first, so count ≥ 1; step is t. All three are floats. The function is
    compiled, with the values that it refers to as they are when a study or an agent starts.
    A `parameter` is passed as a fourth argument; a sweep over it compiles only once.

    >>> def optimism(value, count, step):
    ...     return value + 1 / count
    >>> IndexPolicy(optimism)
    IndexPolicy(score=optimism)
    """

    score: Callable[..., float]
    parameter: float | None = field(default=None, kw_only=True)

    untried_first = True

    def __post_init__(self) -> None:
        names = ["value", "count", "step"]
        if self.parameter is not None:
            self._check("parameter", number)
            names.append("parameter")
        function: Any = getattr(self.score, "py_func", self.score)
        function = function if is_rule(function) else None
        try:
            inspect.signature(function).bind(*names)
        except TypeError:
            raise InputError(
                f"score is {shown(self.score)}; it must be a Python function of "
                f"({', '.join(names)}), made by def or lambda"
                + "; for a fourth argument, give parameter="
                * (self.parameter is None)
            ) from None
        super().__post_init__()

    @property
    def scorer(self) -> Score:
        if self.parameter is None:
            return Score(self.score)
        return ScoreWithParameter(self.score, self.parameter)

    def priority(self, arm: Estimate, now: Now, draw: int) -> float:
        score = self.scorer.of(arm.value, larger(arm.count, 1.0), now.t)
        return where(arm.count > 0, smaller(LARGEST_FLOAT, score), inf)
