"""Turns the cells of an arm column into places. Only a cell not seen before is read in Python."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from karmed.checks import shown
from karmed.checks.labels import Label, checked_label
from karmed.logs.reading.sources import Source

EMPTY = -1
# Quotes that the parser leaves after a space, and the one that guards a formula in our exports.
STRAY_QUOTES = re.compile(r"""^\s+"(.*)"\s*$|^'([-=+@].*)""")


class Labels:
    def __init__(self, source: Source) -> None:
        self.places: dict[Label, int] = {}
        self._source, self._places = source, np.zeros(0, np.int32)
        self._cells: Any = None

    def of(self, column: Any) -> Any:
        """Each row's place, or EMPTY."""
        if not len(column):
            return self._places[:0]
        known = column[:0] if self._cells is None else self._cells
        both = pa.chunked_array([known, column]).dictionary_encode(null_encoding="encode")
        self._cells, places = both.chunks[-1].dictionary, self.places
        new = self._cells[len(known) :].to_pylist()
        labels = map(_tidied if self._source.is_text else self._typed, new)
        found = (EMPTY if x is None else places.setdefault(x, len(places)) for x in labels)
        self._places = np.append(self._places, np.fromiter(found, np.int32, len(new)))
        return self._places.take(both.chunks[-1].indices.to_numpy())

    def _typed(self, cell: Any) -> Label | None:
        if cell is None or cell != cell:
            return None
        return checked_label(self._source.labels[cell] if self._source.labels else cell)

    def lookalikes(self) -> list[str]:
        """Headlines do get tested with and without capitals, so these stay apart, with a note."""
        first: dict[str, str] = {}
        for label in self.places if self._source.is_text else ():
            plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if (twin := first.setdefault(plain, label)) != label:
                return [f"{shown(twin)} and {shown(label)} count as two arms. Are they one?"]
        return []


def _tidied(cell: str) -> str | None:
    cell = (STRAY_QUOTES.sub(r"\1\2", cell) if cell[:1] in " \t'" else cell).strip()
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ")) or None
