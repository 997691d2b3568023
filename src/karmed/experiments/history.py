"""An experiment's decisions as a table."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karmed.experiments.ids import make_id
from karmed.experiments.journal import Journal
from karmed.live.saved import label_from_json
from karmed.logs.log import label_column

NUMBERS = [(name, pa.float64()) for name in ("time", "probability", "reward")]
SCHEMA = pa.schema([("id", pa.string()), ("arm", pa.string()), *NUMBERS])


def history(journal: Journal) -> pd.DataFrame:
    """See `Experiment.log`."""
    ledger = journal.read()
    pages = journal.store.decisions(journal.experiment, ledger.seq)
    table = pa.Table.from_batches(map(_batch, filter(None, pages)), SCHEMA)
    times, chances, rewards = (table[name].to_numpy() for name, _ in NUMBERS)
    missing, is_open = np.isnan(rewards), times >= journal.now - journal.definition.window
    if journal.definition.default_reward is None:
        status = np.select([missing & is_open, missing], [1, 2])
    else:
        # Clicks come sooner than windows close, so settling them first would flatter every arm.
        status = np.maximum.accumulate(missing & is_open).astype(int)
        rewards = np.where(missing & ~is_open, ledger.default, rewards)
    arms = table["arm"].combine_chunks().dictionary_encode()
    labels = [label_from_json(json.loads(text)) for text in arms.dictionary.to_pylist()]
    columns = {
        "time": pd.to_datetime((times * 1e6).round().astype(np.int64), unit="us", utc=True),
        "id": table["id"].to_pandas(),
        "arm": label_column(labels).take(arms.indices.to_numpy()).reset_index(drop=True),
        "probability": chances,
        "reward": rewards,
        "status": pd.Index(["settled", "pending", "uncounted"]).take(status),
    }
    return pd.DataFrame(columns)


def _batch(rows: list[Any]) -> Any:
    seqs, tokens, times, arms, chances, rewards = ([row[n] for row in rows] for n in range(6))
    return pa.record_batch(
        [list(map(make_id, seqs, tokens)), arms, times, chances, rewards], schema=SCHEMA
    )
