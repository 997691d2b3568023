"""Which steps each point of a curve stands for."""

import math

import numpy as np

from karmed.compiler.primitives import Cells

MOST_POINTS = 10_000
GROWTH = 50
"""An early bin is as wide as the steps before it, over this."""


def bin_ends(steps: int, keeps_early_steps: bool = True) -> Cells:
    """The last step of each bin. Bins start as single steps, and grow until they are all alike."""
    width = -(-steps // MOST_POINTS)
    early = [0]
    while keeps_early_steps and (wide := max(early[-1] // GROWTH, 1)) < width:
        early.append(early[-1] + wide)
    first = math.ceil((early[-1] + 1) / width) * width
    return np.concatenate([early[1:], np.arange(first, steps, width), [steps]], dtype=np.float64)
