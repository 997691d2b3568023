"""Finds the usual mistakes in a user's policy before it is compiled."""

from typing import Any

import numpy as np

from karmed.checks import InputError
from karmed.compiler.inspection import check_result, check_rules, tried
from karmed.compiler.mirror import as_state
from karmed.compiler.primitives import leaves
from karmed.policies.base import Now, Policy
from karmed.random import fork

ALIASES = {
    **dict.fromkeys(["update", "update_arm", "fit", "partial_fit", "train", "step"], "learn"),
    **dict.fromkeys(["select", "choose", "score", "index", "act"], "priority"),
    **dict.fromkeys(["explore", "epsilon"], "exploration"),
    **dict.fromkeys(["initial_state", "init_state"], "untried"),
    "decay": "age",
}
"""What other libraries call the rules."""


def check_own_policy(policy: Policy[Any]) -> None:
    check_rules(policy, Policy, ("priority",), ALIASES)
    name = type(policy).__name__
    if not {"value", "count"} <= {*getattr(policy.untried, "_fields", ())}:
        raise InputError(f"the state of {policy!r} needs fields named value and count")
    if policy.needs_probability and not policy.is_weighted:
        raise InputError(f"{name} has needs_probability, which is for `softmax` or `proportional`")
    if policy.softmax and policy.proportional:
        raise InputError(f"{name} has both softmax and proportional; keep one")
    if policy.surveys and (policy.local or policy.unsurveyed == ()):
        raise InputError(f"{name} has a survey, so it needs `unsurveyed`, and cannot be `local`")
    _try_rules(policy)


def _try_rules(policy: Policy[Any]) -> None:
    """Call each rule as plain Python, on a copy of the first state."""

    def arm() -> Any:
        return as_state(policy.untried)

    def now() -> Now:
        return Now(1.0, 2.0, as_state(policy.shared), 0.0, 0, policy.unsurveyed)

    def learnt(probability: float) -> Any:
        return tried(lambda: policy.learn(arm(), now(), 0.75, probability))

    state = "the arm's new state"
    check_result(policy.priority, tried(lambda: policy.priority(arm(), now(), fork(0, 0))))
    check_result(policy.exploration, tried(lambda: policy.exploration(now())))
    check_result(policy.learn, unlikely := learnt(0.01), state)
    check_result(policy.age, tried(lambda: policy.age(arm(), now(), 0.5)), state)
    check_result(policy.conclude, tried(lambda: policy.conclude(now())), "(survey, again)")
    if policy.needs_probability or not (unlikely and (likely := learnt(0.9))):
        return
    if not np.array_equal([*leaves(unlikely)], [*leaves(likely)], equal_nan=True):
        raise InputError(
            f"{type(policy).__name__}.learn uses its probability, which it gets only with "
            "needs_probability = True"
        )
