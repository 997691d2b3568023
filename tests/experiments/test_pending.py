"""What an experiment chooses while rewards are outstanding, or have stopped coming."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import karmed as ka
from karmed.experiments import sync
from karmed.experiments.pending import Evidence

pytestmark = pytest.mark.usefixtures("seeded")


def create(store, policy, arms, default=0.0, window=600):
    return ka.Experiment.create(
        "e", list(arms), policy, default_reward=default, window=window, store=store
    )


@pytest.mark.parametrize("default", [0.0, None])
@pytest.mark.parametrize("policy", [ka.BetaThompson(), ka.UCB(0.3), ka.Auto()], ids=str)
@pytest.mark.parametrize("batch", [1, 300])
def test_a_new_arm_does_not_take_all_the_traffic(file, clock, policy, default, batch):
    experiment, rng = create(file, policy, "ab", default), random.Random(0)
    for _ in range(20):
        decisions = experiment.decide_many(50)
        clock.move(1)
        experiment.reward_many({d.id: rng.random() < 0.3 for d in decisions})
    experiment.add_arm("new")
    shown = Counter(d.arm for _ in range(300 // batch) for d in experiment.decide_many(batch))
    assert 0 < shown["new"] < 270


def test_auto_does_not_read_outstanding_rewards_as_a_drop(file, clock):
    experiment, rng = create(file, ka.Auto(), "ab"), random.Random(0)
    for _ in range(40):
        decisions = experiment.decide_many(25)
        clock.move(5)
        experiment.reward_many(
            {d.id: 1 for d in decisions if rng.random() < {"a": 0.8, "b": 0.4}[d.arm]}
        )
    clock.move(20)
    shown = Counter(experiment.decide().arm for _ in range(300))
    assert shown["a"] > 285


def test_learning_does_not_wait_for_windows(file, clock):
    experiment, rng, shown = (
        create(file, ka.BetaThompson(), "ab", window=10**6),
        random.Random(0),
        [],
    )
    for _ in range(60):
        shown += (decisions := experiment.decide_many(10))
        clock.move(1)
        experiment.reward_many(
            {d.id: 1 for d in decisions if rng.random() < {"a": 0.5, "b": 0.1}[d.arm]}
        )
    assert Counter(d.arm for d in shown[300:])["a"] > 270


@pytest.mark.parametrize("policy", [ka.Auto(), ka.BetaThompson()], ids=str)
@pytest.mark.parametrize("row", [0, 1000, 1999])
def test_one_click_does_not_win_all_the_traffic(file, clock, policy, row):
    experiment = create(file, policy, "abcd")
    clicked = experiment.decide_many(2000)[row]
    clock.move(10)
    experiment.reward(clicked.id, 1)
    shown = Counter(decision.arm for decision in experiment.decide_many(2000))
    assert (
        0.4 * 2000 < shown[clicked.arm] < 0.65 * 2000
    )  # Beta(2, n) beats three Beta(1, n) in 52%.


@pytest.mark.parametrize("rate", [0.05, 0.8])
@pytest.mark.parametrize("settled", [0, 1])
def test_an_arm_is_no_worse_for_having_younger_decisions(file, clock, rate, settled):
    """Clicks take up to 100 s. Plain counters would put the arm that was shown last at half."""
    experiment, rng, late = create(file, ka.BetaThompson(), "ab"), np.random.default_rng(0), []
    for arm in "ab" * 5 * settled + "." * 70 * settled + "a" * 10 + "b" * 10:
        decisions = experiment.decide_many(int(60 / rate) * (arm != "."), among=[arm])
        late += [(clock.now + 100 * rng.random(), d.id) for d in decisions if rng.random() < rate]
        clock.move(10)
        experiment.reward_many({id: 1 for due, id in late if due <= clock.now})
        late = [(due, id) for due, id in late if due > clock.now]
    state = experiment._worker.sync.state
    evidence = Evidence(state, table := state.settled.twin(), clock.now)
    assert table.values() == pytest.approx([rate, rate], rel=0.13)  # That is 2.4 standard errors.
    assert evidence.outstanding == pytest.approx([0, 0.45 * 600 / rate], abs=0.06 * 600 / rate)


def test_a_burst_after_a_quiet_spell_is_not_read_as_misses(file, clock):
    experiment, rng = create(file, ka.BetaThompson(), "ab"), random.Random(0)
    decisions = [d for arm in "ab" for d in experiment.decide_many(500, among=[arm])]
    clock.move(300)
    experiment.reward_many(
        {d.id: 1 for d in decisions if rng.random() < 0.2 + 0.2 * (d.arm == "a")}
    )
    clock.move(1000)
    for _ in range(5):
        shown = Counter(decision.arm for decision in experiment.decide_many(1000))
        assert shown["a"] > 990
        clock.move(20)


def serve(experiment, clock, down, answering=1.0, ticks=4):
    """Each arm's share of a window's traffic. "a" scores best, unless it is `down`."""
    rng, shown = random.Random(clock.now), Counter()
    for _ in range(ticks):
        decisions = [experiment.decide(), *experiment.decide_many(99)]
        clock.move(60 / ticks)
        up = [d for d in decisions if d.arm not in down and rng.random() < answering]
        experiment.reward_many({d.id: 0.5 + 0.3 * (d.arm == "a") + rng.random() / 9 for d in up})
        shown.update(decision.arm for decision in decisions)
    return {arm: shown[arm] / shown.total() for arm in experiment.arms}


@pytest.mark.parametrize(
    "policy", [ka.Auto(), ka.BetaThompson(), ka.UCB(0.3), ka.EpsilonGreedy(0.1)], ids=str
)
def test_a_silent_arm_loses_its_traffic_is_probed_and_wins_it_back(
    file, clock, cli, monkeypatch, policy
):
    def status(*options):
        return cli("experiment", "status", "e", "--store", file, *options)[1]

    monkeypatch.setattr(sync, "SNAPSHOT_EVERY", 0)
    experiment = create(file, policy, "abc", default=None, window=60)
    assert [serve(experiment, clock, "") for _ in range(2)][-1]["a"] > 0.8
    shares = [serve(experiment, clock, "a")["a"] for _ in range(5)]
    assert 0 < np.mean(shares[2:]) < 0.04
    for worker in (experiment, ka.Experiment.open("e", file)):
        chances = worker.probabilities()
        assert (chances["a"], sum(chances.values())) == pytest.approx((0.02, 1))
    assert set(experiment.log().tail(800).query("arm == 'a'").probability) == {0.02}
    assert experiment.decide(among=["a"]).probability == 1
    assert "a (silent)" in status()
    assert "Silent: ['a']" in status()

    assert [serve(experiment, clock, "") for _ in range(2)][-1]["a"] > 0.8
    assert not any(row["silent"] for row in json.loads(status("--json")))


def test_an_arm_that_never_answers_is_silent_too(file, clock):
    experiment = create(file, ka.UCB(0.3), "abc", default=None, window=60)
    assert [serve(experiment, clock, "c") for _ in range(3)][-1]["c"] < 0.04


def test_no_arm_is_held_back_where_answers_are_rare_or_all_have_stopped(file, clock, cli):
    experiment = create(file, ka.EpsilonGreedy(0.3), "abc", default=None, window=60)
    for _ in range(15):
        serve(experiment, clock, "", answering=0.05)
        assert min(experiment.probabilities().values()) == pytest.approx(0.1)
    for _ in range(12):
        serve(experiment, clock, "abc")
    assert experiment.probabilities() == pytest.approx({"a": 0.8, "b": 0.1, "c": 0.1})
    assert "No arm is getting rewards" in cli("experiment", "status", "e", "--store", file)[1]
