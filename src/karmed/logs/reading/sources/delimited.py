"""CSV and its kin."""

import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from karmed.checks import InputError, shown
from karmed.logs.reading.sources.header import Wanted, find_columns, find_header
from karmed.logs.reading.sources.source import HEAD_ROWS, Source, names_at


def from_text(file: Any, head: str, encoding: str, wanted: Wanted) -> Source:
    """`head` is the start of the file, decoded."""
    lines = list(itertools.islice(io.StringIO(head, newline=None), 2 * HEAD_ROWS))
    (line, separator), header = find_header(_splittings(lines[:HEAD_ROWS]), wanted)
    places = find_columns(header, wanted)
    source = Source(names_at(header, places), (), line + 2, separator=separator)
    rows = csv.reader(lines[line + 1 :], delimiter=separator)
    if first := next(filter(_has_content, rows), None):
        # Rows may end with a separator that the header lacks, or the other way round.
        extra = [*first[len(header) :], *header[len(first) :]]
        width = len(header) if _has_content(extra) else len(first)
        source.batches = _batches(file, encoding, source, places, width)
    return source


def _has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _splittings(lines: list[str]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each line's cells, by each separator that it might have."""
    for n, line in enumerate(lines):
        for separator in ",;\t|":
            if separator in line or separator == ",":
                rows = csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)
                yield (n, separator), next(rows, [])


def _batches(
    file: Any, encoding: str, source: Source, places: dict[str, int], width: int
) -> Iterator[dict[str, Any]]:
    separator, ragged = source.separator, []

    def judge(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        source.blank_rows.append(row.number)
        return "skip"

    names = {role: str(place) for role, place in places.items()}
    reading = ReadOptions(
        use_threads=False,  # With threads, the parser does not know its row numbers.
        block_size=2**21,
        skip_rows=source.first_row - 1,
        column_names=list(map(str, range(width))),
        encoding=encoding.removesuffix("-sig"),
    )
    parsing = ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=judge,
    )
    types = dict.fromkeys(names.values(), pa.string())
    converting = ConvertOptions(include_columns=list(types), column_types=types)
    try:
        for batch in open_csv(file, reading, parsing, converting):
            yield {role: batch[name] for role, name in names.items()}
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"row {ragged[0].number} has {ragged[0].actual_columns} cells where the header has "
            f"{width}: {shown(ragged[0].text)}; remove it, or quote any {separator!r} in a cell"
        ) from None
