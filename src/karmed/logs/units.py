"""How much less rows say where one person has several, since those tend to agree."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from karmed.inference.blocks import TINY, Blocks
from karmed.logs.log import Log
from karmed.logs.reading.arrays import integers
from karmed.logs.reading.identifiers import NOBODY

POOLED_UNITS = 5
"""How many of an arm's own units the agreement within all arms' is worth."""


class Units(NamedTuple):
    """The default is a log in which each row stands alone. Arrays have a number for each arm."""

    inflation: Any = 1.0
    """The factor on the variance of the arm's mean."""
    degrees: Any = np.inf
    rows_each: Any = 1.0
    """The rows that a row's unit has, on average."""
    notes: tuple[str, ...] = ()


def units_of(log: Log, blocks: Blocks) -> Units:
    if "unit" not in log.chunks[0]:
        return Units()
    k, n, rows = len(log.arms), np.maximum(blocks.arms.count, TINY), log.chunks.joined()
    arms, units = rows["arm"], rows["unit"]
    units = _numbered(np.where(units == NOBODY, np.arange(len(units), dtype=np.uint64), units))
    if not units.any():  # A column that is all one, as "ms" would be, names no people.
        return Units()
    groups = _numbered(units.astype(np.uint64) * np.uint64(k) + arms.astype(np.uint64))
    arm_of, unit_of = np.zeros((2, groups.max() + 1), int)
    arm_of[groups], unit_of[groups] = arms, units
    trials = rows.get("trials", np.ones(len(arms)))
    errors = (rows["reward"] - blocks.origin - blocks.arms.mean[arms]) * trials
    sizes, sums = np.bincount(groups, trials), np.bincount(groups, errors)

    # A unit pulls its arm's mean toward itself, which hides part of its own error.
    squares = np.bincount(arm_of, sums**2 / np.maximum(1 - sizes / n[arm_of], 1e-9), k)
    rows_each = np.maximum(np.bincount(arm_of, sizes**2, k) / n, 1)
    people, alone = n / rows_each, n * blocks.arms.second
    is_told = (people > 1.001) & (alone > 0) & (rows_each > 1)
    excess, most = (squares - alone) * is_told, alone * (rows_each - 1) * is_told
    pooled = excess.sum() / most.sum() if most.any() else 1.0
    own = excess / np.maximum(most, TINY) * people
    agreement = (own + POOLED_UNITS * pooled) / (people * is_told + POOLED_UNITS)
    inflation = 1 + np.maximum(agreement, 0) * (rows_each - 1)
    # The units' sums have heavy tails, which leave about half of the usual degrees of freedom.
    degrees = np.maximum((people - 1) / 2, 1) / np.maximum(1 - 1 / inflation, 1e-6) ** 2

    mixed = np.count_nonzero(np.bincount(unit_of) > 1)
    note = (
        f"The intervals count the {units.max() + 1:,} units of {log.columns['unit']!r}, and not "
        f"their rows. {f'{mixed:,}' if mixed else 'None'} of them saw several arms."
    )
    return Units(inflation, degrees, rows_each, (note,))


def _numbered(keys: Any) -> Any:
    """Each key's place among the distinct keys."""
    array = pa.Array.from_buffers(pa.uint64(), len(keys), [None, pa.py_buffer(keys)])
    return integers(array.dictionary_encode().indices)
