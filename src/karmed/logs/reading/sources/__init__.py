"""Opens files and frames as batches of Arrow columns. Libraries do the decoding and parsing."""

import contextlib
import gzip
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from karmed.checks import InputError, shown
from karmed.logs.reading.sources.delimited import from_text
from karmed.logs.reading.sources.frames import from_arrow, from_pandas, from_parquet
from karmed.logs.reading.sources.header import Wanted
from karmed.logs.reading.sources.records import from_json, from_workbook
from karmed.logs.reading.sources.source import Source

__all__ = ["Source", "opened"]

HEAD_BYTES = 2**20


@contextlib.contextmanager
def opened(source: Any, wanted: Wanted, encoding: str | None) -> Iterator[Source]:
    """A frame, a path, "-" for standard input, or an open file."""
    if isinstance(source, pd.DataFrame):
        yield from_pandas(source, wanted)
    elif hasattr(source, "__arrow_c_stream__"):
        yield from_arrow(source, wanted)
    else:
        with contextlib.ExitStack() as stack:
            raw = _seekable(source, stack)
            size = max(raw.seek(0, io.SEEK_END), 1)
            file = gzip.open(raw) if _head(raw, 2) == b"\x1f\x8b" else raw  # noqa: SIM115
            result = _from_file(file, wanted, encoding, stack)
            result.done = lambda: raw.tell() / size
            yield result


def _seekable(source: Any, stack: contextlib.ExitStack) -> Any:
    """The source as a binary file. A stream is copied to a temporary one."""
    if not (isinstance(source, str | Path) or hasattr(source, "read")):
        raise InputError(f"{shown(source)} is not a path, a frame, an open file or an Experiment")
    if isinstance(source, io.StringIO):
        return io.BytesIO(source.read().encode())
    if source == "-":
        source = sys.stdin
    elif isinstance(source, str | Path):
        source = stack.enter_context(Path(source).expanduser().open("rb"))
        if source.seekable():
            return source
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(getattr(source, "buffer", source), copy)
    return copy


def _head(file: Any, size: int) -> bytes:
    file.seek(0)
    head: bytes = file.read(size)
    file.seek(0)
    return head


def _from_file(
    file: Any, wanted: Wanted, encoding: str | None, stack: contextlib.ExitStack
) -> Source:
    head = _head(file, HEAD_BYTES)
    if head.startswith(b"SQLite format 3"):
        raise InputError("it is a database; for an experiment, use karmed experiment export NAME")
    if head.startswith(b"PAR1"):
        return from_parquet(file, wanted)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return from_workbook(file, wanted)
    encoding = encoding or json.detect_encoding(head)
    text = head.decode(encoding, errors="replace")
    if text.lstrip().removeprefix("[").lstrip().startswith("{"):
        lines = stack.enter_context(io.TextIOWrapper(file, encoding))
        return from_json(lines, text.lstrip().startswith("["), wanted)
    return from_text(file, text, encoding, wanted)
