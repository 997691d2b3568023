import io
import json
import re

import bandit_logs
import numpy as np
import pandas as pd
import pytest
from bandit_logs import played
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import karmed as ka


def totals(*rows, columns=("arm", "views", "clicks")):
    return pd.DataFrame(rows, columns=columns)


def by_day(*rows):
    frame = totals(*rows, columns=("date", "arm", "views", "clicks"))
    return frame.assign(date=pd.Timestamp("2027-03-01") + pd.to_timedelta(frame.date, unit="D"))


def as_rows(frame):
    """The rows of a table of totals, shuffled within each day."""
    rows = frame.loc[frame.index.repeat(frame.views)]
    rows = rows.assign(click=rows.groupby(level=0).cumcount() < rows.clicks)
    return (
        rows[["date", "arm", "click"]]
        .sample(frac=1, random_state=0)
        .sort_values("date", kind="stable")
    )


SIMPSON = by_day((0, "A", 900, 180), (0, "B", 100, 25), (1, "A", 100, 4), (1, "B", 900, 72))


@pytest.mark.parametrize(
    "log",
    [SIMPSON, as_rows(SIMPSON), as_rows(SIMPSON).sort_values(["date", "arm"])],
    ids=["totals", "rows", "sorted"],
)
def test_simpsons_paradox(log):
    verdict = ka.compare(log, control="A")
    assert verdict.leader == "B"
    assert verdict.table.difference.tolist() == pytest.approx([0.045, 0], abs=0.006)
    assert verdict.table.value.tolist() == pytest.approx([0.165, 0.12], abs=0.005)
    assert "plain means mislead" in verdict.notes[0]
    assert ka.estimate(log).value.tolist() == pytest.approx([0.165, 0.12], abs=0.005)


def test_arms_are_compared_only_while_both_ran():
    verdict = ka.compare(by_day((0, "A", 2000, 200), (1, "A", 800, 20), (1, "B", 800, 20)))
    assert (verdict.winner, verdict.table.difference[1]) == (None, pytest.approx(0))
    verdict = ka.compare(by_day((0, "A", 2000, 200), (1, "B", 2000, 20)))
    assert (verdict.winner, verdict.table.high[1], verdict.more_rows) == (None, np.inf, None)
    assert any("not run at the same time" in note for note in verdict.notes)


@given(st.integers(50, 5000), st.floats(0.2, 0.5), st.floats(0.2, 0.5))
def test_on_an_even_split_a_winner_is_what_the_chi_squared_test_finds(n, first, second):
    clicks = round(n * first), round(n * second)
    verdict = ka.compare(totals(("a", n, clicks[0]), ("b", n, clicks[1])), "a")
    score = stats.chi2_contingency([clicks, np.subtract(n, clicks)], correction=False).statistic
    assert (verdict.winner is not None) == (score * (1 - 0.5 / n) > stats.chi2.isf(0.05, 1))
    row = verdict.table.set_index("arm").loc["b"]
    assert (row.value, row.lift) == pytest.approx((clicks[1] / n, clicks[1] / clicks[0] - 1))
    assert (row.low > 0, row.high < 0) == (row.lift_low > 0, row.lift_high < 0)


def test_a_large_difference_has_the_textbooks_interval_and_chances():
    frame = played(ka.Uniform(), "normal", [0, 3, 3.02], 6000, 0)
    pair = frame[frame.arm < 2]
    row = ka.compare(pair, control=0).table.iloc[0]
    samples = [frame.reward[frame.arm == arm] for arm in range(3)]
    expected = stats.ttest_ind(samples[1], samples[0]).confidence_interval()
    assert (row.low, row.high) == pytest.approx(expected, abs=0.001)
    chance = stats.norm.cdf(stats.ttest_ind(samples[2], samples[1]).statistic)
    assert ka.compare(frame).chances == pytest.approx({0: 0, 1: 1 - chance, 2: chance}, abs=0.015)


@pytest.mark.parametrize("name", bandit_logs.LOGGERS)
@pytest.mark.parametrize("kind", bandit_logs.KINDS)
def test_equal_arms_seldom_get_a_winner(kind, name):
    """A quick look; `benchmarks/run.py verdicts` takes more logs, of more kinds."""
    trends = ("rising", "daily")
    shares = [
        bandit_logs.false_winners(kind, x, name, 2, 12_000, range(9000, 9030)) for x in trends
    ]
    assert np.max(np.mean(shares, axis=0)) <= stats.binom.isf(0.005, 60, 0.05) / 60


