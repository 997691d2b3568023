"""Finds events by what they are about, and not by their order."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from karmed.experiments.events import Added, Claim, Position
from karmed.experiments.stores import schema
from karmed.experiments.stores import store as paging
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.stores.store import Store

OURS = "WHERE experiment = :experiment"
DECISION_COLUMNS = ("seq", "time", "arm", "probability", "skew", "token", "unit", "context")
REWARD_COLUMNS = ("seq", "time", "decision", "reward", "part", "previous")
DECISIONS = f"""SELECT seq, time, arm, probability, {{skew}}, token, {{unit}}, {{context}}
    FROM karmed_events {OURS} AND arm IS NOT NULL"""
BRIEF_DECISIONS = (
    f"SELECT seq, time, arm, probability FROM karmed_events {OURS} AND arm IS NOT NULL"
)
REWARDS = "seq, time, decision, reward, {part}, {previous}"
BY_DECISION = f"SELECT {REWARDS} FROM karmed_events {{by_decision}} {OURS} AND decision"
OF_ITS_DECISION = f"FROM karmed_events AS made {OURS} AND made.seq = paid.decision"
PAID = f"""SELECT {REWARDS}, (SELECT arm {OF_ITS_DECISION}), (SELECT time {OF_ITS_DECISION}),
    (SELECT probability {OF_ITS_DECISION})"""
UNITS = f"SELECT seq, unit, arm, probability, token FROM karmed_events {{by_unit}} {OURS} AND unit"
# A row with seq 0 says that there has been no change since a position.
UNIT_IF_UNCHANGED = f"""{UNITS} = :key UNION ALL SELECT 0, NULL, NULL, NULL, NULL
    WHERE {schema.HAS_POSITION} AND NOT EXISTS (
        SELECT 1 FROM karmed_events {{by_change}} {OURS} AND seq > :seq AND change IS NOT NULL
    )"""


class Assignment(NamedTuple):
    """One of a unit's decisions."""

    seq: int
    unit: str
    arm: str
    probability: float
    token: str


class Lookups:
    """Those of one experiment, within one call's budget."""

    def __init__(self, store: Store, experiment: int, budget: WaitBudget) -> None:
        self._store, self._experiment, self._budget = store, experiment, budget

    def claims(self, seqs: Sequence[int]) -> dict[int, Claim]:
        """Those of some decisions that exist, by seq."""
        made = self._among(f"{DECISIONS} AND seq", "seqs", seqs)
        found = {seq: Claim(token, time, None) for seq, time, *_, token, _, _ in made}
        paid = sorted(self._among(BY_DECISION, "seqs", list(found)))
        for seq, time, decision, reward, part, previous in paid:
            parts = 0 if previous is None else part + 1
            found[decision] = Claim(*found[decision][:2], reward, parts, seq, time)
        return found

    def assignments(self, units: Sequence[str]) -> dict[str, list[Assignment]]:
        """Each known unit's decisions, in order."""
        found: dict[str, list[Assignment]] = {}
        for row in map(Assignment._make, sorted(self._among(UNITS, "texts", units))):
            found.setdefault(row.unit, []).append(row)
        return found

    def assignments_if_unchanged(self, unit: str, since: Position) -> list[Assignment] | None:
        """One unit's decisions; or None, unless the log passes a position with no change since."""
        rows = sorted(self._query(UNIT_IF_UNCHANGED, key=unit, **since._asdict()))
        return list(map(Assignment._make, rows[1:])) if rows and rows[0][0] == 0 else None

    def amounts(self, events: Sequence[str]) -> dict[str, tuple[int, float, Added]]:
        """The seq, the time and the record of each of these events that has been counted."""
        statement = f"""SELECT seq, time, decision, reward, previous, part, event
            FROM karmed_events {{by_event}} {OURS} AND event"""
        rows = self._among(statement, "texts", events)
        return {row[-1]: (row[0], row[1], Added._make(row[2:])) for row in rows}

    def decisions(
        self, after: int, last: int, is_brief: bool = False
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """Pages of the decisions between two seqs, each with all the records of their rewards.

        If it `is_brief`, they have only the first four columns, which takes half as long.
        """
        statement = BRIEF_DECISIONS if is_brief else DECISIONS
        for span in self._spans(after, last):
            made = self._query(
                f"{statement} AND seq > :after AND seq <= :last ORDER BY seq", **span
            )
            yield (
                made,
                made and self._query(f"{BY_DECISION} > :after AND decision <= :last", **span),
            )

    def counts(self, after: int, last: int, start: int, width: int) -> Iterator[Any]:
        """By block of `width` seqs after `start`, and arm: the decisions, and their last time.

        The sums of one over their probabilities, and of the squares of that, follow.
        """
        statement = f"""SELECT (seq - :start - 1) / :width, arm, count(*), max(time),
            sum(1 / probability), sum(1 / probability / probability)
            FROM karmed_events {OURS} AND seq > :after AND seq <= :last AND arm IS NOT NULL
            GROUP BY 1, 2"""
        for span in self._spans(after, last):
            yield from self._query(statement, start=start, width=width, **span)

    def rewards(self, after: int, last: int, by: str) -> Iterator[list[Any]]:
        """Pages of the rewards whose "seq" or "decision" lies between two seqs.

        Rows have REWARD_COLUMNS, and then their decision's arm, time and probability.
        """
        statement = f"""{PAID}
            FROM karmed_events AS paid {"{by_decision}" * (by == "decision")} {OURS}
            AND {by} > :after AND {by} <= :last AND decision IS NOT NULL"""
        return (self._query(statement, **span) for span in self._spans(after, last))

    def position_from(self, seq: int) -> Position | None:
        """That of the first event with this seq or a later one."""
        statement = f"""SELECT seq, time, {{stamp}} FROM karmed_events {OURS} AND seq >= :seq
            ORDER BY seq LIMIT 1"""
        return next(map(Position._make, self._query(statement, seq=seq)), None)

    def summary(self) -> Any:
        """The text of the stored summary, if there is one."""
        rows = self._query(f"SELECT {{summary}} FROM {{summaries}} {OURS}")
        return rows[0][0] if rows else None

    def _spans(self, after: int, last: int) -> Iterator[dict[str, Any]]:
        for start in range(after, last, paging.PAGE):
            yield {"after": start, "last": min(start + paging.PAGE, last), "rows": paging.PAGE}
            if start + paging.PAGE < last:
                self._budget.renew()

    def _among(self, statement: str, kind: str, keys: Sequence[Any]) -> Iterator[Any]:
        """The rows whose last-named column has any of these keys."""
        if len(keys) == 1:
            yield from self._query(f"{statement} = :key", key=keys[0])
            return
        for span in self._spans(0, len(keys)):
            some = json.dumps(keys[span["after"] : span["last"]])
            yield from self._query(f"{statement} {{among_{kind}}}", span["rows"], keys=some)

    def _query(self, statement: str, rows: int = 0, **values: Any) -> list[Any]:
        values["experiment"] = self._experiment
        return self._store.query(statement, values, self._budget, rows)
