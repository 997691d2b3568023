"""Every exported policy passes the checks, and the checks catch broken policies."""

import dataclasses

import pytest

import karmed as ka
from karmed.notation import POLICIES


def optimism(value, count, step):
    return value + (step / 100) ** 0.5 / count


REQUIRED = {"temperature": 0.2, "gamma": 0.2, "pulls": 5, "score": optimism}


def example(kind):
    missing = (f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING)
    return kind(**{name: REQUIRED[name] for name in missing})


VARIANTS = [
    ka.EpsilonGreedy(ka.Harmonic(20), step_size=ka.Unbiased(0.2), initial=1),
    ka.UCB(0.5, discount=0.95),
    ka.BetaThompson((0.3, 0.5), discount=0.95),
    ka.KLUCB(discount=0.9),
    ka.GaussianThompson(discount=0.9),
]


@pytest.mark.parametrize("policy", [*map(example, POLICIES.values()), *VARIANTS], ids=str)
def test_conformance(policy):
    ka.check_policy(policy)


class SecretlyRandom(ka.Policy):
    def priority(self, arm, now, draw):
        return arm.value + draw % 2


def test_the_checks_catch_a_policy_that_hides_its_randomness():
    with pytest.raises(AssertionError, match="select's frequencies"):
        ka.check_policy(SecretlyRandom())
