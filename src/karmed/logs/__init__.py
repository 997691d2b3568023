"""Logs of past decisions: their `reading`, `estimation`, `comparison` and `evaluation`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SETTLED, PENDING, UNCOUNTED = STATUSES = "settled", "pending", "uncounted"
"""What a `status` column may say of a row's reward: it is final, may yet come, or never came."""


class LogKeeper:
    """Something that keeps a log, and may be given wherever one is wanted."""

    if TYPE_CHECKING:

        @property
        def arms(self) -> list[Any]: ...

    def log(self) -> "pd.DataFrame":
        raise NotImplementedError
