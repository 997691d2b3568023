"""Notices when the files of a SQLite store are deleted or replaced, which SQLite does not.

A connection goes on writing to a file that has lost its name, where nobody will ever read it. The
files are never opened here: closing one would drop the locks that SQLite holds on it.
"""

import os
from pathlib import Path

from karmed.checks.files import OPEN_DATABASES

MISSING = os.stat_result((0,) * 10)


class DatabaseFiles:
    """A database file, the write-ahead log (WAL) with its latest commits, and that log's index."""

    def __init__(self, path: Path) -> None:
        self._main, self._wal, self._index = str(path), f"{path}-wal", f"{path}-shm"
        self._watched: tuple[int, ...] | None = None
        self._largest = self._wal_inode = 0
        self._orphan: tuple[int, int] | None = None

    def watch(self) -> None:
        """Take the files that are there now for the ones that connections have open."""
        main = _stat(self._main)
        self._watched, self._largest = self._identity(main), main.st_size
        self._wal_inode, self._orphan = _stat(self._wal).st_ino, None
        OPEN_DATABASES.add(self._main)

    def have_changed(self) -> bool:
        """Whether a name leads to another file than it did, or the database has shrunk."""
        if (watched := self._watched) is None:
            return False
        largest, main = self._largest, _stat(self._main)
        if self._identity(main) != watched or main.st_size < largest:
            return True
        self._largest = main.st_size
        return False

    def forget(self) -> None:
        """Stop watching, since every connection is closed."""
        if self._watched and _stat(self._main).st_ino != self._watched[0]:
            self._largest, wal = 0, _stat(self._wal)
            if wal.st_size and wal.st_ino == self._wal_inode:
                self._orphan = wal.st_ino, wal.st_mtime_ns
        self._watched = None
        OPEN_DATABASES.discard(self._main)

    def has_shrunk(self) -> bool:
        """Whether the database has got smaller, as it does when a backup is copied over it."""
        return _stat(self._main).st_size < self._largest

    def has_orphaned_wal(self) -> bool:
        """Whether the WAL belongs to a database that has gone. SQLite would mix the two up."""
        wal = _stat(self._wal)
        return self._orphan == (wal.st_ino, wal.st_mtime_ns) and _stat(self._main).st_size > 0

    def is_frozen(self) -> bool:
        """Whether nobody has the database open to write, and we may not."""
        is_writable = all(os.access(x, os.W_OK) for x in (self._main, Path(self._main).parent))
        return not (is_writable or Path(self._wal).exists())

    def remove_wal_index(self) -> None:
        """Remove the index of an earlier database's WAL, which its workers may still share."""
        Path(self._index).unlink(missing_ok=True)

    def _identity(self, main: os.stat_result) -> tuple[int, ...]:
        """The index stands for the WAL: on Linux, a `stat` of that makes the next sync slower."""
        if os.access(self._wal, os.F_OK):
            return main.st_ino, _stat(self._index).st_ino
        return main.st_ino, 0, main.st_mtime_ns  # A frozen database must not change at all.


def _stat(path: str) -> os.stat_result:
    try:
        return os.stat(path)  # noqa: PTH116 (A Path takes longer, and every call comes here.)
    except OSError:
        return MISSING
