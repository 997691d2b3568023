import math
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import karmed as ka
from karmed.simulation import study
from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.sums import Sums

TESTBED = ka.Gaussian(k=10)
EPSILON_GREEDY = ka.EpsilonGreedy(0.1)


def first_row(*arguments, **options):
    return ka.simulate(*arguments, seed=0, **options).summary.iloc[0]


@pytest.mark.parametrize(
    ("policy", "problem", "steps", "regret", "error"),
    [
        (ka.Greedy(), TESTBED, 1000, 514.2, 2.4),
        (EPSILON_GREEDY, TESTBED, 1000, 234.4, 0.5),
        (ka.UCB(2), TESTBED, 1000, 148.2, 0.2),
        (ka.Gradient(0.1), TESTBED, 1000, 186.5, 0.4),
        (
            ka.EpsilonGreedy(0.1, step_size=0.1),
            ka.Gaussian(spread=0, drift=0.01),
            10**4,
            1529.5,
            2.3,
        ),
    ],
    ids=str,
)
def test_regret_matches_an_independent_implementation(policy, problem, steps, regret, error):
    row = first_row(policy, problem, steps, 40_000_000 // steps)
    assert abs(row.regret - regret) < 4 * math.hypot(error, row.regret_se)
    assert row.regret_se < 0.01 * regret


def test_what_the_book_says_of_the_testbed():
    policies = {"greedy": ka.Greedy(), "epsilon": EPSILON_GREEDY, "ucb": ka.UCB(2)}
    curves = ka.simulate(policies, TESTBED, 1000, 10_000, 0).curves.set_index(["policy", "step"])
    assert curves.reward["greedy", 1000] == pytest.approx(1.03, abs=0.05)
    assert curves.optimal["greedy", 1000] == pytest.approx(0.35, abs=0.03)
    assert 0.75 < curves.optimal["epsilon"].max() < 0.91
    assert curves.reward["ucb"].loc[:30].idxmax() == 11


def test_every_run_has_its_own_problem():
    """Once each arm of a noiseless problem is known, greedy earns the best true value."""
    runs, policy = 40_000, ka.Greedy(initial=100)
    last = ka.simulate(policy, ka.Gaussian(noise=0), 11, runs, 0).curves.iloc[-1]
    assert last.reward == pytest.approx(1.5388, abs=4 * last.reward_se)
    assert last.reward_se * runs**0.5 == pytest.approx(0.5868, abs=0.01)


@pytest.mark.parametrize(
    ("step_size", "n", "variance"), [(None, 4, 1 / 4), (None, 64, 1 / 64), (0.1, 200, 0.1 / 1.9)]
)
def test_an_estimates_error_is_as_theory_says(step_size, n, variance):
    """Read Q from the memory of 64 runs of one arm, a block at a time."""
    plan = study.Study({}, ka.Gaussian(means=[0], noise=2), n, 6400, 0)
    executor, errors = CpuExecutor(plan.loop(ka.Greedy(step_size=step_size))), []
    for run in range(0, 6400, 64):
        executor._play_ticks(arrays := executor.arrays(executor.loop, 64), (run, run + 64), (0, n))
        errors += executor.loop.learner.pulled(arrays[0], 0)[:64].tolist()
    assert np.mean(np.square(errors)) == pytest.approx(4 * variance, rel=4 * (2 / 6400) ** 0.5)


def test_moving_arms():
    still = [ka.Gaussian(means=means, noise=0) for means in ([1, 0], [0, 1])]
    # Optimism makes greedy try an arm; a tiny step size keeps it there if that was arm 0.
    runs = [
        ka.simulate(ka.Greedy(step_size=1e-9), ka.Switching(still, every=2), 4, 1, seed).curves
        for seed in range(8)
    ]
    on_arm_0 = next(curves for curves in runs if curves.reward[0] == 1)
    assert on_arm_0.regret.tolist() == [0, 0, 1, 2]
    assert on_arm_0.optimal.tolist() == [1, 1, 0, 0]


def test_switching_cycles_through_unlike_problems_and_draws_afresh():
    problems = [
        ka.Gaussian(means=[5, 5], noise=0),
        ka.Bernoulli(means=[0, 0]),
        ka.Gaussian(2, 9, 0, 0),
    ]
    curves = ka.simulate(EPSILON_GREEDY, ka.Switching(problems, every=2), 8, 64, 0).curves
    assert curves.reward.tolist() == [5, 5, 0, 0, 9, 9, 5, 5]
    assert (curves.optimal == 1).all()
    afresh = ka.simulate(EPSILON_GREEDY, ka.Switching([TESTBED], every=500), seed=0).curves
    assert afresh.optimal[499] > 0.7
    assert afresh.optimal[500] == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("policy", [ka.Greedy(), ka.UCB(), ka.Gradient(), ka.Uniform()], ids=str)
@pytest.mark.parametrize("arm", [0, 2, 4])
def test_ties_are_fair(policy, arm):
    row = first_row(policy, ka.Gaussian(means=np.eye(5)[arm]), 1, 100_000)
    assert row.optimal == pytest.approx(0.2, abs=4 * row.optimal_se)


def test_epsilon_follows_its_schedule():
    problem = ka.Gaussian(means=[1, -1], noise=0)
    curves = ka.simulate(ka.EpsilonGreedy(ka.Polynomial(0.5)), problem, 100, 50_000, 0).curves[1:]
    assert (abs(curves.optimal - (1 - 0.5 / curves.step**0.5)) < 4.5 * curves.optimal_se).all()


def test_numbers_do_not_depend_on_threads_or_company():
    alone = ka.simulate(ka.UCB(), runs=1100, seed=3, threads=1)
    shared = ka.simulate([ka.Greedy(), ka.UCB()], runs=1100, seed=3, threads=3)
    pd.testing.assert_frame_equal(
        alone.curves, shared.curves[1000:].reset_index(drop=True), check_exact=True
    )
    assert alone.summary.iloc[0, :7].tolist() == shared.summary.iloc[1, :7].tolist()
    assert ka.simulate(ka.UCB(), runs=1100, seed=4).summary.regret[0] != alone.summary.regret[0]


@pytest.mark.parametrize("problem", [ka.Bernoulli(5), ka.Bernoulli(130)], ids=str)
def test_a_run_is_the_same_in_one_lane_and_in_many(problem):
    plan = study.Study({}, problem, 300, 70, 0)
    one, many = (CpuExecutor(plan.loop(EPSILON_GREEDY, n)).play(0, 70, id) for n in (1, 64))
    assert one.regrets.tolist() == many.regrets.tolist()


def test_errors_and_paired_gaps_match_scipy():
    result = ka.simulate(
        [ka.EpsilonGreedy(0.1), ka.EpsilonGreedy(0.5)], steps=3000, runs=300, seed=0
    )
    best, other = result.runs.regret.to_numpy().reshape(2, -1)
    row = result.summary.iloc[1]
    assert row.regret_se == pytest.approx(stats.sem(other))
    assert (row.gap_low, row.gap_high) == pytest.approx(
        stats.ttest_rel(other, best).confidence_interval()
    )
    assert result.summary.loc[0, ["gap", "gap_low", "gap_high"]].tolist() == [0, 0, 0]


def test_paired_error_holds_when_runs_share_groups():
    regrets = np.random.default_rng(0).normal(3, 2, 50_000)
    sums, nothing = (
        Sums.of_batch(np.zeros(9), np.repeat(x[:999], 4)) for x in (regrets, 0 * regrets)
    )
    sums = sums.plus(Sums.of_batch(np.zeros(9), np.repeat(regrets[999:], 4)))
    nothing = nothing.plus(Sums.of_batch(np.zeros(9), np.zeros(4 * 49_001)))
    assert len(sums.regrets) == study.GROUPS
    assert sums.errors[-1, 2] == pytest.approx(stats.sem(regrets))
    assert sums.paired_error(nothing) == pytest.approx(stats.sem(regrets), rel=0.02)


def test_errors_survive_a_large_offset():
    near, far = (first_row(ka.UCB(), ka.Gaussian(mean=mean), 100, 500) for mean in (0, 1e9))
    assert far.reward_se == pytest.approx(near.reward_se, rel=0.01)


def test_long_runs_are_binned_and_the_summary_stays_exact():
    result = ka.simulate(EPSILON_GREEDY, steps=25_001, runs=1, seed=0)
    curves, row = result.curves, result.summary.iloc[0]
    widths = np.diff(curves.step, prepend=0)
    assert curves.step[:100].tolist() == list(range(1, 101))  # So that a log axis has them.
    assert (widths[125:-1].tolist(), curves.step.iloc[-1]) == ([3] * 8283, 25_001)
    assert row.reward == pytest.approx(np.average(curves.reward, weights=widths))
    assert row.regret == curves.regret.iloc[-1]
    assert math.isnan(row.regret_se)


def test_a_late_reward_first_informs_the_choice_after_its_delay():
    problem = ka.Gaussian(means=[1, -1], noise=0)
    optimal = ka.simulate(ka.Greedy(), problem, 8, 2000, 0, delay=3).curves.optimal
    assert (optimal[:4] < 0.6).all()
    assert (optimal[4:] == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ka.EpsilonGreedy(1.5), r"epsilon is 1.5; it must be a number in \[0, 1\]"),
        (lambda: ka.Greedy(step_size=0), "step_size is 0"),
        (lambda: ka.Greedy(step_size=math.sqrt), "plain function"),
        (lambda: ka.Gaussian(k=0), "k is 0"),
        (lambda: ka.Gaussian([1, 2]), "write means="),
        (lambda: ka.Gaussian(means=[0, math.nan]), r"means\[1\] is nan"),
        (lambda: ka.Bernoulli(3, means=[0.5]), "leave k out"),
        (lambda: ka.Switching([ka.Gaussian(2), ka.Gaussian(3)]), "same k"),
        (lambda: ka.simulate(ka.Greedy), "is a class"),
        (lambda: ka.simulate([]), "0 policies"),
        (lambda: ka.simulate(ka.Greedy(), runs=2.5), "runs is 2.5"),
        (lambda: ka.simulate(ka.Greedy(), steps=10**12, runs=1, delay=10**12), "GB of memory"),
        (lambda: ka.simulate(ka.Greedy(step_size=lambda n: n / 2)), r"step_size\(3\) is 1.5.*line"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ka.InputError, match=message):
        make()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_long_work_shows_a_bar_and_stops_on_ctrl_c():
    import os
    import pty

    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "karmed", "simulate", "--steps", "1e12", "--runs", "64"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        seen = b""
        while b"Simulating" not in seen:
            seen += os.read(screen, 1024)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
    os.close(screen)


@pytest.mark.parametrize("steps", [10, 25_001])
def test_means_after_a_step(steps):
    every = 3 * (steps // 6 + 1)
    problem = ka.Switching([ka.Gaussian(means=[x], noise=0) for x in (1, 5)], every)
    result = ka.simulate([ka.Greedy(), ka.EpsilonGreedy()], problem, steps, 64)
    assert result.after(every).reward.tolist() == pytest.approx([5, 5])
    assert result.after(0).reward.tolist() == pytest.approx(result.summary.reward.tolist())
    with pytest.raises(ka.InputError, match="step is"):
        result.after(steps)
