"""An experiment's decisions as a table."""

import json
from typing import Any

import numpy as np
import pandas as pd

from karmed.experiments.ids import make_id
from karmed.experiments.journal import Journal
from karmed.live.saved import label_from_json

FIELDS = {"seq": "int64", "id": "str", "time": "float64", "arm": "object"}
FIELDS |= {"probability": "float64", "reward": "float64"}


def history(journal: Journal) -> pd.DataFrame:
    """See `Experiment.log`."""
    ledger = journal.read()
    labels: dict[str, object] = {}

    def frame(rows: list[Any]) -> pd.DataFrame:
        page = pd.DataFrame(rows, columns=list(FIELDS), dtype=object)
        for text in set(page["arm"]) - labels.keys():
            labels[text] = label_from_json(json.loads(text))
        page["id"] = [make_id(row[0], row[1]) for row in rows]
        page["arm"] = pd.Series([labels[row[3]] for row in rows], dtype=object)
        return page.astype(FIELDS)

    pages = journal.store.decisions(journal.experiment, ledger.seq)
    log = pd.concat([frame([]), *map(frame, pages)], ignore_index=True)
    if len({type(label) for label in labels.values()}) == 1:
        log["arm"] = log["arm"].infer_objects()
    missing, is_open = log["reward"].isna(), log["time"] >= journal.now - journal.definition.window
    if journal.definition.default_reward is None:
        status = np.select([missing & is_open, missing], ["pending", "uncounted"], "settled")
    else:
        # Clicks come sooner than windows close, so settling them first would flatter every arm.
        status = np.where((missing & is_open).cummax(), "pending", "settled")
        log["reward"] = log["reward"].mask(missing & ~is_open, ledger.default)
    log["time"] = pd.to_datetime((log["time"] * 1e6).round().astype("int64"), unit="us", utc=True)
    return log[["time", "id", "arm", "probability", "reward"]].assign(status=status)
