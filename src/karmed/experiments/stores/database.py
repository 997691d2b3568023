"""What a kind of database must supply."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from karmed.experiments.errors import StoreError
from karmed.experiments.events import Commit, Record
from karmed.experiments.stores.budget import WaitBudget

Values = Mapping[str, Any]
"""What stands for each `:name` in a statement."""

STORE_LOCK = 0
"""The lock on the schema and the list of experiments. An experiment's own lock is its id."""


class Connection:
    """One connection, which a pool lends to one job at a time."""

    budget: WaitBudget
    """The budget of the call that has borrowed it."""
    version = 0
    """The version of the schema, when that was last read."""
    is_ready_to_write = False

    def query(self, statement: str, values: Values | None = None, rows: int = 0) -> list[Any]:
        """Run SQL, with its `{dialect}` filled in. It may have so many `rows` to work through."""
        raise NotImplementedError

    def tables(self) -> list[str]:
        """The tables that are karmed's, or that would stand in its way."""
        raise NotImplementedError

    def transaction(self, lock: int, rows: int = 0) -> contextlib.AbstractContextManager[None]:
        """A transaction that holds a lock, and is on disk when the block ends. It may write `rows`.

        If the block fails, the pool closes the connection, which undoes it.
        """
        raise NotImplementedError

    def lock(self, lock: int) -> None:
        """Hold one more lock until the transaction ends."""

    def prepare_to_write(self) -> None:
        """Set up what `append` needs, in a database that is known to be empty or karmed's."""

    def append(self, values: Values, records: Sequence[Record]) -> tuple[int, float] | None:
        """Carry out a `Commit`. Return the seq before its records and their time, or None."""
        raise NotImplementedError

    def append_next(self, commit: Commit, experiment: int, stamp: int) -> float | None:
        """Add a commit's one record directly after its position, and return the record's time.

        This is one plain INSERT, so it is quicker than `append`. It may give None at any time.
        """
        raise NotImplementedError

    def insert(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Add whole rows to the table of events, inside a transaction."""
        raise NotImplementedError

    def is_lost(self) -> bool:
        """Whether the server has dropped the connection."""
        return False

    def close(self) -> None:
        raise NotImplementedError


class Database:
    """A place that connections can be made to."""

    name: str
    """The store, as it may be shown."""
    failure: ClassVar[type[Exception]]
    """The base of the driver's errors."""

    def connect(self, budget: WaitBudget, may_create: bool) -> Connection:
        raise NotImplementedError

    def is_replaced(self) -> bool:
        """Whether the open connections no longer lead to what is at the store's address."""
        return False

    def release(self) -> None:
        """Let go of anything else that is held, now that every connection has been closed."""

    def explain(self, error: Exception, budget: WaitBudget) -> StoreError:
        """A driver's error, as a user should see it."""
        raise NotImplementedError

    def unusable(self, reason: object, kind: type[StoreError] = StoreError) -> StoreError:
        return kind(f"cannot use the store {self.name}: {' '.join(str(reason).split())}")

    def locked(self, budget: WaitBudget) -> StoreError:
        return self.unusable(f"another program has kept it locked for {budget.timeout:g} s")

    def silent(self, budget: WaitBudget) -> StoreError:
        return self.unusable(f"it has been locked or has not answered for {budget.timeout:g} s")
