"""`tune`: which policy to run."""

from typing import Any

import numpy as np
import pandas as pd

from karmed import policies as ka
from karmed.checks import whole
from karmed.policies.base import Policy
from karmed.problems.base import Problem
from karmed.problems.switching import Switching, checked_problem
from karmed.random import checked_seed
from karmed.simulation import MOST_STEPS, simulate

FINALISTS = 5
EFFORT = 10**8
"""About how many arm-steps each finalist gets. In the first round, a policy gets a tenth."""


def tune(
    problem: Problem | Switching,
    steps: int = 1000,
    runs: int | None = None,
    seed: int = 0,
    *,
    delay: int = 0,
) -> pd.DataFrame:
    """Rank a grid of policies on a problem, best first.

    The leaders of a first round are played again on `runs` fresh runs, so the winner's figures
    are not flattered by its having won. The table is `simulate`'s summary for them, `Auto` and an
    even split, with `gain`: the reward a step beyond the even split's.
    """
    problem, steps = checked_problem(problem), whole("steps", steps, 1, MOST_STEPS)
    seed = checked_seed(seed)
    if runs is None:
        runs = int(np.clip(EFFORT // (steps * (problem.k + 4)), 64, 20_000))
    candidates = grid(problem, steps)
    heat = simulate(
        candidates, problem, steps, max(runs // 10, min(runs, 64)), 2 * seed, delay=delay
    )
    leaders = [candidates[n] for n in heat.summary["regret"].nsmallest(FINALISTS).index]
    finalists = list(dict.fromkeys([ka.Uniform(), *leaders, ka.Auto()]))
    final = simulate(finalists, problem, steps, runs, 2 * seed + 1, delay=delay)
    table = final.summary.assign(gain=lambda rows: (rows["regret"][0] - rows["regret"]) / steps)
    table = table.sort_values("regret", kind="stable", ignore_index=True)
    table.attrs["notes"] = [
        f"The best of {len(candidates)} policies, played afresh on {final.caption}"
    ]
    return table


def grid(problem: Problem | Switching, steps: int) -> list[Policy[Any]]:
    """Settings that suit the scale of the problem's rewards, and whether its arms move."""
    pilot = simulate(ka.Uniform(), problem, 1, max(10**6 // problem.k, 1000), 0).summary.iloc[0]
    mean, spread = pilot["reward"], pilot["reward_se"] * max(10**6 // problem.k, 1000) ** 0.5 or 1.0
    segments = problem.problems if isinstance(problem, Switching) else [problem]
    moves = isinstance(problem, Switching) or problem.moves
    discounts = (1.0, 0.9999, 0.999, 0.99) if moves else (1.0,)

    def scaled(x: float) -> float:
        return float(f"{x * spread:.2g}")

    found: list[Policy[Any]] = [ka.Auto()]
    for step_size in (None, 0.01, 0.1) if moves else (None,):
        found += [ka.EpsilonGreedy(x, step_size=step_size) for x in (0.003, 0.01, 0.03, 0.1, 0.3)]
    for discount in discounts:
        found += [ka.UCB(scaled(c), discount=discount) for c in (0.125, 0.25, 0.5, 0.75, 1, 2)]
    if all(x.rewards.low >= 0 and x.rewards.high <= 1 for x in segments):
        priors = [(1.0, 1.0)] + [(1.0, float(f"{1 / mean:.1g}"))] * bool(1e-9 < mean < 0.2)
        found += [ka.BetaThompson(prior, discount=x) for prior in priors for x in discounts]
    else:
        centre = round(float(mean), 1 - int(np.floor(np.log10(spread))))
        for noise in (0.5, 1):
            found += [
                ka.GaussianThompson(scaled(noise), centre, scaled(1), discount=x) for x in discounts
            ]
    return found
