"""Some rows of a source, which can say where a wrong cell is."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from karmed.checks import InputError, shown
from karmed.logs.reading.arrays import Mask, cell
from karmed.logs.reading.sources import Source


@dataclass
class Batch:
    source: Source
    columns: dict[str, Any]
    """Arrow arrays by role."""
    rows: range | NDArray[np.int64]
    """Each row's place among the source's rows."""
    ready: dict[str, Any] = field(default_factory=dict)
    """The columns that were easy to convert, and were converted on another thread."""

    def without(self, mask: Mask) -> "Batch":
        if not mask.any():
            return self
        columns = {role: column.filter(~mask) for role, column in self.columns.items()}
        return Batch(self.source, columns, np.asarray(self.rows)[~mask])

    def place(self, role: str, wrong: Mask) -> str:
        """Where the first wrong cell is, as its user counts rows, and what it holds."""
        first = int(wrong.argmax())
        row = self.rows[first] + self.source.first_row
        for blank in self.source.blank_rows:
            row += blank <= row
        content = cell(self.columns[role], first)
        content = (
            "is empty" if content is None or not str(content).strip() else f"has {shown(content)}"
        )
        name = self.source.columns.get(role) or cell(self.columns["arm"], first)  # A wide table's.
        return f"row {row}, column {name!r}, {content}"

    def refuse(self, role: str, wrong: Mask, words: str, way_out: str = "") -> NoReturn:
        way_out = way_out or "Mend the cell or remove the row"
        raise InputError(f"{self.place(role, wrong)}; it must be {words}. {way_out}")
