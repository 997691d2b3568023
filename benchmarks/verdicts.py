"""How often what karmed says of a log is wrong, on logs that bandits made. Nothing is timed.

The seeds are not those that the methods' constants were chosen on.
"""

import itertools
import multiprocessing
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import karmed as ka

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
import bandit_logs as logs

TRENDS = "still", "rising", "daily"
LOGS_BY_ARMS = {2: 400, 4: 100, 10: 100}
POWERED = [
    ("clicks", [0.03, 0.04], 10_000),
    ("clicks", [0.2, 0.4], 160),
    ("normal", [0, 0.1], 3000),
    ("revenue", [0.03, 0.05], 10_000),
]
STOPPED = [
    [0.04, 0.03],
    [0.11, 0.1],
    [0.3, 0.2],
    [0.04, 0.03, 0.025, 0.02],
    [0.04, *[0.03] * 3],
    [0.04, *np.linspace(0.03, 0.02, 9)],
    [0.04, *[0.03] * 9],
]


def seeds(count, block=0):
    return range(10**6 + 10**4 * block, 10**6 + 10**4 * block + count)


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|---{'|--:' * (len(headings) - 1)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def false_winners(pool):
    table("Equal arms: one look; watching", *logs.LOGGERS)
    apart = []
    for kind, (k, count) in itertools.product(logs.KINDS, LOGS_BY_ARMS.items()):
        cases = itertools.product(logs.LOGGERS, enumerate(TRENDS))
        jobs = [(kind, trend, name, k, 20_000, seeds(count, n)) for name, (n, trend) in cases]
        shares = np.reshape(pool.starmap(logs.false_winners, jobs), (-1, len(TRENDS), 3))
        row(f"{kind}, {k} arms", *(f"{a:.1%}; {b:.1%}" for a, b, _ in shares.mean(axis=1)))
        apart += [shares[..., 2].max()] * (k == 2)
    print(f"\nOn two equal arms, `estimate`'s intervals were apart in {max(apart):.1%} at worst.")


def power(pool):
    table("One look at an even split", "`compare`", "The z-test")
    found = pool.starmap(logs.power, [(*case, seeds(1000)) for case in POWERED])
    for (kind, means, rows), shares in zip(POWERED, found, strict=True):
        row(f"{kind}, {means[0]} against {means[1]}, {rows:,} rows", *(f"{x:.1%}" for x in shares))


def stop_ratios(means):
    length = logs.fixed_length(means[0], means[1], len(means))
    study = [ka.Uniform(), ka.TopTwo()], ka.Bernoulli(means=means), int(2 * length), 512, 10**6
    return length, ka.simulate(*study, threads=1, progress=False).stops().median_stop / length


def stops(pool):
    table("Click rates", "A fixed test's rows", "`Uniform`", "`TopTwo`")
    for means, (length, ratios) in zip(STOPPED, pool.map(stop_ratios, STOPPED), strict=True):
        rest = f"{len(means) - 1} at " * (len(means) > 2) + f"{means[1]:.0%}"
        rest += f" to {means[-1]:.0%}" * (f"{means[-1]:.2f}" != f"{means[1]:.2f}")
        row(f"{means[0]:.0%}, and {rest}", f"{length:,.0f}", *(f"{x:.2f}" for x in ratios))


def intervals(pool):
    cases = list(itertools.product(logs.COVERED, logs.LOGGERS[:3]))
    jobs = [(logs.logger(name, kind), kind, seeds(1000)) for kind, name in cases]
    found = [uses.drop("estimate, α = 0.01") for uses in pool.starmap(logs.intervals, jobs)]
    table("Covers (the textbook's); width", *found[0].index)
    for (kind, name), uses in zip(cases, found, strict=True):
        cells = (f"{x.covers:.1%} ({x.textbook:.0%}); {x.width:.2f}" for x in uses.itertuples())
        row(f"{kind}, {name}", *cells)


def people(seed):
    estimates = ka.estimate(log := ka.read_log(logs.with_visits(seed)))
    covers = ((estimates.low < 0.2) & (estimates.high > 0.2)).mean()
    return covers, ka.compare(log).winner is not None


def gain(name, seed):
    log = logs.played(logs.logger(name, "clicks"), "clicks", [0.02] * 10, 5000, seed)
    return ka.tune(log, 2000, runs=64).gain_low[0] <= 0


def gap(seed):
    policies = [ka.EpsilonGreedy(n / 10 + 0.05, step_size=1e-300, initial=1) for n in range(10)]
    return (ka.simulate(policies, steps=200, runs=200, seed=seed).summary.gap_low > 0).any()


def others(pool):
    table("Also", "Share of cases")
    covers, wins = pd.DataFrame(pool.map(people, seeds(2000))).mean()
    row("At 20 visits a person, `estimate` covers", f"{covers:.1%}")
    row("At 20 visits a person, equal arms get a winner", f"{wins:.1%}")
    for name in ("Uniform", "Thompson"):
        holds = np.mean(pool.starmap(gain, [(name, seed) for seed in seeds(200)]))
        row(f"On ten equal arms, logged by {name}, `tune`'s gain may be 0", f"{holds:.1%}")
    real = np.mean(pool.map(gap, seeds(1000)))
    row("Of ten equal policies, one has `gap_low` above 0", f"{real:.1%}")


def main():
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):  # Or its idle threads would spin.
        pool = multiprocessing.get_context("spawn").Pool()
    with pool:
        for part in (false_winners, power, stops, intervals, others):
            part(pool)
