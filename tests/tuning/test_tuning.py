import numpy as np
import pandas as pd
import pytest
from bandit_logs import logger, played

import karmed as ka
from karmed.tuning.plausible import Worlds


@pytest.mark.parametrize("name", ["Uniform", "Thompson"])
@pytest.mark.parametrize(("kind", "mean"), [("clicks", 0.01), ("normal", 0), ("revenue", 0.05)])
def test_equal_arms_are_seldom_taken_to_differ(kind, mean, name):
    logs = (played(logger(name, kind), kind, [mean] * 10, 5000, seed) for seed in range(700, 750))
    assert np.mean([Worlds(log).spreads[0] > 0 for log in logs]) <= 0.1


def test_noise_is_not_taken_for_gain():
    log = ka.read_log(played(ka.Uniform(), "clicks", [0.01] * 10, 5000, 0))
    table = ka.tune(ka.Empirical(log), 5000, runs=128)
    assert table.gain_low[0] <= 0 < table.gain_high[0]
    assert "nothing to gain" in table.attrs["notes"][1]


def test_the_interval_holds_a_true_gain():
    means = [0.02, 0.03, 0.06]
    best = ka.tune(played(ka.Uniform(), "clicks", means, 9000, 0), runs=128).iloc[0]
    policies = [ka.notation.parse_policies(best.policy)[0], ka.Uniform()]
    truth = ka.simulate(policies, ka.Bernoulli(means=means), 9000, 128, 0).summary.gap[1] / 9000
    assert 0 < best.gain_low < truth < best.gain_high < 2 * truth


def test_where_arms_move_the_pick_forgets():
    halves = [played(ka.Uniform(), "clicks", x, 3000, 0) for x in ([0.3, 0.1], [0.1, 0.25])]
    table = ka.tune(pd.concat(halves), runs=64)
    assert table.policy[:-1].str.contains("Auto|discount|step_size").all()
    assert table.gain_low[0] > 0.03
