"""An experiment's decisions as a table."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karmed.compiler.primitives import Cells
from karmed.experiments.events import label_of
from karmed.experiments.ids import make_id
from karmed.experiments.plan import Plan
from karmed.experiments.stores.lookups import DECISION_COLUMNS, REWARD_COLUMNS
from karmed.logs import CONTEXT, PENDING, STATUSES, UNCOUNTED
from karmed.logs.log import label_column

NUMBERS = [(name, pa.float64()) for name in ("time", "skew", "probability", "reward")]
TEXTS = [(name, pa.string()) for name in ("id", "arm", "unit", "context")]
SCHEMA = pa.schema([*TEXTS, *NUMBERS, ("is_final", pa.bool_())])


def history(pages: Iterable[tuple[Any, Any]], plan: Plan, end: int, now: float) -> pd.DataFrame:
    """See `Experiment.log`. `pages` come from `Lookups.decisions`, and `end` is the last seq."""
    batches = (_batch(made, paid, plan, end) for made, paid in pages if made)
    table, default = pa.Table.from_batches(batches, SCHEMA), plan.definition.default_reward
    times, skews, chances, rewards = (table[name].to_numpy() for name, _ in NUMBERS)
    missing, is_open = np.isnan(rewards), now <= times + plan.definition.window
    may_change = is_open & ~table["is_final"].to_numpy()
    if default is None:
        status = np.select(
            [may_change, missing], [STATUSES.index(PENDING), STATUSES.index(UNCOUNTED)]
        )
    else:
        # Clicks come sooner than windows close, so settling them first would flatter every arm.
        status = np.maximum.accumulate(may_change).astype(int)
        rewards = np.where(missing & ~is_open, default, rewards)
    arms = table["arm"].combine_chunks().dictionary_encode()
    labels = list(map(label_of, arms.dictionary.to_pylist()))
    microseconds = (in_order(times - skews) * 1e6).round().astype(np.int64)
    columns = {
        "time": pd.to_datetime(microseconds, unit="us", utc=True),
        "id": table["id"].to_pandas(),
        "arm": label_column(labels).take(arms.indices.to_numpy()).reset_index(drop=True),
        "probability": chances,
        "reward": rewards,
        "status": pd.Index(STATUSES).take(status),
        "unit": pd.Series(table["unit"].to_numpy(), dtype=object),
    }
    if (names := plan.first.context) and not table["context"].null_count:
        encoded = table["context"].combine_chunks().dictionary_encode()
        contexts = json.loads(f"[{','.join(encoded.dictionary.to_pylist())}]")
        for name in names:
            cells = pd.Series([context[name] for context in contexts])
            columns[CONTEXT + name] = cells.take(encoded.indices.to_numpy()).reset_index(drop=True)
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


def _batch(made: list[Any], paid: list[Any], plan: Plan, end: int) -> Any:
    """A decision's reward is the last of its records that came in time."""
    names = DECISION_COLUMNS[: len(made[0])]
    columns: dict[str, Any] = dict.fromkeys(
        ("id", "unit", "context"), pa.nulls(len(made), pa.string())
    )
    columns["skew"] = np.zeros(len(made))
    columns |= {name: [row[n] for row in made] for n, name in enumerate(names)}
    if "token" in names:
        columns["id"] = list(map(make_id, columns["seq"], columns["token"]))
        columns["unit"] = json.loads(f"[{','.join(unit or 'null' for unit in columns['unit'])}]")
    records = np.array(sorted(paid), float).reshape(-1, len(REWARD_COLUMNS))
    seqs, times, decisions, totals, _, previous = records.T
    rows = np.searchsorted(columns["seq"], decisions).clip(max=len(made) - 1)
    counts = (times <= np.take(columns["time"], rows) + plan.windows_at(seqs)) & (seqs <= end)
    columns["reward"], columns["is_final"] = np.full(len(made), np.nan), np.zeros(len(made), bool)
    columns["reward"][rows[counts]] = totals[counts]
    columns["is_final"][rows[counts]] = np.isnan(previous[counts])
    return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)
