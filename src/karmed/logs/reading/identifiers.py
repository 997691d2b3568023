"""Units and events. Their names are many and long, so only a 64-bit hash of each is kept."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import InputError
from karmed.compiler.kernels import Kernels
from karmed.compiler.primitives import wrap
from karmed.compiler.spec import Spec
from karmed.logs.reading.arrays import as_text, matching
from karmed.logs.reading.numbers import BLANK
from karmed.logs.spool import Spool
from karmed.random import mix

NOBODY = 0
"""The hash of a blank cell. Each row with one stands alone."""


class Hasher(Spec):
    def run(self, text: Any, offsets: Any, out: Any) -> None:
        for row in range(len(out)):
            hashed, end = wrap(offsets[row + 1] - offsets[row]), offsets[row + 1]
            for first in range(offsets[row], end, 8):
                word = wrap(0)
                for at in range(first, min(first + 8, end)):
                    word = wrap(word << 8) | wrap(text[at])
                hashed = mix(mix(hashed) ^ word)
            out[row] = hashed


@functools.cache
def _hasher() -> Kernels:
    return Kernels(Hasher(), nogil=True)


def hashes(column: Any) -> Any:
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    is_blank = np.zeros(len(column), bool)
    if not (pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type)):
        is_blank = matching(column := pc.utf8_trim_whitespace(as_text(column)), BLANK)
    elif column.null_count:
        is_blank = column.is_null().to_numpy(False)
    if is_blank.all():  # This spares the compiler for an experiment that has no units.
        return np.full(len(column), NOBODY, np.uint64)
    column, out = column.cast(pa.large_binary()), np.empty(len(column), np.uint64)
    _, offsets, text = column.buffers()
    offsets = np.frombuffer(offsets, np.int64)[column.offset :]
    _hasher().call("run", np.frombuffer(text or b"", np.uint8), offsets, out)
    out[is_blank] = NOBODY
    return out


def repeats(hashed: Any) -> bool:
    """Whether anything but NOBODY is there twice."""
    ordered = np.sort(hashed)
    return bool(((ordered[1:] == ordered[:-1]) & (ordered[1:] != NOBODY)).any())


def repeated_events(spool: Spool, name: str) -> Any:
    """Which rows repeat an earlier row's event; None if none does."""
    if not repeats(events := spool.column("event")):
        return None
    order = np.argsort(events, kind="stable")
    pairs = np.flatnonzero((np.diff(events[order]) == 0) & (events[order[1:]] != NOBODY))
    earlier, later = order[pairs], order[pairs + 1]
    for role in ("arm", "reward"):
        if (clashes := np.count_nonzero((x := spool.column(role))[earlier] != x[later])) > 0:
            raise InputError(
                f"{clashes:,} of its rows repeat an event of the column {name!r} with another "
                f"{role}; keep one row for each event, or pass event='' (--event) to count them all"
            )
    return np.bincount(later, minlength=spool.rows).astype(bool)
