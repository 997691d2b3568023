"""Opens files and frames as batches of Arrow columns. Libraries do the decoding and parsing."""

import contextlib
import csv
import gzip
import io
import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from karmed.checks import InputError, shown
from karmed.logs.header import Wanted, find_columns, find_header

BATCH_ROWS = 2**19
HEAD_BYTES, HEAD_ROWS = 2**20, 100


@dataclass
class Source:
    columns: dict[str, str]
    batches: Iterable[dict[str, Any]]
    """Arrow arrays by role."""
    first_row: int
    """The number by which a user knows the first row of data."""
    is_text: bool = True
    separator: str = ""
    labels: list[Any] | None = None
    """If the arm column holds places, the label of each."""
    blank_rows: list[int] = field(default_factory=list)
    """Rows that the parser has passed over."""
    done: Callable[[], float] = float


def _names(header: Any, places: dict[str, int]) -> dict[str, str]:
    return {role: str(header[place]).strip() for role, place in places.items()}


@contextlib.contextmanager
def opened(source: Any, wanted: Wanted, encoding: str | None) -> Iterator[Source]:
    """A frame, a path, "-" for standard input, or an open file."""
    if isinstance(source, pd.DataFrame):
        yield _pandas(source, wanted)
    elif hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        yield _arrow(table.column_names, lambda _: table.to_batches(BATCH_ROWS), wanted)
    else:
        with _seekable(source) as raw, contextlib.ExitStack() as stack:
            size = max(raw.seek(0, io.SEEK_END), 1)
            file = gzip.open(raw) if _head(raw, 2) == b"\x1f\x8b" else raw  # noqa: SIM115
            result = _file(file, wanted, encoding, stack)
            result.done = lambda: raw.tell() / size
            yield result


@contextlib.contextmanager
def _seekable(source: Any) -> Iterator[Any]:
    if not (isinstance(source, str | Path) or hasattr(source, "read")):
        raise InputError(f"{shown(source)} is not a path, a frame, an open file or an Experiment")
    with contextlib.ExitStack() as stack:
        if isinstance(source, str | Path):
            source = (
                sys.stdin
                if source == "-"
                else stack.enter_context(Path(source).expanduser().open("rb"))
            )
            if source is not sys.stdin and source.seekable():
                yield source
                return
        source = io.BytesIO(source.read().encode()) if isinstance(source, io.StringIO) else source
        shutil.copyfileobj(
            getattr(source, "buffer", source), copy := stack.enter_context(tempfile.TemporaryFile())
        )
        yield copy


def _head(file: Any, size: int) -> bytes:
    file.seek(0)
    head: bytes = file.read(size)
    file.seek(0)
    return head


def _file(file: Any, wanted: Wanted, encoding: str | None, stack: contextlib.ExitStack) -> Source:
    head = _head(file, HEAD_BYTES)
    if head.startswith(b"PAR1"):
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file)
        return _arrow(
            parquet.schema_arrow.names,
            lambda x: parquet.iter_batches(BATCH_ROWS, columns=x),
            wanted,
        )
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(file, wanted)
    encoding = encoding or json.detect_encoding(head)
    text = head.decode(encoding, errors="replace")
    if text.lstrip().removeprefix("[").lstrip().startswith("{"):
        lines = stack.enter_context(io.TextIOWrapper(file, encoding))
        return _json(lines, text.lstrip().startswith("["), wanted)
    return _delimited(file, text, encoding, wanted)


