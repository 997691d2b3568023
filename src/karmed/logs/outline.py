"""All that a verdict needs to know of a log."""

from typing import NamedTuple

from karmed.checks.labels import Label
from karmed.compiler.primitives import Cells
from karmed.inference.blocks import Blocks
from karmed.logs.units import Units


class Outline(NamedTuple):
    arms: list[Label]
    blocks: Blocks
    times: Cells
    """The time of each block's last row; with no times, its number."""
    notes: list[str]
    units: Units = Units()
    time_name: str | None = None
    """The name of a column of times that are not a clock's, or "Rows"."""
    is_totals: bool = False
    is_clicks: bool = False
    """Whether rewards are 0 or 1 by their nature, and not only so far."""
