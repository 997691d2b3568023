"""A mistake in a user's policy or problem gets a short error that names the cause."""

import math
import random
from random import gauss
from typing import NamedTuple

import numpy as np
import pytest

import karmed as ka
from karmed.random import uniform

GENERATOR = np.random.default_rng(0)


def greedy(self, arm, now, draw):
    return arm.value


def policy(**members):
    return type("Mine", (ka.Policy,), {"priority": greedy, **members})()


def problem(**members):
    rules = {"start": lambda self, arm, draw: 0.5, "pay": lambda self, arm, value, draw: value}
    return type("Mine", (ka.Problem,), {"k": 2, **rules, **members})()


def counts_in_place(self, arm, now, reward, probability):
    arm.count += 1
    return arm


def jitter():
    return np.random.random()  # noqa: NPY002


def weighs(self, arm, now, reward, probability):
    return self.summary(arm.value + reward / max(probability, 0.1), arm.count + 1)


class Stock(NamedTuple):
    value: float
    left: float


class Misnamed(NamedTuple):
    mean: float


def refusal(use):
    with pytest.raises(ka.InputError) as error:
        use()
    assert len(str(error.value)) < 400
    assert str(error.value).count("\n") < 3
    return str(error.value)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (
            {"priority": lambda self, arm: 0},
            "takes (self, arm); it must be priority(self, arm, now",
        ),
        ({"learn": lambda self, arm, reward: arm}, "must be learn(self, arm, now, reward, prob"),
        ({"priority": ka.Policy.priority}, "needs a rule priority(self, arm, now, draw)"),
        ({"learn": counts_in_place}, f"line {counts_in_place.__code__.co_firstlineno + 1} assigns"),
        ({"update": weighs}, "Mine.update is never used; did you mean 'learn'?"),
        ({"lern": weighs}, "did you mean 'learn'?"),
        ({"soft_max": True}, "did you mean 'softmax'?"),
        ({"priority": lambda self, arm, now, draw: jitter()}, "jitter in test_mistakes.py"),
        ({"exploration": lambda self, now: random.random()}, "ignores the seed"),
        ({"exploration": lambda self, now: gauss(0, 1)}, "ignores the seed"),
        ({"exploration": lambda self, now: GENERATOR.random()}, "ignores the seed"),
        ({"learn": weighs, "softmax": True}, "only with needs_probability = True"),
        ({"learn": weighs, "needs_probability": True}, "for `softmax` or `proportional`"),
        ({"survey": lambda self, arm, now: arm.value}, "needs `unsurveyed`"),
        ({"untried": (0.0, 0.0)}, "needs fields named value and count"),
        ({"priority": lambda self, arm, now, draw: arm.mean}, "Unknown attribute 'mean'"),
        ({"priority": lambda self, arm, now, draw: (1.0, 2.0)}, "must return a number"),
        ({"priority": lambda self, arm, now, draw: "high"}, "of the wrong kind"),
        ({"learn": lambda self, arm, now, reward, probability: reward}, "the arm's new state"),
    ],
)
def test_in_a_policy(members, words):
    assert words in refusal(lambda: ka.Agent(policy(**members), 2))
    assert words in refusal(lambda: ka.simulate(policy(**members), steps=1, runs=1))


def test_in_a_function_that_a_built_in_policy_is_given():
    for own in (ka.IndexPolicy(lambda q, n, t: jitter()), ka.Greedy(step_size=lambda n: jitter())):
        assert "ignores the seed" in refusal(lambda: ka.simulate(own))  # noqa: B023


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"pay": lambda self, arm, draw: 0.0}, "it must be pay(self, arm, value, draw)"),
        ({"pay": lambda self, arm, value, draw, t: 0.0}, "it must be pay(self, arm, value, draw)"),
        ({"start": ka.Problem.start}, "needs a rule start"),
        ({"step": lambda self, arm, value, draw: 0.0}, "did you mean 'move'?"),
        ({"pay": lambda self, arm, value, draw: jitter()}, "ignores the seed"),
        ({"k": None}, "Mine.k is None"),
        ({"start": lambda self, arm, draw: Misnamed(0.0)}, "whose first field is value"),
        ({"start": lambda self, arm, draw: Stock(0.0, 1.0)}, "must return a number"),
        ({"move": lambda self, arm, value, draw: Stock(0.0, 1.0)}, "must return a number"),
    ],
)
def test_in_a_problem(members, words):
    assert words in refusal(lambda: ka.simulate(ka.Greedy(), problem(**members), 1, 1))


class Innocent(ka.Policy):
    """It has helpers with suspect names, and it passes on a probability that is never used."""

    soft_max: float = 1.0

    def __post_init__(self):
        self.__dict__["noise"] = GENERATOR.random()

    def score(self, arm):
        return arm.value + np.sqrt(2.0) * ka.random.uniform(0)

    def update(self, arm, reward, probability):
        return self.summary(reward, arm.count + 1)

    def describe(self):
        return random.choice(["for people"])

    def priority(self, arm, now, draw):
        return self.score(arm)

    def learn(self, arm, now, reward, probability):
        return self.update(arm, reward, probability)


def test_what_only_looks_like_a_mistake_is_accepted():
    assert ka.policies.base.checked_policy(Innocent()) == Innocent()


class Flagged(NamedTuple):
    value: float
    count: float
    flag: float = 7.0


def test_a_default_in_a_named_tuple_is_filled_in_as_python_would():
    own = policy(
        untried=Flagged(0.0, 0.0, 1.0),
        learn=lambda self, arm, now, reward, probability: Flagged(arm.flag, count=1.0),
    )
    (agent := ka.Agent(own, 1)).update(0, 0.0)
    agent.update(0, 0.0)
    assert agent.values == {0: 7.0}


class Coins(ka.Problem):
    """It does not say that its rewards are 0 and 1."""

    k: int = 3
    prize: float = 1.0
    bias: float = 0.0
    late_bias: float = 0.0

    def start(self, arm, draw):
        return (0.2 + 0.1 * arm) * self.prize

    def pay(self, arm, value, draw, now):
        bias = self.bias * (arm - 1) + self.late_bias * (1 if now.step >= 500 else -1)
        return self.prize if uniform(draw) < value / self.prize + bias else 0.0


def test_a_problem_is_refused_only_if_it_pays_what_the_policy_cannot_take():
    own, built_in = (
        ka.simulate(ka.IMED(), coins, 200, 64, seed=0).summary
        for coins in (Coins(), ka.Bernoulli(means=[0.2, 0.2 + 0.1, 0.4]))
    )
    assert own.equals(built_in)
    message = refusal(lambda: ka.simulate(ka.IMED(), Coins(prize=2), 200, 64))
    assert "in [0, 1], and the problem paid 2 at step 1" in message


def test_check_problem():
    ka.check_problem(Coins())
    ka.check_problem(Coins(prize=1e12))
    ka.check_problem(ka.Bernoulli(means=[1e-6, 1e-4, 0, 1]))
    with pytest.raises(AssertionError, match=r"arm 0, rewards average 0\.1[78].*true values 0\.2"):
        ka.check_problem(Coins(bias=0.02))
    with pytest.raises(AssertionError, match="early in a run"):
        ka.check_problem(Coins(late_bias=0.02))
    with pytest.raises(AssertionError, match="a true value is inf"):
        ka.check_problem(Coins(prize=math.inf))
