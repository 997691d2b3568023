import json
import random
import time

import numpy as np
import pandas as pd
import pytest
import stores
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import karmed as ka
from karmed.experiments import sync
from karmed.experiments.stores.store import Store

pytestmark = pytest.mark.usefixtures("seeded")


def create(store, policy=None, arms="abc", default=0.0, window=600, name="e"):
    policy = policy or ka.EpsilonGreedy(0.5)
    return ka.Experiment.create(
        name, list(arms), policy, default_reward=default, window=window, store=store
    )


def replayed(experiment, policy, arms):
    log, agent = experiment.log(), ka.Agent(policy, list(arms))
    log = (
        log.fillna({"reward": experiment.default_reward or 0})
        if experiment.default_reward is not None
        else log.dropna()
    )
    agent.update_many(log.arm, log.reward, log.probability)
    return agent


def test_creating_again_gives_the_experiment_as_it_stands(store):
    first = create(store, arms=["a", ("b", 2), 3.5])
    first.add_arm(7)
    first.remove_arm("a")
    first.set_policy(ka.UCB())
    again = create(store, arms=["a", ("b", 2), 3.5])
    assert (again.arms, again.policy) == ([("b", 2), 3.5, 7], ka.UCB())
    assert again.decide(among=[("b", 2)])[1:] == (("b", 2), 1)
    with pytest.raises(ka.InputError, match=r"differ from yours by \[.*window 600.0 s, not 5.0 s"):
        create(store, window=5)
    with pytest.raises(ka.InputError, match="unknown experiment 'f'"):
        ka.Experiment.open("f", store)
    assert ka.Experiment.names(store) == ["e"]


def test_rewards_can_be_retried_and_each_fault_has_its_error(store):
    experiment = create(store, ka.BetaThompson(), window=3)
    paid, unpaid = experiment.decide_many(2)
    experiment.reward(paid.id, 1)
    with pytest.raises(ka.ConflictingRewardError):
        experiment.reward_many({unpaid.id: 1, paid.id: 0})
    with pytest.raises(ka.InputError, match=r"in \[0, 1\]"):
        experiment.reward(unpaid.id, 2)
    forged = unpaid.id[:20] + format(int(unpaid.id[20], 16) ^ 1, "x") + unpaid.id[21:]
    for wrong in (forged, "'; --", None, create(store, name="other").decide().id):
        with pytest.raises(ka.UnknownDecisionError):
            experiment.reward(wrong, 1)
    time.sleep(3.1)
    experiment.reward(paid.id, 1)
    with pytest.raises(ka.WindowClosedError):
        experiment.reward(unpaid.id, 1)
    log = experiment.log()
    assert (log.id.tolist(), log.reward.tolist()) == ([paid.id, unpaid.id], [1, 0])


def test_changes_reach_every_worker_and_keep_what_was_learnt(store):
    one, other = create(store), create(store)
    decisions = one.decide_many(60)
    other.reward_many([d.id for d in decisions], np.linspace(0, 1, 60))
    values = one.values
    other.add_arm("d")
    other.remove_arm("a")
    other.set_policy(ka.Greedy(initial=9))
    assert one.values == {"b": values["b"], "c": values["c"], "d": 9}
    assert one.decide().arm == "d"
    one.set_policy(policy := ka.EpsilonGreedy(0.2, step_size=0.3))
    assert other.values["b"] == replayed(one, policy, "abcd").values["b"]


def test_a_worker_that_has_been_alone_misses_nothing(store):
    one, other = (create(store, ka.Greedy(initial=0.5), "ab") for _ in range(2))

    def after_a_quiet_spell(change):
        decisions = [one.decide() for _ in range(4)]
        change()
        return decisions

    after_a_quiet_spell(lambda: other.add_arm("c"))
    decision = one.decide(among=["c"])
    after_a_quiet_spell(lambda: other.reward(decision.id, 1))
    assert one.decide()[1:] == ("c", 1)
    after_a_quiet_spell(lambda: other.remove_arm("c"))
    assert one.decide().arm != "c"
    unpaid = after_a_quiet_spell(lambda: other.set_policy(ka.BetaThompson()))
    with pytest.raises(ka.InputError, match=r"in \[0, 1\]"):
        one.reward(unpaid[0].id, 2)


def test_records_that_others_overtook_are_stored_only_if_still_in_order(store, monkeypatch):
    clock, overtake = stores.Clock(store, monkeypatch), stores.Overtaker(monkeypatch)
    one, other = create(store), create(store)
    first, second, third = one.decide_many(3)
    overtake(lambda: other.reward(first.id, 1))
    with pytest.raises(ka.ConflictingRewardError):
        one.reward(first.id, 0.5)
    overtake(lambda: other.reward(third.id, 5))
    with pytest.raises(ka.InputError, match="a reward in the log is 5"):
        one.set_policy(ka.BetaThompson())
    overtake(lambda: (clock.move(1000), other.decide()))
    with pytest.raises(ka.WindowClosedError):
        one.reward(second.id, 0.5)
    overtake(lambda: other.remove_arm("a"))
    assert "a" not in {decision.arm for decision in one.decide_many(200)}
    overtake(lambda: other.decide_many(3))
    last = one.decide()
    one.reward(last.id, 7)
    log = one.log().set_index("id")
    assert log.reward[[first.id, second.id, third.id, last.id]].tolist() == [1, 0, 5, 7]
    assert len(log) == 208


