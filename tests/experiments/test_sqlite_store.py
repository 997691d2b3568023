"""What happens to the files of a SQLite store while a worker has them open."""

import multiprocessing
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stores

import karmed as ka
from karmed.experiments import summarising
from karmed.experiments.stores import sqlite

POLICY = ka.EpsilonGreedy(0.5)
COUNT = """import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
print(*connection.execute("SELECT count(*) FROM karmed_events").fetchone(), end=" ")
print(*connection.execute("PRAGMA integrity_check").fetchone())
connection.close()"""


def create(path, name="e"):
    return ka.Experiment.create(name, 3, POLICY, default_reward=0, store=path)


def remove(path, *suffixes):
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink()


@pytest.fixture
def live(tmp_path):
    return tmp_path / "live.db"


@pytest.fixture
def backed_up(live, tmp_path):
    """A worker, a backup with 10 of its decisions, and a decision made since."""
    (worker := create(live)).decide_many(10)
    ka.Experiment.backup(backup := tmp_path / "backup.db", live)
    return worker, backup, worker.decide_many(50)[0]


@pytest.mark.parametrize("removed", [("", "-wal", "-shm"), ("-wal", "-shm")])
def test_a_backup_put_in_place_is_taken_up(live, backed_up, python, removed):
    worker, backup, lost = backed_up
    remove(live, *removed)
    python("-c", "import shutil, sys; shutil.copyfile(*sys.argv[1:])", backup, live)
    with pytest.raises(ka.UnknownDecisionError):
        worker.reward(lost.id, 1)
    worker.decide()
    assert sum(worker.counts.values()) == 11
    assert python("-c", COUNT, live).stdout == "11 ok\n"


def test_a_backup_beside_the_old_wal_is_refused_until_that_is_gone(live, backed_up, python):
    worker, backup, _ = backed_up
    backup.replace(live)
    for _ in range(2):
        with pytest.raises(ka.StoreError, match="-wal and -shm files beside it are the old"):
            worker.decide()
    remove(live, "-wal", "-shm")
    worker.decide()
    assert python("-c", COUNT, live).stdout == "11 ok\n"


@pytest.mark.parametrize("in_the_wal", [1, 500])
def test_a_backup_copied_over_a_longer_file(live, backed_up, python, monkeypatch, in_the_wal):
    """The old WAL now lies over the backup, which is harmless only if they share no pages."""
    monkeypatch.setattr(summarising, "EVERY", 10**9)  # A summary would put more pages in the WAL.
    worker, backup, _ = backed_up
    for n in (40_000, 1, in_the_wal):  # The second brings a checkpoint.
        worker.decide_many(n)
    python("-c", "import shutil, sys; shutil.copyfile(*sys.argv[1:])", backup, live)
    if in_the_wal == 1:
        worker.decide()
        assert python("-c", COUNT, live).stdout == "11 ok\n"
        return
    for _ in range(2):
        with pytest.raises(ka.StoreError):
            worker.decide()


def test_a_store_that_is_vacuumed_goes_on(live, python):
    worker = create(live)
    create(live, "other").decide_many(20_000)
    tidy = "DELETE FROM karmed_events; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
    for script in ("PRAGMA wal_checkpoint", tidy):
        python("-c", f"import sqlite3; sqlite3.connect({str(live)!r}).executescript({script!r})")
        assert sum(worker.counts.values()) == 0
    worker.decide()
    assert python("-c", COUNT, live).stdout == "1 ok\n"


@pytest.mark.parametrize("removed", [("", "-wal", "-shm"), ("",)])
def test_a_store_that_is_deleted_and_made_again(live, python, removed):
    (worker := create(live)).decide_many(10)
    remove(live, *removed)
    again = f"""import karmed as ka
for name in ("other", "e"):
    ka.Experiment.create(name, 3, ka.{POLICY}, default_reward=0, store="live.db").decide_many(2)"""
    python("-c", again)
    worker.decide()
    assert [len(ka.Experiment.read(name, live).log()) for name in ("other", "e")] == [2, 3]
    remove(live, *removed)
    with pytest.raises(ka.StoreError, match="no store"):
        worker.decide()
    assert not live.exists()


def test_nothing_opens_a_live_stores_files(live, python, tmp_path):
    worker, agent = create(live), ka.Agent(POLICY, 2)
    worker.decide()
    (tmp_path / "symbolic.csv").symlink_to(live)
    os.link(live, tmp_path / "hard.csv")

    def resume(path):
        ka.simulate(POLICY, ka.Gaussian(k=2), steps=1, runs=1, checkpoint=path)

    for name in ("live.db", "live.db-wal", "live.db-shm", "symbolic.csv", "hard.csv"):
        for call in (ka.estimate, ka.read_log, ka.Agent.load, agent.save, resume):
            with pytest.raises(ka.InputError, match="a database that is in use"):
                call(tmp_path / name)
    # Had our locks been dropped, this would take itself for the last user, and delete the WAL.
    assert python("-c", COUNT, live).stdout == "1 ok\n"
    assert Path(f"{live}-wal").exists()
    worker.decide_many(100)
    assert python("-c", COUNT, live).stdout == "101 ok\n"


def test_checkpoints_shut_writers_out_and_keep_the_wal_small(live, monkeypatch):
    """SQLite's WAL-reset bug needs a writer at work while a checkpoint starts."""
    query, outcomes = sqlite.SQLiteConnection.query, []

    def watched(connection, statement, *arguments, **options):
        if "wal_checkpoint" in statement:
            with stores.connected(live) as writer:
                writer.execute("PRAGMA busy_timeout = 0")
                with pytest.raises(sqlite3.OperationalError, match="locked"):
                    writer.execute("BEGIN IMMEDIATE")
            outcomes.append(query(connection, "PRAGMA wal_autocheckpoint"))
        return query(connection, statement, *arguments, **options)

    monkeypatch.setattr(sqlite.SQLiteConnection, "query", watched)
    monkeypatch.setattr(sqlite, "CHECKPOINT_PAGES", 30)
    worker = create(live)
    for _ in range(300):
        worker.reward(worker.decide().id, 1)
    assert outcomes == [[(0,)]] * len(outcomes) != []
    assert Path(f"{live}-wal").stat().st_size < 100 * 4096


def test_a_closed_store_is_one_whole_file(live, tmp_path):
    with create(live) as worker:
        worker.decide_many(5)
    assert list(tmp_path.iterdir()) == [live]
    assert len(ka.Experiment.read("e", shutil.copy(live, tmp_path / "copy.db")).log()) == 5
    assert list(tmp_path.glob("copy.db?*")) == []


def test_a_store_that_was_killed_while_being_made_can_be_made_again(live, python):
    killed = """import os, sqlite3
connection = sqlite3.connect("live.db", isolation_level=None)
connection.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE t AS SELECT zeroblob(999999)")
os._exit(0)"""
    python("-c", killed)
    assert Path(f"{live}-journal").exists()
    assert len(create(live).decide_many(2)) == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_and_threads_that_keep_closing_the_store_lose_nothing(live, python):
    def visit(worker):
        worker.reward(worker.decide().id, 1)
        worker.close()

    def work():
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(visit, [create(live), create(live)] * 25))

    create(live.with_name("warm.db"))
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    for action in ("start", "join"):
        for worker in workers:
            getattr(worker, action)()
    assert [worker.exitcode for worker in workers] == [0] * 3
    assert python("-c", COUNT, live).stdout == "300 ok\n"
