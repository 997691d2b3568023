"""Logs of past decisions: `reading` them, `estimation` of arms, and `evaluation` of policies."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

SETTLED, PENDING, UNCOUNTED = STATUSES = "settled", "pending", "uncounted"
"""What a `status` column may say of a row's reward: it is final, may yet come, or never came."""


class LogKeeper:
    """Something that keeps a log, and may be given wherever one is wanted."""

    def log(self) -> "pd.DataFrame":
        raise NotImplementedError
