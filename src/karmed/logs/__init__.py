"""Logs of past decisions: their `reading`, `estimation`, `comparison` and `evaluation`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from karmed.logs.outline import Outline

SETTLED, PENDING, UNCOUNTED = STATUSES = "settled", "pending", "uncounted"
"""What a `status` column may say of a row's reward: it is final, may yet come, or never came."""


class LogKeeper:
    """Something that keeps a log, and may be given wherever one is wanted."""

    if TYPE_CHECKING:

        @property
        def arms(self) -> list[Any]: ...

        @property
        def paused(self) -> list[Any]: ...

    def whole_log(self) -> "pd.DataFrame":
        """The rows, unless some have been dropped."""
        raise NotImplementedError

    def outline(self) -> "Outline":
        """What its verdict rests on."""
        raise NotImplementedError

    def states_of(self, arms: list[Any]) -> dict[Any, str]:
        """Of these arms, those that are "paused" or "removed"."""
        present, paused = set(self.arms), set(self.paused)
        return {
            x: "paused" if x in paused else "removed"
            for x in arms
            if x in paused or x not in present
        }
