"""What every kind of file or frame is opened as."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

BATCH_ROWS = 2**19
HEAD_ROWS = 100
"""The header must be among this many rows."""


@dataclass
class Source:
    columns: dict[str, str]
    """The name of each role's column."""
    batches: Iterable[dict[str, Any]]
    """Arrow arrays by role."""
    first_row: int
    """The number by which a user knows the first row of data."""
    is_text: bool = True
    separator: str = ""
    labels: list[Any] | None = None
    """If the arm column holds places, the label of each."""
    blank_rows: list[int] = field(default_factory=list)
    """Rows that the parser has passed over."""
    done: Callable[[], float] = float


def names_at(header: Sequence[Any], places: dict[str, int]) -> dict[str, str]:
    return {role: str(header[place]).strip() for role, place in places.items()}
