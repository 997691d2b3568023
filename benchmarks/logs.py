"""Logs, against pandas and river."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from river import bandit
from timing import compare, heading, python

import karmed as ka

PEAK = """import sys, karmed
karmed.estimate(sys.argv[1], 0.01)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def made(rows, k=20, start=0):
    rng = np.random.default_rng(0)
    arms = rng.integers(k, size=rows)
    columns = {
        "time": np.datetime64("2027-01-01", "ms") + np.arange(start, start + rows) * 100,
        "arm": pl.Series([f"arm {n}" for n in range(k)]).gather(arms),
        "reward": (arms / k + rng.normal(size=rows)).round(4),
        "propensity": np.full(rows, 1 / k),
    }
    return pl.DataFrame(columns)


def against_pandas(name, path, repeats=2):
    def read():
        frame = pd.read_csv(path)
        if "time" in frame:  # karmed orders the rows by time, which only forgetting needs.
            return frame, lambda: frame.assign(time=pd.to_datetime(frame.time)).sort_values(
                "time", kind="stable"
            )
        return frame, lambda: frame

    def mean():
        return read()[0].groupby("arm").reward.agg(["count", "mean", "sem"])

    def ewm():
        return (
            read()[1]()
            .groupby("arm")
            .reward.ewm(alpha=0.01, adjust=False)
            .mean()
            .groupby("arm")
            .last()
        )

    compare(
        f"{name}, sample average",
        lambda: ka.estimate(path),
        "`read_csv`, `groupby`",
        mean,
        repeats=repeats,
    )
    compare(
        f"{name}, α = 0.01",
        lambda: ka.estimate(path, 0.01),
        "`groupby().ewm()`",
        ewm,
        repeats=repeats,
    )


def main():
    heading("`estimate` on a CSV file")
    with tempfile.TemporaryDirectory() as folder:
        path, frame = Path(folder, "log.csv"), made(10**7)
        frame.write_csv(path)
        against_pandas("10⁷ rows, four columns", path, 1)
        frame.select("arm", "reward").write_csv(path)
        against_pandas("10⁷ rows, two columns", path, 1)
        with path.open("rb") as source, (long := Path(folder, "long.csv")).open("wb") as target:
            for n in range(10):
                source.seek(len("arm,reward\n") * bool(n))
                shutil.copyfileobj(source, target)
        made(10**6, 10**5).select("arm", "reward").write_csv(path)
        against_pandas("10⁶ rows, 10⁵ arms", path)
        made(1000).write_csv(path)
        against_pandas("1,000 rows", path, 10)
        script = (
            f"import pandas as pd; print(pd.read_csv({str(path)!r}).groupby('arm').reward.mean())"
        )
        compare(
            "1,000 rows, `karmed estimate`",
            python("-m", "karmed", "estimate", path),
            "a pandas script",
            python("-c", script),
        )
        start = time.perf_counter()
        peak = int(python("-c", PEAK, long)().stdout) / 1024
        print(f"| 10⁸ rows: {peak:.0f} MB at peak | {time.perf_counter() - start:.3g} s | | | |")

    heading("Replay, a row")
    frame, arms = made(10**6, 10), [f"arm {n}" for n in range(10)]
    history = [
        (arms, None, arm, reward) for arm, reward in frame[:50_000].select("arm", "reward").rows()
    ]
    log = ka.read_log(frame)
    for policy, other in [(ka.EpsilonGreedy(0.1), bandit.EpsilonGreedy), (ka.UCB(0.1), bandit.UCB)]:
        compare(
            f"`{policy}`",
            lambda: ka.evaluate(policy, log),  # noqa: B023
            "river's `evaluate_offline`",
            lambda: bandit.evaluate_offline(other(0.1, seed=0), history),  # noqa: B023
            len(log),
            len(history),
        )