def test_a_policy_that_cannot_take_over_is_refused(file):
    experiment = create(file)
    experiment.decide()
    experiment.reward(experiment.decide().id, 5)
    for policy, message in [
        (ka.BetaThompson(), "a reward in the log is 5"),
        (ka.Greedy(step_size=lambda n: 0.5), "cannot be stored"),
    ]:
        with pytest.raises(ka.InputError, match=message):
            experiment.set_policy(policy)
    assert ka.Experiment.open("e", file).policy == experiment.policy == ka.EpsilonGreedy(0.5)


@pytest.mark.parametrize(
    "policy",
    [ka.EpsilonGreedy(0.3, step_size=0.2), ka.Gradient(), ka.Exp3(0.2), ka.Auto()],
    ids=str,
)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(), default=st.sampled_from([0.0, 0.25, None]))
def test_the_state_is_an_agents_whatever_order_rewards_come_in(
    file, clock, monkeypatch, policy, seed, default
):
    monkeypatch.setattr(sync, "SNAPSHOT_EVERY", 0)
    monkeypatch.setattr(sync, "SETTLE_EVERY", 5)
    rng, name = random.Random(seed), f"{seed} {default} {time.monotonic_ns()}"
    workers = [create(file, policy, default=default, window=10, name=name) for _ in range(2)]
    history, rewards = [], {}
    for step in range(60):
        clock.move(rng.choice([0, 1, 1, -0.5]))
        if step in (20, 40):
            history.append(("add_arm", "d") if step == 20 else ("remove_arm", "a"))
            getattr(rng.choice(workers), history[-1][0])(history[-1][1])
        history += rng.choice(workers).decide_many(rng.randint(1, 3))
        for decision in rng.sample(history[-25:], 1):
            if len(decision) == 3 and decision.id not in rewards:
                try:
                    rng.choice(workers).reward(decision.id, reward := rng.random())
                    rewards[decision.id] = reward
                except ka.WindowClosedError:
                    pass
    agent = ka.Agent(policy, list("abc"))
    for item in history:
        if len(item) == 2:
            getattr(agent, item[0])(item[1])
        elif (reward := rewards.get(item.id, default)) is not None:
            agent.update(item.arm, reward, item.probability)
    for worker in [*workers, ka.Experiment.open(name, file)]:
        assert (worker.values, worker.counts) == (agent.values, agent.counts)
    clock.move(100)
    assert workers[0].probabilities() == agent.probabilities()


def test_opening_reads_only_what_follows_the_snapshot(file, clock, monkeypatch):
    experiment = create(file)
    experiment.decide_many(30_000)
    clock.move(1000)
    expected = ka.Experiment.open("e", file).counts
    pages, page = [], Store.page
    monkeypatch.setattr(Store, "page", lambda *x: (pages.append(page(*x)), pages[-1])[1])
    assert ka.Experiment.open("e", file).counts == expected
    assert sum(len(page.rows) for page in pages) < 5


def test_rewards_on_later_pages_are_not_lost(file, clock):
    experiment = create(file)
    decisions = experiment.decide_many(100_000)
    experiment.reward_many({decision.id: 1 for decision in decisions[::2]})
    clock.move(1000)
    experiment.decide()
    values = experiment.values
    assert values == pytest.approx(dict.fromkeys("abc", 0.5), abs=0.02)
    experiment.set_policy(ka.EpsilonGreedy(0.1))
    assert experiment.values == ka.Experiment.open("e", file).values == values


def test_time_goes_on_after_the_clock_has_jumped_ahead_and_back(store, monkeypatch):
    clock, experiment = stores.Clock(store, monkeypatch), create(store)
    for jump in (0, 3e7, -3e7):
        clock.move(jump)
        decision = experiment.decide()
    clock.move(500)
    experiment.reward(experiment.decide().id, 1)
    clock.move(200)
    for worker in (experiment, create(store)):
        with pytest.raises(ka.WindowClosedError):
            worker.reward(decision.id, 1)
    log = experiment.log()
    assert set(log.status) == {"settled"}
    assert [round(time.timestamp() - clock.START) for time in log.time] == [0, 0, 0, 500]


def test_the_log_feeds_the_log_tools(file, clock):
    experiment = create(file)
    experiment.reward_many({d.id: 1 for d in experiment.decide_many(200) if d.arm == "a"})
    clock.move(1000)
    settled = experiment.counts
    experiment.reward(experiment.decide_many(5)[-1].id, 1)
    for source in (experiment, experiment.log()):
        table = ka.estimate(source)
        assert dict(zip(table.arm, table["count"], strict=True)) == settled
        assert "5 decisions still pending" in table.attrs["notes"][0]
    assert ka.evaluate("a", experiment).value[1] == pytest.approx(1)


def test_the_command_line(cli, store, tmp_path):
    def run(*arguments):
        status, out, err = cli("experiment", *arguments, "--store", store)
        assert status == 0, err
        assert "s3cret" not in out + err
        return out

    run("create", "e", "--arms", "=a,[red]", "--default-reward", "none", "-p", "UCB()")
    assert "?" in run("status", "e")
    decisions = json.loads(run("decide", "e", "-n", "4", "--json"))
    for decision in decisions[:3]:
        run("reward", "e", decision["id"], "-1.5")
    assert "UCB(c=2)" in run("list")
    assert "[red]" in run("status", "e", "--plot", "status.png")
    rows = json.loads(run("status", "e", "--json"))
    assert [sum(row[name] for row in rows) for name in ("count", "pending", "share")] == [3, 1, 1]
    run("export", "e", "--csv", "log.csv")
    assert set(pd.read_csv(tmp_path / "log.csv").arm) == {"'=a", "[red]"}
    assert sorted(ka.read_log(tmp_path / "log.csv").arms) == ["=a", "[red]"]
