"""A checked log, and what was done to read it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmed.checks import InputError, shown
from karmed.checks.labels import Label
from karmed.logs import CONTEXT
from karmed.logs.spool import Chunk, Spool

if TYPE_CHECKING:
    import pandas as pd

    from karmed.logs.segments import Levels


def label_column(labels: list[Label]) -> "pd.Series[Label]":
    """Labels as a column, each of its own type."""
    import pandas as pd

    return pd.Series(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def marked(arm: Label, states: dict[Label, str]) -> str:
    """An arm's name, and whether it is paused or removed."""
    return f"{arm} ({states[arm]})" if arm in states else str(arm)


class Feature(NamedTuple):
    """A column of the context."""

    name: str
    categories: list[str | None]
    """By their codes. None stands for a missing value."""

    @property
    def columns(self) -> tuple[str, str]:
        """Those of a chunk that have each row's number, or NaN; and its code, or −1."""
        return f"number of {self.name}", f"code of {self.name}"

    def cells(self, chunk: Chunk) -> list[Any]:
        """Each row's number or category, or None."""
        numbers, codes = (chunk[name] for name in self.columns)
        if (codes < 0).all() and not np.isnan(numbers).any():
            return numbers.tolist()  # type: ignore[no-any-return]
        texts = np.array([*self.categories, None], object)[codes]
        return np.where(np.isnan(numbers), texts, numbers).tolist()  # type: ignore[no-any-return]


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
    context: list[str] = field(default_factory=list)
    """The features to report by, and to choose by."""
    features: list[Feature] = field(default_factory=list)
    """Those, and any others that an experiment chose by."""
    is_personalised: bool | None = None
    """Whether the context decided the arms, where that is known and need not be tested."""
    levels: dict[str, "Levels"] = field(default_factory=dict, init=False)
    """What `levels_of` has worked out, by feature."""
    ends: Any = field(default=None, init=False)
    """And what `block_ends` has."""

    def contexts(self) -> Iterator[dict[str, Any]]:
        """Each row's."""
        features = [feature for feature in self.features if feature.name in self.context]
        names = [feature.name for feature in features]
        for chunk in self.chunks:
            for row in zip(*(feature.cells(chunk) for feature in features), strict=True):
                yield dict(zip(names, row, strict=True))

    def refuse_context(self, tool: str) -> None:
        """For a tool that would take no notice of one."""
        if self.context or self.is_personalised:
            raise InputError(
                f"{tool} takes each arm's rewards as they come, and here they go with a context; "
                "use evaluate, or read a log in which all were treated alike, with context=[]"
            )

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
        roles += f", context {shown(self.context)}" * bool(self.context)
        order = "reordered by time" if self.is_reordered else "order kept"
        return f"{rows}{self.origin and f' from {self.origin}'}: {roles}; {order}"

    def to_frame(self) -> "pd.DataFrame":
        """The rows, in order. If any unit has several, `unit` numbers the units."""
        import pandas as pd

        frame = pd.DataFrame(rows := self.chunks.joined()).drop(columns="row", errors="ignore")
        for feature in self.features:
            frame = frame.drop(columns=list(feature.columns))
            frame[CONTEXT + feature.name] = feature.cells(rows)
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
