"""Problems that see the step, or keep state."""

import math
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

import karmed as ka
from karmed.random import normal


class Table(ka.Problem):
    rows: np.ndarray

    @property
    def k(self):
        return self.rows.shape[1]

    def start(self, arm, draw, now):
        return self.rows[now.step, arm]

    def move(self, arm, value, draw, now):
        return self.rows[now.step, arm]

    def pay(self, arm, value, draw):
        return value


def test_a_table_is_played_to_its_last_row_and_no_further():
    rows = np.asfortranarray(np.random.default_rng(0).random((40, 3)))
    result = ka.simulate(ka.EpsilonGreedy(), Table(rows), 40, 1, seed=0)
    trace = result.trace()
    assert np.array_equal(trace.true_values, rows)
    assert np.array_equal(trace.steps.reward, rows[range(40), trace.steps.arm])
    regret = rows.sum(axis=0).max() - trace.steps.reward.sum()
    assert result.fixed_regret().fixed_regret.iloc[-1] == pytest.approx(regret)
    assert result.caption.startswith("Table(rows=<array of 40×3>)")
    with pytest.raises(IndexError):
        ka.simulate(ka.EpsilonGreedy(), Table(rows), 41, 1)


class Stamina(NamedTuple):
    value: float
    rested: float
    mood: float = 0.0


class Tiring(ka.Problem):
    k: int = 3

    def start(self, arm, draw):
        return Stamina(1.0 + arm, 1.0 + arm)

    def pay(self, arm, state, draw, now):
        return state.value + state.mood + math.cos(now.step)

    def move(self, arm, state, draw, now):
        value = state.value / 2 if arm == now.pulled else state.rested
        return Stamina(value, state.rested, normal(now.draw))


def expected_values(arms):
    values = [np.array([1.0, 2.0, 3.0])]
    for arm in arms[:-1]:
        values.append(np.where(np.arange(3) == arm, values[-1] / 2, values[0]))
    return np.array(values)


def test_an_arm_tires_and_all_arms_share_a_mood():
    result = ka.simulate([ka.Greedy(), ka.EpsilonGreedy(1)], Tiring(), 300, 64, seed=0)
    moods = []
    for label, run in (("Greedy()", 5), (ka.EpsilonGreedy(1), 5), ("Greedy()", 6)):
        trace = result.trace(label, run)
        values = expected_values(trace.steps.arm)
        assert np.array_equal(trace.true_values, values)
        moods.append(trace.steps.reward - values[range(300), trace.steps.arm] - np.cos(range(300)))
    assert np.allclose(moods[0], moods[1])
    assert moods[0].std() == pytest.approx(1, abs=0.17)
    assert abs(np.corrcoef(moods[0], moods[2])[0, 1]) < 0.23


def test_the_same_as_an_environment():
    env, arms = gymnasium.make("karmed.gym:karmed/Bandit-v0", problem=Tiring()), [2, 2, 1, 2, 0]
    env.reset(seed=0)
    values = expected_values(arms)
    regrets = [env.step(arm)[4]["regret"] for arm in arms]
    assert regrets == (values.max(axis=1) - values[range(5), arms]).tolist()


def test_segments_must_keep_like_state():
    with pytest.raises(ka.InputError, match="same kind of state"):
        ka.simulate(ka.Greedy(), ka.Switching([Tiring(), ka.Gaussian(3)]))
