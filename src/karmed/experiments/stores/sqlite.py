"""A store in a file, for the processes of one host."""

import contextlib
import functools
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from karmed.checks.files import checked_output
from karmed.experiments.errors import NoStoreError, ReadOnlyStoreError, StoreError
from karmed.experiments.events import Added, Assigned, Commit, Record, Rewarded
from karmed.experiments.stores import schema
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.database import STORE_LOCK, Connection, Database, Values
from karmed.experiments.stores.sqlite_files import DatabaseFiles

PAUSE = 0.001
CHECKPOINT_PAGES = 800
"""The write-ahead log is checkpointed, or copied into the database, after about so many pages."""
EVENTS_IN_A_PAGE = 40
PAGES_TOUCHED: dict[type, tuple[int, int]] = {Rewarded: (2, 0), Added: (2, 1), Assigned: (1, 1)}
"""The trees that a kind of record is added to the end of, and those where it may fall anywhere."""
DIALECT = {
    "greatest": "max",
    "clock": "clock()",
    "random": "random()",
    "among_seqs": "IN (SELECT value FROM json_each(:keys))",
    "among_texts": "IN (SELECT value FROM json_each(:keys))",
    "snapshot": "CAST(snapshot AS BLOB)",  # A damaged one may not be text.
    "summary": "CAST(summary AS BLOB)",
    "clustered": "WITHOUT ROWID",
    "by_decision": "INDEXED BY karmed_rewards",
    "by_unit": "INDEXED BY karmed_units",
    "by_change": "INDEXED BY karmed_changes",
    "by_event": "INDEXED BY karmed_keys",
}
APPEND_NEXT = """INSERT OR IGNORE INTO karmed_events (skew, experiment, seq, time, stamp, {})
    VALUES ((
        SELECT 0 FROM karmed_events
        WHERE experiment = ? AND seq = ? AND time = ? AND stamp = ? AND skew = 0
    ), ?, ?, ?, ?, {})"""
"""If the position is missing, the skew is null, and the row is ignored. So is one whose seq is
taken. A log whose clock has ever stepped back is left to `append`."""

clock = time.time
"""All workers are on one host, so its clock is the store's."""


class SQLite(Database):
    """Besides the pool's connections, it holds one that can only read: the guard.

    The last connection to close copies the write-ahead log into the database. If a backup has
    been put in the database's place, that would wreck it. The guard is always the last to close,
    and cannot write.
    """

    failure = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.name, self.path = repr(str(path)), path.resolve()
        self.files, self._lock = DatabaseFiles(self.path), threading.Lock()
        self._guard: SQLiteConnection | None = None
        self.pages_to_checkpoint = 0.0

    def connect(self, budget: WaitBudget, may_create: bool) -> Connection:
        if not self.path.exists():
            if not may_create:
                raise NoStoreError(f"there is no store at {self.name}; create an experiment first")
            checked_output(self.path)
            SQLiteConnection(self, "mode=rwc", budget).close()
        elif Path(f"{self.path}-journal").exists():  # The guard could not undo a killed write.
            SQLiteConnection(self, "mode=rw", budget).close()
        if self.files.has_orphaned_wal():
            raise self.unusable(
                "its file was replaced, but the -wal and -shm files beside it are the old one's; "
                "move those two away, or move the old file back and start the workers again"
            )
        # SQLite cannot read without making the -wal file, unless it is told that nothing changes.
        mode = "mode=ro&immutable=1" if self.files.is_frozen() else "mode=rw"
        with self._lock:
            if self._guard is None:
                self._start_guard(mode.replace("=rw", "=ro"), budget)
        return SQLiteConnection(self, mode, budget)

    def _start_guard(self, mode: str, budget: WaitBudget) -> None:
        guard = SQLiteConnection(self, mode, budget)
        try:
            guard.tables()
            if self.files.has_shrunk() and guard.query("PRAGMA quick_check(1)") != [("ok",)]:
                raise self.unusable(
                    "its file was overwritten while in use, and is damaged; stop every worker, "
                    "delete it with its -wal and -shm files, and put the backup in place again"
                )
        except BaseException:
            guard.close()
            raise
        self._guard = guard
        self.files.watch()
        # The count starts at random, so that short-lived processes do their share of checkpoints.
        self.pages_to_checkpoint = secrets.randbelow(CHECKPOINT_PAGES)

    def is_replaced(self) -> bool:
        return self.files.have_changed()

    def release(self) -> None:
        if self._guard is None:
            return
        is_replaced = self.files.have_changed()
        self._guard.close()
        self._guard = None
        if not (is_replaced or self.files.is_frozen()):
            # If no other process has the store open, this leaves all of it in the one file.
            with contextlib.suppress(sqlite3.Error):
                SQLiteConnection(self, "mode=rw", WaitBudget(0.0)).close()
        self.files.forget()

    def explain(self, error: Exception, budget: WaitBudget) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return self.locked(budget)
        if code.startswith("SQLITE_READONLY"):
            return self.unusable("it is read-only", ReadOnlyStoreError)
        return self.unusable(f"{error}; is the disk full?" if "IOERR" in code else error)


