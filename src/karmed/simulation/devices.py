"""The player for each device."""

from typing import TYPE_CHECKING

from karmed.simulation.player import Player
from karmed.simulation.runner import Runner

if TYPE_CHECKING:
    from karmed.simulation.gpu import GpuPlayer


def player_for(runner: Runner, device: str) -> "Player | GpuPlayer":
    if device == "cpu":
        return Player(runner)
    from karmed.compiler.gpu import require_device
    from karmed.simulation.gpu import GpuPlayer

    require_device()
    return GpuPlayer(runner)
