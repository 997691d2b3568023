"""`karmed simulate` and `karmed figure`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from karmed.checks import InputError, unknown
from karmed.checks.extras import needing
from karmed.checks.files import PICTURES, checked_output
from karmed.cli.output import Csv, Json, Plot, emit, note, with_error
from karmed.display import rounded
from karmed.figures import FIGURES, draw
from karmed.notation import parse_policies, parse_problem

DEFAULT_POLICIES = ["Greedy()", "EpsilonGreedy([0.01, 0.1])"]

Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        "-p",
        metavar="CALL",
        help='A policy, such as "UCB(2)"; repeat for more. A list is a sweep: "UCB([1, 2, 4])".',
    ),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same numbers.")]


def count(text: str) -> float:
    """A number of steps or runs, which may be written 1e6."""
    return int(text) if str(text).isdigit() else float(text)


def simulate(
    policy: Policies = None,
    problem: Annotated[str, typer.Option(metavar="CALL", help="The arms.")] = "Gaussian(k=10)",
    steps: Annotated[int, typer.Option(parser=count, help="Steps in a run.")] = 1000,
    runs: Annotated[int, typer.Option(parser=count, help="Runs of each policy.")] = 2000,
    seed: Seed = 0,
    delay: Annotated[int, typer.Option(parser=count, help="Steps that rewards come late.")] = 0,
    threads: Annotated[int | None, typer.Option(help="[default: all cores]")] = None,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep finished work here, and resume from it."),
    ] = None,
    stops: Annotated[
        bool, typer.Option("--stops", help="Say when compare would have named a winner.")
    ] = False,
    plot: Plot = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Compare policies on a problem.

    With no options: greedy, ε = 0.01 and ε = 0.1 on the 10-armed testbed.
    """
    policies = [one for text in policy or DEFAULT_POLICIES for one in parse_policies(text)]
    arms = parse_problem(problem)
    from karmed import simulation

    with _client(scheduler) as executor:
        result = simulation.simulate(
            policies,
            arms,
            steps,
            runs,
            seed,
            delay=delay,
            threads=threads,
            device=device,
            executor=executor,
            checkpoint=checkpoint,
        )
    key = "± one standard error. The gap is regret beyond the best policy's, paired run for run."
    summary = result.summary_columns()
    columns, keys = readable(summary), [key]
    if stops:
        summary |= result.stop_columns()
        columns = {name: columns[name] for name in ("policy", "regret")} | _stops(summary)
        keys = ["How often compare --watching named the best arm, or another, and by which step."]
    emit(summary, as_json, csv, columns, result.caption, keys)
    if plot:
        result.plot(plot)
        note(f"Wrote {plot}")


def _stops(summary: dict[str, list[Any]]) -> dict[str, list[str]]:
    shares = {x: [f"{share:.1%}" for share in summary[x]] for x in ("right", "wrong", "undecided")}
    return shares | {
        words: [f"{step:,.0f}".replace("nan", "later") for step in summary[name]]
        for words, name in (("half stop by", "median_stop"), ("90% stop by", "stop_90"))
    }


def _client(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    with needing("dask"):
        from distributed import Client
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None


def readable(summary: Any) -> dict[str, list[str]]:
    """A simulation's summary, for people. It is a frame, or a mapping of columns."""
    cells = zip(*(column for _, column in summary.items()), strict=True)
    rows = [dict(zip(summary, row, strict=True)) for row in cells]

    def gap(row: dict[Any, Any]) -> str:
        if row["gap"] == 0:
            return "best"
        margin = row["gap_high"] - row["gap"]
        middle, low, high = (rounded(row[name], margin) for name in ("gap", "gap_low", "gap_high"))
        return f"{middle} ({low} to {high})" if margin > 0 else middle

    return {
        "policy": [row["policy"] for row in rows],
        "reward": [with_error(row["reward"], row["reward_se"]) for row in rows],
        "optimal": [with_error(100 * row["optimal"], 100 * row["optimal_se"], "%") for row in rows],
        "regret": [with_error(row["regret"], row["regret_se"]) for row in rows],
        "gap (95% interval)": [gap(row) for row in rows],
    }


def figure(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(FIGURES)}; or all.")],
    plot: Plot = None,
    runs: Annotated[int | None, typer.Option(min=1, help="[default: the book's]")] = None,
    seed: Seed = 0,
) -> None:
    """Draw a figure from Sutton and Barto's chapter 2, or one of karmed's own.

    It goes to figure-NAME.png. With "all", --plot out/f.pdf gives out/f-2.1.pdf and so on.
    """
    if name != "all" and name not in FIGURES:
        raise unknown("figure", name, [*FIGURES, "all"])
    base = plot or Path("figure.png")
    paths = {one: base.with_name(f"{base.stem}-{one}{base.suffix}") for one in FIGURES}
    paths = paths if name == "all" else {name: plot or paths[name]}
    for path in paths.values():
        checked_output(path, PICTURES)
    from karmed.plots.canvas import saved

    for one, path in paths.items():
        saved(draw(one, seed, runs), path)
        note(f"Wrote {path}")
