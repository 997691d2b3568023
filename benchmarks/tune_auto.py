"""Search for `Auto`'s constants, by the cross-entropy method. It takes an hour.

The search sees the target problems, the family of seed 1 and a long run of clicks. `auto.py` checks
on another.
"""

import dataclasses

import numpy as np
from auto_problems import TARGETS, Case, family

import karmed as ka
from karmed.estimators.drift import DriftFilter
from karmed.policies.auto import AutoConstants

GENERATIONS, POPULATION, ELITE = 30, 18, 6


class Candidate(ka.Auto):
    drift_filter: DriftFilter = DriftFilter()
    constants: AutoConstants = AutoConstants()


def candidate(logs):
    values, split = np.exp(logs).round(4).tolist(), len(dataclasses.fields(DriftFilter))
    return Candidate(DriftFilter(*values[:split]), AutoConstants(*values[split:]))


def main():
    cases = [*family(1, 3, 30_000), Case("long", ka.Bernoulli(7), 200_000)]
    rng = np.random.default_rng(0)
    tuned = {case: case.regret(case.tuned(1e6), 4e6, 1).regret[0] for case in cases}
    mean = np.log([*dataclasses.astuple(DriftFilter()), *dataclasses.astuple(AutoConstants())])
    spread = np.full(len(mean), 0.35)
    for seed in range(GENERATIONS):
        steps = rng.standard_normal((POPULATION // 2, len(mean))) * spread
        logs = mean + np.vstack([steps, -steps])
        policies = dict(enumerate(map(candidate, logs)))

        def ratios(bars, work, policies=policies, seed=seed):
            return np.log([c.regret(policies, work(c), seed).regret / x for c, x in bars.items()])

        broad = ratios(tuned, lambda case: 2e5)
        aimed = ratios(TARGETS, lambda case: max(2e6, 130 * case.steps))
        # Losing by much on one problem counts for more than winning on another.
        loss = (broad + 2 * np.maximum(broad, 0) ** 2).mean(0) + 0.1 * np.maximum(broad[-1], 0)
        loss += 6 * np.maximum(aimed + 0.02, 0).mean(0)
        elite = np.argsort(loss)[:ELITE]
        mean, spread = logs[elite].mean(0), 0.965 * spread
        by_case = broad[:, elite].mean(1)
        print(
            np.exp(aimed[:, elite].mean(1)).round(2),
            np.exp([by_case.mean(), by_case.max(), by_case[-1]]).round(2),
            candidate(mean),
            flush=True,
        )


if __name__ == "__main__":
    main()
