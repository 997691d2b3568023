"""The few writes that change or remove what a store has."""

import time
from typing import Any

from karmed.experiments.events import Changed
from karmed.experiments.stores import schema
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.database import STORE_LOCK, Connection
from karmed.experiments.stores.lookups import OURS
from karmed.experiments.stores.store import Store

SWEPT = 5000
"""Events are removed so many at a time, with a pause for the workers after each."""
PAUSE = 0.002
# A deleted experiment's row stays, so that its id is never used again. It has no definition, and a
# name that no experiment may have.
BURY = """UPDATE karmed_experiments SET name = :grave, definition = '', snapshot = NULL,
    stamp = {random} WHERE id = :experiment AND definition <> '' RETURNING id"""
GRAVES = "SELECT id FROM karmed_experiments WHERE definition = ''"
MARK = f"""INSERT INTO karmed_events (experiment, seq, time, skew, stamp, change)
    SELECT :experiment, seq + 1, new_time, new_skew, {{random}}, :change
    FROM ({schema.LAST}) AS last"""


class Upkeep:
    """That of one experiment, within one call's budget."""

    def __init__(self, store: Store, experiment: int, budget: WaitBudget) -> None:
        self._store, self._experiment, self._budget = store, experiment, budget

    def keep_summary(self, summary: str) -> None:
        statement = """INSERT INTO karmed_summaries SELECT id, :summary FROM karmed_experiments
            WHERE id = :experiment AND definition <> ''
            ON CONFLICT (experiment) DO UPDATE SET summary = excluded.summary"""
        self._run(statement, len(summary) // 100, summary=summary)

    def rename_unit(self, unit: str, pseudonym: str) -> int:
        """Return how many decisions the unit had."""
        statement = f"""UPDATE karmed_events {{by_unit}} SET unit = :pseudonym
            {OURS} AND unit = :unit RETURNING seq"""
        return len(self._run(statement, unit=unit, pseudonym=pseudonym))

    def sweep(self, through: int, summed: int, purge: int) -> None:
        """Remove what a purge, whose record has that seq, has made needless.

        That is the events up to a seq, but for changes and units' decisions; their rewards, up to
        the seq that they were `summed` to; and the records of earlier purges.
        """
        marks = {"through": through, "summed": summed}
        old = "seq <= :through AND change IS NULL AND unit IS NULL"
        self.remove(f"({old} OR decision <= :through)", summed, **marks)
        earlier = """DELETE FROM karmed_events {by_change} WHERE experiment = :experiment
            AND seq < :purge AND change IS NOT NULL AND change LIKE :kind"""
        self._run(earlier, purge=purge, kind='{"purge":%')

    def bury(self) -> None:
        """Delete the experiment: for workers at once, and then its events."""
        values = {"experiment": self._experiment, "grave": f"\tdeleted {self._experiment}"}
        values["change"] = Changed.of("delete", True).change

        def job(connection: Connection) -> None:
            with connection.transaction(STORE_LOCK):
                connection.lock(self._experiment)
                if connection.query(BURY, values):
                    connection.query(MARK, values)
                    connection.query(f"DELETE FROM karmed_summaries {OURS}", values)

        self._store.write(job, self._budget)
        # An earlier call may have been cut short, so every grave is swept.
        for grave in self.graves():
            ((last, *_),) = self._store.query(schema.LAST, {"experiment": grave}, self._budget)
            Upkeep(self._store, grave, self._budget).remove("true", last)

    def graves(self) -> list[int]:
        return [grave for (grave,) in self._store.query(GRAVES, {}, self._budget)]

    def remove(self, condition: str, last: int, **values: Any) -> None:
        """Remove the events up to a seq that meet a condition."""
        following = f"SELECT seq FROM karmed_events {OURS} AND seq > :after ORDER BY seq LIMIT 1"
        statement = (
            f"DELETE FROM karmed_events {OURS} AND seq > :after AND seq <= :last AND {condition}"
        )
        values |= {"experiment": self._experiment, "after": 0}
        while (rows := self._store.query(following, values, self._budget)) and rows[0][0] <= last:
            values["last"] = min(rows[0][0] + SWEPT, last)
            self._run(statement, SWEPT, **values)
            values["after"] = values["last"]
            self._budget.renew()
            time.sleep(PAUSE)

    def _run(self, statement: str, rows: int = 0, **values: Any) -> list[Any]:
        def job(connection: Connection) -> list[Any]:
            with connection.transaction(self._experiment, rows):
                return connection.query(statement, values | {"experiment": self._experiment}, rows)

        return self._store.write(job, self._budget)
