"""What a policy is: parameters, and a few scalar rules that every engine runs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from karmed.checks import FINITE, InputError, Interval, shown
from karmed.compiler.primitives import Cells
from karmed.compiler.spec import Spec
from karmed.estimators.update import Estimate, averaged

Arm = TypeVar("Arm")
Columns: TypeAlias = Mapping[str, Cells]
"""The state of many arms: an array for each field."""


class Nothing(NamedTuple):
    """The shared state of a policy that has none."""


class Now(NamedTuple):
    """What a rule can see besides one arm."""

    t: float
    """The number of rewards so far, plus 1."""
    k: float
    """The number of arms."""
    shared: Any
    """The state that all arms share."""
    waiting: float = 0.0
    """How many other choices are made before a reward can be learnt from. In an `Agent` it goes by
    the latest batch of choices, and in an `Experiment` it counts the outstanding decisions."""


class Policy(Spec, Generic[Arm]):
    """A way to learn from rewards and to choose an arm.

    State is named tuples of floats and of arrays: one for each arm, which has at least `value`
    and `count`, and one shared by all arms. A rule returns new state, and may change in place the
    arrays that it returns. Only `priority` is required; by default a value is the sample average.

    To choose, an engine takes an arm uniformly with probability `exploration`, and otherwise
    goes by `priority`. To learn, it calls `observe`, `age` on every arm, and then `learn`.
    """

    softmax: ClassVar[bool] = False
    """Choose in proportion to exp(priority), where the default is to take the highest."""
    top_two: ClassVar[bool] = False
    """With `softmax`, the top priority's weight is the root of the sum of the others' squares."""
    local: ClassVar[bool] = False
    """An arm's priority changes only when that arm learns, so priorities can be indexed."""
    untried_first: ClassVar[bool] = False
    """It never explores, and just the untried arms have an infinite priority. Not inherited."""
    random: ClassVar[bool] = False
    """`priority` uses its draw. It may return NaN to ask for another, as rejection samplers do."""
    needs_probability: ClassVar[bool] = False
    """`learn` uses the probability with which the arm was chosen. For softmax policies."""
    rewards: ClassVar[Interval] = FINITE
    """The rewards that the policy can learn from."""
    revision: ClassVar[int] = 1
    """It goes up when the rules change, so that a checkpoint never mixes old runs with new."""

    @property
    def untried(self) -> Arm:
        """The state of an arm that has had no reward."""
        return self.summary(0.0, 0.0)

    @property
    def shared(self) -> Any:
        """The shared state before any reward."""
        return Nothing()

    @property
    def ages(self) -> bool:
        """Whether `age` is to be called."""
        return type(self).age is not Policy.age

    def summary(self, value: float, count: float) -> Arm:
        """An arm's state, where it follows from its estimate. It may keep what is slow to redo."""
        return Estimate(value, count)  # type: ignore[return-value]

    def newcomer(self, others: Columns) -> Arm:
        """The state of an arm that is added to others."""
        return self.untried

    def learns_like(self, other: "Policy[Any]") -> bool:
        """Whether the same rewards leave the two policies in the same state."""
        return self == other

    def current_value(self, arm: Arm, now: Now) -> float:
        """An arm's estimate, where other arms' rewards may have moved it since its own latest.

        Engines call it as plain Python, and each field of `arm` has a last axis over the arms.
        """
        return arm.value  # type: ignore[attr-defined,no-any-return]

    def explain(self, arm: Arm, now: Now) -> dict[str, float]:
        """What the policy has inferred about an arm, besides its value. Not compiled."""
        return {}

    def priority(self, arm: Arm, now: Now, draw: int) -> float:
        """How much the policy wants this arm. Ties are broken uniformly."""
        raise NotImplementedError

    def below(self, arm: Arm, now: Now, x: float) -> float:
        """The chance that a `random` priority is at most x. Without it, an agent's
        probabilities are estimated by sampling."""
        raise NotImplementedError

    def exploration(self, now: Now) -> float:
        """The probability of choosing uniformly among all arms."""
        return 0.0

    def observe(self, arm: Arm, now: Now, reward: float) -> Any:
        """The shared state after `arm`, which has not yet learnt it, earned a reward."""
        return now.shared

    def age(self, arm: Arm, now: Now, share: float) -> Arm:
        """An arm's state after a reward for any arm. `share` is its part of the softmax."""
        return arm

    def learn(self, arm: Arm, now: Now, reward: float, probability: float) -> Arm:
        """An arm's state after its own reward."""
        value, count = averaged(arm.value, arm.count, reward)  # type: ignore[attr-defined]
        return self.summary(value, count)


def checked_policy(policy: object) -> Policy[Any]:
    """Return the policy, if it is one."""
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, type) and issubclass(policy, Policy):
        raise InputError(f"{policy.__name__} is a class; call it, as in {policy.__name__}()")
    raise InputError(f"{shown(policy)} is not a policy; give one such as EpsilonGreedy(0.1)")
