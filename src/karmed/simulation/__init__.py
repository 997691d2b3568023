"""Compare policies on a problem, over many independent runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from karmed.checks import whole
from karmed.checks.files import PathLike
from karmed.checks.machine import cores
from karmed.policies.base import Policy
from karmed.problems.base import Problem
from karmed.problems.gaussian import Gaussian
from karmed.problems.switching import Switching
from karmed.progress import progress_bar
from karmed.random import checked_seed
from karmed.simulation.checkpoint import Checkpoint
from karmed.simulation.dispatch import play_study
from karmed.simulation.result import Result
from karmed.simulation.study import Study, labelled

__all__ = ["Result", "simulate"]

MOST_STEPS = 10**15


def simulate(
    policies: Policy[Any] | Iterable[Policy[Any]] | Mapping[str, Policy[Any]],
    problem: Problem | Switching | None = None,
    steps: int = 1000,
    runs: int = 2000,
    seed: int | None = None,
    *,
    delay: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    executor: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Result:
    """Play each policy for `runs` runs of `steps` steps. The default problem is the testbed.

    `policies` is one policy, several, or a mapping from labels to policies. Every policy meets
    the same true values and the same noise, run for run. A `seed` gives the same numbers for any
    number of `threads` (by default, all cores), whatever other policies are in the study; with
    none, a new seed is drawn and kept in `result.study.seed`. With a `delay`, step t's reward
    first informs choice t + delay + 1.

    `device="cuda"` plays on an NVIDIA GPU. `executor` is a Dask `Client` or any
    `concurrent.futures.Executor`, and gives the same numbers as threads do. `checkpoint` is a file
    in which finished batches are kept, so that the same call resumes after a kill.

    >>> from karmed import EpsilonGreedy, Greedy
    >>> result = simulate([Greedy(), EpsilonGreedy(0.1)], seed=0)
    >>> result.summary["reward"].round(1).tolist()
    [1.0, 1.3]
    """
    steps = whole("steps", steps, 1, MOST_STEPS)
    kept = None if checkpoint is None else Checkpoint(checkpoint)
    seed = kept.described.get("seed") if kept and seed is None else seed
    study = Study(
        labelled(policies),
        Gaussian() if problem is None else problem,
        steps,
        whole("runs", runs, 1, MOST_STEPS // steps),
        checked_seed(seed),
        whole("delay", delay, 0, MOST_STEPS),
        device,
    )
    if kept:
        kept.claim(study)
    threads = cores() if threads is None else whole("threads", threads, 1, 4096)
    with progress_bar("Simulating", progress) as show:
        threads = threads if device == "cpu" else 1
        return Result(study, play_study(study, threads, executor, kept, show))
