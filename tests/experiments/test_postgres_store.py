"""PostgreSQL as people run it: behind a pooler, with other settings, and stopping half-way."""

import contextlib
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import stores

import karmed as ka
from karmed.experiments.stores.postgres_session import Session

POLICY = ka.EpsilonGreedy(0.5)


def create(store, name="e", **options):
    return ka.Experiment.create(name, 3, POLICY, default_reward=0, store=store, **options)


def busy(store, calls=200):
    """Four workers decide and reward at once. Return the log."""
    workers = [create(store) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        jobs = (workers[n % 4] for n in range(calls))
        list(threads.map(lambda worker: worker.reward(worker.decide().id, 1), jobs))
    return workers[0].log()


def test_behind_pgbouncer_nothing_fails_or_leaks(pooler):
    store = pooler.new_database(synchronous_commit="off")
    settings = "SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql%%'"
    before = stores.sql(store, settings)
    assert busy(store).reward.tolist() == [1] * 200
    for _ in range(4):  # The pooler takes its sessions in turn.
        assert stores.sql(store, settings) == before
        assert stores.sql(store, "SELECT name FROM pg_prepared_statements") == []
    assert stores.sql(store, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.mark.parametrize("provider", ["server", "pooler"])
def test_commits_are_synced_and_sound_whatever_the_defaults(request, provider):
    defaults = {"synchronous_commit": "off", "default_transaction_isolation": "serializable"}
    store = request.getfixturevalue(provider).new_database(**defaults)
    experiment = create(store)
    stores.sql(
        store,
        """CREATE FUNCTION synced() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON karmed_events
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION synced()""",
    )
    for n in (1, 1, 1, 5):
        experiment.decide_many(n)
    assert busy(store, 100).reward.sum() == 100


def test_floats_come_back_whole(server):
    experiment = create(store := server.new_database(extra_float_digits=0))
    decisions = experiment.decide_many(200)
    rewards = {decision.id: 0.1 + 0.2 + n / 7 for n, decision in enumerate(decisions)}
    for worker in (experiment, experiment, create(store)):
        worker.reward_many(rewards)
    assert experiment.log().reward.tolist() == list(rewards.values())
    assert experiment.log().probability.tolist() == [x.probability for x in decisions]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_other_encodings(server, encoding):
    store = server.new_database(f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    experiment = ka.Experiment.create("é", ["日本", "%s\\'"], POLICY, default_reward=0, store=store)
    experiment.add_arm("ü")
    shown = [experiment.decide(among=[arm]).arm for arm in experiment.arms]
    assert ka.Experiment.names(store) == ["é"]
    assert ka.Experiment.open("é", store).log().arm.tolist() == shown == ["日本", "%s\\'", "ü"]


def test_a_schema_named_after_the_user_hides_nothing(server):
    stores.load_version_1(store := server.new_database())
    stores.sql(store, "CREATE SCHEMA karmed")
    create(store).decide()
    assert ka.Experiment.names(store) == ["e", "empty", "lost"]
    stores.sql(store, "DROP SCHEMA karmed")  # This would fail if anything had been put there.


def test_a_store_in_another_users_schema_gets_no_twin_unless_asked(server):
    stores.sql(store := server.new_database(), "CREATE SCHEMA alice")
    create(store + "?options=-csearch_path%3Dalice")
    with pytest.raises(ka.StoreError, match="in the schema alice"):
        create(store)
    assert len(create(store + "?options=-csearch_path%3Dpublic").log()) == 0


def test_a_stopped_backend_times_out_and_stores_nothing_later(server):
    experiment = create(store := server.new_database(), timeout=0.3)
    for call in (experiment.decide, lambda: experiment.decide_many(3), experiment.log):
        experiment.decide()
        ((backend,),) = stores.sql(store, f"SELECT pid {stores.OTHER_SESSIONS}")
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(ka.StoreError, match=r"not answered for 0\.3 s"):
                call()
        finally:
            os.kill(backend, signal.SIGCONT)
        while stores.sql(store, "SELECT 1 FROM pg_stat_activity WHERE pid = ?", backend):
            time.sleep(0.01)
    assert len(experiment.log()) == 3


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        store = f"postgresql://127.0.0.1:{mute.getsockname()[1]}/x?connect_timeout=0"
        with pytest.raises(ka.StoreError, match="not answered"):
            create(store, timeout=0.1)


@contextlib.contextmanager
def proxy(server, passes):
    """A port that forwards to the server those chunks for which `passes(chunk, is_request)`."""
    sockets = [listener := socket.create_server(("127.0.0.1", 0))]

    def forward(source, target, is_request):
        with contextlib.suppress(OSError):
            while (chunk := source.recv(4096)) and passes(chunk, is_request):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                sockets.extend(
                    [client, back := socket.create_connection(("127.0.0.1", server.port))]
                )
                for ends in ((client, back, True), (back, client, False)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield listener.getsockname()[1]
    finally:
        for one in sockets:
            one.close()


def test_a_worker_that_stops_while_sending_a_batch_holds_nobody_up(server):
    store, stalled, resume = server.new_database(), threading.Event(), threading.Event()
    other, chunks = create(store, timeout=1), []

    def passes(chunk, is_request):
        chunks.extend([chunk] * (b'"token"' in chunk))
        if len(chunks) == 5:
            stalled.set()
            resume.wait(30)
        return True

    with proxy(server, passes) as port, ThreadPoolExecutor(1) as thread:
        slow = create(store.replace(f":{server.port}/", f":{port}/"))
        batch = thread.submit(slow.decide_many, 2000)
        try:
            assert stalled.wait(30)
            first = other.decide()
        finally:
            resume.set()
        assert [first.id] + [x.id for x in batch.result()] == other.log().id.tolist()


@pytest.mark.parametrize("n", [1, 3])
def test_a_commit_whose_answer_is_lost_is_stored_once(server, monkeypatch, n):
    store, cuts, query = server.new_database(), [], Session.query

    def cut_after_writing(session, statement, *arguments):
        if "INSERT" in statement or "karmed_append" in statement:
            monkeypatch.setattr(Session, "query", query)
            cuts.append(True)
        return query(session, statement, *arguments)

    def passes(chunk, is_request):
        return is_request or not (cuts and cuts.pop())

    with proxy(server, passes) as port:
        experiment = create(store.replace(f":{server.port}/", f":{port}/"))
        ids = [x.id for _ in range(3) for x in experiment.decide_many(n)]
        monkeypatch.setattr(Session, "query", cut_after_writing)
        ids += [x.id for x in experiment.decide_many(n)]
        assert Session.query is query
        assert experiment.log().id.tolist() == ids
