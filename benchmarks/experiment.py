"""`Experiment`, against one bare synced INSERT on the same store."""

import functools
import itertools
import multiprocessing
import random
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psycopg
from timing import compare, heading, python, row

import karmed as ka

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
import postgres

CALLS = 500


def create(name, store, policy, window=600):
    return ka.Experiment.create(name, 4, policy, default_reward=0, window=window, store=store)


def repeated(call, times=CALLS):
    return lambda: [call() for _ in range(times)]


def shared_among(n, experiment, calls=4000):
    """The time of a decision, from when n workers have all connected until the last is done."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(n + 1, timeout=120)

    def work():
        experiment.decide()
        barrier.wait()
        repeated(experiment.decide, calls // n)()
        barrier.wait()

    workers = [context.Process(target=work) for _ in range(n)]
    for worker in workers:
        worker.start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - start
    for worker in workers:
        worker.join()
    return seconds / calls


def on_store(kind, store, bare):
    heading(f"{kind}, a call")
    bare.execute("CREATE TABLE bare (id INTEGER, arm TEXT, probability FLOAT)")
    insert = repeated(lambda: bare.execute("INSERT INTO bare VALUES (1, 'a', 0.5)"))
    for policy in (ka.EpsilonGreedy(0.1), ka.BetaThompson(), ka.Auto()):
        name = type(policy).__name__
        experiment = create(name, store, policy)
        experiment.reward_many(
            {d.id: 1 for d in experiment.decide_many(1000) if random.random() < 0.1}
        )
        compare(f"`decide`, `{name}`", repeated(experiment.decide), "a bare INSERT", insert, CALLS)
    names = map("user-{}".format, itertools.count())
    first = repeated(lambda: experiment.decide(unit=next(names)))
    compare("`decide` for a new unit", first, "a bare INSERT", insert, CALLS)
    again = repeated(lambda: experiment.decide(unit=f"user-{random.randrange(CALLS)}"))
    compare("`decide` for a known unit", again, "a new one", first, CALLS)
    pays = repeated(
        lambda: experiment.add_reward(1, unit=f"user-{random.randrange(CALLS)}", event=next(names))
    )
    compare("`add_reward`, by unit and event", pays, "a bare INSERT", insert, CALLS)
    ids = iter([decision.id for decision in experiment.decide_many(4 * CALLS)])
    compare(
        "`reward`",
        repeated(lambda: experiment.reward(next(ids), 0)),
        "a bare INSERT",
        insert,
        CALLS,
    )
    many, single = repeated(lambda: experiment.decide_many(1000), 3), repeated(experiment.decide)
    compare("`decide_many(1000)`, `Auto`, a decision", many, "`decide`", single, 3000, CALLS)
    shared = create("shared", store, ka.Auto())
    shared.decide_many(2)
    four, one = np.min([[shared_among(n, shared) for n in (4, 1)] for _ in range(3)], axis=0)
    row("Four processes, `Auto`", four, "one process", one)


def history(kind, stores, decisions=10**7):
    """Every decision is for a unit of its own."""
    heading(f"{kind}, after 10⁷ decisions")
    long, short = (create("e", store, ka.Auto(), window=5) for store in stores)
    for experiment, size in [(long, decisions), (short, 10**5)]:
        for start in range(0, size, 20_000):
            made = experiment.decide_many(units=range(start, start + 20_000))
            experiment.try_rewards({decision.id: 1 for decision in made[::50]})
        time.sleep(5.1)
    old, new = (functools.partial(ka.Experiment.open, "e", store) for store in stores)
    compare("`open`", old, "after 10⁵", new)
    old, new = (lambda x=x: (x.decide(), repr(x.status())) for x in (long, short))
    compare("`status`, with the verdict and a pending decision", old, "after 10⁵", new)
    old, new = (python("-m", "karmed", "experiment", "status", "e", "--store", x) for x in stores)
    compare("`karmed experiment status`", old, "after 10⁵", new)
    compare("`decide`", repeated(long.decide), "after 10⁵", repeated(short.decide), CALLS)
    known = repeated(lambda: long.decide(unit=random.randrange(decisions)))
    unknown = repeated(lambda: long.decide(unit=decisions + random.randrange(10**12)))
    compare("`decide` for a known unit", known, "a new one", unknown, CALLS)


def newcomer(store, policy, seed, is_late):
    """How often, in 2,000 decisions, a new arm that pays 1% is shown beside two that pay 8%."""
    experiment = ka.Experiment.create(
        f"{policy} {seed} {is_late}", ["a", "b"], policy, default_reward=0, store=store
    )
    rng, due, shown = random.Random(seed), defaultdict(list), 0
    for step in range(4000):
        if step == 2000:
            experiment.add_arm("new")
        decision = experiment.decide()
        shown += decision.arm == "new"
        click = rng.random() < (0.01 if decision.arm == "new" else 0.08)
        if not is_late:
            experiment.reward(decision.id, click)
        elif click:
            due[step + rng.randint(60, 300)].append(decision.id)
        for id in due.pop(step, ()):
            experiment.reward(id, 1)
    return shown


def main():
    with tempfile.TemporaryDirectory() as name, postgres.Server() as server:
        folder = Path(name)
        bare = sqlite3.connect(folder / "bare.db", isolation_level=None)
        bare.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        on_store("SQLite", folder / "e.db", bare)
        with psycopg.connect(url := server.new_database(), autocommit=True) as connection:
            on_store("PostgreSQL", url, connection)
        history("SQLite", [folder / "long.db", folder / "short.db"])
        history("PostgreSQL", [server.new_database() for _ in range(2)])
        print("\n| Showings of a bad new arm | Clicks late | Instant | Ratio |\n|---|--:|--:|--:|")
        for policy in (ka.BetaThompson(), ka.Auto()):
            late, instant = (
                np.mean([newcomer(folder / "new.db", policy, seed, is_late) for seed in range(30)])
                for is_late in (True, False)
            )
            print(
                f"| `{type(policy).__name__}` | {late:.0f} | {instant:.0f} | {late / instant:.2f} |"
            )
