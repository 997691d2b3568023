"""Checks on where output goes, and writing a file whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from karmed.checks import InputError

PathLike: TypeAlias = str | os.PathLike[str]

PICTURES = (".png", ".svg", ".pdf")


def checked_output(path: PathLike, suffixes: tuple[str, ...] = ()) -> Path:
    """Return the path, if a file of one of these kinds can be written there."""
    path = Path(path)
    if not path.parent.is_dir():
        problem = f"the folder {str(path.parent)!r} does not exist; create it first"
    elif path.is_dir():
        problem = "it is a folder; give a file name"
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        problem = "permission is denied"
    elif suffixes and path.suffix.lower() not in suffixes:
        problem = f"the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}"
    else:
        return path
    raise InputError(f"cannot write {str(path)!r}: {problem}")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    target = checked_output(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
