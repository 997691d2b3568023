"""The value of a learning policy, by rejection-sampling replay.

Li, Chu, Langford and Wang (2011) replay a uniform log by keeping the rows where the policy makes
the logged choice. Other logs are first thinned to uniform: a row with propensity p survives with
chance c/p, where c is the least propensity. The kept rows are then a true run of the policy.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from karmed.checks import InputError
from karmed.checks.machine import cores
from karmed.compiler.kernels import Kernels
from karmed.compiler.primitives import Cells
from karmed.compiler.spec import Spec
from karmed.engine.agent_kernels import FAULT, AgentKernels
from karmed.engine.arm_table import ArmTable
from karmed.engine.state import blank
from karmed.logs.evaluation.support import Support, propensities
from karmed.logs.intervals import ADAPTIVE_TAIL, Character, interval
from karmed.logs.log import Log
from karmed.logs.spool import contiguous
from karmed.policies.base import Policy
from karmed.progress import progress_bar
from karmed.random import THINNING, fork, key_of, uniform


class Replayer(Spec):
    rules: AgentKernels
    least: float
    origin: float

    def run(self, memory: Cells, sums: Cells, arms: Any, rewards: Cells, chances: Cells) -> bool:
        """`sums` has the rows seen, the rows kept, and the sum and squares of their rewards.

        Returns False if a rule gave NaN.
        """
        key, seen = fork(self.rules.turn(memory).key, THINNING), int(sums[0])
        for row in range(len(arms)):
            chance = chances[row]
            if chance > self.least and uniform(fork(key, seen + row)) * chance >= self.least:
                continue
            arm = self.rules.select(memory)
            if arm == FAULT:
                return False
            if arm == arms[row]:
                if self.rules.update(memory, arm, rewards[row], nan) == FAULT:
                    return False
                x = rewards[row] - self.origin
                sums[1], sums[2], sums[3] = sums[1] + 1.0, sums[2] + x, sums[3] + x * x
        sums[0] += len(arms)
        return True


def _replays(policy: Policy[Any], log: Log, seed: int, least: float, origin: float) -> Cells:
    """Each replay's sums. One may be lucky in its choices, so a short log gets many."""
    k, repeats = len(log.arms), int(np.clip(1e6 / len(log), 2, 20))
    first, sums = ArmTable(policy, blank(policy, k)), np.zeros((repeats, 4))
    tables = [first.twin(key_of(seed * repeats + n)) for n in range(repeats)]
    kernels = Kernels(Replayer(first.rules, least, origin), nogil=True)

    def take(arrays: list[Any], n: int) -> None:
        if not kernels.call("run", tables[n].memory, own := sums[n].copy(), *arrays):
            raise tables[n].fault()
        sums[n] = own  # Threads that wrote side by side would fight over a cache line.

    with ThreadPoolExecutor(cores()) as pool, progress_bar("Replaying") as show:
        for chunk in log.chunks:
            arrays = contiguous(chunk["arm"], chunk["reward"], propensities(chunk, k))
            list(pool.map(functools.partial(take, arrays), range(repeats)))
            show(sums[0, 0] / len(log))
    return sums


def replay(policy: Policy[Any], log: Log, seed: int) -> pd.DataFrame:
    """The policy's mean reward over as many steps as the log can give it, which is `ess`."""
    k, n, character, support = len(log.arms), len(log), Character(), Support()
    least, weights, squares = 1.0, np.zeros(k), np.zeros(k)
    for chunk in log.chunks:
        inverse = 1 / (chances := propensities(chunk, k))
        least = min(least, chances.min())
        weights += np.bincount(chunk["arm"], inverse, k)
        squares += np.bincount(chunk["arm"], inverse * inverse, k)
        character.take(chunk, k)
        support.take(chunk)
    if support.lowest < policy.rewards.low or support.highest > policy.rewards.high:
        raise InputError(
            f"{policy!r} needs each reward to be {policy.rewards.words}, and the log's run from "
            f"{support.lowest:g} to {support.highest:g}"
        )
    sums = _replays(policy, log, seed, float(least), float(support.lowest))
    _, kept, total, square = sums.T
    used, edges, value = kept.mean(), support.edges(character), nan
    low, high = edges
    shortfall = support.shortfall(np.ones(k), weights, squares, n)
    if used:
        mean = total.sum() / kept.sum()
        value, variance = mean + support.lowest, max(square.sum() / kept.sum() - mean**2, 0.0)
        luck = 2 * np.std(total[kept > 0] / kept[kept > 0]) / np.sqrt(max(len(sums) - 1, 1))
        lower, upper = interval(value, variance, used, *edges, ADAPTIVE_TAIL)
        low, high = max(lower - luck, low), min(upper + luck, high)
        low, high = support.widened(float(low), float(high), shortfall.max(), edges)
    doubts = support.complaints(shortfall, log)
    if used < max(10 * k, 100):
        doubts.append(
            f"That is too few to learn {k:,} arms. The least propensity is {least:.3g}; log with a "
            "policy that explores more, such as Auto(epsilon=0.05)."
        )
    result = pd.DataFrame(
        [["replay", value, low, high, used]], columns=["estimator", "value", "low", "high", "ess"]
    )
    method = (
        f"Rejection-sampling replay could use {used:,.0f} of {n:,} rows, and the value is the mean "
        "reward over that many steps."
    )
    result.attrs = {"notes": [method], "doubts": doubts}
    return result
