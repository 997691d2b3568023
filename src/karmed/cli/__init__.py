"""The `karmed` command. Commands import what is heavy only when they run."""

import atexit
import gc
import sys

import typer

import karmed
from karmed.checks import InputError, printable
from karmed.cli import catalogue, experiments, logs, simulation
from karmed.extras import MissingExtraError

app = typer.Typer(
    help="Action-value methods on k-armed bandits.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(simulation.simulate)
app.command()(simulation.figure)
app.command()(logs.estimate)
app.command()(logs.evaluate)
app.command()(logs.tune)
app.add_typer(experiments.app, name="experiment")
app.command("list")(catalogue.catalogue)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    if version:
        print(karmed.__version__)
        raise typer.Exit


def main() -> None:
    """Run a command. Bad input ends it with one line on standard error, and status 2."""
    # Searching the objects of Numba and pandas for garbage would take a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(app(prog_name="karmed", standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except (InputError, MissingExtraError, OSError, typer.TyperException) as error:
        message = getattr(error, "format_message", error.__str__)()
        if isinstance(error, OSError) and error.filename:
            message = f"cannot use {error.filename!r}: {error.strerror}"
        is_help = message.startswith("Usage:")
        print(message if is_help else f"karmed: {printable(message)}", file=sys.stderr)
        sys.exit(2)
