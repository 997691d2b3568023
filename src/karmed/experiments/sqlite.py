"""A store in a file, for the processes of one host."""

import sqlite3
import time
from pathlib import Path
from typing import Any, ClassVar

from karmed.experiments.errors import StoreError
from karmed.experiments.store import Store
from karmed.files import checked_output


class SQLite(Store):
    failure = sqlite3.Error
    dialect: ClassVar[dict[str, str]] = {
        "placeholder": "?",
        "locked": "?",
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
        connection = sqlite3.connect(
            self._uri,
            timeout=self._timeout,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        self._connection = connection  # So that it is closed if the file is no database.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive.
        return connection

    def adopt(self) -> None:
        """Let readers and a writer work at once. SQLite does not wait for this lock by itself."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                return
            except StoreError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def begin(self, experiment: int) -> None:
        self.execute("BEGIN IMMEDIATE")

    def tables(self) -> list[str]:
        return [
            name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]

    def reason(self, error: Exception) -> str:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return f"another program has kept it locked for {self._timeout:g} s"
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR"):
            return f"{error}; is the disk full?"
        return str(error)
