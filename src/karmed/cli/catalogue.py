"""`karmed list`."""

import dataclasses
import inspect
from typing import Any

from karmed.cli.output import Csv, Json, emit
from karmed.notation import POLICIES, PROBLEMS, SCHEDULES
from karmed.spec import spell


def catalogue(csv: Csv = None, as_json: Json = False) -> None:
    """Show the policies, problems and schedules, with their parameters."""
    groups = {"policy": POLICIES, "problem": PROBLEMS, "schedule": SCHEDULES}
    records = [
        {
            "kind": kind,
            "name": name,
            "parameters": _parameters(known[name]),
            "about": _about(known[name]),
        }
        for kind, known in groups.items()
        for name in sorted(known)
    ]
    if csv or as_json:
        import pandas as pd

        emit(pd.DataFrame(records), as_json, csv, None)
    if not as_json:
        for kind, heading in zip(groups, ("Policies", "\nProblems", "\nSchedules"), strict=True):
            print(heading)
            for record in (record for record in records if record["kind"] == kind):
                print("  {name}({parameters})\n      {about}".format(**record))


def _parameters(kind: Any) -> str:
    fields = sorted(dataclasses.fields(kind), key=lambda field: bool(field.kw_only))
    return ", ".join(
        field.name + ("" if field.default is dataclasses.MISSING else f"={spell(field.default)}")
        for field in fields
        if field.init
    )


def _about(kind: Any) -> str:
    return (inspect.getdoc(kind) or "").partition("\n")[0]
