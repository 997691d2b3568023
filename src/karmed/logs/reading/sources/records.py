"""Workbooks and JSON: Python values, read by way of the text that they would be saved as."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from karmed.checks import InputError, shown
from karmed.logs.reading.sources.header import Wanted, find_columns, find_header
from karmed.logs.reading.sources.source import HEAD_ROWS, Source, names_at

PAGE = 2**14
decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # Numbers keep their spelling.


def from_workbook(file: Any, wanted: Wanted) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error})") from None
    tops = [
        ((name, line), row)
        for name, rows in sheets.items()
        for line, row in enumerate(rows[:HEAD_ROWS])
    ]
    (sheet, line), header = find_header(tops, wanted)
    if twins := [name for (name, _), row in tops if name != sheet and row == header]:
        raise InputError(
            f"the sheets {sheet!r} and {twins[0]!r} both hold a log; save the one that you want "
            "as a file of its own"
        )
    places = find_columns(header, wanted)
    batches = (
        {role: _column([row[place] for row in page]) for role, place in places.items()}
        for page in _pages(sheets[sheet][line + 1 :])
    )
    return Source(names_at(header, places), batches, line + 2)


def from_json(file: Any, is_array: bool, wanted: Wanted) -> Source:
    """An array of objects, or an object on each line."""
    pages = _objects(_pages(decode(file.read())) if is_array else map(_decoded, _pages(file)))
    first = next(pages)
    keys = list(dict.fromkeys(itertools.chain.from_iterable(first)))
    places = find_columns(keys, wanted)
    batches = (
        {role: _column([item.get(keys[place]) for item in page]) for role, place in places.items()}
        for page in itertools.chain([first], pages)
    )
    return Source(names_at(keys, places), batches, 1)


def _pages(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rows = iter(rows)
    return iter(lambda: list(itertools.islice(rows, PAGE)), [])


def _decoded(lines: list[str]) -> list[Any]:
    """The value on each line. Where one cannot be read, its text stands for it."""
    lines = [line.strip() or "{}" for line in lines]
    with contextlib.suppress(ValueError, RecursionError):
        if len(values := decode(f"[{','.join(lines)}]")) == len(lines):
            return list(values)
    if len(lines) == 1:
        return lines
    return _decoded(lines[: len(lines) // 2]) + _decoded(lines[len(lines) // 2 :])


def _objects(pages: Iterable[list[Any]]) -> Iterator[list[dict[str, Any]]]:
    for n, page in enumerate(pages):
        for row, item in enumerate(page, n * PAGE + 1):
            if not isinstance(item, dict):
                raise InputError(f"row {row} is not a JSON object: {shown(item)}")
        yield page


def _column(cells: list[Any]) -> Any:
    return pa.array([cell if type(cell) is str else _text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
