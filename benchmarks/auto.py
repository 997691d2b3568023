"""`Auto` against the best textbook setting for each problem, and what it costs."""

import numpy as np
from agent import ours as live
from agent import rivers
from auto_problems import TARGETS, Case, family
from river import bandit, proba
from simulator import TESTBED, ours
from timing import compare, heading

import karmed as ka
from karmed.policies import auto

LONG = [
    Case("long runs", ka.Gaussian(2), 10**6),
    Case("long runs", ka.Bernoulli(10), 10**6),
    Case("long runs", ka.Gaussian(5, drift=0.0003), 10**6),
]


class Unspread(ka.Auto):
    """`Auto` with next to none of the randomness that spreads decisions and keeps logs useful."""

    constants = auto.AutoConstants(jitter=1e-6)

    def exploration(self, now):
        return 0.0


def main():
    print("\n| Problem | Aim | `Auto()` | Unspread | `Auto(epsilon=0.01)` |\n|---|--:|--:|--:|--:|")
    for case, target in TARGETS.items():
        policies = [ka.Auto(), Unspread(), ka.Auto(epsilon=0.01)]
        table = case.regret(policies, max(1e7, 1500 * case.steps), 1000)
        cells = " | ".join(f"{row.regret:.1f} ± {row.regret_se:.1f}" for row in table.itertuples())
        print(f"| {case.kind} | {target} | {cells} |", flush=True)

    print("\n| Held-out problems | Mean ratio to tuned | Worst | On |\n|---|--:|--:|---|")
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
