"""Opens files and frames as batches of Arrow columns. Libraries do the decoding and parsing."""

import codecs
import contextlib
import functools
import io
import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from karmed.checks import InputError, shown
from karmed.logs.reading.options import Options
from karmed.logs.reading.sources.archives import Borrowed, check_expansion, unpacked, unpacker
from karmed.logs.reading.sources.delimited import from_text
from karmed.logs.reading.sources.frames import from_arrow, from_pandas, from_parquet
from karmed.logs.reading.sources.paths import NOT_DATA, by_name, files_in, partition_of
from karmed.logs.reading.sources.records import from_json
from karmed.logs.reading.sources.source import Source

__all__ = ["Source", "parts_of", "sources_in"]

HEAD_BYTES = 2**12
ZIP, OLD_WORKBOOK, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def parts_of(source: Any) -> list[tuple[str, Any]]:
    """Each file or frame of a log, and what to call it in an error."""
    parts = []
    for item in source if isinstance(source, list | tuple) and source else [source]:
        if isinstance(item, str | os.PathLike) and item != "-":
            parts += [(repr(str(path)), path) for path in files_in(item)]
        elif isinstance(item, str) or hasattr(item, "read") or hasattr(item, "__arrow_c_stream__"):
            parts.append(("the log", item))
        else:
            raise InputError(f"{shown(item)} is not a path, a frame, an open file or an Experiment")
    paths = Counter(part.resolve() for _, part in parts if isinstance(part, Path))
    if twice := [str(path) for path, count in paths.items() if count > 1]:
        raise InputError(f"{twice[0]!r} is given twice; its rows would count double")
    return parts


def sources_in(part: Any, options: Options) -> Generator[Source, None, None]:
    """The tables of a frame, a path, "-" for standard input, or an open file."""
    if "pandas" in sys.modules and isinstance(part, sys.modules["pandas"].DataFrame):
        yield from_pandas(part, options)
    elif hasattr(part, "__arrow_c_stream__"):
        yield from_arrow(part, options)
    else:
        with contextlib.ExitStack() as stack:
            file = _seekable(part, stack)
            size = max(file.seek(0, io.SEEK_END), 1)
            partition = partition_of(part) if isinstance(part, Path) else {}
            for source in Opener(options, partition, size, stack).sources(_rewinding(file)):
                source.file, source.done = (id(part), source.member), lambda: file.tell() / size
                if options.sheets and not source.sheet:
                    raise InputError("sheet is given, but this is not a workbook")
                yield source


def _seekable(source: Any, stack: contextlib.ExitStack) -> Any:
    """The source as a binary file. A stream is copied to a temporary one."""
    if isinstance(source, io.StringIO):
        return io.BytesIO(source.read().encode())
    if source == "-":
        source = sys.stdin
    elif isinstance(source, Path):
        source = stack.enter_context(source.open("rb"))
        if source.seekable():
            return source
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(getattr(source, "buffer", source), copy)
    copy.seek(0)
    return copy


def _rewinding(file: Any) -> Callable[[], Any]:
    def reopen() -> Any:
        file.seek(0)
        return file

    return reopen


class Opener:
    """Opens a file of `size` bytes by what it starts with, and whatever is packed inside it."""

    def __init__(
        self, options: Options, partition: dict[str, str], size: int, stack: contextlib.ExitStack
    ) -> None:
        self.options, self.partition, self.size, self.stack = options, partition, size, stack

    def sources(self, reopen: Callable[[], Any], depth: int = 0) -> Iterator[Source]:
        """`reopen` gives the content from its start."""
        if depth > 3:
            raise RecursionError
        head = reopen().read(HEAD_BYTES)
        if unpack := unpacker(head):
            yield from self.sources(lambda: unpacked(unpack, reopen(), self.size), depth + 1)
        elif head.startswith(b"SQLite format 3"):
            raise InputError(
                "it is a database; for an experiment, use karmed experiment export NAME"
            )
        elif head[257:262] == b"ustar":
            raise InputError("it is a tar archive; unpack it, and give the folder")
        elif head.startswith((ZIP, OLD_WORKBOOK, PARQUET)):
            yield from self._binary(
                _seekable(reopen(), self.stack) if depth else reopen(), head, depth
            )
        else:
            yield self._text(reopen, head)

    def _binary(self, file: Any, head: bytes, depth: int) -> Iterator[Source]:
        if head.startswith(PARQUET):
            yield from_parquet(file, self.options, self.partition)
            return
        if head.startswith(ZIP):
            archive = zipfile.ZipFile(file)
            check_expansion(self.size, sum(member.file_size for member in archive.infolist()))
            if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                yield from self._members(archive, depth)
                return
        from karmed.logs.reading.sources.workbooks import from_workbook

        yield from from_workbook(file, self.options)

    def _members(self, archive: zipfile.ZipFile, depth: int) -> Iterator[Source]:
        members = [x for x in archive.infolist() if not (x.is_dir() or NOT_DATA.search(x.filename))]
        for member in sorted(members, key=lambda member: by_name(member.filename)):
            try:
                self.partition = partition_of(Path(member.filename))
                for source in self.sources(functools.partial(archive.open, member), depth + 1):
                    source.member = member.filename
                    yield source
            except (InputError, RuntimeError) as error:  # As for a password, or a rare method.
                raise InputError(f"in {member.filename!r}, {error}") from None

    def _text(self, reopen: Callable[[], Any], head: bytes) -> Source:
        encoding = codecs.lookup(self.options.encoding or json.detect_encoding(head)).name
        start = head.decode(encoding, errors="replace").lstrip("\ufeff \t\r\n")
        if start.lstrip("[ \t\r\n").startswith("{") or start.startswith("[["):
            return from_json(
                lambda: io.TextIOWrapper(Borrowed(reopen()), encoding),
                start[0] == "[",
                self.options,
            )
        file = reopen()
        if not encoding.startswith("utf-8"):
            file = pa.transcoding_input_stream(
                pa.PythonFile(Borrowed(file), "r"), encoding, "utf-8"
            )
        return from_text(file, self.options)
