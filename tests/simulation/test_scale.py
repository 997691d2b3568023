"""Executors and checkpoints give the numbers that threads give."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import karmed as ka
from karmed.simulation import dispatch
from karmed.simulation.checkpoint import Checkpoint
from karmed.simulation.identity import identity
from karmed.simulation.study import Study

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
STUDY = {"policies": [ka.Greedy(), ka.EpsilonGreedy(0.1)], "runs": 3000, "seed": 0}


def assert_same(a, b):
    assert a.summary.equals(b.summary)
    assert a.curves.equals(b.curves)


def test_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(ka.simulate(**STUDY, executor=pool), ka.simulate(**STUDY))


def test_a_dask_cluster(tmp_path, cli):
    cache, long = tmp_path / "cache", {**STUDY, "runs": 150_000}
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "env": {"NUMBA_CACHE_DIR": str(cache)},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        # Both workers compile at once, into one empty cache.
        assert_same(ka.simulate(**STUDY, executor=client), ka.simulate(**STUDY))
        assert list(cache.rglob("kernel_*"))

        victim, killed = min(client.run(os.getpid).values()), threading.Event()

        def kill():
            while not any(client.processing().values()):
                time.sleep(0.01)
            time.sleep(0.2)
            os.kill(victim, signal.SIGKILL)
            killed.set()

        threading.Thread(target=kill, daemon=True).start()
        result = ka.simulate(**long, executor=client)
        assert killed.is_set()
        assert_same(result, ka.simulate(**long))

        client.wait_for_workers(2)  # The replacement reads the cache.
        remote = cli("simulate", "--json", "--scheduler", cluster.scheduler_address)[1]
        assert json.loads(remote) == json.loads(cli("simulate", "--json")[1])

        rewards = np.random.default_rng(0).normal(size=20_000)
        problem = ka.Empirical(ka.read_log(pd.DataFrame({"arm": rewards > 1, "reward": rewards})))
        own = {
            "policies": ka.IndexPolicy(lambda q, n, t: q + 1 / n),
            "problem": problem,
            "runs": 64,
            "seed": 0,
        }
        assert_same(ka.simulate(**own, executor=client), ka.simulate(**own))

        client.run(
            lambda: setattr(
                sys.modules.get("karmed") or __import__("karmed"), "__version__", "0.0.1"
            )
        )
        with pytest.raises(ka.InputError, match=r"a worker has karmed 0\.0\.1"):
            ka.simulate(**STUDY, executor=client)


def test_a_killed_study_resumes_to_the_same_numbers(cli, tmp_path):
    arguments = ["simulate", "--runs", "200000", "--threads", "1", "--json"]
    path = tmp_path / "study.npz"
    with subprocess.Popen(
        [sys.executable, "-m", "karmed", *arguments, "--checkpoint", path]
    ) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < sum(sums.runs for sums in Checkpoint(path).sums.values()) < 600_000
    assert (
        cli(*arguments, "--checkpoint", path)[1] == cli("simulate", "--runs", "200000", "--json")[1]
    )


def test_a_checkpoint_belongs_to_one_study(tmp_path):
    path = tmp_path / "study"
    first = ka.simulate(ka.Greedy(), runs=100, checkpoint=path)
    assert_same(ka.simulate(ka.Greedy(), runs=100, checkpoint=path), first)  # Its seed is kept.
    before = path.read_bytes()
    with pytest.raises(ka.InputError, match="different study, with other policies and runs"):
        ka.simulate(ka.UCB(), runs=200, checkpoint=path)
    assert path.read_bytes() == before
    path.write_bytes(before[:100])
    with pytest.raises(ka.InputError, match="damaged"):
        ka.simulate(ka.Greedy(), runs=100, checkpoint=path)


def test_a_checkpoint_of_version_1_opens(tmp_path):
    study = {
        "policies": ["Greedy()"],
        "problem": "99f7a5570ec996ff32fb371a",
        "steps": 1,
        "runs": 2,
        "seed": 0,
        "delay": 0,
        "device": "cpu",
    }
    header = {"format": "karmed.checkpoint", "version": 1, "study": study, "runs": [2]}
    arrays = {
        "means_0": np.full((2, 3), 7.0),
        "deviations_0": np.full((2, 3), 2.0),
        "regrets_0": [6.0, 8.0],
    }
    np.savez(path := tmp_path / "study.npz", header=json.dumps(header), **arrays)
    row = ka.simulate(ka.Greedy(), steps=1, runs=2, checkpoint=path).summary.iloc[0]
    assert (row.regret, row.regret_se) == (7, 1)


def test_a_checkpoint_never_mixes_runs_of_the_old_auto_with_the_new(tmp_path):
    shutil.copy(Path(__file__).parent / "auto-1.npz", path := tmp_path / "study.npz")
    with np.load(path) as file:
        stored = dict(file)
    stored["means_1"][-1] = 7.0  # This shows whether Greedy's runs are kept.
    np.savez(path, **stored)
    study = {"policies": [ka.Auto(), ka.Greedy()], "steps": 20, "runs": 4, "seed": 0}
    fresh = ka.simulate(**study).summary.regret[0]
    assert fresh != stored["means_0"][-1, -1]
    for _ in range(2):
        assert ka.simulate(**study, checkpoint=path).summary.regret.tolist() == [fresh, 7]
        assert Checkpoint(path).revisions == [2, 1]


def test_a_long_study_of_version_1_keeps_its_even_bins(tmp_path):
    shutil.copy(Path(__file__).parent / "long-1.npz", path := tmp_path / "study.npz")
    study = {"policies": [ka.Greedy(), ka.UCB()], "steps": 10_001, "runs": 64, "seed": 0}
    fresh = ka.simulate(**study)
    for _ in range(2):
        resumed = ka.simulate(**study, checkpoint=path)
        assert resumed.curves.step[:3].tolist() == [2, 4, 6]
        pd.testing.assert_frame_equal(resumed.summary, fresh.summary)
        pd.testing.assert_frame_equal(resumed.runs, fresh.runs)


class Bonus(ka.Policy):
    size: float = 1.0

    def priority(self, arm, now, draw):
        return arm.value + self.size * WEIGHTS[0] / (1 + arm.count)


WEIGHTS = np.ones(1)


def test_own_code_is_identified_by_its_content_and_not_by_karmeds(monkeypatch):
    def of(policy):
        return identity(Study({"own": policy}, ka.Gaussian(), 1, 1, 0))["policies"][0]

    policies = [
        Bonus(),
        Bonus(2.0),
        *(ka.IndexPolicy(f) for f in (lambda q, n, t: q, lambda q, n, t: n)),
    ]
    policies += [ka.Greedy(step_size=lambda n, a=a: a) for a in (0.1, 0.2)]
    before = list(map(of, policies))
    assert len(set(before)) == len(policies)
    monkeypatch.setattr(ka.Policy, "exploration", lambda self, now: 0.5)
    monkeypatch.setattr(ka.Policy, "new_in_a_later_release", 1.0, raising=False)
    monkeypatch.setattr("karmed.compiler.fingerprints.digest", None)
    assert list(map(of, policies)) == before
    monkeypatch.setitem(globals(), "WEIGHTS", np.zeros(1))
    assert of(Bonus()) != before[0]


def test_a_log_is_identified_as_in_version_1():
    log = ka.read_log(pd.DataFrame({"arm": [0, 1, 1], "reward": [0.5, 0.25, 2.0]}))
    assert identity(Study({}, ka.Empirical(log), 1, 1, 0))["problem"] == "d67f5285dbd1836d65077af2"


def test_the_window_of_tasks_grows_as_workers_join(monkeypatch):
    monkeypatch.setattr(dispatch, "RECOUNT", 0)
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    options["protocol"] = "tcp://"
    with (
        LocalCluster(n_workers=1, threads_per_worker=5, **options) as cluster,
        Client(cluster) as client,
    ):
        workers = dispatch.Workers(Study({}, ka.Gaussian(), 1, 1, 0), client)
        assert workers.window == 20
        cluster.scale(2)
        client.wait_for_workers(2)
        assert workers.window == 40
