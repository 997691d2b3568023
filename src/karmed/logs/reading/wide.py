"""Turns a table with a column for each arm into one with a row for each reward."""

from typing import Any

import numpy as np
import pyarrow as pa

from karmed.logs.reading.arrays import MIXED, is_empty, is_text
from karmed.logs.reading.batch import Batch
from karmed.logs.reading.sources.header import WIDE


def melted(batch: Batch) -> Batch:
    """The cells row by row. An empty one is an arm that was not shown."""
    keys = [key for key in batch.columns if key.startswith(WIDE)]
    columns = [batch.columns[key] for key in keys]
    if len({column.type for column in columns}) > 1:
        columns = list(map(_mixed, columns))
    rows, arms = np.nonzero(~np.column_stack([is_empty(x) for x in columns]))
    others = {role: x.take(rows) for role, x in batch.columns.items() if role not in keys}
    others["arm"] = pa.array([batch.source.columns[key] for key in keys]).take(arms)
    others["reward"] = pa.concat_arrays(columns).take(arms * len(batch.rows) + rows)
    return Batch(batch.source, others, np.asarray(batch.rows)[rows])


def _mixed(column: Any) -> Any:
    if column.type == MIXED:
        return column
    parts = [pa.nulls(len(column), field.type) for field in MIXED]
    parts[is_text(column)] = column.cast(MIXED[is_text(column)].type, safe=False)
    return pa.StructArray.from_arrays(parts, fields=list(MIXED))
