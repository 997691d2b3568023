import json

import numpy as np
import pandas as pd
import pytest
from bandit_logs import fixed_length

import karmed as ka


def test_a_run_stops_where_compare_first_names_a_winner():
    result = ka.simulate(ka.Uniform(), ka.Bernoulli(means=[0.2, 0.3, 0.1]), 4000, 64, seed=1)
    stop = result.stops(by_run=True).iloc[0]
    frame = result.trace().steps[["arm", "reward"]]
    winners = [
        ka.compare(frame[:n], watching=True).winner for n in range(100, int(stop.step) + 1, 100)
    ]
    assert (set(winners[:-1]), winners[-1], stop.winner, stop.is_right) == ({None}, 1, 1, True)


def test_top_two_stops_sooner_than_an_even_split_or_a_fixed_test():
    problem, length = ka.Bernoulli(means=[0.04, 0.03, 0.025, 0.02]), fixed_length(0.04, 0.03, 4)
    table = ka.simulate([ka.Uniform(), ka.TopTwo()], problem, 40_000, 64, seed=7).stops()
    assert (table.median_stop / length < [1.1, 0.8]).all()
    assert table.median_stop[1] < table.median_stop[0]
    assert table.wrong.max() == 0


def test_the_command_with_few_runs_and_a_delay(cli):
    out = cli("simulate", "-p", "TopTwo", "--runs", 3, "--delay", 50, "--stops", "--json")[1]
    row = json.loads(out)[0]
    assert row["right"] + row["wrong"] + row["undecided"] == pytest.approx(1)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (2.0**-40, 0), (2.0**30, -(2.0**33))])
def test_top_twos_probabilities_follow_its_equation_at_any_scale(scale, shift):
    rng = np.random.default_rng(0)
    arms = np.arange(4000) % 4
    frame = pd.DataFrame({"arm": arms, "reward": rng.normal(np.take([0, 0.03, 0.06, 0.12], arms))})
    (agent := ka.Agent(ka.TopTwo(), 4)).update_many(arms, frame.reward * scale + shift)
    groups = frame.groupby("arm").reward
    weights = np.exp(-((groups.mean() - groups.mean().max()) ** 2) / (groups.var().mean() / 250))
    weights[weights.idxmax()] = np.sqrt((weights**2).sum() - 1)
    expected = 0.005 + 0.98 * weights / weights.sum()
    assert agent.probabilities() == pytest.approx(expected.to_dict(), abs=0.005)


def test_top_two_forgets_a_leader_that_is_removed():
    agent, rng = ka.Agent(ka.TopTwo(), 3, seed=0), np.random.default_rng(0)
    for step in range(2000):
        if step == 500:
            agent.remove_arm(2)
        agent.update(arm := agent.select(), rng.normal([0, 1, 9][arm]))
    assert agent.probabilities() == pytest.approx({0: 0.5, 1: 0.5})


def test_gaps_between_like_policies_seldom_seem_real():
    """Each picks any arm alike, but by draws of its own."""
    policies = [ka.EpsilonGreedy(n / 10 + 0.05, step_size=1e-300, initial=1.0) for n in range(10)]
    studies = (ka.simulate(policies, ka.Gaussian(), 200, 200, seed) for seed in range(100))
    assert sum((study.summary.gap_low > 0).any() for study in studies) <= 5
