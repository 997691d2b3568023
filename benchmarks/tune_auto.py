"""Search for `Auto`'s constants, by the cross-entropy method. It takes about ten minutes.

The search sees the six target problems and the family of seed 1. `auto.py` checks on another.
"""

import dataclasses

import numpy as np
from auto_problems import TARGETS, family

import karmed as ka
from karmed.policies.auto import Optimism
from karmed.tracking import Tracker

GENERATIONS, POPULATION, ELITE = 14, 18, 6


class Candidate(ka.Auto):
    tracker: Tracker = Tracker()
    optimism: Optimism = Optimism()


def candidate(logs):
    values, split = np.exp(logs).round(4).tolist(), len(dataclasses.fields(Tracker))
    return Candidate(Tracker(*values[:split]), Optimism(*values[split:]))


def main():
    cases, rng = family(1, 3, 30_000), np.random.default_rng(0)
    tuned = {case: case.regret(case.tuned(1e6), 4e6, 1).regret[0] for case in cases}
    mean = np.log([*dataclasses.astuple(Tracker()), *dataclasses.astuple(Optimism())])
    spread = np.full(len(mean), 0.35)
    for seed in range(GENERATIONS):
        steps = rng.standard_normal((POPULATION // 2, len(mean))) * spread
        logs = mean + np.vstack([steps, -steps])
        policies = dict(enumerate(map(candidate, logs)))

        def ratios(bars, work, policies=policies, seed=seed):
            return np.log([c.regret(policies, work(c), seed).regret / x for c, x in bars.items()])

        broad = ratios(tuned, lambda case: 2e5)
        aimed = ratios(TARGETS, lambda case: max(7e5, 130 * case.steps))
        # Losing by much on one problem counts for more than winning on another.
        loss = (broad + 2 * np.maximum(broad, 0) ** 2).mean(0) + np.maximum(aimed + 0.04, 0).mean(
            0
        ) * 3
        elite = np.argsort(loss)[:ELITE]
        mean, spread = logs[elite].mean(0), 0.93 * spread
        print(
            np.exp(aimed[:, elite].mean(1)).round(2),
            np.exp([broad[:, elite].mean(), broad[:, elite].mean(1).max()]).round(2),
            candidate(mean),
            flush=True,
        )


if __name__ == "__main__":
    main()
