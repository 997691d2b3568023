"""Frames and Parquet, whose columns have types of their own."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from karmed.logs.reading.sources.header import Wanted, find_columns
from karmed.logs.reading.sources.source import BATCH_ROWS, Source, names_at


def from_parquet(file: Any, wanted: Wanted) -> Source:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file)
    header = parquet.schema_arrow.names
    return _source(header, lambda names: parquet.iter_batches(BATCH_ROWS, columns=names), wanted)


def from_arrow(frame: Any, wanted: Wanted) -> Source:
    """A Polars frame, or anything else that offers Arrow's stream."""
    table = pa.table(frame)
    return _source(table.column_names, lambda _: table.to_batches(BATCH_ROWS), wanted)


def _source(header: list[str], read: Callable[[list[str]], Any], wanted: Wanted) -> Source:
    names = {role: header[place] for role, place in find_columns(header, wanted).items()}
    batches = read(list(names.values()))
    columns = ({role: batch[name] for role, name in names.items()} for batch in batches)
    return Source(names, columns, 0, is_text=False)


def from_pandas(frame: pd.DataFrame, wanted: Wanted) -> Source:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header, arrays, labels = list(frame.columns), {}, None
    places = find_columns(header, wanted)
    for role, place in places.items():
        column = frame.iloc[:, place]
        is_plain = column.dtype.kind in "biuf" or isinstance(column.dtype, pd.StringDtype)
        if role == "arm" and not is_plain:  # Arrow cannot hold every label.
            codes, distinct = pd.factorize(column)
            arrays[role], labels = pa.array(codes, mask=codes < 0), list(distinct)
        else:
            column = column.astype("string") if column.dtype == object else column
            arrays[role] = pa.array(column, from_pandas=True)
    batches = pa.table(arrays).to_batches(BATCH_ROWS)
    columns = ({role: batch[role] for role in places} for batch in batches)
    return Source(names_at(header, places), columns, 0, is_text=False, labels=labels)
