"""Reads the columns of a context. Each cell is a number, a category, or missing."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import LARGEST, InputError
from karmed.logs.log import Feature
from karmed.logs.reading import arrays
from karmed.logs.reading.batch import Batch
from karmed.logs.reading.labels import unguarded
from karmed.logs.reading.numbers import BLANK, Numbers
from karmed.logs.reading.sources.header import FEATURE
from karmed.logs.spool import Chunk

MOST_CATEGORIES = 100_000
NOT_A_NUMBER = r"^\D*$|^\s*0\d"
"""A word such as "yes" stays a category, and so does a code such as 007."""


class ContextColumn:
    """One column, over all of a log's files."""

    def __init__(self, role: str) -> None:
        self.role, self._codes, self._has_numbers = role, dict[str, int](), False
        self._name = role.removeprefix(FEATURE)

    def of(self, batch: Batch, numbers: Numbers) -> Chunk:
        """The cells' numbers, or NaN; and their categories, or −1."""
        column, codes = batch.columns[self.role], np.full(len(batch.rows), -1, np.int32)
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
        if not any(is_kind(column.type) for is_kind in kinds):
            text = arrays.as_text(column)
            text = text.fill_null("") if text.null_count else text
            encoded = text.dictionary_encode()
            places = arrays.integers(encoded.indices)
            is_word = arrays.matching(encoded.dictionary, NOT_A_NUMBER)
            values = np.full(len(codes), np.nan)
            if not is_word.all():
                values = np.where(is_word[places], np.nan, numbers.of(batch))
            if (is_category := np.isnan(values)).any():
                codes = self._coded(encoded.dictionary, places, is_category, batch)
        else:
            values = arrays.floats(column)
        if (wrong := np.abs(values) > LARGEST).any():
            batch.refuse(self.role, wrong, "a finite number, a category, or empty")
        self._has_numbers = self._has_numbers or not np.isnan(values).all()
        return dict(zip(Feature(self._name, []).columns, (values, codes), strict=True))

    def _coded(self, cells: Any, places: Any, is_category: Any, batch: Batch) -> Any:
        codes = np.full(len(cells), -1, np.int32)
        tidy = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFC")).to_pylist()
        for place in np.flatnonzero(np.bincount(places[is_category])).tolist():
            if text := unguarded(tidy[place], batch.source):
                codes[place] = self._codes.setdefault(text, len(self._codes))
        if len(self._codes) > MOST_CATEGORIES:
            raise InputError(
                f"the column {batch.source.columns[self.role]!r} has over {MOST_CATEGORIES:,} "
                "categories, and looks like an id; leave it out of the context"
            )
        return np.where(is_category, codes.take(places), np.int32(-1))

    def feature(self) -> Feature:
        """Among numbers, "NA" and the like are missing; among words, it may be a place."""
        categories = [
            None if self._has_numbers and re.match(BLANK, text, re.IGNORECASE) else text
            for text in self._codes
        ]
        return Feature(self._name, categories)
