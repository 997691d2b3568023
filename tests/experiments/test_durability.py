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
import psutil
import pytest
import stores

import karmed as ka
from karmed.experiments.stores import schema
from karmed.experiments.stores.budget import WaitBudget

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
    assert len(run(lambda: queue.put(uniform.decide().id[:24]))) == 4


def test_threads_share_an_experiment(store):
    experiment = create(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: experiment.reward(experiment.decide().id, 1), range(100)))
    assert experiment.log().reward.tolist() == [1] * 100


def test_a_dropped_connection_is_replaced(server):
    experiment = create(store := server.new_database())
    decision = experiment.decide()
    stores.sql(store, f"SELECT pg_terminate_backend(pid, 5000) {stores.OTHER_SESSIONS}")
    assert [decision.id, experiment.decide().id] == experiment.log().id.tolist()


def test_sqlite_commits_are_synced(tmp_path):
    store = create(tmp_path / "e.db")._store
    assert store.pool.run(lambda x: x.query("PRAGMA synchronous"), WaitBudget(5)) == [(2,)]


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
    experiment = create(store, timeout=0.2)
    with stores.locked(store), pytest.raises(ka.StoreError, match="lock"):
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
    with create(store) as experiment:
        decision = experiment.decide()
    with monkeypatch.context() as patch:
        later = [*schema.MIGRATIONS, ["ALTER TABLE karmed_events ADD note TEXT"]]
        patch.setattr(schema, "MIGRATIONS", later)
        with ka.Experiment.open("e", store) as experiment:
            assert experiment.log().id.tolist() == [decision.id]
    with pytest.raises(ka.StoreError, match="upgrade karmed"):
        create(store)


def test_a_store_of_version_1_opens(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "e.db")) as connection:
        connection.executescript((Path(__file__).parent / "store-1.sql").read_text())
    experiment = ka.Experiment.open("e", path)
    assert (experiment.policy, experiment.counts) == (ka.UCB(1), {"a": 2, ("b", 1): 1, "c": 0})
    assert experiment.log().reward.tolist() == [1, 0.5, 0]


def test_a_store_of_version_1_with_the_state_of_the_old_auto_carries_on(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "e.db")) as connection:
        connection.executescript((Path(__file__).parent / "auto-store-1.sql").read_text())
    experiment, agent = ka.Experiment.open("e", path), ka.Agent(ka.Auto(), ["a", "b"])
    log = experiment.log()
    agent.update_many(log.arm, log.reward)
    assert (experiment.policy, experiment.counts) == (ka.Auto(), {"a": 7, "b": 6})
    assert experiment.values == agent.values == pytest.approx({"a": 0, "b": 5 / 6}, abs=0.01)
    experiment.reward(experiment.decide().id, 1)


def test_a_store_of_version_1_whose_snapshot_lost_rewards_comes_right(store, tmp_path):
    stores.load_version_1(store)
    before = stores.dump(store)
    assert '"value": [0.0, 0.0]' in before["karmed_experiments"][0][3]
    log = ka.Experiment.read("lost", store).log()
    assert ka.Experiment.backup(tmp_path / "backup.db", store) == ["empty", "lost"]
    assert stores.dump(store) == before  # Reading needs no migration.
    for place in (store, tmp_path / "backup.db"):
        experiment = ka.Experiment.open("lost", place)
        assert experiment.log().drop(columns="status")[:24].equals(log.drop(columns="status")[:24])
        assert experiment.values == pytest.approx(
            log.fillna(0).groupby("arm").reward.mean().to_dict()
        )
        assert log.reward.sum() == 12
        experiment.reward(log.id[0], 1)
        with pytest.raises(ka.ConflictingRewardError):
            experiment.reward(log.id[0], 0)
        assert ka.Experiment.open("empty", place).decide(among=["é"]).arm == "é"
    assert stores.sql(store, "SELECT version FROM karmed_schema") == [(2,)]


def test_a_worker_goes_on_when_a_backup_of_version_1_is_restored(server):
    stores.load_version_1(store := server.new_database())
    worker = ka.Experiment.open("lost", store)
    worker.decide_many(5)
    stores.sql(store, "DROP TABLE karmed_schema, karmed_experiments, karmed_events")
    stores.load_version_1(store)
    with pytest.raises(ka.StoreError):
        worker.decide()
    worker.decide()
    assert len(worker.log()) == sum(worker.counts.values()) == 26


def test_an_experiment_that_is_deleted_or_made_differently_stops_its_workers(store):
    worker = create(store)
    decision = worker.decide()
    stores.load(store, {"karmed_experiments": [], "karmed_events": []})
    other = ka.Experiment.create("other", ["x"], POLICY, default_reward=0, store=store)
    other.decide()
    for call in (worker.decide, lambda: worker.reward(decision.id, 1), lambda: worker.add_arm(9)):
        with pytest.raises(ka.StoreError, match="'e' has been deleted"):
            call()
    ka.Experiment.create("e", ["y"], POLICY, default_reward=0, store=store)
    with pytest.raises(ka.StoreError, match="another definition"):
        worker.decide()
    assert ka.Experiment.open("other", store).counts == {"x": 1}


@pytest.mark.parametrize("damage", ["'{}'", "'[1'", "''", "'null'", "replace(snapshot, '1', '7')"])
def test_a_damaged_snapshot_is_made_again_from_the_events(store, cli, damage):
    experiment = create(store)
    experiment.reward_many({decision.id: 1 for decision in experiment.decide_many(200)})
    experiment.set_policy(ka.EpsilonGreedy(0.2, step_size=0.1))
    stores.sql(store, f"UPDATE karmed_experiments SET snapshot = {damage}")
    fresh = ka.Experiment.open("e", store)
    assert (fresh.policy, fresh.values) == (experiment.policy, experiment.values)
    assert cli("experiment", "export", "e", "--store", store)[1].count("\n") == 201


def test_a_damaged_log_is_named_and_can_still_be_exported(store):
    (experiment := create(store)).decide_many(3)
    stores.sql(store, "UPDATE karmed_events SET arm = '77' WHERE seq = 2")
    with pytest.raises(ka.StoreError, match="damaged after event 1: unknown arm 77"):
        create(store)
    assert len(experiment.log()) == 3


def test_many_experiments_share_a_few_connections(store):
    def use(n):
        experiment = ka.Experiment.create(f"e{n}", 2, POLICY, default_reward=0, store=store)
        experiment.reward(experiment.decide().id, 1)
        return experiment

    with ThreadPoolExecutor(20) as threads:
        experiments = list(threads.map(use, range(120)))
    if stores.is_server(store):
        ((connections,),) = stores.sql(store, f"SELECT count(*) {stores.OTHER_SESSIONS}")
    else:
        connections = sum(file.path == store for file in psutil.Process().open_files())
    assert 0 < connections <= 8
    assert [sum(experiment.counts.values()) for experiment in experiments] == [1] * 120


def test_threads_that_queue_for_a_locked_store_each_time_out(store):
    experiment = create(store, timeout=0.5)
    with ThreadPoolExecutor(40) as threads, stores.locked(store):
        # If each waited its whole timeout in turn, the last would take 20 s.
        calls = [threads.submit(experiment.decide) for _ in range(40)]
        assert all(isinstance(call.exception(10), ka.StoreError) for call in calls[::-1])
    assert len(experiment.log()) == 0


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
        str(Path(__file__).parents[2] / "examples"),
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