def test_a_better_arm_is_found_under_a_trend_and_all_bounds_hold():
    means, winners, hold = np.array([0.03, 0.05, 0.02, 0.035]), [], []
    for seed in range(60):
        verdict = ka.compare(played(ka.TopTwo(), "clicks", means, 20_000, seed, "rising"), 0)
        table, gaps = verdict.table, means[verdict.table.arm] - means[0]
        winners.append(verdict.winner)
        hold.append(((table.low <= gaps) & (gaps <= table.high)).all())
    assert set(winners) <= {1, None}
    assert winners.count(1) > 50
    assert np.mean(hold) > 0.9


def test_an_arm_that_has_not_yet_made_its_rare_sale_has_not_lost():
    frame = pd.DataFrame({"arm": ["cheap", "dear"] * 300, "revenue": np.arange(600) % 20 == 0})
    verdict = ka.compare(frame)
    assert (verdict.winner, "'dear' has never paid" in verdict.notes[0]) == (None, True)
    assert ka.compare(frame.rename(columns={"revenue": "click"})).winner == "cheap"
    assert ka.compare(pd.concat([frame] * 3)).winner == "cheap"


def test_people_are_counted_and_not_their_rows():
    people = np.repeat(np.arange(40), 50)
    frame = pd.DataFrame(
        {"user_id": people, "arm": people // 20, "click": people % 20 < 8 + 3 * (people // 20)}
    )
    assert ka.compare(ka.read_log(frame, unit="")).winner == 1
    assert ka.compare(frame).winner is None
    frame.loc[:1, "arm"], frame.loc[50, "arm"] = 1, 1
    assert re.search("40 units.* 2 of them saw several arms", ka.compare(frame).notes[0])


def test_counts_that_do_not_fit_the_propensities():
    frame = played(ka.Uniform(), "clicks", [0.1, 0.1], 2000, 0).assign(propensity=0.5)
    assert len(ka.compare(frame).notes) == 1
    lossy = frame[(frame.arm == 0) | (frame.index % 3 > 0)]
    assert "counts do not fit the propensities" in ka.compare(lossy).notes[0]
    for seed in range(10):
        adaptive = bandit_logs.with_propensities(ka.BetaThompson(), "clicks", seed)
        assert "do not fit" not in " ".join(ka.compare(adaptive).notes)


def test_the_headlines():
    table = totals(("old", 5000, 150), ("new", 5000, 210), ("odd", 5000, 100))
    assert ka.compare(table).headline.startswith(
        "'new' wins. It is ahead of the next best, 'old', by 0.012 ("
    )
    assert ka.compare(table, "old", minimise=True).headline.startswith(
        "'odd' wins. It is below 'old' by 0.010 ("
    )
    verdict = ka.compare(totals(("old", 5000, 150), ("new", 5000, 170), ("odd", 5000, 80)), "old")
    assert re.fullmatch(
        r"No winner yet\. 'new' leads\. No arm can be better than 'old' by more than 0\.01\d "
        r"\(\d\d%\)\. 'odd' has lost to 'old'\. If the gap is real, about 76,000 more trials "
        r"would show it\.",
        verdict.headline,
    )
    assert "one look" in verdict.notes[-1]
    with pytest.raises(ka.InputError, match="the control is 'older'"):
        ka.compare(table, "older")


def test_watching_takes_more_evidence():
    table = totals(("old", 5000, 150), ("new", 5000, 195))
    assert (ka.compare(table).winner, ka.compare(table, watching=True).winner) == ("new", None)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from([0, 0, 1, 1, 2.5, -1e9, 1e100])),
        min_size=1,
        max_size=300,
    ),
    st.booleans(),
    st.booleans(),
)
def test_any_log_gets_a_sound_verdict(rows, watching, minimise):
    frame = pd.DataFrame(rows, columns=["arm", "reward"])
    verdict, estimates = ka.compare(frame, watching=watching, minimise=minimise), ka.estimate(frame)
    table = verdict.table.dropna(subset="difference")
    assert ((table.low <= table.difference) & (table.difference <= table.high)).all()
    assert ((estimates.low <= estimates.value) & (estimates.value <= estimates.high)).all()
    assert "nan" not in repr(verdict)


