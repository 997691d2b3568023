"""The SQL of an experiment, written once for SQLite and PostgreSQL. docs/formats.md has the schema.

It goes straight to the drivers: a decision has only as long as one synced write to spare.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from karmed.experiments.errors import StoreError

MIGRATIONS: list[list[str]] = [
    [
        "CREATE TABLE karmed_schema (version INTEGER NOT NULL)",
        "INSERT INTO karmed_schema VALUES (0)",
        """CREATE TABLE karmed_experiments (
            id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
            definition TEXT NOT NULL, snapshot TEXT)""",
        """CREATE TABLE karmed_events (
            experiment INTEGER NOT NULL, seq BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
            arm TEXT, probability DOUBLE PRECISION, token TEXT,
            decision BIGINT, reward DOUBLE PRECISION, change TEXT,
            PRIMARY KEY (experiment, seq)) {clustered}""",
        """CREATE UNIQUE INDEX karmed_rewards ON karmed_events (experiment, decision)
            WHERE decision IS NOT NULL""",
    ],
]
"""For each version of the schema, the statements that lead to it. Add to this; never edit it."""

PAGE = 100_000


class Event(NamedTuple):
    """A decision, a reward for one, or a change to the arms or the policy."""

    seq: int
    time: float
    arm: str | None = None
    probability: float | None = None
    token: str | None = None
    decision: int | None = None
    reward: float | None = None
    change: str | None = None


COLUMNS = ", ".join(Event._fields)
INSERT = f"""INSERT INTO karmed_events (experiment, {COLUMNS})
    VALUES ({{locked}}{", ?" * len(Event._fields)})"""
DECISIONS = """FROM karmed_events d LEFT JOIN karmed_events r {by_decision}
    ON r.experiment = d.experiment AND r.decision = d.seq
    WHERE d.experiment = ? AND d.token IS NOT NULL"""


class Store:
    """One connection, opened when it is needed. Subclasses supply what differs by database."""

    name: str
    """The store, as it may be shown."""
    failure: ClassVar[type[Exception]]
    dialect: ClassVar[dict[str, str]]

    def __init__(self) -> None:
        self._connection: Any = None
        self._statements: dict[str, str] = {}
        self._in_transaction = False

    def connect(self) -> Any:
        """A new connection that commits each statement, durably."""
        raise NotImplementedError

    def begin(self, experiment: int) -> None:
        """Start a transaction that shuts out other writers to an experiment; for 0, to the list."""
        raise NotImplementedError

    def tables(self) -> list[str]:
        """The tables that are karmed's, or that would stand in its way."""
        raise NotImplementedError

    def adopt(self) -> None:
        """Set a database up that is known to be empty or karmed's."""

    def is_lost(self) -> bool:
        """Whether the server has dropped the connection."""
        return False

    def reason(self, error: Exception) -> str:
        """A driver's error, as it may be shown."""
        return " ".join(str(error).split())

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def sql(self, statement: str) -> str:
        if statement not in self._statements:
            text = statement.format(**self.dialect)
            self._statements[statement] = text.replace("?", self.dialect["placeholder"])
        return self._statements[statement]

    def failed(self, error: Exception) -> StoreError:
        self.close()
        return StoreError(f"cannot use the store {self.name}: {self.reason(error)}")

    def execute(self, statement: str, *parameters: Any) -> Any:
        """Run a statement. Outside a transaction, a connection found dead is replaced."""
        may_retry = self._connection is not None and not self._in_transaction
        try:
            if self._connection is None:
                self._connection = self.connect()
            return self._connection.execute(self.sql(statement), parameters or ())
        except self.failure as error:
            if not (may_retry and self.is_lost()):
                raise self.failed(error) from None
        self.close()
        return self.execute(statement, *parameters)

    def query(self, statement: str, *parameters: Any) -> list[Any]:
        try:
            return self.execute(statement, *parameters).fetchall()  # type: ignore[no-any-return]
        except self.failure as error:
            raise self.failed(error) from None

    @contextlib.contextmanager
    def writing(self, experiment: int) -> Iterator[None]:
        """A transaction, as the only writer. It is on disk when the block ends."""
        try:
            self.begin(experiment)
            self._in_transaction = True
            yield
            self.execute("COMMIT")
        except self.failure as error:
            raise self.failed(error) from None
        except BaseException:
            if self._connection is not None:
                try:
                    self._connection.rollback()
                except self.failure:
                    self.close()
            raise
        finally:
            self._in_transaction = False

    def prepare(self, may_create: bool) -> None:
        """Bring the schema up to date, if the database is karmed's."""
        if (version := self._version()) == 0 and not may_create:
            raise StoreError(f"the store {self.name} has no experiments; create one first")
        if version < len(MIGRATIONS):
            self.adopt()
            with self.writing(0):
                for statements in MIGRATIONS[self._version() :]:
                    for statement in statements:
                        self.execute(statement)
                self.execute("UPDATE karmed_schema SET version = ?", len(MIGRATIONS))

    def _version(self) -> int:
        tables = self.tables()
        if tables and "karmed_schema" not in tables:
            raise StoreError(
                f"{self.name} is another program's database (it has the table {tables[0]!r}); "
                "give karmed one of its own"
            )
        version: int = self.query("SELECT version FROM karmed_schema")[0][0] if tables else 0
        if version > len(MIGRATIONS):
            raise StoreError(
                f"the store {self.name} has schema version {version}, and this karmed knows up "
                f"to {len(MIGRATIONS)}; upgrade karmed"
            )
        return version

    def names(self) -> list[str]:
        return sorted(name for (name,) in self.query("SELECT name FROM karmed_experiments"))

    def find(self, name: str) -> tuple[int, str] | None:
        """An experiment's id, and the definition that it was created with."""
        rows = self.query("SELECT id, definition FROM karmed_experiments WHERE name = ?", name)
        return rows[0] if rows else None

    def define(self, name: str, definition: str) -> None:
        """Add an experiment, unless there is one of this name."""
        with self.writing(0):
            self.execute(
                """INSERT INTO karmed_experiments (id, name, definition)
                SELECT coalesce(max(id), 0) + 1, ?, ? FROM karmed_experiments WHERE true
                ON CONFLICT (name) DO NOTHING""",
                *(name, definition),
            )

    def snapshot(self, experiment: int) -> str | None:
        return self.query("SELECT snapshot FROM karmed_experiments WHERE id = ?", experiment)[0][0]  # type: ignore[no-any-return]

    def keep(self, experiment: int, snapshot: str) -> None:
        self.execute(
            "UPDATE karmed_experiments SET snapshot = ? WHERE id = ?", snapshot, experiment
        )

    def tail(self, experiment: int, after: int) -> tuple[float, list[Any]]:
        """The database's clock, and the next page of events, with no tokens."""
        rows = self.query(
            """SELECT 0 AS seq, {now}, NULL, NULL, NULL, NULL, NULL, NULL UNION ALL SELECT * FROM (
                SELECT seq, time, arm, probability, NULL, decision, reward, change
                FROM karmed_events WHERE experiment = ? AND seq > ? ORDER BY seq LIMIT ?
            ) AS page""",
            *(experiment, after, PAGE),
        )
        rows.sort(key=lambda row: row[0])
        return rows[0][1], rows[1:]

    def append(self, experiment: int, events: Sequence[Event]) -> None:
        """Add events, while `writing`."""
        rows = [(experiment, *event) for event in events]
        self._connection.executemany(self.sql(INSERT), rows)

    def try_append(self, experiment: int, event: Event) -> bool:
        """Commit one event in one statement, unless another writer has taken its seq."""
        self._in_transaction = True  # If the connection breaks, it may have been stored.
        try:
            return bool(
                self.execute(INSERT + " ON CONFLICT DO NOTHING", experiment, *event).rowcount
            )
        finally:
            self._in_transaction = False

    def look_up(self, experiment: int, seqs: Sequence[int]) -> dict[int, Any]:
        """The token, time, arm and reward of each of these decisions that exists."""
        statement = f"SELECT d.seq, d.token, d.time, d.arm, r.reward {DECISIONS} AND d.seq "
        if len(seqs) == 1:
            rows = self.query(statement + "= ?", experiment, seqs[0])
        else:
            rows = self.query(statement + "IN ({numbers})", experiment, str(list(seqs)))
        return {row[0]: row[1:] for row in rows}

    def decisions(self, experiment: int, last: int) -> Iterator[list[Any]]:
        """Pages of each decision's seq, token, time, arm, probability and reward."""
        for after in range(0, last, PAGE):
            yield self.query(
                f"""SELECT d.seq, d.token, d.time, d.arm, d.probability, r.reward {DECISIONS}
                AND d.seq > ? AND d.seq <= ? ORDER BY d.seq""",
                *(experiment, after, min(after + PAGE, last)),
            )
