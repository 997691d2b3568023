"""What a problem is: parameters, and scalar rules for an arm's true value and its rewards."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from karmed.checks import FINITE, MOST_ARMS, InputError, Interval, number, shown, whole
from karmed.compiler.spec import Spec


class Problem(Spec):
    """k arms, each with a true value, which is the mean of its rewards.

    A subclass has a field or property `k`, and defines `start` and `pay`.
    """

    if TYPE_CHECKING:

        @property
        def k(self) -> int: ...

    rewards: ClassVar[Interval] = FINITE
    """The rewards that the problem can pay."""

    @property
    def moves(self) -> bool:
        """Whether `move` is to be called."""
        return type(self).move is not Problem.move

    def start(self, arm: int, draw: int) -> float:
        """An arm's true value at the start of a run."""
        raise NotImplementedError

    def pay(self, arm: int, value: float, draw: int) -> float:
        """A reward from an arm that has this true value."""
        raise NotImplementedError

    def move(self, arm: int, value: float, draw: int) -> float:
        """An arm's true value one step later."""
        return value


class Listed(Problem):
    """A problem whose true values are either drawn for each run, or listed in `means`."""

    k: int = None  # type: ignore[assignment]

    @property
    def fixed(self) -> Sequence[float]:
        """The listed means, if any."""
        return vars(self)["means"] or ()

    def _check_arms(self, means: Sequence[float] | None, allowed: Interval) -> None:
        """Check `k` and `means`, and take k from the means where there are any."""
        k: Any = self.k
        if isinstance(k, Iterable):
            raise InputError(f"k is {shown(k)}; to fix the true values, write means={shown(k)}")
        if means is not None:
            if not isinstance(means, Iterable):
                raise InputError(f"means is {shown(means)}; it must be a list of numbers")
            means = tuple(number(f"means[{n}]", mean, allowed) for n, mean in enumerate(means))
            if not means:
                raise InputError("means is empty; it must have a number for each arm")
            if k not in (None, len(means)):
                raise InputError(f"k is {shown(k)} but there are {len(means)} means; leave k out")
            k = len(means)
        object.__setattr__(self, "means", means)
        object.__setattr__(self, "k", whole("k", 10 if k is None else k, 1, MOST_ARMS))
