"""The databases that keep experiments. All experiments of a process share each one's connections.

`store.py`, `lookups.py` and `upkeep.py` have the queries, written once.
`sqlite.py` and `postgres.py` supply what differs.
"""

import os
import re
import threading
import weakref
from pathlib import Path

from karmed.checks import InputError
from karmed.checks.credentials import is_address
from karmed.checks.files import PathLike
from karmed.experiments.stores.database import Database
from karmed.experiments.stores.sqlite import SQLite
from karmed.experiments.stores.store import Store

_stores: "weakref.WeakValueDictionary[str | Path, Store]" = weakref.WeakValueDictionary()
_lock = threading.Lock()
_forking: list[Store] = []


def store_at(where: PathLike) -> Store:
    """The store at a path or a URL. Nothing is opened until it is used."""
    text = str(where)
    key: str | Path
    if scheme := re.match(r"postgres(ql)?(\+\w+)?://", text):
        from karmed.experiments.stores.postgres import Postgres

        key = "postgresql://" + text[scheme.end() :]
        database: Database = Postgres(key)
    else:
        path = text.removeprefix("sqlite:///")
        if is_address(path) or path in ("", ":memory:"):
            raise InputError(
                "store must be the path of a file, or a URL such as "
                "postgresql://user:password@host/database with nothing around it"
            )
        database = SQLite(Path(path).expanduser())
        key = database.path
    with _lock:
        if (store := _stores.get(key)) is None:
            store = _stores[key] = Store(database)
        return store


def _before_fork() -> None:
    """A connection must not cross a fork: a child that inherits SQLite's can lose its writes."""
    _lock.acquire()
    _forking[:] = _stores.values()
    for store in _forking:
        store.pool.pause()


def _after_fork() -> None:
    while _forking:
        _forking.pop().pool.resume()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
