"""The commands that make an experiment, decide in it, look at it and copy it."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import karmed
from karmed.checks import InputError, printable, shown
from karmed.cli.output import Csv, Json, Plot, comma_separated, emit, note, spare
from karmed.experiments import DEFAULT_STORE
from karmed.experiments.errors import NoStoreError
from karmed.logs import SETTLED
from karmed.notation import parse_policy
from karmed.tables import write_csv

if TYPE_CHECKING:
    from karmed.experiments.reader import Reading

Store = Annotated[
    str, typer.Option(envvar="KARMED_STORE", help="A SQLite file or a postgresql:// URL.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def create(
    name: str,
    arms: Annotated[
        list[str], typer.Option("--arm", "--arms", help="An arm; repeat it, or give a,b,c once.")
    ],
    default_reward: Annotated[
        str, typer.Option(help='What a decision with no reward counts as: 0 for clicks, or "none".')
    ],
    policy: Annotated[str, typer.Option("--policy", "-p", metavar="CALL")] = "Auto()",
    window: Annotated[str, typer.Option(help="How long a reward may take, as in 10min.")] = "1h",
    min_share: Annotated[float, typer.Option(help="The least share of traffic for an arm.")] = 0.0,
    reward_range: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Refuse other rewards.")
    ] = None,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A feature that decisions have; repeat, or give a,b."),
    ] = None,
    store: Store = DEFAULT_STORE,
) -> None:
    """Create an experiment, unless it exists and has, or once had, this definition."""
    try:
        default = None if default_reward.lower() == "none" else float(default_reward)
    except ValueError:
        raise InputError(
            f"the default reward is {default_reward!r}; give a number, or none"
        ) from None
    experiment = karmed.Experiment.create(
        name,
        comma_separated(arms) or [],
        parse_policy(policy),
        default_reward=default,
        window=window,
        store=store,
        min_share=min_share,
        reward_range=reward_range,
        context=comma_separated(context),
    )
    note(repr(experiment))


def list_experiments(store: Store = DEFAULT_STORE, csv: Csv = None, as_json: Json = False) -> None:
    """List the experiments in a store."""
    experiments = [_read(name, store, csv) for name in karmed.Experiment.names(store)]
    table: dict[str, list[Any]] = {
        "name": [one.name for one in experiments],
        "policy": [repr(one.policy) for one in experiments],
        "arms": [len(one.arms) for one in experiments],
        "default_reward": [one.default_reward for one in experiments],
        "window": [str(one.window) for one in experiments],
        "state": [one.state for one in experiments],
    }
    emit(table, as_json, csv, {name: list(map(str, cells)) for name, cells in table.items()})


def status(
    name: str,
    store: Store = DEFAULT_STORE,
    plot: Plot = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Show each arm's value and share, the late rewards, and whether one has won."""
    experiment = _read(name, store, csv)
    found = experiment.status()
    emit(found.table, as_json, csv, found.readable(), found.heading, found.footer)
    for line in [found.verdict.headline, *found.notes] if as_json else ():
        note(line)
    if plot:
        from karmed.experiments.values import step_size_of

        if not ((decisions := experiment.log())["status"] == SETTLED).any():
            raise InputError(
                "the log has no decision that has settled, so there is nothing to plot"
            )
        experiment.annotate(log := karmed.read_log(decisions))
        step_size = None if log.context else step_size_of(experiment.policy)
        karmed.plot_estimates(log, plot, step_size=step_size, shares=True)
        note(f"Wrote {plot}" + ", from the decisions that are not purged" * bool(decisions.attrs))


def decide(
    name: str,
    n: Annotated[int, typer.Option("-n", help="How many decisions.")] = 1,
    among: Annotated[
        list[str] | None, typer.Option(help="An allowed arm; repeat for more.")
    ] = None,
    unit: Annotated[
        list[str] | None, typer.Option(help="Whose it is, so that it sticks; repeat for more.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A feature; repeat for more.")
    ] = None,
    store: Store = DEFAULT_STORE,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Choose an arm, and store the decision."""
    spare(store.removeprefix("sqlite:///"), csv)
    experiment = karmed.Experiment.open(name, store)
    arms = [experiment.arm_named(text) for text in among] if among else None
    decisions = experiment.decide_many(
        None if unit and n == 1 else n,
        arms,
        units=unit,
        context=context and dict(map(_feature, context)),
    )
    table = {field: [getattr(x, field) for x in decisions] for field in karmed.Decision._fields}
    chances = [f"{chance:.4g}" for chance in table["probability"]]
    emit(table, as_json, csv, table | {"arm": list(map(str, table["arm"])), "probability": chances})


def export(
    name: str,
    partial: Annotated[
        bool, typer.Option("--partial", help="Go on though part is purged.")
    ] = False,
    store: Store = DEFAULT_STORE,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Write the log of decisions: as CSV on standard output, unless told otherwise."""
    decisions = _read(name, store, csv).exported(partial, "--partial")
    if csv or as_json:
        emit(decisions, as_json, csv, None)
    else:
        write_csv(decisions, sys.stdout)


def backup(file: str, store: Store = DEFAULT_STORE) -> None:
    """Copy every experiment to a file, safely, while workers go on."""
    note(f"Wrote {_counted(karmed.Experiment.backup(file, store))} to {file}")


def restore(
    file: str,
    store: Store = DEFAULT_STORE,
    yes: Yes = False,
) -> None:
    """Put a backup's experiments in the store, in place of any with their names."""
    names, present = karmed.Experiment.names(file), []
    with contextlib.suppress(NoStoreError):
        present = karmed.Experiment.names(store)
    if replaced := sorted({*names} & {*present}):
        confirm(f"{shown(replaced)} would lose all that has been logged since the backup", yes)
    note(f"Restored {_counted(karmed.Experiment.restore(file, store))}")


def _feature(text: str) -> tuple[str, Any]:
    """A value is read as JSON if it can be, so 31 is a number and "31" in quotes is a category."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--context is {shown(text)}; write it as in device=mobile")
    try:
        return name, json.loads(value or "null")
    except (ValueError, RecursionError):
        return name, value


def confirm(loss: str, yes: bool) -> None:
    """Ask before anything is destroyed."""
    if not (yes or sys.stdin.isatty()):
        raise InputError(f"{loss}; pass --yes to go on")
    if not yes:
        typer.confirm(f"{printable(loss)}. Go on?", abort=True, err=True)


def _counted(names: list[str]) -> str:
    return f"{len(names):,} experiment{'s' * (len(names) != 1)}"


def _read(name: str, store: str, csv: Path | None) -> "Reading":
    spare(store.removeprefix("sqlite:///"), csv)
    return karmed.Experiment.read(name, store)
