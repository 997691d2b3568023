"""Finds a table's header, and the column that plays each role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from karmed.checks import InputError, shown, unknown

T = TypeVar("T")
Wanted = Mapping[str, str | None]
"""For each role, the name that the user gave its column, if any."""

# For each role, the usual names, and others to try where there is none of those.
NAMES = {
    "arm": (
        "arm action variant",
        "arm_id arm_name action_id variant_id variant_name variation treatment item_id",
    ),
    "reward": (
        "reward rewards click clicks clicked converted conversion conversions",
        "revenue outcome success successes",
    ),
    "propensity": ("propensity probability", "propensity_score pscore prob action_probability"),
    "time": ("time timestamp date", "datetime date_time created_at ts"),
    "trials": ("", ""),
}
TOTALS = {"impressions", "trials", "visitors"}
EXPERIMENT = {"time", "id", "arm", "probability", "reward", "status"}


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def _candidates(cells: Sequence[Any], role: str, given: str | None) -> list[int]:
    if given is not None and given in cells:
        return [place for place, cell in enumerate(cells) if cell == given]
    plain = list(map(_plain, cells))
    tiers = [names.split() for names in NAMES[role]] if given is None else [[_plain(given)]]
    matches = ([place for place, name in enumerate(plain) if name in tier] for tier in tiers)
    return next(filter(None, matches), [])


def find_header(rows: Iterable[tuple[T, Sequence[Any]]], wanted: Wanted) -> tuple[T, Sequence[Any]]:
    """The first row that names the arm and the reward, or else the likeliest, for the error."""
    best, most = None, (-1, 0)
    for row in rows:
        roles = {role for role in NAMES if _candidates(row[1], role, wanted[role])}
        if {"arm", "reward"} <= roles:
            return row
        if (merit := (len(roles), sum(map(bool, row[1])))) > most:
            best, most = row, merit
    if best is None or not any(best[1]):
        raise InputError("it is empty")
    return best


def find_columns(cells: Sequence[Any], wanted: Wanted) -> dict[str, int]:
    """The place of each role's column. A name of "" turns a role off."""
    names = [str(cell).strip() for cell in cells]
    places: dict[str, int] = {}
    for role in sorted(NAMES, key=lambda role: wanted[role] is None):
        given = wanted[role]
        found = [] if given == "" else _candidates(cells, role, given)
        found = [place for place in found if place not in places.values()]
        if len(found) > 1:
            raise InputError(
                f"the columns {' and '.join(shown(names[place]) for place in found)} could each "
                f"be the {role}; name one with {role}= (--{role})"
            )
        if found:
            places[role] = found[0]
        elif given:
            raise unknown(f"{role} column", str(given), names[:50])
        elif role in ("arm", "reward"):
            raise InputError(
                f"no column has a usual name for the {role} ({NAMES[role][0].replace(' ', ', ')}); "
                f"name one of {', '.join(map(shown, names[:20]))} with {role}= (--{role})"
            )
    totals = [name for name in names if _plain(name) in TOTALS]
    if totals and wanted["trials"] is None and wanted["reward"] is None:
        raise InputError(
            f"the column {totals[0]!r} suggests that rows are totals; if so, pass "
            f"trials={totals[0]!r} (--trials), and if not, name the reward with reward= (--reward)"
        )
    if set(map(_plain, names)) >= EXPERIMENT:
        places["status"] = list(map(_plain, names)).index("status")
    return places
