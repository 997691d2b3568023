"""A checked description of a study, and how it is cut into batches of runs.

The cut depends only on the study, never on threads or on other policies. Batches are summed in
order, so the same study always gives the same numbers.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from karmed.checks import InputError, unknown
from karmed.checks.machine import free_memory
from karmed.compiler.fingerprints import is_ours
from karmed.compiler.mirror import mirror, shape
from karmed.compiler.primitives import pack
from karmed.engine import MANY_ARMS, can_index, learner_for
from karmed.notation import spelling
from karmed.policies.base import Policy, checked_policy
from karmed.problems.base import Problem
from karmed.problems.switching import Either, Switching, checked_problem
from karmed.problems.world import World
from karmed.random import key_of
from karmed.simulation.loop import SimulationLoop
from karmed.simulation.sums import GROUPS

LANES = 64
FULL_ENOUGH = 3 / 8  # With fewer of the lanes in use, runs are faster one at a time.
CACHED_CELLS, MOST_CELLS_FOR_LANES = 2**19, 2**25
GPU_RUNS, GPU_CELLS = 2**19, 2**27
SURELY_FREE = 2**25  # Bytes.
MOST_POINTS = 10_000
MOST_POLICIES = 10_000


@dataclass(frozen=True)
class Study:
    """Policies by label, and what each of them is to play."""

    policies: Mapping[str, Policy[Any]]
    problem: Problem | Switching
    steps: int
    runs: int
    seed: int
    delay: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        checked_problem(self.problem)
        if self.device not in ("cpu", "cuda"):
            raise unknown("device", str(self.device), ("cpu", "cuda"))
        for label, policy in self.policies.items():
            for problem in self.segments:
                pays, takes = problem.rewards, policy.rewards
                if pays.low < takes.low or pays.high > takes.high:
                    raise InputError(
                        f"{label} needs each reward to be {takes.words}, and "
                        f"{type(problem).__name__} pays others; try Bernoulli, or another policy"
                    )

    @property
    def segments(self) -> Sequence[Problem]:
        return self.problem.problems if isinstance(self.problem, Switching) else [self.problem]

    @property
    def bin(self) -> int:
        """The steps in each point of a curve."""
        return -(-self.steps // MOST_POINTS)

    @property
    def points(self) -> int:
        return -(-self.steps // self.bin)

    def loop(self, policy: Policy[Any], lanes: int | None = None) -> SimulationLoop:
        """The loop that plays one policy: by default, in as many lanes as is fastest."""
        form, segments, starts = self._packed_segments
        learner = learner_for(policy, self.problem.k, lanes or self._lanes(policy))
        return SimulationLoop(
            learner,
            World(self.problem.k, learner.lanes, key_of(self.seed)),
            problem=form,
            segments=segments,
            starts=starts,
            every=self.problem.every if isinstance(self.problem, Switching) else self.steps,
            steps=self.steps,
            bin=self.bin,
            delay=min(self.delay, self.steps),
        )

    def is_built_in(self, policy: Policy[Any]) -> bool:
        """Whether playing a policy takes none of a user's code."""
        return bool(spelling(policy)) and all(is_ours(type(problem)) for problem in self.segments)

    def _lanes(self, policy: Policy[Any]) -> int:
        k, single = self.problem.k, self.loop(policy, 1)
        lanes = LANES if single.learner.fields <= 8 else LANES // 4  # To stay in cache.
        cells = lanes * (single.size + single.learner.size)
        if self.device == "cuda" or can_index(policy, k) or cells > MOST_CELLS_FOR_LANES:
            return 1
        if k >= MANY_ARMS and not policy.softmax:  # Then arms fill vectors as well as runs do.
            return lanes if self.runs >= 2 * lanes and cells <= CACHED_CELLS else 1
        return lanes if self.runs >= FULL_ENOUGH * lanes else 1

    @property
    def effort(self) -> int:
        """About how much work a run is, in steps of ten arms."""
        return self.steps * (1 + self.problem.k // 16)

    def batch(self, loop: SimulationLoop) -> int:
        """The runs in a batch: on a CPU, from a few milliseconds to a few seconds of work."""
        if self.device == "cuda":
            return max(min(GPU_CELLS // (loop.size + loop.learner.size), GPU_RUNS), 1)
        least = max(2**18 // self.effort, min(2**21 // self.effort, self.runs // 32))
        runs = min(max(least, self.runs // 1024), 2**29 // self.effort, 2**16)
        return max(runs // loop.learner.lanes, 1) * loop.learner.lanes

    def check_memory(self, loops: Iterable[SimulationLoop], threads: int) -> None:
        """Refuse a study that would not fit."""
        working = max(
            (loop.size + loop.learner.size)
            * min(threads, len(self.policies) * -(-self.runs // self.batch(loop)))
            for loop in loops
        )
        results = len(self.policies) * (30 * self.points + min(self.runs, GROUPS))
        if (needed := 8 * (working + results)) > SURELY_FREE and needed > (free := free_memory()):
            raise InputError(
                f"this study needs {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is "
                "free; use fewer arms, policies or threads, or a shorter delay"
            )

    @functools.cached_property
    def _packed_segments(self) -> tuple[Problem, Any, Any]:
        """The segments in one form, so that one kernel plays them all."""
        shapes = [shape(mirror(problem)) for problem in self.segments]
        kinds = dict(zip(shapes, self.segments, strict=True))

        def widened(problem: Problem, own: str) -> Problem:
            result = None
            for kind, example in kinds.items():
                member = problem if kind == own else example
                result = member if result is None else Either(result, member, int(kind == own))
            return result or problem

        forms = list(map(widened, self.segments, shapes))
        packed = [pack(mirror(form)) for form in forms]
        return forms[0], np.concatenate(packed), np.cumsum([0.0, *map(len, packed[:-1])])


def labelled(policies: object) -> dict[str, Policy[Any]]:
    """Policies by label: the keys of a mapping, or else their reprs, numbered where they repeat."""
    pairs: list[tuple[Any, Any]]
    if isinstance(policies, Mapping):
        pairs = list(policies.items())
    else:
        is_many = isinstance(policies, Iterable) and not isinstance(policies, str)
        pairs = [(repr(policy), policy) for policy in (policies if is_many else [policies])]  # type: ignore[attr-defined]
    if not 1 <= len(pairs) <= MOST_POLICIES:
        raise InputError(f"there are {len(pairs):,} policies; give from 1 to {MOST_POLICIES:,}")
    seen: Counter[str] = Counter()
    result = {}
    for label, policy in pairs:
        seen[label := str(label)] += 1
        result[label if seen[label] == 1 else f"{label} #{seen[label]}"] = checked_policy(policy)
    return result
