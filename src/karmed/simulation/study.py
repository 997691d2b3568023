"""A checked description of a study, and how it is cut into batches of runs.

The cut depends only on the study, never on threads or on other policies. Batches are summed in
order, so the same study always gives the same numbers.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from karmed.checks import FINITE, InputError, shown, unknown, whole
from karmed.checks.machine import free_memory
from karmed.compiler.fingerprints import is_ours
from karmed.compiler.mirror import mirror, shape
from karmed.compiler.primitives import Cells, pack
from karmed.engine import MANY_ARMS, can_index, learner_for
from karmed.notation import spelling
from karmed.policies.base import Policy, checked_policy
from karmed.policies.linear import Linear, unwrapped
from karmed.problems.associative import Associative, Cases, shows_contexts
from karmed.problems.base import Problem
from karmed.problems.switching import Composite, Either, Switching, checked_problem, segments_of
from karmed.problems.world import world_for
from karmed.random import checked_seed, key_of
from karmed.simulation.bins import bin_ends
from karmed.simulation.context_loop import ContextLoop, learner_on
from karmed.simulation.loop import SimulationLoop
from karmed.simulation.sums import GROUPS, MOST_KEPT, TOTALS
from karmed.simulation.tally import Tally

LANES = 64
FULL_ENOUGH = 3 / 8  # With fewer of the lanes in use, runs are faster one at a time.
CACHED_CELLS, MOST_CELLS_FOR_LANES = 2**19, 2**25
RUNS_FOR_SUMS = 32
"""A batch's curves take about as long to sum as one run takes to play, so it needs many."""
GPU_RUNS, GPU_CELLS = 2**19, 2**27
SURELY_FREE = 2**25  # Bytes.
MOST_POLICIES = 10_000
MOST_STEPS = 10**15


