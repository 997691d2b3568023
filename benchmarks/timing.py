"""Times karmed beside an alternative, and prints a row of the table."""

import subprocess
import sys
import time

REPORT = """import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
"""


def fastest(*jobs, repeats=3):
    """Each job's best time in seconds. The jobs take turns, after one turn to warm up."""
    best = [float("inf")] * len(jobs)
    for turn in range(repeats + 1):
        for n, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            if turn:
                best[n] = min(best[n], time.perf_counter() - start)
    return best


def python(*arguments, **options):
    """A job that runs a new Python process."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, **options)


def process(code, **options):
    """The seconds and the peak megabytes of a new process that runs some code."""
    start = time.perf_counter()
    status = python("-c", REPORT + code, **options)().stderr.decode()
    return time.perf_counter() - start, int(status.split("VmHWM:")[-1].split()[0]) / 1024


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def heading(title):
    print(f"\n| {title} | karmed | Against | Its time | Ratio |\n|---|--:|---|--:|--:|")


def compare(case, ours, against, theirs, units=1, their_units=None, repeats=3):
    """Print the time of each job for one unit of its work, and how many times faster karmed is."""
    mine, other = fastest(ours, theirs, repeats=repeats)
    row(case, mine / units, against, other / (their_units or units))


def ratio(mine, other):
    return f"{other / mine:,.0f}×" if other > 20 * mine else f"{other / mine:.2f}×"


def row(case, mine, against, other):
    cells = case, duration(mine), against, duration(other), ratio(mine, other)
    print(f"| {' | '.join(cells)} |", flush=True)
