"""Finds the files that a path, a folder, a glob or a list of them stands for."""

import glob
import os
import re
import urllib.parse
from pathlib import Path, PurePath
from typing import Any

from karmed.checks import InputError, shown
from karmed.checks.files import checked_input

NOT_DATA = re.compile(r"(?i)(^|/)([._]|~\$|readme|licen[cs]e)|\.(md|html|png|jpg|svg|pdf|crc|py)$")
"""What people and programs leave beside their data, in a folder or an archive."""


def files_in(source: Any) -> list[Path]:
    """In the order given; within a folder or a glob, by name."""
    checked_input(text := os.path.expanduser(source))  # noqa: PTH111 (A Path would tidy up a URL.)
    if (path := Path(text)).is_dir():
        inside = (x.relative_to(path) for x in path.rglob("*") if x.is_file())
        found = [path / x for x in inside if not NOT_DATA.search(x.as_posix())]
    elif re.search(r"[*?[]", text) and not path.exists():
        matches = map(Path, glob.glob(text, recursive=True))  # noqa: PTH207 (It may be absolute.)
        kept = (x for x in matches if not NOT_DATA.search(x.name))
        found = list({file for x in kept for file in (files_in(x) if x.is_dir() else [x])})
    else:
        return [path]
    if not found:
        raise InputError(f"there is no file of data in {shown(text)}")
    return sorted(map(checked_input, found), key=by_name)


def by_name(path: object) -> list[Any]:
    """A key by which part-2 comes before part-10."""
    return [int(x) if n % 2 else x for n, x in enumerate(re.split(r"([0-9]{1,30})", str(path)))]


def partition_of(path: PurePath) -> dict[str, str]:
    """The columns in a data set's folders, as in date=2027-01-02/arm=b/part-0.parquet."""
    pairs = (part.partition("=") for part in path.parts[:-1])
    return {name: urllib.parse.unquote(value) for name, _, value in pairs if value}
