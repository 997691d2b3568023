"""Keeps compiled kernels on disk. Whatever goes wrong here only means compiling again."""

import contextlib
import hashlib
import os
import stat
from pathlib import Path

MOST_BYTES = 2**27
"""Room for some thousands of kernels. Past it, those that were used longest ago are deleted."""
CHECKSUM_BYTES = 16
PACKAGE = Path(__file__).parents[1]


def folders() -> list[Path]:
    """Every folder is read, and the first that can be is written."""
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "karmed")]
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [PACKAGE / "__pycache__" / "kernels", Path(own, "karmed")]


def load(name: str) -> bytes | None:
    for folder in filter(_is_safe, folders()):
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            checksum, content = file.read(CHECKSUM_BYTES), file.read()
            if _is_ours_alone(os.fstat(file.fileno())) and checksum == _checksum(name, content):
                return content
    return None


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if _is_safe(folder) and os.access(folder, os.W_OK):
                return folder
    return None


def store(name: str, content: bytes) -> None:
    if folder := writable_folder():
        draft = folder / f"{name}.{os.urandom(4).hex()}"
        with contextlib.suppress(OSError):
            draft.touch(0o644)
            draft.write_bytes(_checksum(name, content) + content)
            draft.replace(folder / name)
        _trim(folder)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.blake2b(name.encode() + content, digest_size=CHECKSUM_BYTES).digest()


def _is_safe(folder: Path) -> bool:
    """The files are machine code, so whoever could write them could run anything as us."""
    try:
        outer = folder.parent.stat().st_mode
        is_open_to_all = outer & stat.S_IWOTH and not outer & stat.S_ISVTX and os.name == "posix"
        return _is_ours_alone(folder.stat()) and not is_open_to_all
    except OSError:
        return False


def _is_ours_alone(file: os.stat_result) -> bool:
    """Root, and whoever installed karmed, could change our code anyway."""
    if os.name != "posix":
        return True
    is_shared = file.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return file.st_uid in (0, os.geteuid(), PACKAGE.stat().st_uid) and not is_shared


def _trim(folder: Path) -> None:
    room = MOST_BYTES
    with contextlib.suppress(OSError):  # Another process may be trimming too.
        files = {path: path.stat() for path in folder.glob("kernel_*")}
        for path in sorted(
            files, key=lambda path: -max(files[path].st_atime, files[path].st_mtime)
        ):
            if (room := room - files[path].st_size) < 0:
                path.unlink()
