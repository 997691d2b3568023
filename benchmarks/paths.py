"""Every feature from Python and from the command line, on tiny, usual and large inputs.

Each job runs in processes of its own, so that start-up, compiling and peak memory show.
"""

import os
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

from logs import made
from timing import duration, process, python, ratio

import karmed as ka


class Code(NamedTuple):
    setup: str
    call: str


class Job(NamedTuple):
    name: str
    ours: Code
    command: str | None
    against: str = ""
    theirs: Code | None = None
    script: Code | None = None
    """What a whole process is set against, if not `theirs`."""


KARMED, PANDAS = "import karmed as ka\n", "import pandas as pd\n"
RIVER = "from river import bandit\n"
LOOP = "import os, plain_numba as plain; loop = plain.loop(plain.{}); cores = os.cpu_count()"


def study(name, k, steps, runs, settings=(0.1,)):
    policies = f"[ka.EpsilonGreedy(x) for x in {settings}]"
    options = f"--problem 'Gaussian({k})' --steps {steps} --runs {runs}"
    each = f"for _ in range({len(settings)})"
    return Job(
        f"`simulate`, {name}",
        Code(KARMED, f"ka.simulate({policies}, ka.Gaussian({k}), {steps}, {runs}, 0).summary"),
        f"simulate -p 'EpsilonGreedy({list(settings)})' {options}",
        "Numba; NumPy",
        Code(LOOP.format("epsilon_greedy"), f"[loop({k}, {steps}, {runs}, cores) {each}]"),
        Code("from plain_numpy import with_numpy", f"[with_numpy({steps}, {runs}, {k}) {each}]"),
    )


def agent(k, steps):
    arms = f"arms = [f'arm {{n}}' for n in range({k})]\n"
    loop = f"for n in range({steps}): agent.update(agent.{{}}, n % 7 / 7)"
    return Job(
        f"`Agent`, {k:,} text arms, {steps:,} steps",
        Code(KARMED + arms, "agent = ka.Agent(ka.UCB(), arms)\n" + loop.format("select()")),
        None,
        "river",
        Code(RIVER + arms, "agent = bandit.UCB(2)\n" + loop.format("pull(arms)")),
    )


def estimate(name, file, read="pd.read_csv({!r})"):
    return Job(
        f"`estimate`, {name}",
        Code(KARMED, f"ka.estimate({file!r})"),
        f"estimate {file}",
        "pandas",
        Code(PANDAS, read.format(file) + ".groupby('arm').reward.agg(['count', 'mean', 'sem'])"),
    )


def weighting(name, file):
    terms = "(log.arm == 'arm 1') * log.reward / log.propensity"
    return Job(
        f"`evaluate` an arm, {name}",
        Code(KARMED, f"ka.evaluate('arm 1', {file!r})"),
        f"evaluate {file} --target 'arm 1'",
        "pandas, IPS alone",
        Code(PANDAS, f"log = pd.read_csv({file!r}); ({terms}).agg(['mean', 'sem'])"),
    )


def replay(name, file):
    call = f"""log = pd.read_csv({file!r}); arms = list(log.arm.unique())
rows = ((arms, None, *row) for row in zip(log.arm.tolist(), log.reward.tolist()))
bandit.evaluate_offline(bandit.EpsilonGreedy(0.1), rows)"""
    ours = Code(KARMED, f"ka.evaluate(ka.EpsilonGreedy(0.1), {file!r})")
    command = f"evaluate {file} -p 'EpsilonGreedy(0.1)'"
    return Job(f"Replay, {name}", ours, command, "river", Code(PANDAS + RIVER, call))


def history(name, store):
    query = f"pd.read_sql('SELECT * FROM karmed_events', sqlite3.connect({store!r}))"
    return Job(
        f"An experiment's `log`; `status`, {name}",
        Code(KARMED + f"experiment = ka.Experiment.open('e', {store!r})", "experiment.log()"),
        f"experiment status e --store {store}",
        "`read_sql`",
        Code(PANDAS + "import sqlite3", query),
    )


