"""Plays a study's runs again, with the same draws, to see what it did not keep."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from karmed.checks import InputError
from karmed.checks.machine import cores
from karmed.compiler.primitives import Cells
from karmed.policies.base import Policy
from karmed.progress import progress_bar
from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.dispatch import play_study
from karmed.simulation.study import Study
from karmed.simulation.tally import Tallies

MOST_WATCHED_RUNS = 2000
MOST_PAUSES, MOST_SHARES = 1000, 10**6
MOST_TRACED = 3 * 10**7
"""Steps times arms."""
LONG_RUN = 2**20
"""Past this effort, compiling for one run takes less time than playing it in a block of many."""


def totals(study: Study, runs: int, steps: int) -> list[Cells]:
    """For each policy, the totals of the first runs over their first steps."""
    shorter = replace(study, runs=runs, steps=steps, device="cpu")
    with progress_bar("Replaying") as show:
        return [sums.totals for sums in play_study(shorter, cores(), None, None, show)]


def one_run(study: Study, policy: Policy[Any], run: int, steps: range) -> Tallies:
    """A run's tally after each of these steps, with no axis for runs."""
    if (size := len(steps) * study.problem.k) > MOST_TRACED:
        fewer = f"range(1, {steps[-1] + 1}, {steps.step * -(-size // MOST_TRACED)})"
        raise InputError(
            f"a trace holds at most {MOST_TRACED:,} steps times arms; ask for some of the steps, "
            f"as in steps={fewer}, or --every on the command line"
        )
    loop = study.loop(policy, 1 if study.effort > LONG_RUN else None, tallies=True)
    with progress_bar("Replaying") as show:
        parts = CpuExecutor(loop).watch(run, run + 1, steps, lambda done: show(done / steps[-1]))
        return Tallies._make(np.concatenate(part)[..., 0] for part in zip(*parts, strict=True))


class Averages(NamedTuple):
    """Means over runs, and then their standard errors, each with a row for every pause."""

    error: Cells
    fixed_regret: Cells
    share: Cells
    share_by_rank: Cells


def pauses(study: Study) -> list[int]:
    """Every step of a short study. Of a long one, enough for a straight axis or a log one."""
    count = int(np.clip(MOST_SHARES // study.problem.k, 8, MOST_PAUSES))
    if study.steps <= count:
        return list(range(1, study.steps + 1))
    even, early = np.linspace(1, study.steps, count // 2), np.geomspace(1, study.steps, count // 2)
    return sorted({round(step) for step in (*even.tolist(), *early.tolist())})


def averages(study: Study) -> list[Averages]:
    """For each policy, over the first MOST_WATCHED_RUNS."""
    steps, runs, found = pauses(study), min(study.runs, MOST_WATCHED_RUNS), []
    with progress_bar("Replaying") as show:
        for n, policy in enumerate(study.policies.values()):
            executor, sums = CpuExecutor(study.loop(policy, tallies=True)), [0.0] * 4
            for first in range(0, runs, lanes := executor.loop.learner.lanes):
                show((n + first / runs) / len(study.policies))
                parts = _sums(executor, first, min(first + lanes, runs), steps)
                block = [np.concatenate(part, axis=1) for part in zip(*parts, strict=True)]
                sums = [a + b for a, b in zip(sums, block, strict=True)]
            found.append(Averages._make(_mean_and_error(x, runs) for x in sums))
    return found


def _sums(executor: CpuExecutor, first: int, last: int, steps: list[int]) -> Iterator[list[Cells]]:
    """For some pauses at a time, the sums over a block of each of `Averages`, and of its square."""
    for tally in executor.watch(first, last, steps, lambda _: None):
        share = tally.pulls / tally.pulls.sum(axis=1, keepdims=True)
        ranks = tally.shortfall.argsort(axis=1, kind="stable")
        measures = (
            np.abs(tally.estimate - tally.true_value).mean(axis=1),
            tally.regret - tally.shortfall.min(axis=1),
            share,
            np.take_along_axis(share, ranks, axis=1),
        )
        yield [np.array([x.sum(axis=-1), np.einsum("...r,...r", x, x)]) for x in measures]


def _mean_and_error(sums: Any, runs: int) -> Cells:
    mean, square = sums / runs
    return np.array([mean, np.sqrt(np.maximum(square - mean**2, 0.0) / (runs - 1 or np.nan))])
