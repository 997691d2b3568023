"""The task that an executor's worker runs."""

import functools
from pathlib import Path

import karmed
from karmed.checks import InputError
from karmed.compiler.fingerprints import digest
from karmed.simulation.devices import executor_for
from karmed.simulation.loop import SimulationLoop
from karmed.simulation.sums import Sums


@functools.cache
def _sources() -> str:
    paths = sorted(Path(karmed.__file__).parent.rglob("*.py"))
    return digest([path.read_text("utf-8") for path in paths])[:8]


def build() -> str:
    """This karmed's version, and a hash that tells apart two checkouts of one version."""
    return f"{karmed.__version__} ({_sources()})"


def play_batches(
    expected: str, loop: SimulationLoop, device: str, batches: range, runs: int
) -> list[Sums]:
    if build() != expected:
        raise InputError(
            f"a worker has karmed {build()} and this process has {expected}; install the same "
            "on every worker"
        )
    on_device = executor_for(loop, device)
    return [
        on_device.play(first, min(first + batches.step, runs), lambda _: None) for first in batches
    ]
