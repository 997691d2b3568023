"""Policies that see other arms or keep a history, against versions written from their papers."""

import copy
import pickle

import numpy as np
import pytest
from scipy import optimize, special

import karmed as ka
from karmed.notation import parse_policies, spelling

MEANS = np.array([0.05, 0.5, 0.55, 0.7, 0.98])


def imed(history, arms):
    rewards = [[reward for arm, reward, _ in history if arm == one] for one in arms]
    counts = np.array(list(map(len, rewards)))
    if not counts.all():
        return evenly(counts == 0)
    means = np.array(list(map(np.mean, rewards)))
    kl = special.rel_entr(means, means.max()) + special.rel_entr(1 - means, 1 - means.max())
    # Unlike arms can tie too, as kl(0, 10/11) does with ln 11. Rounding then decides.
    chances = highest(-counts * kl - np.log(counts))
    return None if np.ptp(counts[chances > 0]) else chances


def tsallis(history, arms):
    losses = np.array([sum((1 - r) / p for arm, r, p in history if arm == one) for one in arms])
    eta = 2 / np.sqrt(len(history) + 1)
    x = optimize.brentq(
        lambda x: (4 / (eta * (losses - x)) ** 2).sum() - 1, -1e4, losses.min() - 0.5
    )
    return 4 / (eta * (losses - x)) ** 2


def sliding_ucb(history, arms):
    rewards = [[reward for arm, reward, _ in history[-20:] if arm == one] for one in arms]
    log_t = np.log(min(len(history) + 1, 20))
    return highest([np.mean(x) + 0.5 * np.sqrt(log_t / len(x)) if x else np.inf for x in rewards])


def highest(scores):
    return evenly(np.isclose(scores, np.max(scores), rtol=0, atol=1e-11))


def evenly(chosen):
    return chosen / chosen.sum()


@pytest.mark.parametrize(
    ("policy", "reference"),
    [(ka.IMED(), imed), (ka.TsallisINF(), tsallis), (ka.UCB(0.5, window=20), sliding_ucb)],
    ids=["IMED", "TsallisINF", "UCB"],
)
@pytest.mark.parametrize("is_binary", [True, False])
def test_every_choice_follows_the_paper(policy, reference, is_binary):
    rng, agent, history = np.random.default_rng(3), ka.Agent(policy, 5, seed=0), []
    checked = 0
    for step in range(400):
        if step == 250:
            agent.remove_arm(1)
        among = agent.arms[:-1] if step % 7 == 3 else agent.arms
        chances = agent.probabilities(among)
        if (expected := reference(history, among)) is not None:
            assert [chances[x] for x in among] == pytest.approx(expected, abs=2e-6)
            checked += 1
        arm = agent.select(among)
        reward = float(rng.random() < MEANS[arm]) if is_binary else rng.beta(MEANS[arm] * 4, 2)
        agent.update(arm, reward, chances[arm])
        history.append((arm, reward, chances[arm]))
    assert checked > 390


def test_tsallis_finds_its_root_among_many_arms():
    agent = ka.Agent(ka.TsallisINF(), 5)
    for arm in range(5, 3000):
        agent.add_arm(arm)
    history = [(arm, 0.0, 1 / (2000 + arm)) for arm in range(1, 3000)]
    agent.update_many(*zip(*history, strict=True))
    expected = tsallis(history, range(3000))
    assert list(agent.probabilities().values()) == pytest.approx(expected, rel=1e-5)


def test_a_window_is_spelt_copied_and_kept_to_its_size(tmp_path):
    policy = ka.UCB(0.5, window=20)
    twins = *parse_policies(spelling(policy)), copy.copy(policy), pickle.loads(pickle.dumps(policy))
    assert (repr(policy), twins) == ("UCB(c=0.5, window=20)", (policy,) * 3)
    assert isinstance(policy, ka.UCB)
    (agent := ka.Agent(policy, 5)).update_many([0, 1] * 15, [1.0, 0.0] * 15)
    agent.save(path := tmp_path / "agent.json")
    assert ka.Agent.load(path, ka.UCB(1, window=20)).counts == {0: 10, 1: 10, 2: 0, 3: 0, 4: 0}
    for size in (19, 21):
        with pytest.raises(ka.InputError, match="cannot use the stored state"):
            ka.Agent.load(path, ka.UCB(window=size))
    for options in ({"window": 0}, {"window": 5, "discount": 0.9}):
        with pytest.raises(ka.InputError, match="window"):
            ka.UCB(**options)


class Favours(ka.Policy):
    """Weights by place, over the sum of the values on offer."""

    weights: tuple = (1.0, 2.0, 0.0, 5.0)

    proportional = True
    unsurveyed = 0.0

    def survey(self, arm, now):
        return now.survey + arm.value

    def conclude(self, now):
        return now.survey, now.survey > 100

    def priority(self, arm, now, draw):
        return self.weights[now.place] + now.survey


def test_a_users_rule_sees_its_place_and_a_survey():
    agent = ka.Agent(Favours(), 4)
    assert agent.probabilities() == pytest.approx({0: 1 / 8, 1: 2 / 8, 2: 0, 3: 5 / 8})
    agent.update_many([0, 3], [1, 10])
    assert agent.probabilities([0, 2]) == pytest.approx({0: 2 / 3, 1: 0, 2: 1 / 3, 3: 0})
    agent.update(1, -20)
    with pytest.raises(ka.InputError, match="negative weight"):
        agent.select()
    agent.update(2, 200)
    with pytest.raises(ka.InputError, match="another pass"):
        agent.select()
