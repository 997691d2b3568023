"""What a problem is: parameters, and scalar rules for an arm's true value and its rewards."""

import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from karmed.checks import FINITE, MOST_ARMS, InputError, Interval, number, shown, whole
from karmed.compiler.fingerprints import is_ours
from karmed.compiler.inspection import tried
from karmed.compiler.spec import Spec
from karmed.random import fork


class Moment(NamedTuple):
    """What a problem's rule can see, if it has a last parameter named `now`."""

    step: int
    """The step that the rule is for, from 0. For `move`, that is the next one."""
    pulled: int
    """The arm that has just been pulled; −1 for `start`."""
    draw: int
    """A draw that is the same for all arms at this step."""


class Problem(Spec):
    """k arms, each with a true value, which is the mean of its rewards.

    A subclass has a field or property `k`, and defines `start` and `pay`. Any rule may take a
    `Moment`, as a last parameter named `now`. To keep more than a true value for each arm, `start`
    returns a named tuple of numbers whose first is `value`, and the other rules get that.
    """

    if TYPE_CHECKING:

        @property
        def k(self) -> int: ...

    rewards: ClassVar[Interval] = FINITE
    """The rewards that the problem can pay."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Engines call `started`, `paid` and `moved`, which pass `now` on if a rule takes it."""
        super().__init_subclass__(**kwargs)
        for rule, caller in (("start", "started"), ("pay", "paid"), ("move", "moved")):
            takes_now = list(inspect.signature(getattr(cls, rule)).parameters)[-1:] == ["now"]
            wanted = getattr(_WithNow if takes_now else Problem, caller)
            if caller not in vars(cls) and getattr(cls, caller) is not wanted:
                setattr(cls, caller, wanted)

    @property
    def moves(self) -> bool:
        """Whether `move` is to be called."""
        return type(self).move is not Problem.move

    @property
    def state_form(self) -> Any:
        """An example of an arm's state."""
        now = Moment(0, -1, fork(0, 1))
        state = None if is_ours(type(self)) else tried(lambda: self.started(0, fork(0, 0), now))
        return state if isinstance(state, tuple) else 0.0

    def start(self, arm: int, draw: int) -> Any:
        """An arm's true value at the start of a run."""
        raise NotImplementedError

    def pay(self, arm: int, value: Any, draw: int) -> float:
        """A reward from an arm that has this true value."""
        raise NotImplementedError

    def move(self, arm: int, value: Any, draw: int) -> Any:
        """An arm's true value one step later."""
        return value

    def started(self, arm: int, draw: int, now: Moment) -> Any:
        return self.start(arm, draw)

    def paid(self, arm: int, state: Any, draw: int, now: Moment) -> float:
        return self.pay(arm, state, draw)

    def moved(self, arm: int, state: Any, draw: int, now: Moment) -> Any:
        return self.move(arm, state, draw)


class _WithNow:
    def started(self: Any, arm: int, draw: int, now: Moment) -> Any:
        return self.start(arm, draw, now)

    def paid(self: Any, arm: int, state: Any, draw: int, now: Moment) -> Any:
        return self.pay(arm, state, draw, now)

    def moved(self: Any, arm: int, state: Any, draw: int, now: Moment) -> Any:
        return self.move(arm, state, draw, now)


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
