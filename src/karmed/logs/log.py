"""A checked log, and what was done to read it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from karmed.checks import shown
from karmed.checks.labels import Label
from karmed.logs.spool import Spool

if TYPE_CHECKING:
    import pandas as pd


def label_column(labels: list[Label]) -> "pd.Series[Label]":
    """Labels as a column, each of its own type."""
    import pandas as pd

    return pd.Series(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def marked(arm: Label, states: dict[Label, str]) -> str:
    """An arm's name, and whether it is paused or removed."""
    return f"{arm} ({states[arm]})" if arm in states else str(arm)


@dataclass(eq=False, repr=False)
class Log:
    """What `read_log` returns. `len` gives its rows."""

    arms: list[Label]
    """The arms, in the order in which the source first has them."""
    chunks: Spool
    columns: dict[str, str]
    """The source's name for each column that was read, by role."""
    has_clock: bool = False
    """Whether times are seconds since 1970, and not just numbers that give an order."""
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""
    origin: str = ""
    """The sheets or the files that the rows came from, where there was a choice."""
    states: dict[Label, str] = field(default_factory=dict)
    """Of an experiment's arms, those that are "paused" or "removed"."""

    @property
    def time_name(self) -> str | None:
        """What to call the times on a plot; None if they are a clock's."""
        return None if self.has_clock else self.columns.get("time", "Rows")

    def __len__(self) -> int:
        return self.chunks.rows

    @property
    def is_reordered(self) -> bool:
        return "row" in self.chunks[0]

    @property
    def summary(self) -> str:
        """The rows, where they came from, the column taken for each role, and their order."""
        rows = f"{len(self):,} row{'s' * (len(self) > 1)}"
        rows += " of totals" * ("trials" in self.columns)
        roles = ", ".join(f"{role} {name[:60]!r}" for role, name in self.columns.items())
        order = "reordered by time" if self.is_reordered else "order kept"
        return f"{rows}{self.origin and f' from {self.origin}'}: {roles}; {order}"

    def to_frame(self) -> "pd.DataFrame":
        """The rows, in order. If any unit has several, `unit` numbers the units."""
        import pandas as pd

        frame = pd.DataFrame(self.chunks.joined()).drop(columns="row", errors="ignore")
        frame["arm"] = label_column(self.arms).take(frame["arm"].to_numpy()).to_numpy()
        if self.has_clock:
            frame["time"] = pd.to_datetime((frame["time"] * 1e6).round(), unit="us", utc=True)
        if "unit" in frame:
            frame["unit"] = pd.factorize(frame["unit"])[0]
        return frame

    def source_rows(self) -> Any:
        """An index that puts something with a row for each of the source's in the log's order."""
        return self.chunks.column("row") if self.is_reordered else slice(None)

    def __repr__(self) -> str:
        notes = "".join(f". {note.rstrip('.')}" for note in self.notes)
        return f"<Log of {self.summary}; arms {shown(self.arms)}{notes}>"
