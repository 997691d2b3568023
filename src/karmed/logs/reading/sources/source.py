"""What every kind of file or frame is opened as."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

BATCH_ROWS = 2**19
BLOCK_BYTES = 2**21
HEAD_ROWS = 100
"""The header must be among this many rows."""


@dataclass(eq=False)
class Source:
    """One table: a frame, a file, or a sheet of a workbook."""

    columns: dict[str, str]
    """The name of each role's column."""
    suspect: str
    """A column that has no role, but is named somewhat like a count of trials."""
    first_row: int
    """The number by which a user knows the first row of data."""
    batches: Iterable[dict[str, Any]] = ()
    """Arrow arrays by role."""
    is_text: bool = True
    separator: str = ""
    usual_decimal: str = "."
    """The mark that is a decimal one in such a file, where its cells do not show otherwise."""
    labels: list[Any] | None = None
    """If the arm column holds places, the label of each."""
    blank_rows: list[int] = field(default_factory=list)
    """Rows that the parser has passed over."""
    done: Callable[[], float] = float
    file: object = None
    """What tells its file from others."""
    member: str = ""
    """Its name in an archive."""
    sheet: str = ""

    @property
    def title(self) -> str:
        """Which part of its file it is."""
        parts = [repr(self.member)] * bool(self.member) + [f"sheet {self.sheet!r}"] * bool(
            self.sheet
        )
        return ", ".join(parts)
