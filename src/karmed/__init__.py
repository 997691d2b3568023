"""Action-value methods on k-armed bandits: write a policy once, simulate it, run it live."""

from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

from karmed import policies, problems
from karmed.policies import *  # noqa: F403
from karmed.problems import *  # noqa: F403

__version__ = "0.1.0"

if TYPE_CHECKING:
    from karmed.exports import *  # noqa: F403
else:
    _exports = str(Path(__file__).with_name("exports.pyi"))
    __getattr__, _, __all__ = lazy_loader.attach_stub(__name__, _exports)
    __all__ = [*__all__, *policies.__all__, *problems.__all__]

    def __dir__() -> list[str]:
        return __all__