def test_an_experiment_is_watched_and_status_agrees(cli, seeded):
    with ka.Experiment.create(
        "e", ["a", "b", "c"], ka.Uniform(), default_reward=None, store="e.db"
    ) as experiment:
        waiting = "No winner yet. 'a', 'b' and 'c' have had no reward settled."
        assert waiting in cli("experiment", "status", "e", "--store", "e.db")[1]
        assert repr(ka.compare(experiment, "b")).startswith(waiting)
        decisions = experiment.decide_many(400, among=["a", "b"])
        experiment.reward_many(
            {x.id: n % 10 < (2 if x.arm == "a" else 7) for n, x in enumerate(decisions)}
        )
        assert "'c' has had no reward settled" in ka.compare(experiment).headline
        experiment.remove_arm("c")
        verdict = ka.compare(experiment)
    assert (verdict.winner, verdict.watching) == ("b", True)
    assert verdict.headline in cli("experiment", "status", "e", "--store", "e.db")[1]


def test_the_command(cli, tmp_path):
    frame = played(ka.Uniform(), "normal", [5, 5.5], 2000, 0)
    frame.assign(arm=np.take(["<b>$x$", "\x1b[0m"], frame.arm)).to_csv(tmp_path / "log.csv")
    status, out, err = cli("compare", "log.csv", "--minimise", "--plot", "a.svg", "--csv", "a.csv")
    assert (status, out.split(" It is below")[0]) == (0, "'<b>$x$' wins.")
    assert "\x1b" not in out + err
    assert "$x$" in (tmp_path / "a.svg").read_text()
    assert "<b>$" not in ka.compare(tmp_path / "log.csv")._repr_html_()
    rows = json.loads(cli("compare", "log.csv", "--json", "--control", "<b>$x$")[1])
    assert [(row["winner"], row["chance"]) for row in rows] == [(True, 1), (False, 0)]
    assert pd.read_csv(io.StringIO((tmp_path / "a.csv").read_text())).winner[0]


def test_the_log_commands_load_neither_pandas_nor_scipy(tmp_path, python):
    frame = played(ka.Uniform(), "clicks", [0.1, 0.2], 500, 0).assign(time="2027-01-05 10:00")
    frame.to_csv(tmp_path / "log.csv")
    for command in (["compare"], ["estimate"], ["evaluate", "--uniform", "--target", "1"]):
        for _ in range(2):  # The first may compile, and Numba loads SciPy.
            done = python("-X", "importtime", "-m", "karmed", *command, "log.csv")
        assert not re.search(r"\| +(pandas|scipy|numba)$", done.stderr, re.MULTILINE)


def test_a_cycle_as_short_as_a_block_gives_no_false_winner():
    """`Auto` changes arms as the level swings, so one is shown at the peaks and one in the dips."""
    shares = bandit_logs.false_winners("normal", "short days", "Auto", 2, 5000, range(60))
    assert shares.max() <= 0.1


def test_lift_on_clicks_is_never_below_minus_one():
    frame = pd.DataFrame({"arm": ["a"] * 300 + ["b"] * 4, "click": [1, 0, 0, 0] * 76})
    assert ka.compare(frame, "a", watching=True).table.lift_low.min() == -1


@pytest.mark.parametrize(("turn", "calm"), [(40, 0), (300, 0), (40, 200_000)])
def test_a_quick_cycle_gives_no_false_winner_in_a_long_log(turn, calm):
    """It may begin late, and be too slow to show within a hundred rows."""
    rng, rows = np.random.default_rng(0), np.arange(10**6)
    wave = np.sin(np.pi * rows / turn) * (rows >= calm)
    arms = (rng.random(len(rows)) < 0.5 + 0.4 * wave).astype(int)
    frame = pd.DataFrame({"arm": arms, "reward": rng.normal(0.15 * wave)})
    assert ka.compare(frame).winner is None
    assert (table := ka.estimate(frame)).value[0] - table.value[1] < 0.02
    assert ka.compare(frame.assign(reward=frame.reward - 0.3 * arms)).winner == 0
