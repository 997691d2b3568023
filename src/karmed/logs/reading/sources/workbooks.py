"""Workbooks. Each visible sheet that holds a log is a source."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    CellErrorType,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from karmed.checks import InputError, shown, unknown
from karmed.logs.reading.options import Options
from karmed.logs.reading.sources.header import find_header, is_header, source_for
from karmed.logs.reading.sources.source import HEAD_ROWS, Source
from karmed.logs.reading.sources.values import column_of

PAGE = 2**14
SMALL_AREA = 10**6
Rows = Iterator[Sequence[Any]]


def from_workbook(file: Any, options: Options) -> Iterator[Source]:
    try:
        is_sparse = _is_sparse(file)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        rows_of = _streamed(file) if is_sparse else lambda name: _loaded(book, name)
        sheets = {name: _headed(rows_of(name), options) for name in _offered(book, options.sheets)}
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error})") from None
    for name in _chosen({name: sheet[1] for name, sheet in sheets.items()}, options):
        line, header, rows = sheets[name]
        source, places = source_for(header, options, line + 2, sheet=name, usual_decimal="")
        source.batches = _batches(rows, source, places)
        yield source


def _offered(book: Any, named: list[str]) -> list[str]:
    """The sheets that were asked for, or else the visible ones."""
    sheets = {x.name: x.visible for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet}
    if not named or named == ["*"]:
        return [name for name, state in sheets.items() if state == SheetVisibleEnum.Visible]
    if strangers := [name for name in named if name not in sheets]:
        raise unknown("sheet", str(strangers[0]), sheets)
    return named


def _chosen(headers: dict[str, Sequence[Any]], options: Options) -> list[str]:
    if options.sheets and options.sheets != ["*"]:
        return list(headers)
    filled = [name for name, header in headers.items() if any(header)]
    logs = filled if options.wide else [x for x in filled if is_header(headers[x], options)]
    if len(logs) > 1 and not options.sheets:
        raise InputError(
            f"the sheets {shown(logs)} each hold a log; name one or more with sheet= (--sheet), "
            "or pass sheet='*' for all"
        )
    return logs or [find_header(headers.items(), options)[0]]


def _headed(rows: Rows, options: Options) -> tuple[int, Sequence[Any], Rows]:
    """The place of a sheet's header, its cells, and the rows below it."""
    top = list(itertools.islice(rows, HEAD_ROWS))
    if not any(map(any, top)):
        return 0, [], rows
    line, header = find_header(enumerate(top), options)
    return line, header, itertools.chain(top[line + 1 :], rows)


def _batches(rows: Rows, source: Source, places: dict[str, int]) -> Iterator[dict[str, Any]]:
    first = source.first_row
    while page := list(itertools.islice(rows, PAGE)):
        columns: dict[str, list[Any]]
        columns = {x: [row[n] if n < len(row) else "" for row in page] for x, n in places.items()}
        for role, cells in columns.items():
            if CellError in set(map(type, cells)):
                n = list(map(type, cells)).index(CellError)
                raise InputError(
                    f"row {first + n}, column {source.columns[role]!r}, has the error "
                    f"{cells[n].value}; mend the cell or remove the row"
                )
        first += len(page)
        yield {role: column_of(role, cells) for role, cells in columns.items()}


def _loaded(book: Any, name: str) -> Rows:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    yield from sheet.to_python(False, preserve_errors=True)


def _is_sparse(file: Any) -> bool:
    """Whether a stray cell makes some sheet far larger than its content.

    Calamine holds a sheet as a full rectangle, which would then take gigabytes.
    """
    if not zipfile.is_zipfile(file):
        return False
    archive = zipfile.ZipFile(file)
    for member in archive.infolist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
            with archive.open(member) as xml:
                corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)', xml.read(2**12))
            width = sum(26**n * (x - 64) for n, x in enumerate(corner[1][::-1])) if corner else 0
            if corner and width * int(corner[2]) > max(member.file_size, SMALL_AREA):
                return True
    return False


def _streamed(file: Any) -> Callable[[str], Rows]:
    """Sheets by way of openpyxl, which is slower, but holds one row at a time."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book: Any = openpyxl.load_workbook(file, read_only=True, data_only=True)

    def value(cell: Any) -> Any:
        if cell.data_type == "e":
            return CellError(CellErrorType.Other, cell.value)
        return "" if cell.value is None else cell.value

    def rows_of(name: str) -> Rows:
        book[name].reset_dimensions()
        return (list(map(value, row)) for row in book[name].iter_rows())

    return rows_of
