"""`karmed experiment ...`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import karmed
from karmed.checks import InputError, shown, unknown
from karmed.cli.logs import with_interval
from karmed.cli.output import Csv, Json, Plot, emit, note, spare, write_csv
from karmed.experiments import DEFAULT_STORE
from karmed.experiments.errors import NoStoreError
from karmed.notation import parse_policies

if TYPE_CHECKING:
    from karmed.experiments.experiment import Experiment
    from karmed.experiments.reader import Reading

app = typer.Typer(help="Run a durable experiment.", no_args_is_help=True, rich_markup_mode=None)

Store = Annotated[
    str, typer.Option(envvar="KARMED_STORE", help="A SQLite file or a postgresql:// URL.")
]


@app.command()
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
    store: Store = DEFAULT_STORE,
) -> None:
    """Create an experiment, unless it exists with the same definition."""
    if len(policies := parse_policies(policy)) > 1:
        raise InputError("an experiment has one policy, not a sweep")
    try:
        default = None if default_reward.lower() == "none" else float(default_reward)
    except ValueError:
        raise InputError(
            f"the default reward is {default_reward!r}; give a number, or none"
        ) from None
    arms = [arm.strip() for arm in arms[0].split(",")] if len(arms) == 1 else arms
    experiment = karmed.Experiment.create(
        name, arms, policies[0], default_reward=default, window=window, store=store
    )
    note(repr(experiment))


@app.command("list")
def list_experiments(store: Store = DEFAULT_STORE, csv: Csv = None, as_json: Json = False) -> None:
    """List the experiments in a store."""
    experiments = [_read(name, store, csv) for name in karmed.Experiment.names(store)]
    table: dict[str, list[Any]] = {
        "name": [one.name for one in experiments],
        "policy": [repr(one.policy) for one in experiments],
        "arms": [len(one.arms) for one in experiments],
        "default_reward": [one.default_reward for one in experiments],
        "window": [str(one.window) for one in experiments],
    }
    emit(table, as_json, csv, {name: list(map(str, cells)) for name, cells in table.items()})


@app.command()
def status(
    name: str,
    store: Store = DEFAULT_STORE,
    plot: Plot = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Show each arm's settled value, share and pending decisions, and whether one has won."""
    from karmed.experiments.status import settled_log, status_of, step_size_of, verdict_of

    experiment = _read(name, store, csv)
    decisions = experiment.log()
    table = status_of(experiment, decisions)
    columns = {
        "arm": [
            f"{row.arm}{' (removed)' * (not row.active)}{' (silent)' * bool(row.silent)}"
            for row in table.itertuples()
        ],
        "settled": [f"{n:,}" for n in table["count"]],
        **with_interval(table),
        "share": [f"{share:.1%}" for share in table["share"]],
        "pending": [f"{n:,}" for n in table["pending"]],
        "so far": [f"{value:.3g}".replace("nan", "?") for value in table["so_far"]],
    }
    heading = (
        f"{name}: {experiment.policy!r}, {len(decisions):,} decisions, window {experiment.window}"
    )
    key = 'A decision is pending until its window closes. "So far" takes it as it stands.'
    verdict = verdict_of(experiment, decisions)
    below = [verdict.headline, verdict.notes[-1]]
    below += table.attrs["notes"] + [key] * bool(table["pending"].any())
    emit(table, as_json, csv, columns, heading, below)
    if as_json:
        note(below[0])
    if plot:
        from karmed.logs.estimation.plot import plot_estimates

        if (log := settled_log(decisions)) is None:
            raise InputError("no decision has settled yet, so there is nothing to plot")
        plot_estimates(log, plot, step_size=step_size_of(experiment), shares=True)
        note(f"Wrote {plot}")


@app.command()
def decide(
    name: str,
    n: Annotated[int, typer.Option("-n", help="How many decisions.")] = 1,
    among: Annotated[
        list[str] | None, typer.Option(help="An allowed arm; repeat for more.")
    ] = None,
    store: Store = DEFAULT_STORE,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Choose an arm, and store the decision."""
    spare(store.removeprefix("sqlite:///"), csv)
    experiment = karmed.Experiment.open(name, store)
    arms = [_arm(experiment, text) for text in among] if among else None
    decisions = experiment.decide_many(n, arms)
    table = {field: [getattr(x, field) for x in decisions] for field in karmed.Decision._fields}
    chances = [f"{chance:.4g}" for chance in table["probability"]]
    emit(table, as_json, csv, table | {"arm": list(map(str, table["arm"])), "probability": chances})


@app.command(context_settings={"ignore_unknown_options": True})  # So that -1 is a reward.
def reward(name: str, id: str, reward: float, store: Store = DEFAULT_STORE) -> None:
    """Record a decision's reward."""
    karmed.Experiment.open(name, store).reward(id, reward)


@app.command()
def export(name: str, store: Store = DEFAULT_STORE, csv: Csv = None, as_json: Json = False) -> None:
    """Write the log of decisions: as CSV on standard output, unless told otherwise."""
    decisions = _read(name, store, csv).log()
    if csv or as_json:
        emit(decisions, as_json, csv, None)
    else:
        write_csv(decisions, sys.stdout)


@app.command()
def backup(file: str, store: Store = DEFAULT_STORE) -> None:
    """Copy every experiment to a file, safely, while workers go on."""
    note(f"Wrote {_counted(karmed.Experiment.backup(file, store))} to {file}")


@app.command()
def restore(
    file: str,
    store: Store = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before replacing.")] = False,
) -> None:
    """Put a backup's experiments in the store, in place of any with their names."""
    names, present = karmed.Experiment.names(file), []
    with contextlib.suppress(NoStoreError):
        present = karmed.Experiment.names(store)
    if (replaced := sorted({*names} & {*present})) and not yes:
        loss = f"{shown(replaced)} would lose all that has been logged since the backup"
        if not sys.stdin.isatty():
            raise InputError(f"{loss}; pass --yes to go on")
        typer.confirm(f"{loss}. Go on?", abort=True, err=True)
    note(f"Restored {_counted(karmed.Experiment.restore(file, store))}")


def _counted(names: list[str]) -> str:
    return f"{len(names):,} experiment{'s' * (len(names) != 1)}"


def _read(name: str, store: str, csv: Path | None) -> "Reading":
    spare(store.removeprefix("sqlite:///"), csv)
    return karmed.Experiment.read(name, store)


def _arm(experiment: "Experiment", text: str) -> Any:
    """The arm that is written so, whatever its type."""
    arms = {str(arm): arm for arm in experiment.arms}
    if text not in arms:
        raise unknown("arm", text, arms)
    return arms[text]