@dataclass(frozen=True)
class Study:
    """Policies by label, and what each of them is to play."""

    policies: Mapping[str, Policy[Any]]
    problem: Problem | Composite
    steps: int
    runs: int
    seed: int
    delay: int = 0
    device: str = "cpu"
    batch: int = 1
    keeps_early_steps: bool = True
    """A study that resumes from a checkpoint with even bins keeps to those."""

    def __post_init__(self) -> None:
        checked_problem(self.problem)
        if self.device not in ("cpu", "cuda"):
            raise unknown("device", str(self.device), ("cpu", "cuda"))
        if self.device != "cpu" and shows_contexts(self.problem):
            raise InputError("a problem with contexts runs on the CPU alone; leave the device out")
        for label, policy in self.policies.items():
            for problem in (x for x in self.segments if is_ours(type(x))):
                pays, takes = problem.rewards, policy.rewards
                if pays.low < takes.low or pays.high > takes.high:
                    raise InputError(
                        f"{label} needs each reward to be {takes.words}, and "
                        f"{type(problem).__name__} pays others; try Bernoulli, or another policy"
                    )

    @property
    def segments(self) -> Sequence[Problem]:
        return segments_of(self.problem)

    @functools.cached_property
    def ends(self) -> Cells:
        """The last step of each point of a curve."""
        return bin_ends(self.steps, self.keeps_early_steps)

    def caption(self, runs: str = "", problem: str = "") -> str:
        """The study in one line, with other words for its runs or its problem if they are given."""
        problem, runs = (
            problem or repr(self.problem),
            runs or f"{self.runs:,} run{'s' * (self.runs > 1)}",
        )
        problem = problem if len(problem) <= 70 else problem[:66] + "...)"
        late = f", delay {self.delay:,}" * (self.delay > 0) + f", batch {self.batch:,}" * (
            self.batch > 1
        )
        return f"{problem}: {runs} of {self.steps:,} steps{late}, seed {self.seed}"

    def label_of(self, policy: object) -> str:
        """The label of a policy that is given by its label or by itself, or of the only one."""
        if policy is None and len(self.policies) > 1:
            raise InputError(f"say which policy, by one of the labels {shown(list(self.policies))}")
        for label, known in self.policies.items():
            if policy is None or str(policy) == label or policy is known:
                return label
        for label, known in self.policies.items():
            if str(policy) == repr(known):
                return label
        raise unknown("policy", str(policy), self.policies)

    def loop(
        self, policy: Policy[Any], lanes: int | None = None, tallies: bool = False
    ) -> SimulationLoop:
        """The loop that plays one policy: by default, in as many lanes as is fastest."""
        form, segments, starts = self._packed_segments
        kind: Any = SimulationLoop
        if shows_contexts(self.problem):
            form = self._contextual
            segments, starts = pack(mirror(form)), np.zeros(1)
            kind, learner = ContextLoop, learner_on(form, policy)
        elif isinstance(policy, Linear):
            raise InputError(
                f"{policy!r} chooses by a context, and {shown(self.problem)} shows none; try "
                "LinearGaussian(), Classification(frame) or Associative([...])"
            )
        else:
            policy = unwrapped(policy)
            learner = learner_for(policy, self.problem.k, lanes or self._lanes(policy))  # type: ignore[assignment]
        return kind(  # type: ignore[no-any-return]
            learner,
            world_for(form, learner.lanes, key_of(self.seed)),
            Tally(self.problem.k * tallies, learner.lanes),
            problem=form,
            segments=segments,
            starts=starts,
            every=self.problem.every if isinstance(self.problem, Switching) else self.steps,
            steps=self.steps,
            ends=self.ends,
            delay=min(self.delay, self.steps),
            batch=min(self.batch, self.steps + 1),
            checks_rewards=policy.rewards != FINITE and not self._is_problem_built_in,
        )

    @functools.cached_property
    def _contextual(self) -> Any:
        """A problem that shows contexts, as it is played."""
        if not isinstance(self.problem, Associative):
            return self.problem
        form, *packed = self._packed_segments
        edges = np.cumsum(self.problem.weights or np.ones(len(self.segments)))
        world, moves = world_for(form, 1, key_of(self.seed)), any(x.moves for x in self.segments)
        return Cases(world, form, packed[0], packed[1], edges / edges[-1], moves)

    def is_built_in(self, policy: Policy[Any]) -> bool:
        """Whether playing a policy takes none of a user's code."""
        return bool(spelling(policy)) and self._is_problem_built_in

    @functools.cached_property
    def _is_problem_built_in(self) -> bool:
        return all(is_ours(type(problem)) for problem in self.segments)

    def _lanes(self, policy: Policy[Any]) -> int:
        k, single = self.problem.k, self.loop(policy, 1)
        lanes = LANES if single.learner.fields <= 8 else LANES // 4  # To stay in cache.
        cells = lanes * (single.size + single.learner.size)
        if self.device == "cuda" or can_index(policy, k) or cells > MOST_CELLS_FOR_LANES:
            return 1
        if k >= MANY_ARMS and not policy.is_weighted:  # Then arms fill vectors as runs do.
            return lanes if self.runs >= 2 * lanes and cells <= CACHED_CELLS else 1
        return lanes if self.runs >= FULL_ENOUGH * lanes else 1

    @property
    def effort(self) -> int:
        """About how much work a run is, in steps of ten arms."""
        features = self._contextual.columns if shows_contexts(self.problem) else 0
        return self.steps * (1 + self.problem.k // 16 + self.problem.k * features**2 // 16)

    def batch_runs(self, loop: SimulationLoop) -> int:
        """The runs in a batch: on a CPU, from a few milliseconds to a few seconds of work."""
        if self.device == "cuda":
            return max(min(GPU_CELLS // (loop.size + loop.learner.size), GPU_RUNS), 1)
        ample = max(2**21 // self.effort, RUNS_FOR_SUMS)
        least = max(2**18 // self.effort, min(ample, self.runs // 32))
        runs = min(max(least, self.runs // 1024), 2**29 // self.effort, 2**16)
        return max(runs // loop.learner.lanes, 1) * loop.learner.lanes

    def check_memory(self, loops: Iterable[SimulationLoop], threads: int) -> None:
        """Refuse a study that would not fit."""
        working = max(
            (loop.size + loop.learner.size)
            * min(threads, len(self.policies) * -(-self.runs // self.batch_runs(loop)))
            for loop in loops
        )
        of_runs = min(self.runs, GROUPS) + TOTALS * min(self.runs, MOST_KEPT)
        results = len(self.policies) * (30 * len(self.ends) + of_runs)
        if (needed := 8 * (working + results)) > SURELY_FREE and needed > (free := free_memory()):
            raise InputError(
                f"this study needs {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is "
                "free; use fewer arms, policies or threads, or a shorter delay or batch"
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


def checked_study(
    policies: object,
    problem: Any,
    steps: int,
    runs: int,
    seed: int,
    delay: int,
    batch: int,
    device: str = "cpu",
) -> Study:
    steps = whole("steps", steps, 1, MOST_STEPS)
    runs, delay = whole("runs", runs, 1, MOST_STEPS // steps), whole("delay", delay, 0, MOST_STEPS)
    batch = whole("batch", batch, 1, MOST_STEPS)
    return Study(labelled(policies), problem, steps, runs, checked_seed(seed), delay, device, batch)


def labelled(policies: object) -> dict[str, Policy[Any]]:
    return by_label(policies, "policies", checked_policy)


def by_label[T](given: object, plural: str, checked: Callable[[object], T]) -> dict[str, T]:
    """Values by label: the keys of a mapping, or else their reprs, numbered where they repeat."""
    pairs: list[tuple[Any, Any]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        pairs = [(repr(value), value) for value in (given if is_many else [given])]  # type: ignore[attr-defined]
    if not 1 <= len(pairs) <= MOST_POLICIES:
        raise InputError(f"there are {len(pairs):,} {plural}; give from 1 to {MOST_POLICIES:,}")
    seen: Counter[str] = Counter()
    result = {}
    for label, value in pairs:
        seen[label := str(label)] += 1
        result[label if seen[label] == 1 else f"{label} #{seen[label]}"] = checked(value)
    return result
