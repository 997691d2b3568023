import bandit_logs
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


class Prices(ka.Problem):
    """The first arm pays 10 one time in 10, and the second 200 one time in 100."""

    k: int = 2

    def start(self, arm, draw):
        return 1.0 + arm

    def pay(self, arm, value, draw):
        price = 200.0 if arm else 10.0
        return price if uniform(draw) * price < value else 0.0


def test_an_arm_that_pays_rarely_but_well_is_found():
    assert regret(Prices(), 20_000, 256) < 4000


CYCLE = 0.5 * np.sin(2 * np.pi * np.arange(50) / 50)
CLICKS, AGES = np.array([0.1, 0.08, 0.07, 0.06]), np.exp(-np.arange(50) / 25)


@pytest.mark.parametrize(
    ("kind", "means", "every", "bar"),
    [
        (ka.Bernoulli, np.outer(1 + CYCLE, CLICKS), 200, 95),
        (ka.Gaussian, np.add.outer(CYCLE, [0.3, 0.2, 0.1, 0]), 200, 350),
        (ka.Bernoulli, np.outer(AGES, [0.06, 0.05, 0.045, 0.04]), 1000, 70),
    ],
    ids=["a cycle of clicks", "a cycle", "an ageing story"],
)
def test_arms_that_move_together_are_not_taken_to_move_apart(kind, means, every, bar):
    problem = ka.Switching([kind(means=row) for row in means], every)
    summary = ka.simulate(AUTO, problem, 50_000, 128, 0).summary
    assert summary.regret[0] - 2 * summary.regret_se[0] < bar  # Without a level it is over twice.


def test_values_follow_the_common_level_while_an_arm_is_not_played():
    agent, rng, level = ka.Agent(AUTO, 2), np.random.default_rng(0), np.linspace(0, 6, 12_000)
    arms = np.where(level < 4, np.arange(12_000) % 2, 1)
    agent.update_many(arms, rng.normal(level + 0.5 * arms))
    unplayed = agent.explain().iloc[0]
    assert 5 < agent.values[0] == unplayed.value  # Its last rewards were about 4.
    assert unplayed.low < 6 < unplayed.high


def test_a_step_in_the_level_is_not_taken_for_a_change_in_every_arm():
    levels, offsets = [0, 2, 1, -1, 0, 3], np.array([0.5, 0.3, 0.1, 0])
    problem = ka.Switching([ka.Gaussian(means=level + offsets) for level in levels], 2000)
    assert regret(problem, 12_000, 128) < 450  # With no alarm over all arms it is over 600.


def test_a_few_misses_do_not_sink_an_arm_that_nearly_always_pays():
    agent = ka.Agent(AUTO, 1)
    agent.update_many(np.zeros(20_005, int), np.append(np.arange(20_000) % 50 != 25, [0] * 5))
    assert agent.values[0] > 0.9


def test_an_arm_that_missed_once_is_tried_again_in_a_long_run():
    (agent := ka.Agent(AUTO, 2)).update(0, 0)
    agent.update_many(np.ones(40_000, int), np.arange(40_000) % 10 != 5)
    assert agent.probabilities()[0] > 0.5


def test_the_skew_does_not_depend_on_when_a_rare_reward_came():
    for row in (0, 1, 50, 399):
        (agent := ka.Agent(AUTO, 2)).update_many(np.arange(400) % 2, np.arange(400) == row)
        unpaid = agent.explain().iloc[1 - row % 2]
        assert 0.5 < unpaid.high / (3.84 / 203.84) < 2  # Wilson's bound for no click in 200.


@pytest.mark.parametrize(
    ("kind", "means", "trend"),
    [
        ("clicks", [0.05, 0.04, 0.02], "still"),
        ("revenue", [0.2, 0.15, 0.12], "still"),
        ("clicks", [0.12, 0.1, 0.05], "daily"),
        ("normal", [3.0, 2.9, 2.8, 2.7], "daily"),
    ],
)
def test_its_intervals_cover(kind, means, trend):
    assert bandit_logs.explained(kind, means, 10_000, range(60), trend) >= 0.92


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


@pytest.mark.parametrize("seed", range(5))
def test_decisions_between_rewards_are_spread_and_no_arm_is_shut_out(seed):
    agent, rng = ka.Agent(AUTO, 4, seed=seed), np.random.default_rng(seed)
    spread = []
    for _ in range(10):
        arms = agent.select_many(200)
        assert len(set(arms)) > 1
        spread.append(np.bincount(arms).max() < 190)
        agent.update_many(arms, np.array([1, 1, 0.9, -5])[arms] + rng.normal(size=200))
    assert sum(spread) >= 4
    assert min(agent.probabilities().values()) > 1e-4
    agent.add_arm(4)
    assert 0.3 < agent.probabilities()[4] < 0.95


def test_it_spreads_more_after_a_batch_and_a_saved_agent_remembers_that(tmp_path):
    arms, rewards = np.arange(200) % 2, np.random.default_rng(0).normal(size=200)
    rewards += 0.25 * arms - np.array([rewards[::2].mean(), rewards[1::2].mean()])[arms]
    single, batched = ka.Agent(AUTO, 2, seed=0), ka.Agent(AUTO, 2, seed=0)
    batched.select_many(200)
    for agent in (single, batched):
        agent.update_many(arms, rewards)
    chances = batched.probabilities()
    assert single.probabilities()[0] < 0.01 < 0.03 < chances[0]
    batched.select_many(7)
    batched.save(path := tmp_path / "agent.json")
    loaded = ka.Agent.load(path)
    assert loaded.probabilities() == batched.probabilities() == chances
    for agent in (loaded, batched):
        agent.update(0, 0.0)
    assert loaded.probabilities() == batched.probabilities()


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
