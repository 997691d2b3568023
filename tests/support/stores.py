"""What an operator, a clock or another worker can do to a store, on both databases."""

import contextlib
import sqlite3
from pathlib import Path

import psycopg

OTHER_SESSIONS = """FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND usename = current_user"""


def is_server(store):
    return str(store).startswith("postgres")


def connected(store):
    if is_server(store):
        return psycopg.connect(store, autocommit=True, prepare_threshold=None)
    return contextlib.closing(sqlite3.connect(store, isolation_level=None))


def sql(store, statement, *parameters):
    with connected(store) as connection:
        text = statement.replace("?", "%s") if is_server(store) else statement
        cursor = connection.execute(text, parameters or (None if is_server(store) else ()))
        return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def locked(store):
    """Hold the lock that the first experiment's writers need."""
    with connected(store) as connection:
        lock = f"SELECT pg_advisory_lock({0x6B61726D}, 1)"
        connection.execute(lock if is_server(store) else "BEGIN IMMEDIATE")
        yield


def dump(store):
    tables = ("karmed_experiments", "karmed_events")
    return {table: sql(store, f"SELECT * FROM {table} ORDER BY 1, 2") for table in tables}


def load(store, tables):
    """Put the rows of a dump back, as the database's own tools would."""
    with connected(store) as connection:
        connection.execute("BEGIN")
        for table, rows in tables.items():
            connection.execute(f"DELETE FROM {table}")
            for row in rows:
                marks = ", ".join(["%s" if is_server(store) else "?"] * len(row))
                connection.execute(f"INSERT INTO {table} VALUES ({marks})", row)
        connection.execute("COMMIT")


def load_version_1(store):
    """Fill an empty store with what the release at commit 79f4ac0 wrote."""
    kind = "postgres" if is_server(store) else "sqlite"
    script = Path(__file__).with_name(f"store-1-{kind}.sql").read_text()
    with connected(store) as connection:
        (connection.execute if is_server(store) else connection.executescript)(script)


class Clock:
    """Stands in for the database's clock. Make it before the store is first used."""

    START = 1e9

    def __init__(self, store, monkeypatch):
        self.store, self.now = store, self.START
        if is_server(store):
            sql(store, f"CREATE TABLE clock AS SELECT {self.now}::float8 AS now")
            body = "SELECT to_timestamp(now) FROM clock"
            sql(store, f"CREATE FUNCTION clock_timestamp() RETURNS timestamptz RETURN ({body})")
        else:
            monkeypatch.setattr("karmed.experiments.stores.sqlite.clock", lambda: self.now)

    def move(self, seconds):
        self.now += seconds
        if is_server(self.store):
            sql(self.store, "UPDATE clock SET now = ?", self.now)


class Overtaker:
    """Runs an action after the next commit has been made up, and before it reaches the store."""

    def __init__(self, monkeypatch):
        from karmed.experiments.stores.store import Store

        self.action, append = None, Store.append

        def overtaken(*arguments):
            action, self.action = self.action, None
            if action:
                action()
            return append(*arguments)

        monkeypatch.setattr(Store, "append", overtaken)

    def __call__(self, action):
        self.action = action
