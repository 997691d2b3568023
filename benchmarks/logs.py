"""Logs, against pandas and river."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from river import bandit
from timing import compare, duration, heading, process

import karmed as ka


def made(rows, k=20):
    rng = np.random.default_rng(0)
    arms = rng.integers(k, size=rows)
    columns = {
        "time": np.datetime64("2027-01-01", "ms") + np.arange(rows) * 100,
        "arm": pl.Series([f"arm {n}" for n in range(k)]).gather(arms),
        "reward": (arms / k + rng.normal(size=rows)).round(4),
        "propensity": np.full(rows, 1 / k),
    }
    return pl.DataFrame(columns)


def against_pandas(name, path):
    def mean():
        return pd.read_csv(path).groupby("arm").reward.agg(["count", "mean", "sem"])

    def ewm():
        frame = pd.read_csv(path)
        if "time" in frame:  # Only forgetting needs the rows in order.
            frame = frame.assign(time=pd.to_datetime(frame.time)).sort_values("time", kind="stable")
        averages = frame.groupby("arm").reward.ewm(alpha=0.01, adjust=False).mean()
        return averages.groupby("arm").last()

    average, constant = lambda: ka.estimate(path), lambda: ka.estimate(path, 0.01)
    compare(f"{name}, sample average", average, "`read_csv`, `groupby`", mean, repeats=2)
    compare(f"{name}, α = 0.01", constant, "`groupby().ewm()`", ewm, repeats=2)


def main():
    heading("`estimate` on a CSV file")
    with tempfile.TemporaryDirectory() as folder:
        path, frame = Path(folder, "log.csv"), made(10**7)
        frame.write_csv(path)
        against_pandas("10⁷ rows, four columns", path)
        verdict, estimates = lambda: repr(ka.compare(path)), lambda: ka.estimate(path)
        compare("The same, `compare`", verdict, "`estimate`", estimates, repeats=2)
        frame.select("arm", "reward").write_csv(path)
        against_pandas("10⁷ rows, two columns", path)
        with path.open("rb") as source, (long := Path(folder, "long.csv")).open("wb") as target:
            for n in range(10):
                source.seek(len("arm,reward\n") * bool(n))
                shutil.copyfileobj(source, target)
        seconds, peak = process(f"import karmed; karmed.estimate({str(long)!r}, 0.01)")
        print(f"| 10⁸ rows: {peak:.0f} MB at peak | {duration(seconds)} | | | |")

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
