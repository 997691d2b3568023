import numpy as np
import pytest

import karmed as ka
from karmed.random import uniform

AUTO = ka.Auto()


def regret(problem, steps=1000, runs=1000, policy=AUTO, **options):
    return ka.simulate(policy, problem, steps, runs, 0, **options).summary.regret[0]


@pytest.mark.parametrize(
    ("problem", "steps", "bar"),
    [
        (ka.Gaussian(10), 1000, 58),
        (ka.Gaussian(10, spread=0, drift=0.01), 10_000, 750),
        (ka.Switching([ka.Gaussian(10)], 2000), 10_000, 1000),
        (ka.Bernoulli(10), 1000, 23),
        (ka.Bernoulli(means=[0.010, 0.012, 0.015, 0.020]), 50_000, 47),
    ],
    ids=str,
)
def test_regret(problem, steps, bar):
    assert regret(problem, steps, max(2_000_000 // steps, 256)) < bar


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1000), (1, -1000), (1e-3, 1e6)]
)
def test_scale_and_shift_change_nothing(scale, shift):
    moved = regret(ka.Gaussian(10, shift, scale, scale)) / scale
    assert moved == pytest.approx(regret(ka.Gaussian(10)), rel=0.01)


class TinyClicks(ka.Problem):
    k: int
    size: float

    def start(self, arm, draw):
        return self.size * (0.002 if arm == 3 else 0.0)

    def pay(self, arm, value, draw):
        return self.size if uniform(draw) * self.size < value else 0.0


def test_a_long_start_with_no_clicks_does_not_stall_it():
    small, large = (regret(TinyClicks(5, size), 30_000, 64) / size for size in (2.0**-20, 2.0**20))
    assert small == large < 0.4 * 0.002 * 30_000


def test_decisions_between_rewards_are_spread_and_no_arm_is_shut_out():
    agent, rng = ka.Agent(AUTO, 4, seed=0), np.random.default_rng(0)
    spread = []
    for _ in range(10):
        arms = agent.select_many(200)
        spread.append(np.bincount(arms).max() < 190)
        agent.update_many(arms, np.array([1, 1, 0.9, -5])[arms] + rng.normal(size=200))
    assert sum(spread) >= 4  # A batch goes to one arm only once that leads by a standard error.
    assert min(agent.probabilities().values()) > 1e-4
    agent.add_arm(4)
    assert 0.3 < agent.probabilities()[4] < 0.95


def test_it_explains_itself():
    rng, n = np.random.default_rng(0), 20_000
    noise, truth = rng.normal(0, 2, n), rng.normal(0, 0.0632, n).cumsum()
    rows = []
    for rewards in (5 + noise, truth + noise):
        (agent := ka.Agent(AUTO, 1, seed=0)).update_many(np.zeros(n, int), rewards)
        rows.append(agent.explain().iloc[0])
    still, moving = rows
    assert still.low < 5 < still.high < 5.2
    assert moving.low < truth[-1] < moving.high
    assert (still.noise, moving.noise) == pytest.approx((2, 2), rel=0.03)
    assert still.step_size < 0.001
    assert moving.step_size == pytest.approx(0.0632 / 2, rel=0.3)  # Kalman's steady gain.
