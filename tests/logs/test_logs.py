import json
from pathlib import Path

import bandit_logs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import karmed as ka
from karmed.notation import parse_policies

DATA = Path(__file__).parents[3] / "shared" / "data" / "open-bandit"
weak = pytest.mark.filterwarnings("ignore::karmed.WeakLogWarning")


def logged(chances, means, n, seed=0):
    rng = np.random.default_rng(seed)
    arms = rng.choice(len(means), n, p=chances)
    clicks = rng.random(n) < np.take(means, arms)
    return pd.DataFrame({"arm": arms, "click": clicks, "propensity": np.take(chances, arms)})


@pytest.mark.parametrize("step_size", [None, 0.05, ka.Unbiased(0.05)], ids=str)
def test_estimates_are_those_of_action_values(step_size):
    frame = logged([0.5, 0.3, 0.2], [0.2, 0.5, 0.7], 500)
    (q := ka.ActionValues(3, step_size)).update_many(frame.arm, frame.click)
    table = ka.estimate(frame, step_size).set_index("arm")
    assert (table.value.to_dict(), table["count"].to_dict()) == (q.values, q.counts)
    assert table.value.is_monotonic_decreasing
    assert ((table.low < table.value) & (table.value < table.high)).all()


def test_a_half_life_matches_pandas():
    rng = np.random.default_rng(0)
    times = pd.to_datetime(np.sort(rng.integers(1.7e9, 1.71e9, 300)), unit="s")
    frame = pd.DataFrame({"time": times, "arm": "a", "reward": rng.normal(size=300)})
    expected = frame.reward.ewm(halflife="7D", times=times).mean().iloc[-1]
    assert ka.estimate(frame.sample(frac=1, random_state=0), half_life="7d").value[
        0
    ] == pytest.approx(expected)
    with pytest.raises(ka.InputError, match="as in '7d'"):
        ka.estimate(frame, half_life=7)


@given(st.integers(1, 3000), st.floats(0, 1))
def test_for_clicks_the_interval_is_wilsons(n, share):
    clicks = round(n * share)
    row = ka.estimate(pd.DataFrame({"arm": 0, "click": np.arange(n) < clicks})).iloc[0]
    expected = stats.binomtest(clicks, n).proportion_ci(method="wilson")
    assert (row.low, row.high) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("n", [4, 30, 50_000])
def test_for_rewards_with_no_skew_it_is_students(n):
    rewards = 1e9 + 3 * stats.norm.ppf((np.arange(n) + 0.5) / n)
    row = ka.estimate(pd.DataFrame({"arm": 0, "reward": rewards})).iloc[0]
    width = 2 * stats.t.isf(0.025, n - 1) * stats.sem(rewards)
    assert row.high - row.low == pytest.approx(width, rel=0.002)


@pytest.mark.parametrize("kind", bandit_logs.COVERED)
@pytest.mark.parametrize("name", bandit_logs.LOGGERS[:3])
def test_intervals_cover_on_logs_that_bandits_made(kind, name):
    """A quick look; `benchmarks/run.py verdicts` takes a thousand logs."""
    table = bandit_logs.intervals(bandit_logs.logger(name, kind), kind, range(5000, 5040))
    assert table.covers.mean() >= 0.94
    # An interval covers if it is wide enough, so each kind must also be near the textbook's width.
    if kind != "revenue":
        assert table.width["estimate"] < 1.3
        assert table.width["estimate, α = 0.01"] < (1.5 if kind == "normal" else 4.2)
        assert table.width["evaluate, a mix"] < (4.4 if name == "Thompson" else 1.3)
        assert table.width["evaluate, the worst"] < (10 if name == "Thompson" else 1.3)


@pytest.mark.parametrize(("later", "moving"), [(0.3, False), (0.1, True)])
def test_auto_says_whether_arms_move(later, moving):
    frame = pd.concat(
        [logged([0.5, 0.5], [first, 0.2], 4000, seed) for seed, first in enumerate([0.3, later])]
    )
    table = ka.estimate(frame, "auto")
    row = table.set_index("arm").loc[0]
    assert (table.attrs["moving"], row.low < later < row.high < later + 0.15) == (moving, True)


