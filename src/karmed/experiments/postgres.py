"""A store on a PostgreSQL server, for many hosts. Only the server's clock is used."""

from typing import Any, ClassVar

from karmed.checks import InputError
from karmed.experiments.store import Store
from karmed.extras import needing

with needing("postgres"):
    import psycopg

LOCKS = 0x6B61726D  # "karm": the class of our advisory locks.


class Postgres(Store):
    failure = psycopg.Error
    dialect: ClassVar[dict[str, str]] = {
        "placeholder": "%s",
        # An experiment's id, given only once its lock is held.
        "locked": f"(SELECT id FROM (SELECT ?::int AS id) x, pg_advisory_xact_lock({LOCKS}, id))",
        "greatest": "greatest",
        "now": "extract(epoch FROM clock_timestamp())::float8",
        "numbers": "SELECT json_array_elements_text(?::json)::bigint",
        "clustered": "",
        "by_decision": "",
    }

    def __init__(self, url: str, timeout: float) -> None:
        super().__init__()
        try:
            options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            options = {"host": "@"}
        place = "".join(str(options.get(key, "")) for key in ("host", "port", "dbname"))
        if "@" in place:  # Then a piece of the password would pass for something else.
            raise InputError(
                "the store's URL cannot be read; write postgresql://user:password@host/database, "
                "with any @, / or % in the password percent-encoded"
            )
        self._options, self._timeout = {"connect_timeout": max(2, int(timeout)), **options}, timeout
        port = f":{options['port']}" if "port" in options else ""
        self.name = f"postgresql://{options.get('host', '')}{port}/{options.get('dbname', '')}"

    def connect(self) -> Any:
        self._connection = connection = psycopg.connect(autocommit=True, **self._options)
        connection.execute(
            # A host that stalls while it holds the lock is cut off. Commits are never unsynced.
            f"""SET lock_timeout = {int(1000 * self._timeout)};
            SET default_transaction_isolation = 'read committed';
            SET idle_in_transaction_session_timeout = 60000;
            SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') = 'off'"""
        )
        return connection

    def begin(self, experiment: int) -> None:
        self.execute(f"BEGIN; SELECT pg_advisory_xact_lock({LOCKS}, {experiment:d})")

    def insert_alone(self, experiment: int, statement: str, *parameters: Any) -> list[Any]:
        """The lock has a statement of its own, so that the next sees all that came before it."""
        try:
            with self._connection.pipeline():
                self.execute("SELECT {locked}", experiment, may_retry=False)
                statement += " RETURNING seq, time"
                cursor = self.execute(statement, *parameters, may_retry=False)
            return list(cursor.fetchall())
        except self.failure as error:
            raise self.failed(error) from None

    def tables(self) -> list[str]:
        rows = self.query(
            """SELECT tablename FROM pg_tables
            WHERE schemaname = current_schema() AND starts_with(tablename, 'karmed_')"""
        )
        return [name for (name,) in rows]

    def insert(self, columns: list[str], rows: list[Any]) -> None:
        command = f"COPY karmed_events ({', '.join(columns)}) FROM STDIN"
        with self._connection.cursor() as cursor, cursor.copy(command) as copy:
            for row in rows:
                copy.write_row(row)

    def is_lost(self) -> bool:
        return bool(self._connection.broken)
