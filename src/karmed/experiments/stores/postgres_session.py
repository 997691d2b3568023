"""Runs statements on a PostgreSQL server, and never waits for it past a time limit.

A server that has stopped cannot enforce its own timeouts, and psycopg's cursors have none. So this
uses the level below them, `psycopg.pq`.
"""

import selectors
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from time import monotonic
from typing import Any

from karmed.checks.extras import needing

with needing("postgres"):
    import psycopg
    from psycopg import pq

# Text and null are left for the server to give a type to.
TYPES = {bool: "bool", int: "int8", float: "float8"}
OIDS = {kind: psycopg.postgres.types[name].oid for kind, name in TYPES.items()}
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class NoAnswerError(psycopg.OperationalError):
    """The time limit has passed. The session cannot be used again."""


class Session:
    """Each statement commits by itself, unless a transaction has been begun."""

    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self._owner = _connected(options, seconds)
        self._link, self._selector = self._owner.pgconn, Selector()
        self._selector.register(self._link.socket, selectors.EVENT_READ)
        self._loader = psycopg.adapt.Transformer(self._owner)
        self._prepared: dict[str, bytes] = {}
        self.is_direct = False
        """Whether no pooler is in between, so that the server's session is ours alone."""

    def look_for_pooler(self, seconds: float) -> None:
        """A pooler makes up the process id that it gives its clients when they connect."""
        process = self.query("SELECT pg_backend_pid()", [], seconds)
        self.is_direct = process == [(self._link.backend_pid,)]

    def query(
        self, statement: str, values: list[Any], seconds: float, prepare: bool = False
    ) -> list[Any]:
        """Results come in binary, since a server may be set to round floats that it writes out."""
        deadline, link = monotonic() + seconds, self._link
        texts = [None if value is None else str(value).encode() for value in values]
        if not (prepare and self.is_direct):
            link.send_query_params(statement.encode(), texts, _oids(values), result_format=1)
        else:
            if (name := self._prepared.get(statement)) is None:
                name = self._prepared[statement] = b"karmed%d" % len(self._prepared)
                link.send_prepare(name, statement.encode(), _oids(values))
                self._answer(deadline)
            link.send_query_prepared(name, texts, result_format=1)
        result = self._answer(deadline)
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)

    def run(self, statements: str, seconds: float) -> None:
        """Run statements that take no values, in one round trip."""
        self._link.send_query(statements.encode())
        self._answer(monotonic() + seconds)

    @property
    def is_lost(self) -> bool:
        return self._link.status == pq.ConnStatus.BAD

    def close(self) -> None:
        self._owner.close()

    def _answer(self, deadline: float) -> Any:
        """Send what is queued, and return the last result. Raise if that is an error."""
        link, last = self._link, None
        if link.flush():  # It is too long to go at once.
            self._selector.modify(link.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while link.flush():
                self._wait(deadline)
            self._selector.modify(link.socket, selectors.EVENT_READ)
        while True:
            while link.is_busy():
                self._wait(deadline)
            if (result := link.get_result()) is None:
                break
            last = result
        if last and last.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(last)
        return last

    def _wait(self, deadline: float) -> None:
        while not self._selector.select(min(max(deadline - monotonic(), 0.0), 60.0)):
            if monotonic() >= deadline:
                raise NoAnswerError
        self._link.consume_input()


def _oids(values: Iterable[Any]) -> list[int]:
    return [OIDS.get(type(value), 0) for value in values]


def _connected(options: Mapping[str, Any], seconds: float) -> "psycopg.Connection[Any]":
    """The driver's own timeout is in whole seconds, is for each host, and leaves out DNS."""
    options = {"connect_timeout": max(2, int(seconds) + 1), **options, "client_encoding": "UTF8"}
    opened: Future[psycopg.Connection[Any]] = Future()

    def connect() -> None:
        try:
            opened.set_result(psycopg.connect(autocommit=True, **options))
        except BaseException as error:
            opened.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return opened.result(seconds)
    except TimeoutError:
        opened.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise NoAnswerError from None
