"""All that a verdict needs to know of a log."""

from typing import NamedTuple

from karmed.checks.labels import Label
from karmed.compiler.primitives import Cells
from karmed.inference.balancing import balanced
from karmed.inference.blocks import Blocks, Moments
from karmed.logs.units import Units

WEIGHTED = (
    "Arms were shown according to the context, so plain means mislead. Each value is what the arm "
    "would have earned if shown to all. Where an arm had next to no chance, little can be said."
)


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
    plain: Moments | None = None
    """Each arm's count and mean as they were logged, if the blocks have been `balanced`."""


def weighted(outline: Outline, cells: Cells, why: str = WEIGHTED) -> Outline:
    """The outline with rows weighted by their propensities. `cells` are of `by_powers`."""
    blocks, first = balanced(cells, outline.blocks.origin)
    notes = [*outline.notes, why]
    if first:
        early = cells[:first, :, 0].sum()
        notes.append(f"The first {early:,.0f} rows, from before all arms had begun, are left out.")
    plain = outline.blocks.arms
    return outline._replace(blocks=blocks, times=outline.times[first:], notes=notes, plain=plain)