@weak
def test_known_importance_weights():
    log = pd.DataFrame({"arm": list("abc"), "reward": [1, 0, 1], "propensity": 0.25})
    table = ka.evaluate({"a": 0.5, "b": 0.125, "c": 0.375}, log)
    assert table.value[:2].tolist() == pytest.approx([1.166667, 0.875], abs=1e-6)
    assert table.ess[0] == pytest.approx(16 / 6.5)


@weak
@pytest.mark.skipif(not DATA.exists(), reason="the Open Bandit sample is not beside the repository")
@pytest.mark.parametrize(
    ("name", "clicks", "ips", "snips", "ess"),
    [("random_all", 38, 0.0038, 0.0038, 10_000), ("bts_all", 42, 0.00235964, 0.00233371, 340.4)],
)
def test_real_logs(name, clicks, ips, snips, ess):
    log = ka.read_log(DATA / f"{name}.csv")
    arms, table = ka.estimate(log), ka.evaluate(ka.Uniform(), log)
    assert (len(log), len(arms), arms.value @ arms["count"]) == (10_000, 80, pytest.approx(clicks))
    assert table.value[:2].tolist() == pytest.approx([ips, snips], abs=1e-8)
    assert table.ess[0] == pytest.approx(ess, abs=0.05)


def test_a_target_by_row_follows_its_rows_when_they_are_sorted():
    frame = logged([0.5, 0.5], [0.5, 0.5], 4000).assign(time=np.arange(4000)[::-1])
    best = np.arange(4000) % 2
    frame["click"] = frame.arm == best
    table = ka.evaluate(pd.DataFrame({0: 1 - best, 1: best}), frame)
    assert table.value.tolist() == pytest.approx([1, 1, 1], abs=0.05)


def test_the_doubly_robust_estimate_follows_its_equation():
    frame, shares = logged([0.7, 0.3], [0.2, 0.6], 300), np.array([0.25, 0.75])
    rewards = frame.click.astype(float)
    models = pd.concat(
        [rewards.where(frame.arm == arm).expanding().mean() for arm in (0, 1)], axis=1, keys=[0, 1]
    )
    models = models.shift().fillna(rewards.groupby(frame.arm).mean()).to_numpy()
    terms = models @ shares + shares[frame.arm] / frame.propensity * (
        rewards - models[range(300), frame.arm]
    )
    assert ka.evaluate({"0": 0.25, "1": 0.75}, frame).value[2] == pytest.approx(terms.mean())


def test_a_weak_log_gives_a_wide_interval_and_says_why():
    frame = logged([0.999, 0.001], [0.2, 0.6], 5000)
    with pytest.warns(ka.WeakLogWarning, match=r"never tried \['new'\]"):
        table = ka.evaluate({0: 0.5, "new": 0.5}, frame)
    assert (table.low < 0.1).all()
    assert (table.high > 0.6).all()
    with pytest.warns(ka.WeakLogWarning, match="few rows carry most"):
        assert ((table := ka.evaluate(1, frame)).high - table.low > 0.5).all()
    with pytest.warns(ka.WeakLogWarning, match="next to no chance"):
        assert ka.evaluate(1, frame.assign(propensity=1.0)).high.min() > 0.9


@weak
def test_an_arm_that_was_added_late_owes_nothing_to_anothers_first_row():
    late = pd.DataFrame(
        {"arm": ["A", "B"] * 500, "click": np.arange(1000) % 20 > 17, "propensity": 0.5}
    )
    early = pd.DataFrame({"arm": "A", "click": np.arange(1000) % 10 == 0, "propensity": 1.0})
    assert ka.evaluate("B", pd.concat([early, late])).value[2] == pytest.approx(0.1, abs=0.005)
    assert ka.evaluate("C", late).value.isna().all()


