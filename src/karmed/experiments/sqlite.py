"""A store in a file, for the processes of one host."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from karmed.experiments.errors import StoreError
from karmed.experiments.store import Store
from karmed.files import checked_output

PAUSE = 0.001


class SQLite(Store):
    failure = sqlite3.Error
    dialect: ClassVar[dict[str, str]] = {
        "placeholder": "?",
        "locked": "?",
        "greatest": "max",
        "now": "(julianday('now') - 2440587.5) * 86400.0",
        "numbers": "SELECT value FROM json_each(?)",
        "clustered": "WITHOUT ROWID",
        "by_decision": "INDEXED BY karmed_rewards",
    }

    def __init__(self, path: Path, timeout: float, may_create: bool) -> None:
        super().__init__()
        self.name, self._timeout = repr(str(path)), timeout
        if not path.exists():
            if not may_create:
                raise StoreError(f"there is no store at {self.name}; create an experiment first")
            checked_output(path)
        self._uri = f"{path.resolve().as_uri()}?mode={'rwc' if may_create else 'rw'}"

    def connect(self) -> Any:
        self._connection = connection = sqlite3.connect(
            self._uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )  # It is kept at once, so that it is closed if the file is no database.
        self.run(connection, "PRAGMA synchronous = FULL")
        self.run(connection, "PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive.
        return connection

    def run(self, cursor: Any, text: str, parameters: Sequence[Any] = ()) -> Any:
        """SQLite's own wait sleeps for up to 100 ms at a time, which starves workers."""
        start = time.monotonic()
        while True:
            try:
                return cursor.execute(text, parameters)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - start
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited > self._timeout:
                    raise
                time.sleep(PAUSE + waited / 50)

    def adopt(self) -> None:
        """Let readers and a writer work at once."""
        self.query("PRAGMA journal_mode = WAL")

    def begin(self, experiment: int) -> None:
        self.execute("BEGIN IMMEDIATE")

    def tables(self) -> list[str]:
        rows = self.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [name for (name,) in rows]

    def reason(self, error: Exception) -> str:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return f"another program has kept it locked for {self._timeout:g} s"
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR"):
            return f"{error}; is the disk full?"
        return str(error)
