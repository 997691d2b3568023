"""Some rows of a source, which can say where a wrong cell is."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from karmed.checks import InputError, shown
from karmed.logs.reading.sources import Source

Mask = NDArray[np.bool_]


@dataclass
class Batch:
    source: Source
    columns: dict[str, Any]
    """Arrow arrays by role."""
    rows: NDArray[np.int64]
    """Each row's place among the source's rows."""

    def without(self, mask: Mask) -> "Batch":
        columns = {role: column.filter(~mask) for role, column in self.columns.items()}
        return Batch(self.source, columns, self.rows[~mask])

    def place(self, role: str, wrong: Mask) -> str:
        """Where the first wrong cell is, as its user counts rows, and what it holds."""
        first = int(wrong.argmax())
        row = self.rows[first] + self.source.first_row
        for blank in self.source.blank_rows:
            row += blank <= row
        cell = self.columns[role][first].as_py()
        content = "is empty" if cell is None or not str(cell).strip() else f"has {shown(cell)}"
        return f"row {row}, column {self.source.columns[role]!r}, {content}"

    def refuse(self, role: str, wrong: Mask, words: str) -> NoReturn:
        place = self.place(role, wrong)
        raise InputError(f"{place}; it must be {words}. Mend the cell or remove the row")
