"""Turns the cells of an arm column into places. Only a cell not seen before is read in Python."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import shown
from karmed.live.arms import Label, checked_label
from karmed.logs.sources import Source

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
        encoded = column.dictionary_encode(null_encoding="encode")
        cells = encoded.dictionary
        known = cells[:0] if self._cells is None else self._cells
        at = np.array(pc.index_in(cells, known).fill_null(-1))
        if (is_new := at < 0).any():
            new = cells.filter(is_new)
            at[is_new] = len(known) + np.arange(len(new))
            self._cells = pa.concat_arrays([known, new])
            places = np.array(list(map(self._place, new.to_pylist())), np.int32)
            self._places = np.append(self._places, places)
        return self._places.take(at).take(encoded.indices.to_numpy())

    def _place(self, cell: Any) -> int:
        if cell is None or cell != cell:
            return EMPTY
        if not self._source.is_text:
            cell = checked_label(self._source.labels[cell] if self._source.labels else cell)
        else:
            cell = (STRAY_QUOTES.sub(r"\1\2", cell) if cell[:1] in " \t'" else cell).strip()
            if not (cell := unicodedata.normalize("NFC", cell.replace("\xa0", " "))):
                return EMPTY
        return self.places.setdefault(cell, len(self.places))

    def lookalikes(self) -> list[str]:
        """Headlines do get tested with and without capitals, so these stay apart, with a note."""
        first: dict[str, str] = {}
        for label in self.places if self._source.is_text else ():
            plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if (twin := first.setdefault(plain, label)) != label:
                return [f"{shown(twin)} and {shown(label)} count as two arms. Are they one?"]
        return []
