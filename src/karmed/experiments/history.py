"""An experiment's decisions as a table."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karmed.agents.saved import label_from_json
from karmed.compiler.primitives import Cells
from karmed.experiments.definition import Definition
from karmed.experiments.ids import make_id
from karmed.experiments.stores.store import DECISION_COLUMNS
from karmed.logs import STATUSES
from karmed.logs.log import label_column

NUMBERS = [(name, pa.float64()) for name in ("time", "skew", "probability", "reward")]
SCHEMA = pa.schema([("id", pa.string()), ("arm", pa.string()), *NUMBERS])


def history(pages: Iterable[list[Any]], definition: Definition, now: float) -> pd.DataFrame:
    """See `Experiment.log`. Rows have DECISION_COLUMNS."""
    table = pa.Table.from_batches(map(_batch, filter(None, pages)), SCHEMA)
    times, skews, chances, rewards = (table[name].to_numpy() for name, _ in NUMBERS)
    missing, is_open = np.isnan(rewards), now <= definition.closing_time(times)
    if definition.default_reward is None:
        status = np.select([missing & is_open, missing], [1, 2])
    else:
        # Clicks come sooner than windows close, so settling them first would flatter every arm.
        status = np.maximum.accumulate(missing & is_open).astype(int)
        rewards = np.where(missing & ~is_open, definition.default_reward, rewards)
    arms = table["arm"].combine_chunks().dictionary_encode()
    labels = [label_from_json(json.loads(text)) for text in arms.dictionary.to_pylist()]
    microseconds = (in_order(times - skews) * 1e6).round().astype(np.int64)
    columns = {
        "time": pd.to_datetime(microseconds, unit="us", utc=True),
        "id": table["id"].to_pandas(),
        "arm": label_column(labels).take(arms.indices.to_numpy()).reset_index(drop=True),
        "probability": chances,
        "reward": rewards,
        "status": pd.Index(STATUSES).take(status),
    }
    return pd.DataFrame(columns)


def in_order(clock: Cells) -> Cells:
    """A clock's readings, made never to fall, since the log tools sort rows by time.

    Where the clock stepped back, either the readings before the step were too late, or those
    after it too early. The fewer of the two are moved, but the latest reading is always believed.

    >>> in_order(np.array([1, 900, 2, 3, 4, 5])), in_order(np.array([6, 7, 8, 0, 9]))
    (array([1, 2, 2, 3, 4, 5]), array([6, 7, 8, 8, 9]))
    """
    raised, lowered = np.maximum.accumulate(clock), np.minimum.accumulate(clock[::-1])[::-1]
    if not (is_doubtful := raised != lowered).any():
        return clock
    stretch = np.cumsum(np.diff(is_doubtful, prepend=False))
    is_lowered = np.bincount(stretch, lowered != clock) <= np.bincount(stretch, raised != clock)
    is_lowered[-1] = True
    return np.where(is_lowered[stretch], lowered, raised)


def _batch(rows: list[Any]) -> Any:
    columns = {name: [row[n] for row in rows] for n, name in enumerate(DECISION_COLUMNS)}
    columns["id"] = list(map(make_id, columns["seq"], columns["token"]))
    return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)