class SQLiteConnection(Connection):
    def __init__(self, database: SQLite, mode: str, budget: WaitBudget) -> None:
        self._database, self.budget = database, budget
        uri = f"{database.path.as_uri()}?{mode}"
        self._raw = sqlite3.connect(
            uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )
        self._cursor = self._raw.cursor()
        self._raw.create_function("clock", 0, clock)
        try:
            self.query("PRAGMA synchronous = FULL")
            self.query("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive.
            self.query("PRAGMA secure_delete = ON")  # What is erased is overwritten.
            self.query("PRAGMA wal_autocheckpoint = 0")  # See `_checkpoint`.
            self.query(f"PRAGMA journal_size_limit = {2**25}")  # What a long batch added is freed.
        except BaseException:
            self.close()
            raise

    def query(self, statement: str, values: Values | None = None, rows: int = 0) -> list[Any]:
        return self._execute(_sql(statement, self.version), values or ()).fetchall()

    def _execute(self, text: str, values: Values | Sequence[Any]) -> sqlite3.Cursor:
        """SQLite's own wait for a lock sleeps up to 100 ms at a time, which starves workers."""
        pause = PAUSE
        while True:
            try:
                return self._cursor.execute(text, values)
            except sqlite3.OperationalError as error:
                is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not (is_busy and self.budget.left):
                    raise
            time.sleep(min(pause, self.budget.left))
            pause *= 1.02

    def tables(self) -> list[str]:
        rows = self.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [name for (name,) in rows]

    @contextlib.contextmanager
    def transaction(self, lock: int, rows: int = 0) -> Iterator[None]:
        self._count_pages(rows)
        self.query("BEGIN IMMEDIATE")
        yield
        self.query("COMMIT")

    def prepare_to_write(self) -> None:
        """Turn on the write-ahead log, with which readers and a writer can work at once."""
        if self.query("PRAGMA journal_mode") == [("wal",)]:
            return
        with self.transaction(STORE_LOCK):
            if self.query("PRAGMA journal_mode") != [("wal",)]:
                self._database.files.remove_wal_index()
        self.query("PRAGMA journal_mode = WAL")

    def append(self, values: Values, records: Sequence[Record]) -> tuple[int, float] | None:
        self._count_pages(len(records), records[0] if records else None)
        self.query("BEGIN IMMEDIATE")
        ((last, last_time, stamp, now, skew),) = self.query(schema.LAST, values)
        is_next = (last, last_time, stamp) == (values["seq"], values["time"], values["stamp"])
        if now <= values["deadline"] and (is_next or self.query(schema.MAY_FOLLOW, values)[0][0]):
            shared = values["experiment"], now, skew, values["new_stamp"]
            try:
                if records:
                    self.insert(
                        ("seq", "experiment", "time", "skew", "stamp", *records[0]._fields),
                        [(seq, *shared, *record) for seq, record in enumerate(records, last + 1)],
                    )
            except sqlite3.IntegrityError:
                pass  # A decision, a unit or an event has such a record already.
            else:
                if values["snapshot"]:
                    self.query(schema.KEEP_SNAPSHOT, values)
                self.query("COMMIT")
                return last, now
        self.query("ROLLBACK")
        return None

    def append_next(self, commit: Commit, experiment: int, stamp: int) -> float | None:
        after, (record,) = commit.after, commit.records
        self._count_pages(1, record)
        if not after.time <= (now := clock()) <= commit.deadline:
            return None
        row = experiment, *after, experiment, after.seq + 1, now, stamp, *record
        return now if self._execute(_append_next(record._fields), row).rowcount else None

    def insert(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self._raw.executemany(_insert(columns), rows)

    def close(self) -> None:
        self._cursor.close()
        self._raw.close()

    def _count_pages(self, rows: int, example: Record | None = None) -> None:
        """Checkpoint if that is due, and count the pages that so many rows will change."""
        database = self._database
        if database.pages_to_checkpoint <= 0:
            self._checkpoint()
            database.pages_to_checkpoint = CHECKPOINT_PAGES
        trees, scattered = PAGES_TOUCHED.get(type(example), (1, 0))
        database.pages_to_checkpoint -= trees * (1 + rows / EVENTS_IN_A_PAGE) + scattered * rows

    def _checkpoint(self) -> None:
        """Checkpoint on a second connection, while this one holds the lock that writers need.

        Before version 3.51.3, SQLite can lose commits if a writer restarts the write-ahead log
        just as a checkpoint begins: https://sqlite.org/wal.html#walresetbug. Its own checkpoints
        let writers go on, and so do the stricter modes when they find the lock taken.
        """
        self.query("BEGIN IMMEDIATE")
        with contextlib.closing(SQLiteConnection(self._database, "mode=rw", self.budget)) as other:
            other.query("PRAGMA wal_checkpoint(PASSIVE)")
        self.query("ROLLBACK")


@functools.cache
def _sql(statement: str, version: int) -> str:
    return statement.format(**DIALECT | schema.columns_of(version))


@functools.cache
def _append_next(columns: tuple[str, ...]) -> str:
    return APPEND_NEXT.format(", ".join(columns), ", ".join("?" * len(columns)))


@functools.cache
def _insert(columns: tuple[str, ...]) -> str:
    marks = ", ".join("?" * len(columns))
    return f"INSERT INTO karmed_events ({', '.join(columns)}) VALUES ({marks})"
