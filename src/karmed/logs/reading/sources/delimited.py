"""CSV and its kin. The text is cut into blocks of whole lines, which Arrow parses side by side."""

import contextlib
import csv
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from karmed.checks import InputError, shown
from karmed.logs.reading.options import Options
from karmed.logs.reading.sources.header import find_header, is_header, source_for
from karmed.logs.reading.sources.quotes import LINE_END, Quotes
from karmed.logs.reading.sources.source import BLOCK_BYTES, HEAD_ROWS, Source
from karmed.logs.reading.threads import ahead

MOST_ROW_BYTES = 2**26
SEEN = 100_000  # The characters of a line that are looked at to find the header.
TOO_LONG = f"it has a row of over {MOST_ROW_BYTES >> 20} MB, which is the limit"


def from_text(file: Any, options: Options) -> Source:
    """`file` gives UTF-8."""
    blocks = _blocks(file)
    first = next(blocks, b"").removeprefix(b"\xef\xbb\xbf")
    top = LINE_END.split(first + b"\n", HEAD_ROWS + 20)[:-1]
    lines = [line[:SEEN].decode(errors="replace").replace("\0", "") for line in top]
    (line, separator), header = find_header(_splittings(lines[:HEAD_ROWS]), options)
    decimal = {",": ".", ";": ","}.get(separator, "")
    source, places = source_for(
        header, options, line + 2, separator=separator, usual_decimal=decimal
    )
    below, spare = lines[line + 1 :], f'{separator} \t"'
    for n, (before, text) in enumerate(itertools.pairwise(below), line + 3):
        cells = [] if before.strip(spare) else _split(text, separator)
        if cells and cells != header and is_header(cells, options):
            raise InputError(f"rows {line + 1} and {n} each start a table; keep only the log's")
    width = len(header)
    if cells := _split(next((text for text in below if text.strip(spare)), ""), separator):
        # Rows may end with a separator that the header lacks, or the other way round.
        is_spare = not _has_content([*cells[width:], *header[len(cells) :]])
        width = len(cells) if is_spare else width
    data = LINE_END.split(first, line + 1)[line + 1 :]
    parser = Parser(source, places, width, True if "status" in places else options.quotes)
    source.batches = parser.batches(filter(None, itertools.chain(data, blocks)))
    return source


def _has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _splittings(lines: list[str]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each line's cells, by each separator that it might have."""
    for n, line in enumerate(lines):
        for separator in ",;\t|":
            if separator in line or separator == ",":
                yield (n, separator), _split(line, separator)


def _blocks(file: Any) -> Iterator[bytes]:
    """The text in blocks, each of which ends with a line."""
    rest = b""
    while text := file.read(max(BLOCK_BYTES, len(rest))):
        end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join([rest, memoryview(text)[:end]])
        rest = text[end:] if end else rest + text
        if len(rest) >= MOST_ROW_BYTES:
            raise InputError(TOO_LONG)
    if rest:
        yield rest + b"\n"


class Block(NamedTuple):
    text: bytes
    table: Any
    """The columns that are wanted, or the error that parsing them raised."""
    odd_rows: list[Any]
    """The rows that have too few or too many cells."""
    is_plain: bool
    """Whether each line is known to be one row."""


class Parser:
    def __init__(
        self, source: Source, places: dict[str, int], width: int, quotes: bool | None
    ) -> None:
        self.source, self.places, self.width, self.quoting = source, places, width, quotes
        self.quotes = Quotes(source.separator, width, places.get("reward", width - 1))
        self.row = source.first_row
        """The first row of the block in hand."""

    def batches(self, texts: Iterator[bytes]) -> Iterator[dict[str, Any]]:
        with contextlib.closing(ahead(self._parsed, texts)) as blocks:
            for block in blocks:
                if not block.is_plain:
                    text = self._closed(block.text, (later.text for later in blocks))
                    block = block if text is block.text else self._parsed(text)
                if isinstance(block.table, Exception):
                    self._refuse(block)
                self.source.blank_rows += [self.row + odd.number - 1 for odd in block.odd_rows]
                self.row += len(block.table) + len(block.odd_rows)
                for batch in block.table.to_batches():
                    yield {role: batch[str(place)] for role, place in self.places.items()}

    def _parsed(self, text: bytes) -> Block:
        has_quotes, odd_rows = self.quoting is not False and b'"' in text, list[Any]()

        def judge(row: Any) -> str:
            odd_rows.append(row)
            return "error" if row.text.replace(self.source.separator, "").strip() else "skip"

        try:
            try:
                table = self._table(text, has_quotes, None)
            except pa.ArrowInvalid:
                text.decode()  # Arrow cannot hand a row to `judge` unless it is Unicode.
                table = self._table(text, has_quotes, judge)
        except ValueError as error:
            return Block(text, error, odd_rows, not has_quotes)
        is_plain = not has_quotes or self._is_plain(text, len(table) + len(odd_rows))
        return Block(text, table, odd_rows, is_plain)

    def _table(self, text: bytes, has_quotes: bool, judge: Any) -> Any:
        names = list(map(str, range(self.width)))
        reading = ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names)
        parsing = ParseOptions(
            delimiter=self.source.separator,
            quote_char=has_quotes and '"',
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=judge,
        )
        types = dict.fromkeys(map(str, self.places.values()), pa.string())
        converting = ConvertOptions(include_columns=list(types), column_types=types)
        return read_csv(pa.BufferReader(text), reading, parsing, converting)

    def _is_plain(self, text: bytes, rows: int) -> bool:
        """Whether there are as many rows as lines, and the last line leaves no quote open."""
        codes = np.frombuffer(text, np.uint8)
        lines = np.count_nonzero(codes == ord("\n"))
        if b"\r" in text:
            lines += np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n")))
        last_line = text[text.rfind(b"\n", 0, -1) + 1 :]
        return bool(lines == rows) and not any(self.quotes.long_cells(last_line))

    def _closed(self, text: bytes, later: Iterator[bytes]) -> bytes:
        """The block, with as many later ones as it takes to end outside quotes."""
        while True:
            cell = None
            for cell in self.quotes.long_cells(text):
                if self.quoting is None and self.quotes.swallows_rows(text, cell):
                    self._refuse_quote(text, cell.start())
            if cell is None or cell[1]:
                return text
            more = b"".join(itertools.islice(later, 1 + len(text) // BLOCK_BYTES // 2))
            if not more or len(text) > MOST_ROW_BYTES:
                self._refuse_quote(text, cell.start())
            text += more

    def _refuse_quote(self, text: bytes, at: int) -> NoReturn:
        before = text[:at]
        inner = sum(len(LINE_END.findall(cell[0])) for cell in self.quotes.long_cells(before))
        row = self.row + len(LINE_END.findall(before)) - inner
        start = text[at : at + 30].splitlines()[0].decode(errors="replace")
        raise InputError(
            f"row {row} opens a quote at {shown(start)} and does not close it; pass quotes=False "
            "(--no-quotes) if the lines below are rows, or quotes=True if they are in that cell"
        )

    def _refuse(self, block: Block) -> NoReturn:
        if not block.odd_rows or "Expected" not in str(block.table):
            raise block.table
        odd, separator = block.odd_rows[-1], self.source.separator
        raise InputError(
            f"row {self.row + odd.number - 1} has {odd.actual_columns} cells where the header has "
            f"{self.width}: {shown(odd.text)}; remove it, or quote any {separator!r} in a cell"
        )
