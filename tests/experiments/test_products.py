"""Units, purchases and the life cycle, as a checkout test meets them."""

import asyncio
import json
import math
import multiprocessing
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import stores
from scipy import stats

import karmed as ka
from karmed.experiments import overview, summarising, summary
from karmed.experiments.stores import lookups, upkeep
from karmed.experiments.stores.store import Store

pytestmark = pytest.mark.usefixtures("seeded")


def create(store, policy=None, arms="abc", default=0.0, window=600, **options):
    policy = policy or ka.EpsilonGreedy(0.5)
    return ka.Experiment.create(
        "e", list(arms), policy, default_reward=default, window=window, store=store, **options
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_racing_workers_give_a_unit_one_decision_and_count_an_event_once(store):
    experiment, context = create(store), multiprocessing.get_context("fork")
    answers, barrier = context.Queue(), context.Barrier(3)

    def visit(user):
        decision = experiment.decide(unit=user)
        experiment.add_reward(10, unit=user, event=f"order of {user}")
        experiment.add_reward(1, id=decision.id)
        return user, decision

    def work():
        barrier.wait()
        with ThreadPoolExecutor(3) as threads:
            answers.put(set(threads.map(visit, np.repeat(range(20), 3))))

    for worker in (workers := [context.Process(target=work) for _ in range(3)]):
        worker.start()
    assert len({pair for _ in workers for pair in answers.get(timeout=60)}) == 20
    for worker in workers:
        worker.join()
    log = experiment.log()
    assert (sorted(map(int, log.unit)), set(log.reward)) == (list(range(20)), {19})
    before = stores.dump(store)
    with stores.locked(store):
        assert experiment.decide(unit="7").id == log.id[log.unit == "7"].item()
    assert stores.dump(store) == before


def test_what_a_unit_may_be(store):
    experiment = create(store)
    keys = [uuid.UUID(int=5), "é\0'; --", "😀" * 200, np.int64(3)]
    assert experiment.decide_many(units=keys) == [experiment.decide(unit=str(key)) for key in keys]
    assert experiment.log().unit.tolist() == list(map(str, keys))
    for key in ("", " ", 1.5, True, math.nan, "x" * 201, "\ud800", b"x"):
        with pytest.raises(ka.InputError, match="unit is"):
            experiment.decide(unit=key)
    others = set("abc") - {experiment.decide(unit=3).arm}
    with pytest.raises(ka.InputError, match="not among"):
        experiment.decide(others, unit=3)


def test_erasing_a_unit_changes_no_estimate(file, clock):
    experiment = create(file, arms="ab")
    users = [f"person-{n}" for n in range(60)]
    for arm in "ab":
        experiment.pause(arm)
        experiment.decide_many(units=users)
        experiment.try_add_rewards(np.arange(60) % 7, units=users)
        experiment.resume(arm)
    clock.move(1000)
    before = repr(verdict := ka.compare(experiment)), experiment.values
    assert "count the 60 units" in " ".join(verdict.notes)
    assert experiment.erase_unit("person-17") == 2
    assert (repr(ka.compare(experiment)), experiment.values) == before
    experiment.close()
    assert (b"person-17" in file.read_bytes(), b"person-18" in file.read_bytes()) == (False, True)


def test_purchases_are_learnt_at_once_and_keep_to_the_range(file):
    experiment = create(file, ka.Greedy(), "ab", reward_range=(0, 100))
    arm = experiment.decide(unit="u").arm
    for amount in (0.1, 0.7, -0.7, -0.1, 60):  # The first four leave −3·10⁻¹⁷.
        experiment.add_reward(amount, unit="u")
    assert (experiment.values[arm], experiment.probabilities()[arm]) == (60, 1)
    with pytest.raises(ka.InputError, match="add up to 120; it must be a number from 0 to 100"):
        experiment.add_reward(60, unit="u")
    with pytest.raises(ka.InputError, match="from 0 to 100"):
        experiment.reward(experiment.decide().id, -1)
    for owner in ({}, {"id": "x", "unit": "u"}):
        with pytest.raises(ka.InputError, match="either id= or unit="):
            experiment.add_reward(1, **owner)


def test_late_rewards_are_shown_and_the_window_that_status_names_brings_them_in(store, monkeypatch):
    clock, experiment = stores.Clock(store, monkeypatch), create(store, window="1h")
    decisions = experiment.decide_many(7)
    for hours, decision in enumerate(decisions):
        for _ in range(2):
            assert len(experiment.try_rewards({decision.id: 1})) == (hours > 0)
        clock.move(5 * 3600)
    found = experiment.status()
    assert (found.late.count, found.table.late.sum()) == (6, 6)
    assert 1 <= found.late.median / timedelta(hours=15) < 1.1
    assert "6 rewards (86%) came too late" in repr(found)
    assert "A window of 2d would have held them all" in repr(found)
    experiment.set_window("2d")
    assert (experiment.status().late, experiment.log().reward.sum()) == (None, 7)
    experiment.set_window("1s")
    assert create(store, window="1h").log().reward.sum() == 7


@pytest.mark.parametrize("n", [1, 500])
def test_logged_probabilities_are_true_under_a_floor_and_a_pin(file, n):
    experiment = create(file, ka.Greedy(), min_share=0.1)
    experiment.reward(experiment.decide(["a"]).id, 1e6)
    for shares in ({"a": 0.8, "b": 0.1, "c": 0.1}, {"a": 0.05, "b": 0.95, "c": 0}):
        if shares["b"] > 0.5:
            experiment.pin({"a": 0.05, "b": 0.95})
        assert experiment.probabilities() == pytest.approx(shares)
        made = [x for _ in range(1000 // n) for x in experiment.decide_many(n)]
        assert [x.probability for x in made] == pytest.approx([shares[x.arm] for x in made])
        for arm, count in Counter(x.arm for x in made).items():
            assert stats.binomtest(count, 1000, shares[arm]).pvalue > 1e-4
    with pytest.raises(ka.InputError, match=r"none of \['c'\] can be chosen"):
        experiment.decide(["c"])
    for shares, words in [({"a": 0.5}, "sum to 0.5"), ({"z": 1}, "unknown arm"), ([1], "by arm")]:
        with pytest.raises(ka.InputError, match=words):
            experiment.pin(shares)
    with pytest.raises(ka.InputError, match="11 arms cannot each have"):
        list(map(experiment.add_arm, range(8)))


def test_a_pod_may_list_the_first_the_present_or_any_definition_between(file):
    experiment = create(file)
    experiment.add_arm("d")
    experiment.remove_arm("a")
    experiment.pause("b")
    experiment.set_policy(ka.Greedy())
    experiment.set_window(60)
    for arms in ("abc", "abcd", "dcb", "cd"):
        assert create(file, ka.Greedy(), arms, window=60).arms == list("bcd")
    with pytest.raises(ka.InputError, match=r"has arms \['b', 'c', 'd'\].*min_share 0.0, not 0.1"):
        create(file, arms="bz", min_share=0.1)


def checkout(experiment, clock, rng, rounds, size=400):
    for _ in range(rounds):
        made = experiment.decide_many(size)
        rates = {"a": 0.1, "b": 0.25, "c": 0.12}
        sold = [x.id for x in made if rng.random() < rates[x.arm]]
        assert not experiment.try_add_rewards(rng.exponential(40, len(sold)), ids=sold)
        assert not experiment.try_add_rewards([-1] * 5, ids=sold[:5])
        clock.move(250)


def test_paused_and_removed_arms_are_marked(file, clock):
    checkout(experiment := create(file), clock, np.random.default_rng(0), 14)
    experiment.pause("b")
    experiment.remove_arm("c")
    verdict, states = ka.compare(experiment), {"a": "active", "b": "paused", "c": "removed"}
    assert verdict.headline.startswith("'b' wins, but is paused.")
    for table in (verdict.table, ka.estimate(experiment)):
        assert dict(zip(table.arm, table.state, strict=True)) == states
    for text in (repr(verdict), repr(experiment.status()), experiment.status()._repr_html_()):
        assert ("b (paused)" in text, "c (removed)" in text) == (True, True)


@pytest.mark.parametrize("default", [0.0, None])
def test_a_long_log_is_summed_as_it_grows_and_is_not_read(store, monkeypatch, default):
    monkeypatch.setattr(summarising, "EVERY", 512)
    monkeypatch.setattr(summary, "MOST_BLOCKS", 64)
    clock, experiment = stores.Clock(store, monkeypatch), create(store, default=default)
    checkout(experiment, clock, np.random.default_rng(1), 30)
    exact = experiment.status()
    monkeypatch.setattr(overview, "RECENT", 300)
    spans, split = [], lookups.Lookups._spans
    monkeypatch.setattr(
        lookups.Lookups, "_spans", lambda *x: spans.append(x[2] - x[1]) or split(*x)
    )
    found = experiment.status()
    assert max(spans) <= 1024
    for names, tolerance in (
        (["count", "pending", "share", "mean"], 1e-9),
        (["value", "low", "high"], 0.03),
    ):
        pd.testing.assert_frame_equal(found.table[names], exact.table[names], rtol=tolerance)
    assert found.verdict.winner == exact.verdict.winner == ("b" if default == 0 else None)
    assert np.allclose(found.verdict.table.low, exact.verdict.table.low, rtol=0.15)


def test_a_purge_keeps_the_estimates_and_refuses_what_needs_the_log(store, monkeypatch, tmp_path):
    clock, experiment = stores.Clock(store, monkeypatch), create(store, ka.Auto(epsilon=0.5))
    kept = experiment.decide(unit="u")
    checkout(experiment, clock, np.random.default_rng(2), 16)
    values, table = experiment.values, experiment.status().table[["count", "pending", "mean"]]
    before = datetime.fromtimestamp(clock.START + 2400, UTC)
    with monkeypatch.context() as patch:  # The first try is cut short.
        patch.setattr(upkeep.Upkeep, "remove", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            experiment.purge(before)
    assert (len(experiment.log()), experiment.log().attrs) == (2400, {"purged": 4001})
    assert experiment.purge(before.isoformat()) == 0
    assert stores.sql(store, "SELECT count(arm) FROM karmed_events") == [(2401,)]
    stores.sql(store, "UPDATE karmed_experiments SET snapshot = NULL")
    ka.Experiment.backup(tmp_path / "backup.db", store)
    for one in (
        experiment,
        ka.Experiment.open("e", store),
        ka.Experiment.open("e", tmp_path / "backup.db"),
    ):
        assert (one.values, one.decide(unit="u"), ka.compare(one).winner) == (values, kept, "b")
        assert one.status().decisions == 6401
    pd.testing.assert_frame_equal(experiment.status().table[table.columns], table)
    for call in (ka.estimate, lambda x: ka.evaluate("a", x), lambda x: x.set_policy(ka.UCB())):
        with pytest.raises(ka.InputError, match="purged"):
            call(experiment)
    for wrong in (5, "soon", None):
        with pytest.raises(ka.InputError, match="before is"):
            experiment.purge(wrong)


def test_a_reader_that_a_purge_overtakes_is_told(file, clock):
    (experiment := create(file)).decide_many(50)
    clock.move(1000)
    experiment.decide()
    reading = ka.Experiment.read("e", file)
    experiment.purge(datetime.now(UTC))
    with pytest.raises(ka.StoreError, match="purged"):
        reading.log()


def test_deleting_leaves_no_event_and_spares_other_experiments(store):
    other = ka.Experiment.create("other", 2, ka.Greedy(), default_reward=0, store=store)
    other.decide()
    (straggler := create(store)).decide_many(units=range(30))
    create(store).delete()
    assert stores.sql(store, "SELECT count(*) FROM karmed_events") == [(1,)]
    assert ka.Experiment.names(store) == ["other"]
    for call in (straggler.decide, straggler.status, straggler.delete):
        with pytest.raises(ka.StoreError, match="has been deleted"):
            call()


def test_the_event_loop_goes_on_while_a_call_waits(store, monkeypatch):
    experiment, append = create(store), Store.append

    async def serve():
        reached, loop = asyncio.Event(), asyncio.get_running_loop()
        monkeypatch.setattr(
            Store, "append", lambda *x: loop.call_soon_threadsafe(reached.set) and append(*x)
        )
        with stores.locked(store):
            calls = asyncio.gather(
                *(asyncio.to_thread(experiment.decide, unit="u") for _ in range(3))
            )
            await reached.wait()
            for _ in range(5):
                await asyncio.sleep(0.01)
            assert not calls.done()
        return await calls

    assert len(set(asyncio.run(serve()))) == 1


def test_a_checkout_test_from_the_command_line(cli, store, tmp_path, monkeypatch):
    def run(command, *more, status=0):
        first, *rest = command.split()
        code, out, err = cli("experiment", first, "e", *rest, *more, "--store", store)
        assert code == status, err
        return out + err

    monkeypatch.setattr(sys.stdin, "isatty", lambda: False, raising=False)
    clock = stores.Clock(store, monkeypatch)
    run("create --arms a,b --default-reward 0 -p Greedy --min-share 0.1 --reward-range 0 inf")
    run("pin a=100%")
    assert run("decide --unit u --json") == run("decide --unit u --json")
    run("add-reward 50 --unit u --event one")
    run("add-reward -20 --unit u")
    (tmp_path / "paid.csv").write_text(
        "Orders\nUnit;Amount;Event\nu;50,00;one\n\nu;5 €;\nv;1;\nu;many;\n", "utf-8-sig"
    )
    assert "Took 2 of 4 rows\nRow 3: no decision is for the unit 'v'" in run(
        "rewards paid.csv", status=1
    )
    clock.move(5000)
    assert "kept as late" in run("add-reward 7 --unit u", status=2)
    assert "A window of 2h" in run("status")
    for command in (
        "set-window 2h",
        "unpin",
        "add-arm c",
        "pause c",
        "resume c",
        "set-policy EpsilonGreedy",
    ):
        run(command)
    assert json.loads(run("export --json"))[0]["reward"] == 42
    clock.move(5000)
    for command in ("remove-arm c", "erase-unit u", "finish b", "purge --before 1d", "delete"):
        before = stores.dump(store)
        assert "pass --yes" in run(command, status=2)
        assert stores.dump(store) == before
        if command == "delete":
            assert "pass --partial" in run("export", status=2)
            assert "Finished: every decision is 'b'" in run("status")
        run(command, "--yes")
    assert ka.Experiment.names(store) == []


def test_many_arms_keep_blocks_that_are_short_beside_a_daily_cycle(file):
    """With about 100 blocks, equal arms got a winner in most logs that had 60 cycles."""
    experiment = create(file, arms=range(200))
    experiment.decide_many(2)
    plan, blank = ka.Experiment.read("e", file).plan, summary.Summary()
    finder = lookups.Lookups(experiment._store, plan.id, experiment._worker.in_turn(lambda x: x))
    blank.advance(finder, plan, plan.position._replace(seq=4 * 10**6))
    assert 4 * 10**6 / blank.width > 1000


def test_the_verdict_reads_the_rows_where_arms_leave_room_for_few_blocks(file, clock, monkeypatch):
    monkeypatch.setattr(summary, "MOST_CELLS", 16)
    monkeypatch.setattr("karmed.experiments.overview.RECENT", 100)
    experiment = create(file)
    for day in range(16):  # Arm b is shown more just when both arms pay more.
        experiment.pin({"a": 0.1, "b": 0.9} if day % 2 else {"a": 0.9, "b": 0.1})
        paid = experiment.decide_many(1000)[:: 2 if day % 2 else 10]
        experiment.reward_many([decision.id for decision in paid], [1] * len(paid))
        clock.move(10**6)
    verdict = ka.compare(experiment)
    assert verdict.table.equals(ka.compare(experiment.log(), watching=True).table)


def test_ids_with_no_rewards_are_refused(file):
    experiment = create(file)
    with pytest.raises(ka.InputError, match="a reward for each id"):
        experiment.reward_many([experiment.decide().id])


def test_the_verdict_reads_the_rows_where_the_level_swings_within_a_block(file, clock, monkeypatch):
    monkeypatch.setattr(overview, "RECENT", 1000)
    experiment, rng = create(file, arms="ab"), np.random.default_rng(0)
    for hour in range(60):
        ids = [decision.id for decision in experiment.decide_many(30)]
        experiment.reward_many(ids, rng.normal(hour % 2, 1, 30))
    clock.move(10**6)
    assert ka.compare(experiment).table.equals(ka.compare(experiment.log(), watching=True).table)


@pytest.mark.parametrize("is_purged", [False, True])
@pytest.mark.parametrize(("turn", "gain"), [(40, 0.0), (250, 0.0), (250, 0.6)])
def test_a_swing_within_a_block_misleads_no_verdict_that_cannot_read_the_rows(
    file, clock, monkeypatch, is_purged, turn, gain
):
    monkeypatch.setattr(summary, "MOST_BLOCKS", 8)
    monkeypatch.setattr(overview, "RECENT", 5000)
    monkeypatch.setattr(overview, "MOST_REREAD", 10**6 * is_purged)
    experiment, rng = create(file, arms="ab"), np.random.default_rng(0)
    for hour in range(8000 // turn):  # Arm b is shown more just when both arms pay more.
        experiment.pin({"a": 0.2, "b": 0.8} if hour % 2 else {"a": 0.8, "b": 0.2})
        made = experiment.decide_many(turn)
        means = [hour % 2 + gain * (decision.arm == "a") for decision in made]
        experiment.reward_many([decision.id for decision in made], rng.normal(means))
        clock.move(1000)
        if is_purged and hour == 4000 // turn:
            assert experiment.purge(datetime.now(UTC) + timedelta(days=999))
    status = experiment.status()
    assert status.verdict.winner == ("a" if gain else None)
    truth = np.array([0.5 + gain, 0.5])
    assert ((status.table.low < truth) & (truth < status.table.high)).all()
    assert status.table["count"].sum() == 8000
