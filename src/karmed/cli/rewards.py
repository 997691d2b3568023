"""The commands that reward an experiment's decisions."""

import csv
import itertools
import re
from pathlib import Path
from typing import Annotated, Any

import typer

import karmed
from karmed.checks import InputError, shown
from karmed.checks.files import checked_input
from karmed.cli.experiments import Store
from karmed.cli.output import Json, emit, note
from karmed.experiments import DEFAULT_STORE

HEADER = re.compile(r"""(^|[,;\t|])["\s]*(reward|amount)["\s]*($|[,;\t|])""", re.IGNORECASE)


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
        refusals = experiment.try_add_rewards(columns["amount"], **keys)
    elif {"id", "reward"} <= columns.keys() and "amount" not in columns:
        refusals = experiment.try_rewards(columns["id"], columns["reward"])
    else:
        raise InputError(
            f"the header of {str(file)!r} has {shown(list(columns))}; it must name id and "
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
    """Each column by its name in lower case, from the header on. A blank cell is None."""
    try:
        lines = checked_input(file).read_text("utf-8-sig").splitlines(keepends=True)
        lines = list(itertools.dropwhile(lambda line: not HEADER.search(line), lines)) or [""]
        separator = max(",;\t|", key=lines[0].count)
        rows = [
            [x.strip() for x in row] for row in csv.reader(lines, delimiter=separator, strict=True)
        ]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"cannot read {str(file)!r} as CSV in UTF-8: {error}") from None
    names, *rows = [row for row in rows if any(row)] or [[]]
    for row in (row for row in rows if any(row[len(names) :])):
        raise InputError(f"the row {shown(row)} has more cells than the header")
    cells = itertools.zip_longest(names, *rows, fillvalue="")
    columns: dict[str, list[Any]] = {x.lower(): [y or None for y in rest] for x, *rest in cells}
    for role in {"reward", "amount"} & columns.keys():
        columns[role] = _numbers(columns[role], separator)
    return columns


def _numbers(texts: list[Any], separator: str) -> list[Any]:
    """They are read as a log's are. What is no number stays as it is, and is refused in its row."""
    import pyarrow as pa

    from karmed.logs.reading.numbers import UNSURE, decimal_mark, written

    column = pa.array([text or "" for text in texts], pa.string())
    if (mark := decimal_mark(column)) == UNSURE and separator != ",":
        raise InputError("no number shows which mark is for decimals; write them as in 1234.50")
    numbers = written(column, "." if mark == UNSURE else mark).tolist()
    return [x if x == x else text for x, text in zip(numbers, texts, strict=True)]