ROWS = {"10³ rows": "tiny.csv", "10⁶ rows": "usual.csv", "10⁷ rows": "large.csv"}
DECISIONS = {"10³": 10**3, "10⁵": 10**5, "10⁶": 10**6}
JOBS = [
    study("k = 3, 7 runs", 3, 1000, 7),
    study("k = 17, 2,000 runs", 17, 1000, 2000),
    study("k = 17, 20,000 runs", 17, 1000, 20_000),
    study("k = 5,000, 7 runs of 10⁴", 5000, 10_000, 7),
    study("200 settings, 200 runs", 17, 1000, 200, tuple(n / 400 for n in range(1, 201))),
    Job(
        "`simulate`, UCB, k = 5,000, 7 runs of 10⁴",
        Code(KARMED, "ka.simulate(ka.UCB(), ka.Gaussian(5000), 10_000, 7, 0).summary"),
        "simulate -p UCB --problem 'Gaussian(5000)' --steps 10000 --runs 7",
        "Numba",
        Code(LOOP.format("ucb"), "loop(5000, 10_000, 7, cores)"),
    ),
    agent(3, 100),
    agent(17, 100_000),
    agent(5000, 10_000),
    *(estimate(name, file) for name, file in ROWS.items()),
    estimate("10⁶ rows, 10⁵ arms", "wide.csv"),
    estimate("10⁶ rows of Parquet", "usual.parquet", "pd.read_parquet({!r})"),
    estimate("10⁶ rows of JSON Lines", "usual.jsonl", "pd.read_json({!r}, lines=True)"),
    estimate("10⁵ rows of xlsx", "usual.xlsx", "pd.read_excel({!r}, engine='calamine')"),
    *(weighting(name, file) for name, file in ROWS.items()),
    *(replay(name, file) for name, file in list(ROWS.items())[:2]),
    Job(
        "`tune`, k = 17", Code(KARMED, "ka.tune(ka.Gaussian(17))"), "tune --problem 'Gaussian(17)'"
    ),
    Job(
        "`decide`",
        Code(KARMED + "experiment = ka.Experiment.open('e', '1000.db')", "experiment.decide()"),
        "experiment decide e --store 1000.db",
    ),
    *(history(name, f"{n}.db") for name, n in DECISIONS.items()),
]


def write_inputs(folder):
    for file, rows in zip(ROWS.values(), (10**3, 10**6, 10**7), strict=True):
        made(rows).write_csv(folder / file)
    made(10**6, 10**5).select("arm", "reward").write_csv(folder / "wide.csv")
    made(10**6).write_parquet(folder / "usual.parquet")
    made(10**6).write_ndjson(folder / "usual.jsonl")
    made(10**5).to_pandas().to_excel(folder / "usual.xlsx", index=False)
    for n in DECISIONS.values():
        options = {"default_reward": 0, "window": 3, "store": folder / f"{n}.db"}
        with ka.Experiment.create("e", 17, ka.EpsilonGreedy(), **options) as experiment:
            for _ in range(n // 1000):
                experiment.reward_many({d.id: 1 for d in experiment.decide_many(1000)[::20]})


def measure(job, options):
    """A row of the table."""

    def whole(code):
        return min(process("\n".join(code), **options) for _ in range(2))

    def later(code):
        timer = f"timeit.repeat({code.call!r}, 'gc.enable()', number=1, repeat=3, globals=vars())"
        program = f"{code.setup}\nimport gc, timeit\nprint(min({timer}[1:]))"
        return float(python("-c", program, **options)().stdout)

    first, _ = process("\n".join(job.ours), **options)
    call, (seconds, peak) = later(job.ours), whole(job.ours)
    cells = [job.name, job.against, duration(first), duration(call), duration(seconds), ""]
    cells.append(f"{peak:.0f}")
    if job.command:
        arguments = f"sys.argv[1:] = {shlex.split(job.command)}"
        seconds_typed, peak_typed = whole(Code(arguments, "import karmed.__main__"))
        cells[5:] = duration(seconds_typed), f"{max(peak, peak_typed):.0f}"
    if job.theirs:
        their_seconds, their_peak = whole(job.script or job.theirs)
        cells[3] += f", {ratio(call, later(job.theirs))}"
        cells[4] += f", {ratio(seconds, their_seconds)}"
        cells[5] += f", {ratio(seconds_typed, their_seconds)}" if job.command else ""
        cells[6] += f" / {their_peak:.0f}"
    return cells


def main():
    print("\n| Job | Against | First ever | A later call | A script | The command | Peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for n, job in enumerate(JOBS):
            paths = {"PYTHONPATH": str(Path(__file__).parent), "NUMBA_CACHE_DIR": f"{folder}/{n}"}
            cells = measure(job, {"cwd": folder, "env": os.environ | paths})
            print(f"| {' | '.join(cells)} |", flush=True)