def test_a_replay_says_its_horizon_and_why_that_is_short(cli, tmp_path):
    with pytest.warns(ka.WeakLogWarning, match="gives no value.*The log is too short"):
        assert ka.evaluate(ka.UCB(), logged([0.5, 0.5], [0.2, 0.6], 20)).value.isna().all()
    with pytest.warns(ka.WeakLogWarning, match="gives no value.*least propensity is 0.002"):
        assert ka.evaluate(ka.UCB(), logged([0.998, 0.002], [0.2, 0.6], 3000)).value.isna().all()
    with pytest.warns(ka.WeakLogWarning, match=r"Only \d+ of the log's rows"):
        ka.evaluate(1, logged([0.5, 0.5], [0.2, 0.6], 20))
    logged([0.9, 0.1], [0.2, 0.6], 3000).to_csv(tmp_path / "log.csv")
    rows = cli("evaluate", "log.csv", "-p", "UCB()", "--target", "1")[1].splitlines()
    assert ("only" in rows[2], rows[3].endswith(" 3,000 steps")) == (True, True)


def test_no_propensities_is_refused_unless_the_log_was_uniform():
    frame = logged([0.5, 0.5], [0.2, 0.6], 2000)
    with pytest.raises(ka.InputError, match="uniform=True"):
        ka.evaluate(1, bare := frame.drop(columns="propensity"))
    pd.testing.assert_frame_equal(ka.evaluate(1, bare, uniform=True), ka.evaluate(1, frame))


def test_replay_honours_the_propensities():
    """Matching rows without thinning would favour the arm that the log favoured, and give 0.35."""
    means, policy = [0.2, 0.6], ka.EpsilonGreedy(0.5)
    row = ka.evaluate(policy, logged([0.9, 0.1], means, 50_000)).iloc[0]
    assert row.ess == pytest.approx(5000, rel=0.03)
    truth = ka.simulate(policy, ka.Bernoulli(means=means), 5000, 200, 0).summary.reward[0]
    assert row.low < truth < row.high < row.low + 0.05


def test_empirical_resamples_each_arms_rewards():
    log = ka.read_log(pd.DataFrame({"arm": list("abab"), "reward": [1, 10, 3, 10]}))
    curves = ka.simulate(ka.Uniform(), ka.Empirical(log), 1, 100_000, 0).curves
    assert (curves.reward[0], curves.regret[0]) == pytest.approx((6, 4), abs=0.06)
    assert curves.reward_se[0] * 100_000**0.5 == pytest.approx(np.std([1, 3, 10, 10]), rel=0.01)
    with pytest.raises(ka.InputError, match="Empirical pays others"):
        ka.simulate(ka.BetaThompson(), ka.Empirical(log))


def test_the_three_commands(cli, tmp_path):
    frame = logged([0.4, 0.3, 0.3], [0.1, 0.2, 0.5], 3000)
    frame.assign(arm=np.take(["=1+1", "[red]\x1b[0m", "$x$"], frame.arm)).to_csv(
        tmp_path / "log.csv"
    )
    status, out, _ = cli(
        "estimate", "log.csv", "--step-size", "Unbiased(0.01)", "--csv", "a.csv", "--plot", "a.svg"
    )
    assert status == 0
    assert r"[red]\x1b[0m" in out
    assert "'=1+1" in (tmp_path / "a.csv").read_text()
    assert ">$x$</text>" in (tmp_path / "a.svg").read_text()
    _, out, err = cli(
        "evaluate", "log.csv", "-p", "EpsilonGreedy(0.05)", "--target", "$x$", "--json"
    )
    assert [row["estimator"] for row in json.loads(out)] == ["replay", "ips", "snips", "dr"]
    assert "Rejection-sampling replay could use" in err
    out = cli("tune", "log.csv", "--steps", "500", "--runs", "300")[1]
    assert "Uniform()" in out
    assert parse_policies(out.split("policy = ")[1]) != [ka.Uniform()]
