"""`karmed estimate`, `karmed evaluate` and `karmed tune`."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from karmed.checks import InputError, shown
from karmed.cli.output import Csv, Json, Plot, emit, note, rounded, spare
from karmed.cli.simulation import Policies, Seed, count, readable
from karmed.notation import parse_policies, parse_problem, parse_rate

if TYPE_CHECKING:
    import pandas as pd

    from karmed.logs.log import Log

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON, Parquet or xlsx, or a folder of them; - for standard input.",
    ),
]


def _column(role: str) -> Any:
    return Annotated[str | None, typer.Option(metavar="COLUMN", help=f"The column of {role}.")]


def _switch(flags: str, words: str) -> Any:
    return Annotated[bool | None, typer.Option(flags, help=words)]


def _missing(text: str | None) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        return float(text)  # type: ignore[arg-type]
    return text


READING = {
    "arm": _column("arms"),
    "reward": _column("rewards"),
    "propensity": _column("propensities"),
    "time": _column('times; "" keeps the file\'s order'),
    "trials": _column('trials, where rows are totals; "" if they are not'),
    "unit": _column("people, who may have several rows"),
    "event": _column("ids; rows that repeat one count once"),
    "sheet": Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help='A sheet; repeat for more, or give "*" for all.'),
    ],
    "wide": _switch("--wide", "There is a column for each arm."),
    "missing": Annotated[
        str | None, typer.Option(metavar="0|skip", help="What to do with a blank reward.")
    ],
    "day_first": _switch("--day-first/--month-first", "For 01/02/2027."),
    "year_first": _switch("--year-first", "For 27-01-02."),
    "decimal": Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark.")],
    "quotes": _switch("--quotes/--no-quotes", "Whether quotes enclose cells."),
    "encoding": Annotated[str | None, typer.Option(help="For text that is not Unicode.")],
}


def reads_a_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_log`, and its `read` parameter a function to call."""

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        settings = {name: options.pop(name) for name in READING}
        settings["missing"] = _missing(settings["missing"])

        def read(files: list[str] | None) -> "Log":
            from karmed.logs.reading import read_log
            from karmed.logs.reading.sources import parts_of

            if not files:
                raise InputError("give the log's file, or - for standard input")
            for _, part in parts_of(files):
                spare(str(part), options["csv"])
            log = read_log(files, **settings)
            note(f"Read {log.summary}.")
            return log

        command(read, **options)

    own = list(inspect.signature(command).parameters.values())[1:]
    kind = inspect.Parameter.KEYWORD_ONLY
    extra = [
        inspect.Parameter(name, kind, default=None, annotation=x) for name, x in READING.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *extra]}
    return wrapper


def with_interval(table: "pd.DataFrame") -> dict[str, list[str]]:
    """The value and interval columns, for people."""
    margins = (table["high"] - table["low"]) / 2
    value, low, high = (map(rounded, table[name], margins) for name in ("value", "low", "high"))
    return {"value": list(value), "95% interval": list(map("{} to {}".format, low, high))}


@reads_a_log
def estimate(
    read: Any,
    files: Files = None,
    step_size: Annotated[
        str | None, typer.Option(help='A number, a schedule such as "Unbiased(0.01)", or auto.')
    ] = None,
    half_life: Annotated[str | None, typer.Option(help="Forget by the clock, as in 7d.")] = None,
    top: Annotated[
        int, typer.Option(min=1, help="Arms to print; --csv and --json give all.")
    ] = 100,
    plot: Plot = None,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Estimate each arm's value from a log."""
    rate: Any = (
        step_size if step_size is None or step_size.lower() == "auto" else parse_rate(step_size)
    )
    log = read(files)
    from karmed.logs import estimation

    table = estimation.estimate(log, rate, half_life=half_life)
    best = table.head(top)
    columns = {"arm": list(map(str, best["arm"])), "count": [f"{n:,}" for n in best["count"]]}
    rest = f"And {len(table) - top:,} more arms." if len(table) > top else ""
    emit(table, as_json, csv, columns | with_interval(best), below=rest)
    for text in table.attrs["notes"]:
        note(text)
    if plot:
        from karmed.logs.estimation.plot import plot_estimates

        plot_estimates(log, plot, step_size=rate, half_life=half_life)
        note(f"Wrote {plot}")


@reads_a_log
def evaluate(
    read: Any,
    files: Files = None,
    policy: Policies = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help='A fixed target: an arm, or shares as in "a=0.9,b=0.1".'),
    ] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="All arms were equally likely.")
    ] = False,
    seed: Seed = 0,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Estimate what other policies would have earned, from a log."""
    targets: dict[str, Any] = {
        repr(one): one for text in policy or () for one in parse_policies(text)
    }
    if not (targets or target):
        raise InputError('say what to evaluate, with -p "EpsilonGreedy(0.1)" or --target ARM')
    log = read(files)
    targets |= {text: _fixed(text, log) for text in target or ()}
    import pandas as pd

    from karmed.logs import evaluation

    with warnings.catch_warnings(action="ignore", category=evaluation.WeakLogWarning):
        parts = {
            name: evaluation.evaluate(x, log, uniform=uniform, seed=seed)
            for name, x in targets.items()
        }
    table = pd.concat(parts, names=["target", None]).reset_index("target").reset_index(drop=True)
    columns = {name: list(table[name]) for name in ("target", "estimator")} | with_interval(table)
    emit(table, as_json, csv, columns | {"effective rows": [f"{n:,.1f}" for n in table["ess"]]})
    for name, part in parts.items():
        for text in part.attrs["notes"]:
            note(f"{name}: {text}")


def _fixed(text: str, log: "Log") -> Any:
    if text in log.arms or "=" not in text:
        return text
    try:
        return {arm.strip(): float(p) for arm, p in (x.rsplit("=", 1) for x in text.split(","))}
    except ValueError:
        raise InputError(
            f"cannot read the target {shown(text)}; write it as in a=0.9,b=0.1"
        ) from None


@reads_a_log
def tune(
    read: Any,
    files: Files = None,
    problem: Annotated[str | None, typer.Option(metavar="CALL", help="In place of a log.")] = None,
    steps: Annotated[
        int | None,
        typer.Option(parser=count, help="Decisions to come. [default: as many as were logged]"),
    ] = None,
    runs: Annotated[int | None, typer.Option(parser=count, help="Runs of each finalist.")] = None,
    delay: Annotated[int, typer.Option(parser=count, help="Steps that rewards come late.")] = 0,
    seed: Seed = 0,
    csv: Csv = None,
    as_json: Json = False,
) -> None:
    """Find a good policy for a log, or for a problem."""
    if (not files) == (problem is None):
        raise InputError("give either a log's file or --problem")
    from karmed.problems import Empirical
    from karmed.simulation import tuning

    arms: Any = parse_problem(problem) if problem else Empirical(read(files))
    if steps is None:
        steps = 1000 if problem else int(min(arms.starts[-1], 100_000))
    table = tuning.tune(arms, steps, runs, seed, delay=delay)
    even = table.loc[table["policy"] == "Uniform()", "reward"].item()
    gains = [
        f"{x:+.3g}" + f" ({x / (even or 1):+.0%})" * (even > abs(x) / 10) for x in table["gain"]
    ]
    columns = {name: x for name, x in readable(table).items() if name not in ("reward", "optimal")}
    columns["gain a step over an even split"] = gains
    emit(table, as_json, csv, columns, table.attrs["notes"][0])
    if not as_json:
        print(f"\nTo use the best:\n\n    policy = ka.{table['policy'][0]}")
