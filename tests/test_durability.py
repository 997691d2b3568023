"""Experiments under killed workers, a restarted server, forks and bad stores."""

import contextlib
import multiprocessing
import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import postgres
import pytest

import karmed as ka
from karmed.experiments import store as stores

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
FORK = multiprocessing.get_context("fork")
POLICY = ka.EpsilonGreedy(0.5, step_size=0.1)


def create(store, **options):
    return ka.Experiment.create(
        "e", 5, POLICY, default_reward=0, window=600, store=store, **options
    )


def work(experiment, receipts):
    """Decide and reward until killed. Note each call that returned."""
    with Path(receipts).open("ab", buffering=0) as file:
        for _ in range(100_000):
            try:
                for decision in experiment.decide_many(random.choice([1, 1, 5])):
                    file.write(f"{decision.id}\n".encode())
                experiment.reward(decision.id, reward := random.random())
                file.write(f"{decision.id} {reward!r}\n".encode())
            except ka.StoreError as error:
                file.write(f"! {error}\n".encode())
                time.sleep(0.05)


def test_killed_workers_lose_nothing(store, request, tmp_path):
    experiment, receipts = create(store), tmp_path / "receipts"
    experiment.reward(experiment.decide().id, 0)
    receipts.touch()

    def start():
        (worker := FORK.Process(target=work, args=(experiment, receipts), daemon=True)).start()
        return worker

    workers = [start() for _ in range(4)]
    try:
        for round in range(30):
            size, deadline = receipts.stat().st_size, time.monotonic() + 60
            while receipts.stat().st_size < size + 5000 and time.monotonic() < deadline:
                time.sleep(random.random() / 50)
            n = random.randrange(4)
            assert workers[n].is_alive()
            workers[n].kill()
            workers[n].join()
            workers[n] = start()
            if round == 15 and store.startswith("postgres"):
                request.getfixturevalue("server").control("restart")
    finally:
        for worker in workers:
            worker.kill()
            worker.join()

    log, lines = experiment.log().set_index("id"), receipts.read_text().splitlines()
    assert log.index.is_unique
    assert store.startswith("postgres") or not any(line.startswith("!") for line in lines)
    for id, *reward in (line.split() for line in lines if not line.startswith("!")):
        assert id in log.index
        assert not reward or log.reward[id] == float(reward[0])
    assert len(log) > 1000
    (agent := ka.Agent(POLICY, 5)).update_many(log.arm, log.reward.fillna(0))
    assert experiment.values == ka.Experiment.open("e", store).values == agent.values


def test_workers_that_start_together_and_fork_share_no_draws(store):
    queue, barrier = FORK.SimpleQueue(), FORK.Barrier(4)

    def starter():
        barrier.wait()
        queue.put(create(store).decide().id)

    def run(target):
        workers = [FORK.Process(target=target) for _ in range(4)]
        for action in ("start", "join"):
            for worker in workers:
                getattr(worker, action)()
        assert [worker.exitcode for worker in workers] == [0] * 4
        return {queue.get() for _ in workers}

    ka.Agent(POLICY, 1)  # Compile once, not in every child.
    assert run(starter) == set(create(store).log().id)
    uniform = ka.Experiment.create("u", 10, ka.Uniform(), default_reward=0, store=store)
    uniform.decide()
    assert len(run(lambda: queue.put(tuple(d.arm for d in uniform.decide_many(20))))) == 4


def test_threads_share_an_experiment(store):
    experiment = create(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: experiment.reward(experiment.decide().id, 1), range(100)))
    assert experiment.log().reward.tolist() == [1] * 100


def test_a_dropped_connection_is_replaced(server):
    one, other = create(store := server.new_database()), create(store)
    decision = one.decide()
    ((backend,),) = one._journal.store.query("SELECT pg_backend_pid()")
    other._journal.store.query("SELECT pg_terminate_backend(?, 5000)", backend)
    assert [decision.id, one.decide().id] == other.log().id.tolist()


def test_commits_are_synced(store):
    query = "SHOW synchronous_commit" if store.startswith("postgres") else "PRAGMA synchronous"
    with create(store) as experiment:
        assert experiment._journal.store.query(query)[0][0] in ("on", 2)


