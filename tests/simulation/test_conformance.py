"""Every exported policy passes the checks, and the checks catch broken policies."""

import pytest
from policy_examples import EVERY_POLICY

import karmed as ka

VARIANTS = [
    ka.EpsilonGreedy(ka.Harmonic(20), step_size=ka.Unbiased(0.2), initial=1),
    ka.UCB(0.5, discount=0.95),
    ka.BetaThompson((0.3, 0.5), discount=0.95),
    ka.KLUCB(discount=0.9),
    ka.GaussianThompson(discount=0.9),
]


@pytest.mark.parametrize("policy", [*EVERY_POLICY, *VARIANTS], ids=str)
def test_conformance(policy):
    ka.check_policy(policy)


class SecretlyRandom(ka.Policy):
    def priority(self, arm, now, draw):
        return arm.value + draw % 2


def test_the_checks_catch_a_policy_that_hides_its_randomness():
    with pytest.raises(AssertionError, match="select's frequencies"):
        ka.check_policy(SecretlyRandom())
