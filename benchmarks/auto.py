"""`Auto` against the best textbook setting for each problem, and what it costs."""

import sys
from pathlib import Path

import numpy as np
from agent import ours as live
from agent import rivers
from auto_problems import STILL_CLICKS, TARGETS, Case, family
from river import bandit, proba
from simulator import TESTBED, ours
from timing import compare, heading

import karmed as ka

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from bandit_logs import explained

LONG = [
    Case("long runs", ka.Gaussian(2), 10**6),
    Case("long runs", ka.Bernoulli(10), 10**6),
    Case("long runs", ka.Gaussian(5, drift=0.0003), 10**6),
]
COVERED = {
    "clicks": ("clicks", [0.04, 0.03, 0.025, 0.02], "still"),
    "revenue": ("revenue", [0.1, 0.08, 0.07, 0.05], "still"),
    "a cycle of clicks": ("clicks", [0.1, 0.08, 0.07, 0.06], "daily"),
    "a cycle of normal rewards": ("normal", [1.3, 1.2, 1.1, 1.0], "daily"),
}


def targets():
    print("\n| Problem | Aim | `Auto()` | `Auto(epsilon=0.01)` |\n|---|--:|--:|--:|")
    for case, target in TARGETS.items():
        table = case.regret([ka.Auto(), ka.Auto(epsilon=0.01)], max(1e7, 800 * case.steps), 1000)
        cells = " | ".join(f"{row.regret:,.1f} ± {row.regret_se:.1f}" for row in table.itertuples())
        print(f"| {case.kind} | {target:,} | {cells} |", flush=True)


def long_runs():
    print("\n| Still clicks | Mean | 99th percentile | Worst |\n|---|--:|--:|--:|")
    for steps in (300_000, 10**6):
        for policy in (ka.Auto(), ka.BetaThompson()):
            regrets = ka.simulate(policy, STILL_CLICKS, steps, 1024, 1000).runs["regret"]
            figures = regrets.mean(), np.quantile(regrets, 0.99), regrets.max()
            cells = " | ".join(f"{x:,.0f}" for x in figures)
            print(f"| `{type(policy).__name__}`, {steps:,} steps | {cells} |", flush=True)


def coverage():
    print("\n| `explain()` covers | After 5,000 steps | After 50,000 |\n|---|--:|--:|")
    for name, (kind, means, trend) in COVERED.items():
        shares = (explained(kind, means, n, range(1000, 1300), trend) for n in (5000, 50_000))
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def held_out():
    print("\n| Held-out problems | Geometric mean of the ratios | Worst | On |\n|---|--:|--:|---|")
    by_kind = {}
    for case in [*family(2, 4, 100_000), *LONG]:
        mine, theirs = case.regret([ka.Auto(), case.tuned(2e6)], 6e6, 1000).regret
        by_kind.setdefault(case.kind, []).append((mine / theirs, case))
    by_kind["all"] = [pair for pairs in by_kind.values() for pair in pairs]
    for kind, pairs in by_kind.items():
        mean = np.exp(np.mean([np.log(x) for x, _ in pairs]))
        worst, case = max(pairs, key=lambda pair: pair[0])
        print(
            f"| {kind} | {mean:.2f} | {worst:.2f} | {case.problem.k} arms, {case.steps:,} steps |",
            flush=True,
        )


def cost():
    heading("Cost")
    mine, ucb = (ours(policy, TESTBED, 1000, 8000) for policy in (ka.Auto(), ka.UCB()))
    compare("A step in `simulate`", mine, "`UCB(2)`", ucb, 8e6)
    for k, steps in [(10, 3000), (1000, 100)]:
        thompson = rivers(bandit.ThompsonSampling(proba.Beta(), seed=0), k, steps)
        compare(
            f"`Agent`, k = {k:,}",
            live(ka.Auto(), k, 3000),
            "river's Thompson",
            thompson,
            3000,
            steps,
        )


def main():
    for table in (targets, long_runs, coverage, held_out, cost):
        table()
