"""Frames and Parquet, whose columns have types of their own."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from karmed.logs.reading.options import Options
from karmed.logs.reading.sources.header import source_for
from karmed.logs.reading.sources.source import BATCH_ROWS, Source


def from_parquet(file: Any, options: Options, partition: dict[str, str]) -> Source:
    """`partition` has the columns that a data set keeps in the names of its folders."""
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file)
    own = _names(parquet.schema_arrow)
    header = [*own, *(name for name in partition if name not in own)]
    source, places = source_for(header, options, 0, is_text=False)
    wanted = [header[place] for place in places.values() if header[place] in own]

    def batches() -> Iterator[dict[str, Any]]:
        for batch in parquet.iter_batches(BATCH_ROWS, columns=wanted):
            columns = dict(_flat(batch.schema, batch.columns))
            columns = {x: pa.repeat(y, len(batch)) for x, y in partition.items()} | columns
            yield {role: columns[header[place]] for role, place in places.items()}

    source.batches = batches()
    return source


def from_arrow(frame: Any, options: Options) -> Source:
    """A Polars frame, or anything else that offers Arrow's stream."""
    table = pa.table(frame)
    source, places = source_for(_names(table.schema), options, 0, is_text=False)
    rows = (list(_flat(table.schema, batch.columns)) for batch in table.to_batches(BATCH_ROWS))
    source.batches = ({role: row[place][1] for role, place in places.items()} for row in rows)
    return source


def _names(fields: Any, prefix: str = "") -> list[str]:
    """The names of the columns. Those inside others are dotted."""
    names: list[str] = []
    for field in fields:
        name = prefix + field.name
        names += _names(field.type, f"{name}.") if pa.types.is_struct(field.type) else [name]
    return names


def _flat(fields: Any, columns: list[Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field, column in zip(fields, columns, strict=True):
        if pa.types.is_struct(field.type):
            yield from _flat(field.type, column.flatten(), f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, column


def from_pandas(frame: Any, options: Options) -> Source:
    import pandas as pd

    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    source, places = source_for(list(frame.columns), options, 0, is_text=False)
    arrays = {}
    for role, place in places.items():
        column = frame.iloc[:, place]
        is_plain = column.dtype.kind in "biuf" or isinstance(column.dtype, pd.StringDtype)
        if role == "arm" and not is_plain:  # Arrow cannot hold every label.
            codes, distinct = pd.factorize(column)
            arrays[role], source.labels = pa.array(codes, mask=codes < 0), list(distinct)
        else:
            column = column.astype("string") if column.dtype == object else column
            arrays[role] = pa.array(column, from_pandas=True)
    batches = pa.table(arrays).to_batches(BATCH_ROWS)
    source.batches = ({role: batch[role] for role in places} for batch in batches)
    return source