def _delimited(file: Any, head: str, encoding: str, wanted: Wanted) -> Source:
    lines = list(itertools.islice(io.StringIO(head, newline=None), 2 * HEAD_ROWS))
    (line, separator), header = find_header(
        (
            (
                (n, separator),
                next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True), []),
            )
            for n, text in enumerate(lines[:HEAD_ROWS])
            for separator in ",;\t|"
            if separator in text or separator == ","
        ),
        wanted,
    )
    places = find_columns(header, wanted)
    # Rows may end with a separator that the header lacks, or the other way round.
    first = next(
        filter(
            lambda row: any(map(str.strip, row)), csv.reader(lines[line + 1 :], delimiter=separator)
        ),
        header,
    )
    extra = [*first[len(header) :], *header[len(first) :]]
    width = len(header) if any(map(str.strip, extra)) else len(first)
    source = Source(_names(header, places), (), line + 2, separator=separator)
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        is_blank = not row.text.replace(separator, "").strip()
        (source.blank_rows if is_blank else ragged).append(row.number if is_blank else row)
        return "skip" if is_blank else "error"

    def batches() -> Iterator[dict[str, Any]]:
        names = {role: str(place) for role, place in places.items()}
        try:
            for batch in pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # With threads, the parser does not know its row numbers.
                    block_size=2**21,
                    skip_rows=line + 1,
                    column_names=list(map(str, range(width))),
                    encoding=encoding.removesuffix("-sig"),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(names.values()),
                    column_types=dict.fromkeys(names.values(), pa.string()),
                ),
            ):
                yield {role: batch[name] for role, name in names.items()}
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"row {ragged[0].number} has {ragged[0].actual_columns} cells where the header has "
                f"{width}: {shown(ragged[0].text)}; remove it, or quote any {separator!r} in a cell"
            ) from None

    source.batches = batches() if first is not header else ()
    return source


def _of_rows(header: Any, rows: Iterable[Any], first_row: int, wanted: Wanted) -> Source:
    """From rows of Python values, by way of the text that they would be saved as."""
    places, rows = find_columns(header, wanted), iter(rows)

    def text(cell: Any) -> str:
        return (
            repr(cell).removesuffix(".0")
            if isinstance(cell, float)
            else ""
            if cell is None
            else str(cell)
        )

    batches = (
        {
            role: pa.array([text(row[place]) for row in some], pa.string())
            for role, place in places.items()
        }
        for some in iter(lambda: list(itertools.islice(rows, BATCH_ROWS // 8)), [])
    )
    return Source(_names(header, places), batches, first_row)


def _workbook(file: Any, wanted: Wanted) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = [
            book.get_sheet_by_name(x, load_merged_cells=False).to_python(skip_empty_area=False)
            for x in book.sheet_names
        ]
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error})") from None
    tops = [
        ((n, line), row)
        for n, rows in enumerate(sheets)
        for line, row in enumerate(rows[:HEAD_ROWS])
    ]
    (sheet, line), header = find_header(tops, wanted)
    if twins := [book.sheet_names[n] for (n, _), row in tops if n != sheet and row == header]:
        raise InputError(
            f"the sheets {book.sheet_names[sheet]!r} and {twins[0]!r} both hold a log; save the "
            "one that you want as a file of its own"
        )
    return _of_rows(header, sheets[sheet][line + 1 :], line + 2, wanted)


def _json(file: Any, is_array: bool, wanted: Wanted) -> Source:
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # Numbers keep their spelling.

    def record(number: int, item: Any) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            item = item if is_array else decode(item.strip() or "{}")
        if not isinstance(item, dict):
            raise InputError(f"row {number} is not a JSON object: {shown(item)}")
        return item

    records = itertools.starmap(record, enumerate(decode(file.read()) if is_array else file, 1))
    head = list(itertools.islice(records, 1000))
    keys = list(dict.fromkeys(key for item in head for key in item))
    rows = (list(map(item.get, keys)) for item in itertools.chain(head, records))
    return _of_rows(keys, rows, 1, wanted)


def _arrow(header: list[str], read: Callable[[list[str]], Any], wanted: Wanted) -> Source:
    places = find_columns(header, wanted)
    names = {role: header[place] for role, place in places.items()}
    batches = (
        {role: batch[name] for role, name in names.items()} for batch in read(list(names.values()))
    )
    return Source(names, batches, 0, is_text=False)


def _pandas(frame: pd.DataFrame, wanted: Wanted) -> Source:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    places = find_columns(list(frame.columns), wanted)
    codes, labels = pd.factorize(frame.iloc[:, places["arm"]])  # Arrow cannot hold every label.

    def arrow(role: str) -> Any:
        column = frame.iloc[:, places[role]]
        if role == "arm":
            return pa.array(codes, mask=codes < 0)
        return pa.array(
            column.astype("string") if column.dtype == object else column, from_pandas=True
        )

    batches = pa.table({role: arrow(role) for role in places}).to_batches(BATCH_ROWS)
    columns = ({role: batch[role] for role in places} for batch in batches)
    return Source(_names(frame.columns, places), columns, 0, is_text=False, labels=list(labels))
