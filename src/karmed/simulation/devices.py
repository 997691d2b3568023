"""The executor for each device."""

from typing import TYPE_CHECKING

from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.loop import SimulationLoop

if TYPE_CHECKING:
    from karmed.simulation.gpu import GpuExecutor


def executor_for(loop: SimulationLoop, device: str) -> "CpuExecutor | GpuExecutor":
    if device == "cpu":
        return CpuExecutor(loop)
    from karmed.compiler.backend.gpu import require_device
    from karmed.simulation.gpu import GpuExecutor

    require_device()
    return GpuExecutor(loop)
