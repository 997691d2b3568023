"""`estimate` on logs whose traffic and rates both moved."""

import numpy as np
import pandas as pd
import pytest
from bandit_logs import logger, played, with_visits

import karmed as ka
from karmed.inference import levels
from karmed.inference.blocks import Blocks


@pytest.mark.parametrize("options", [{}, {"half_life": 20_000}, {"step_size": "auto"}], ids=str)
@pytest.mark.parametrize("name", ["Thompson", "EpsilonGreedy"])
def test_a_shared_trend_does_not_set_equal_arms_apart(name, options):
    apart = 0
    for seed in range(40):
        frame = played(logger(name, "clicks"), "clicks", [0.1, 0.1], 40_000, seed, "rising")
        table = ka.estimate(frame.assign(time=np.arange(len(frame))), **options)
        apart += table.low[0] > table.high[1]
        assert table.set_index("arm")["mean"].to_dict() == pytest.approx(
            frame.groupby("arm").click.mean().to_dict()
        )
    assert apart <= 3


def test_a_quick_cycle_is_allowed_for():
    frame = played(ka.Auto(), "normal", [1, 1.02], 300_000, 0, "many days")
    table = ka.estimate(frame).set_index("arm")
    assert table.value[1] - table.value[0] == pytest.approx(0.02, abs=0.015)


def test_where_only_one_of_the_two_moved_the_value_is_the_mean():
    for policy, trend in [(ka.Uniform(), "rising"), (ka.BetaThompson(), "still")]:
        table = ka.estimate(played(policy, "clicks", [0.1, 0.12], 20_000, 0, trend))
        assert (table.value.tolist(), table.attrs["notes"]) == (table["mean"].tolist(), [])


def test_a_step_size_stays_the_update_rule_and_warns():
    frame = played(ka.BetaThompson(), "clicks", [0.1, 0.12], 20_000, 0, "rising")
    (q := ka.ActionValues(2, 0.01)).update_many(frame.arm, frame.click)
    table = ka.estimate(frame, 0.01)
    assert table.set_index("arm").value.to_dict() == q.values
    assert "use compare" in table.attrs["notes"][0]


@pytest.mark.parametrize(("parts", "k"), [(12, 3), (3, 6)])
def test_levelled_values_and_their_variances_are_those_of_least_squares(parts, k):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (parts, k)) ** 3
    means = rng.normal(size=(parts, k))
    fields = [counts, counts * means, counts * (means**2 + 1), 0 * means, counts]
    blocks = Blocks(np.stack(fields, -1).astype(float), 0.0)
    values, worth = levels.levelled(blocks, blocks.sums.count, counts.sum(axis=1))
    design = np.hstack([np.tile(np.eye(k), (parts, 1)), np.repeat(np.eye(parts), k, axis=0)])
    roots, usual = np.sqrt(counts.ravel()), np.tile(counts.sum(axis=1) / counts.sum(), (k, 1))
    weights = np.hstack([np.eye(k), usual]) @ np.linalg.pinv(design * roots[:, None]) * roots
    noises = levels.variances(blocks)
    assert values == pytest.approx(weights @ means.ravel())
    assert noises / worth == pytest.approx(weights**2 @ (noises / counts).ravel())


def test_an_arm_that_never_ran_beside_the_others_may_be_anything():
    first = played(ka.Uniform(), "clicks", [0.3], 3000, 0).assign(arm="old")
    later = played(ka.Uniform(), "clicks", [0.2, 0.2], 9000, 0, "rising")
    row = ka.estimate(pd.concat([first, later])).set_index("arm").loc["old"]
    assert (row.low, row.value, row.high) == pytest.approx((0, first.click.mean(), 1))


def test_intervals_count_people():
    tables = pd.concat(ka.estimate(with_visits(seed)) for seed in range(150))
    assert 0.92 < ((tables.low < 0.2) & (tables.high > 0.2)).mean() < 0.985
    rows = ka.estimate(ka.read_log(with_visits(0), unit=""))
    assert (tables.high - tables.low).min() > 1.5 * (rows.high - rows.low).max()


def test_minimise_puts_the_lowest_first():
    frame = pd.DataFrame({"arm": list("abab"), "reward": [5, 2, 6, 3]})
    assert ka.estimate(frame, minimise=True).arm.tolist() == ["b", "a"]


def test_a_column_of_one_unit_names_no_people():
    frame = played(ka.Uniform(), "normal", [0, 1], 200, 0)
    pd.testing.assert_frame_equal(ka.estimate(frame.assign(unit="ms")), ka.estimate(frame))
