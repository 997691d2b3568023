"""The commands that reward an experiment's decisions."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

import karmed
from karmed.checks import InputError, shown
from karmed.checks.files import checked_input
from karmed.cli.experiments import Store
from karmed.cli.output import Json, emit, note
from karmed.experiments import DEFAULT_STORE


def reward(name: str, id: str, reward: float, store: Store = DEFAULT_STORE) -> None:
    """Record a decision's reward."""
    karmed.Experiment.open(name, store).reward(id, reward)


def add_reward(
    name: str,
    amount: float,
    id: Annotated[str | None, typer.Option(help="The decision.")] = None,
    unit: Annotated[str | None, typer.Option(help="Or the unit whose decision it is.")] = None,
    event: Annotated[str | None, typer.Option(help="A key, so that a retry is harmless.")] = None,
    store: Store = DEFAULT_STORE,
) -> None:
    """Add a purchase, or a negative refund, to a decision's reward."""
    karmed.Experiment.open(name, store).add_reward(amount, id=id, unit=unit, event=event)


def rewards(name: str, file: Path, store: Store = DEFAULT_STORE, as_json: Json = False) -> None:
    """Take the good rows of a CSV file, and list the rest. If there are any, the status is 1.

    Its columns are id and reward; or else amount, with id or unit, and perhaps event.
    """
    columns, experiment = _columns(file), karmed.Experiment.open(name, store)
    if "amount" in columns and "reward" not in columns and {"id", "unit"} & columns.keys():
        keys = {f"{role}s": columns.get(role) for role in ("id", "unit", "event")}
        refusals = experiment.try_add_rewards(map(_number, columns["amount"]), **keys)
    elif {"id", "reward"} <= columns.keys() and "amount" not in columns:
        refusals = experiment.try_rewards(columns["id"], map(_number, columns["reward"]))
    else:
        raise InputError(
            f"the first row of {str(file)!r} has {shown(list(columns))}; it must name id and "
            "reward, or else amount with id or unit"
        )
    rows = len(next(iter(columns.values())))
    note(f"Took {rows - len(refusals):,} of {rows:,} rows")
    table: Any = {"row": [x.row + 1 for x in refusals], "error": [str(x.error) for x in refusals]}
    emit(table, as_json, None, None)
    for row, error in () if as_json else refusals:
        note(f"Row {row + 1:,}: {error}")
    raise typer.Exit(int(bool(refusals)))


def _columns(file: Path) -> dict[str, list[Any]]:
    """Each column's texts, by its name in lower case. A blank cell is None."""
    import csv

    import pandas as pd

    options: dict[str, Any] = {"dtype": str, "keep_default_na": False, "index_col": False}
    try:
        frame = pd.read_csv(
            checked_input(file), sep=None, engine="python", encoding="utf-8-sig", **options
        )
    except (ValueError, csv.Error) as error:
        raise InputError(f"cannot read {str(file)!r} as CSV in UTF-8: {error}") from None
    frame = frame.fillna("").map(str.strip)
    frame = frame[(frame != "").any(axis=1)]
    return {str(x).strip().lower(): [cell or None for cell in frame[x].tolist()] for x in frame}


def _number(text: Any) -> Any:
    """What is no number stays as it is, and is refused with its row."""
    with contextlib.suppress(ValueError, TypeError):
        return float(text)
    return text
