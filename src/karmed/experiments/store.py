"""The SQL of an experiment, written once for SQLite and PostgreSQL. docs/formats.md has the schema.

It goes straight to the drivers: a decision has only as long as one synced write to spare.
"""

import contextlib
import operator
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
INSERT_NEXT = f"""INSERT INTO karmed_events (experiment, {COLUMNS})
    VALUES ({{locked}}{", ?" * len(Event._fields)}) ON CONFLICT DO NOTHING"""
LAST = "SELECT seq, time FROM karmed_events WHERE experiment = ? ORDER BY seq DESC LIMIT 1"
INSERT_LAST = f"""INSERT INTO karmed_events (experiment, {COLUMNS})
    SELECT ?, seq + 1, {{greatest}}(time, ?){", ?" * (len(Event._fields) - 2)} FROM ({LAST}) AS last
    WHERE NOT EXISTS (
        SELECT 1 FROM karmed_events WHERE experiment = ? AND seq >= ? AND change IS NOT NULL
    ) AND NOT EXISTS (
        SELECT 1 FROM karmed_events WHERE time < last.time - ? AND experiment = ? AND seq = ?
    ) ON CONFLICT DO NOTHING"""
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
        self._cursors: dict[str, tuple[Any, str]] = {}
        self._in_transaction = False

    def connect(self) -> Any:
        """A new connection that commits each statement, durably."""
        raise NotImplementedError

    def run(self, cursor: Any, text: str, parameters: Sequence[Any] = ()) -> Any:
        """Execute SQL, waiting for any lock."""
        return cursor.execute(text, parameters)

    def begin(self, experiment: int) -> None:
        """Start a transaction that shuts out other writers to an experiment; for 0, to the list."""
        raise NotImplementedError

    def insert_alone(self, experiment: int, statement: str, *parameters: Any) -> list[Any]:
        """Commit an INSERT as the only writer, and give the seq and time of any event it adds."""
        with self.writing(experiment):
            is_added = self.execute(statement, *parameters).rowcount
            return self.query(LAST, experiment) if is_added else []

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
        self._cursors = {}
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def sql(self, statement: str) -> str:
        return statement.format(**self.dialect).replace("?", self.dialect["placeholder"])

    def failed(self, error: Exception) -> StoreError:
        self.close()
        return StoreError(f"cannot use the store {self.name}: {self.reason(error)}")

    def execute(self, statement: str, *parameters: Any, may_retry: bool = True) -> Any:
        """Run a statement. Outside a transaction, a connection found dead is replaced.

        A statement that could add an event twice may not be retried, as it may have been stored.
        """
        may_retry &= self._connection is not None and not self._in_transaction
        try:
            if self._connection is None:
                self._connection = self.connect()
            if statement not in self._cursors:  # A cursor is quicker at what it did last.
                self._cursors[statement] = self._connection.cursor(), self.sql(statement)
            cursor, text = self._cursors[statement]
            return self.run(cursor, text, parameters)
        except self.failure as error:
            if not (may_retry and self.is_lost()):
                raise self.failed(error) from None
        self.close()
        return self.execute(statement, *parameters)

    def query(self, statement: str, *parameters: Any) -> list[Any]:
        try:
            return list(self.execute(statement, *parameters).fetchall())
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
                name,
                definition,
            )

    def snapshot(self, experiment: int) -> str | None:
        rows = self.query("SELECT snapshot FROM karmed_experiments WHERE id = ?", experiment)
        return rows[0][0] or None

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
            experiment,
            after,
            PAGE,
        )
        rows.sort(key=lambda row: row[0])
        return rows[0][1], rows[1:]

    def append(self, experiment: int, events: Sequence[Event]) -> None:
        """Add events of one kind, while `writing`. Nulls are slow to send, so they stay out."""
        if events:
            places = [n for n, value in enumerate(events[0]) if value is not None]
            pick = operator.itemgetter(*places)
            rows = [(experiment, *pick(event)) for event in events]
            self.insert(["experiment", *pick(Event._fields)], rows)

    def insert(self, columns: list[str], rows: list[Any]) -> None:
        marks = ", ".join("?" * len(columns))
        statement = f"INSERT INTO karmed_events ({', '.join(columns)}) VALUES ({marks})"
        self._connection.executemany(self.sql(statement), rows)

    def append_next(self, experiment: int, event: Event) -> bool:
        """Commit one event in one statement, unless its seq is taken. So it is safe to retry."""
        return bool(self.execute(INSERT_NEXT, experiment, *event).rowcount)

    def append_last(self, experiment: int, event: Event, window: float) -> Event | None:
        """Commit a decision or a reward after any that have taken its seq, and return it.

        It is turned down if the arms or the policy have changed in between, or if its decision
        has had a reward or been closed.
        """
        values = experiment, *event[1:], experiment
        conditions = experiment, event.seq, window, experiment, event.decision
        rows = self.insert_alone(experiment, INSERT_LAST, *values, *conditions)
        return Event._make(rows[0] + event[2:]) if rows else None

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
                experiment,
                after,
                min(after + PAGE, last),
            )
