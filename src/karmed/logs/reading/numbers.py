"""Turns columns of numbers, as people write them, into floats. What cannot be read becomes NaN."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karmed.checks import InputError
from karmed.compiler.primitives import Cells
from karmed.logs.reading.arrays import MIXED, floats, is_text, matching
from karmed.logs.reading.batch import Batch

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
CURRENCY = r"[A-Za-z]{0,2}\p{Sc}"
MARKED = re.compile(r"\d[.,]\d")
THOUSANDS_OR_THOUSANDTHS = re.compile(r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*")
BLANK = r"^\s*(|na|n/a|nan|null|none|-|\\N)\s*$"
UNSURE = "?"


class Numbers:
    """Reads one role's column of one file, and keeps what its cells have shown of their form."""

    def __init__(self, role: str, decimal: str | None) -> None:
        self.role, self.decimal = role, decimal
        self._currency: str | None = None

    def of(self, batch: Batch) -> Cells:
        column = batch.columns[self.role]
        if column.type == MIXED:
            typed = floats(column.field("number"))
            return np.where(np.isnan(typed), self._written(batch, column.field("text")), typed)
        return self._written(batch, column) if is_text(column) else floats(column)

    def _written(self, batch: Batch, column: Any) -> Cells:
        if self.decimal is None:
            self.decimal = self._decimal_mark(batch, column)
        if self.decimal != ",":
            quick = batch.ready[self.role] if self.role in batch.ready else plainly(column)
            if quick is not None:
                return quick
        signs = pc.extract_regex(column.unique(), f"(?P<sign>{CURRENCY})").drop_null()
        for sign in signs.field("sign").unique().to_pylist():
            self._currency = self._currency or sign
            if sign != self._currency:
                wrong = matching(column, re.escape(sign))
                batch.refuse(self.role, wrong, f"in {self._currency}, as other rows are")
        return written(column, self.decimal)

    def _decimal_mark(self, batch: Batch, column: Any) -> str | None:
        """The first batch with any mark in it settles whether that is a point or a comma."""
        if (mark := decimal_mark(column)) != UNSURE:
            return mark
        first = next(filter(MARKED.search, _distinct(column)))
        mark, other = (",", ".") if "," in first else (".", ",")
        if "trials" in batch.columns and self.role in ("trials", "reward"):
            return other  # Counts are whole.
        if self.role == "propensity" or mark == batch.source.usual_decimal:
            return mark
        if batch.source.separator == ",":
            return "."
        raise InputError(
            f"{batch.place(self.role, matching(column, MARKED.pattern))}, and no cell shows "
            f"whether {mark!r} marks decimals or thousands; pass decimal={mark!r} or "
            f"decimal={other!r} (--decimal)"
        )


def plainly(column: Any) -> Cells | None:
    """The numbers, if all are written as a program would write them."""
    with contextlib.suppress(pa.ArrowInvalid):
        floats(column[:100])  # A cast that fails still reads every cell.
        return floats(column)
    return None


def decimal_mark(column: Any) -> str | None:
    """A point or a comma; None if no cell has either, and UNSURE if the cells cannot tell."""
    text = (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if b"." not in text and b"," not in text:  # A look at the bytes spares one at every cell.
        return None
    mark = None
    for cell in filter(MARKED.search, _distinct(column)):
        if not THOUSANDS_OR_THOUSANDTHS.fullmatch(cell):
            last = "," if cell.rfind(",") > cell.rfind(".") else "."
            return last if cell.count(last) == 1 else {",": ".", ".": ","}[last]
        mark = UNSURE
    return mark


def _distinct(column: Any) -> Iterator[str]:
    """The first few cells, which are usually enough, and then all the others."""
    for part in (column[:20], column[20:]):
        yield from filter(None, part.unique().to_pylist())


def written(column: Any, decimal: str | None) -> Cells:
    """Numbers, sums of money, percentages, or true and false."""
    encoded = column.dictionary_encode()
    cells = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(encoded.dictionary, "NFKC"), ' \t"'))
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.replace_substring_regex(cells, f"^([-+]?){CURRENCY} ?| ?{CURRENCY}$", r"\1")
    is_percent, cells = pc.ends_with(cells, "%"), pc.replace_substring_regex(cells, " ?%$", "")
    point, mark = (",", ".") if decimal == "," else (".", ",")
    grouped = rf"^[-+]?[1-9]\d{{0,2}}([{mark} '’]\d{{3}})+([{point}]\d*)?$"
    ungrouped = pc.replace_substring_regex(cells, f"[{mark} '’]", "")
    cells = pc.if_else(pc.match_substring_regex(cells, grouped), ungrouped, cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    for words, digit in (("true|yes|t|y", "1"), ("false|no|f|n", "0")):
        cells = pc.replace_substring_regex(cells, f"^({words})$", digit)
    values = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None).cast(pa.float64())
    return floats(pc.if_else(is_percent, pc.divide(values, 100), values).take(encoded.indices))