def test_a_full_disk(tmp_path):
    experiment, queue = create(path := tmp_path / "e.db"), FORK.SimpleQueue()
    experiment.decide()

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        made = 1
        try:
            for _ in range(1000):
                made += len(experiment.decide_many(100))
        except ka.StoreError as error:
            queue.put((made, sum(experiment.counts.values()), str(error)))

    (child := FORK.Process(target=fill)).start()
    child.join()
    made, counted, message = queue.get()
    assert "full" in message
    assert made == counted == len(create(path).log())


def test_a_locked_store(store):
    experiment, holder = create(store, timeout=0.2), create(store)
    with holder._journal.writing(), pytest.raises(ka.StoreError, match="lock"):
        experiment.decide()
    experiment.decide()
    assert len(experiment.log()) == 1


@pytest.mark.parametrize(
    ("content", "message"), [("table", "another program's"), ("text", "not a database")]
)
def test_a_foreign_file_is_left_alone(tmp_path, content, message):
    path = tmp_path / "theirs.db"
    if content == "table":
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE users (name)")
    else:
        path.write_text("name,age\n" * 100)
    before = path.read_bytes()
    with pytest.raises(ka.StoreError, match=message):
        create(path)
    with pytest.raises(ka.StoreError, match="no store"):
        ka.Experiment.open("e", tmp_path / "typo.db")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_schemas_migrate_forward_and_a_newer_one_is_refused(store, monkeypatch):
    decision = create(store).decide()
    with monkeypatch.context() as patch:
        patch.setattr(
            stores, "MIGRATIONS", [*stores.MIGRATIONS, ["ALTER TABLE karmed_events ADD note TEXT"]]
        )
        assert ka.Experiment.open("e", store).log().id.tolist() == [decision.id]
    with pytest.raises(ka.StoreError, match="upgrade karmed"):
        create(store)


def test_a_store_of_version_1_opens(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "e.db")) as connection:
        connection.executescript((Path(__file__).parent / "store-1.sql").read_text())
    experiment = ka.Experiment.open("e", path)
    assert (experiment.policy, experiment.counts) == (ka.UCB(1), {"a": 2, ("b", 1): 1, "c": 0})
    assert experiment.log().reward.tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://karmed:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?user=karmed&password=hunter2",
        "postgresql://karmed:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://karmed:hunter2%zz@127.0.0.1:{port}/postgres",
        "mysql://karmed:hunter2@127.0.0.1:{port}/postgres",
    ],
)
def test_a_password_is_never_printed(cli, server, url):
    status, out, err = cli("experiment", "list", "--store", url.format(port=server.port))
    assert (status, err.count("\n")) == (2, 1)
    assert "hunter2" not in out + err


def test_the_example_with_several_workers(tmp_path):
    port, store = postgres.free_port(), tmp_path / "e.db"
    ka.Experiment.create("warm", 2, ka.Auto(), default_reward=0, store=store).decide()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "headlines:app",
        "--workers",
        "3",
        "--port",
        str(port),
    ]
    command += [
        "--app-dir",
        str(Path(__file__).parent.parent / "examples"),
        "--log-level",
        "warning",
    ]
    command += ["--timeout-worker-healthcheck", "60"]

    def get(path):
        return (
            httpx.get(f"http://127.0.0.1:{port}{path}", timeout=60, trust_env=False)
            .raise_for_status()
            .text
        )

    def visit(n):
        link = re.search('href="(.*)"', get("/"))[1]
        for _ in range(2 * (n % 4 == 0)):  # A double click.
            get(link)

    with subprocess.Popen(command, env={**os.environ, "KARMED_STORE": str(store)}) as application:
        try:
            for _ in range(600):
                with contextlib.suppress(httpx.TransportError):
                    get("/story")
                    break
                time.sleep(0.1)
            with ThreadPoolExecutor(6) as pool:
                list(pool.map(visit, range(60)))
        finally:
            application.terminate()
    log = ka.Experiment.open("headline", store).log()
    assert (len(log), log.reward.sum()) == (60, 15)
