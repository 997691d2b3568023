"""Tells a cell that has line breaks in it from rows that a stray quote would swallow."""

import re
from collections.abc import Iterator

LINE_END = re.compile(rb"\r\n|\r|\n")
QUOTED = re.compile(rb'"(?:[^"]++|"")*+("?)')
REWARD = re.compile(rb"""["'\s]*(\W{0,3}\d[\d.,e+-]*\W{0,3}|true|false|yes|no|)["\s]*""", re.I)


class Quotes:
    """`width` is the number of columns, and `reward` the place of one that holds numbers."""

    def __init__(self, separator: str, width: int, reward: int) -> None:
        self._separator, self._width, self._reward = separator.encode(), width, reward
        start = b"[^%b\r\n]" % re.escape(self._separator)
        self._within_lines = re.compile(
            rb'(?:[^"]++|(?<=%b)"|"(?:[^"\r\n]++|"")*+")*+' % start
        ).match

    def long_cells(self, text: bytes) -> Iterator[re.Match[bytes]]:
        """The quoted cells that go past the end of a line. The last may be left open."""
        at = 0
        while (before := self._within_lines(text, at)) and (
            cell := QUOTED.match(text, before.end())
        ):
            yield cell
            at = cell.end()

    def swallows_rows(self, text: bytes, cell: re.Match[bytes]) -> bool:
        """Whether such a cell is more likely rows: two of its lines would be rows but for it."""
        start = max(text.rfind(end, 0, cell.start()) for end in (b"\n", b"\r")) + 1
        end = LINE_END.search(text, cell.end())
        lines = text[start : end.start() if end else None].splitlines()
        is_ill_closed = text[cell.end() : cell.end() + 1] not in b" \r\n" + self._separator
        return is_ill_closed or sum(map(self._is_row, lines[:1000])) > 1

    def _is_row(self, line: bytes) -> bool:
        cells = line.split(self._separator)
        if len(cells) < self._width:
            return False
        places = self._reward, self._reward - self._width  # Other cells may hold separators.
        return any(REWARD.fullmatch(cells[place]) for place in places)
