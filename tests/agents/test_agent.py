import copy
import json
import math
import multiprocessing
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import karmed as ka
from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.study import Study


def fed(policy, rewards, k=None, seed=0):
    """An agent that has had one reward for each of its first arms."""
    agent = ka.Agent(policy, k or len(rewards), seed)
    agent.update_many(range(len(rewards)), rewards)
    return agent


def chances(agent, among=None):
    return list(agent.probabilities(among).values())


@pytest.mark.parametrize(
    ("options", "rewards", "expected"),
    [
        ({}, [1, 2, 6], [1, 1.5, 3]),
        ({"initial": 1e20}, [1], [1]),
        ({"initial": 5, "step_size": 0.1}, [0], [4.5]),
        ({"step_size": 0.1}, [10, 0], [1, 0.9]),
    ],
)
def test_known_estimates(options, rewards, expected):
    q = ka.ActionValues(2, **options)
    for reward, value in zip(rewards, expected, strict=True):
        q.update(0, reward)
        assert q.values == {0: value, 1: options.get("initial", 0)}


def test_a_large_offset():
    rewards = 1e9 + np.random.default_rng(0).normal(size=10**6)
    (q := ka.ActionValues(1)).update_many(np.zeros(10**6, int), rewards)
    assert q.values[0] == pytest.approx(math.fsum(rewards) / 10**6, abs=1e-3)


def slowly(n):
    return 1 / (n + 3)


@given(
    st.sampled_from([None, 0.3, ka.Unbiased(0.1), ka.Polynomial(0.6), ka.Harmonic(4), slowly]),
    st.lists(st.tuples(st.sampled_from("ab"), st.floats(-1e3, 1e3)), max_size=30),
)
def test_estimates_are_weighted_sums(step_size, rows):
    single, batch = (ka.ActionValues(["a", "b"], step_size, initial=7) for _ in range(2))
    for row in rows:
        single.update(*row)
    batch.update_many([arm for arm, _ in rows], [reward for _, reward in rows])
    assert single.values == batch.values
    mine = [reward for arm, reward in rows if arm == "a"]
    assert single.values["a"] == pytest.approx(
        ka.reward_weights(step_size, len(mine)) @ [7, *mine], abs=1e-8
    )


@pytest.mark.parametrize("column", [list, iter, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("labels", [["x", "y", "z"], [30, 2, 11], [-1, 0, 10**12]])
def test_columns_of_every_kind(column, labels):
    rng = np.random.default_rng(0)
    arms, rewards = rng.choice(labels, 2000).tolist(), rng.random(2000).tolist()
    (q := ka.ActionValues(labels)).update_many(column(arms), column(rewards))
    assert q.values == pytest.approx(pd.Series(rewards).groupby(arms).mean().to_dict())


def test_known_probabilities():
    assert chances(fed(ka.Greedy(), [1, 0, 1])) == [0.5, 0, 0.5]
    assert chances(fed(ka.EpsilonGreedy(0.3), [1, 0, 1])) == pytest.approx([0.45, 0.1, 0.45])
    assert chances(fed(ka.EpsilonGreedy(0.1), [1], k=10)) == pytest.approx([0.91] + [0.01] * 9)
    assert set(fed(ka.EpsilonGreedy(1), [1], k=10).select_many(500)) == set(range(10))
    assert chances(fed(ka.EpsilonGreedy(0.1), [2, 1, 1]), {1, 2}) == [0, 0.5, 0.5]
    assert fed(ka.Greedy(), [-2, -5]).select() == 0


@pytest.mark.parametrize("c", [0, 2])
def test_ucb_tries_untried_and_added_arms_first(c):
    agent = fed(ka.UCB(c), [5], k=3)
    assert chances(agent) == [0, 0.5, 0.5]
    agent.update_many([1, 2], [0, 0])
    agent.add_arm("new")
    assert agent.select() == "new"


def test_gradient_follows_its_equation():
    agent, preferences, rewards = ka.Agent(ka.Gradient(0.3), 3), np.zeros(3), []
    for arm, reward in [(0, 1), (2, 4), (0, -2), (1, 3)]:
        agent.update(arm, reward)
        rewards.append(reward)
        pi = np.exp(preferences) / np.exp(preferences).sum()
        preferences += 0.3 * (reward - np.mean(rewards)) * (np.eye(3)[arm] - pi)
    assert chances(agent) == pytest.approx(np.exp(preferences) / np.exp(preferences).sum())


@pytest.mark.parametrize(
    ("policy", "k"), [(ka.EpsilonGreedy(0.2), 6), (ka.EpsilonGreedy(0.2), 126), (ka.UCB(), 126)]
)
@given(st.randoms(use_true_random=True))
def test_an_index_makes_the_choices_of_a_scan(policy, k, random):
    """`among` always scans. Adding arms takes the larger agents to a learner for many arms."""
    fast, plain = (ka.Agent(policy, k, seed=1) for _ in range(2))
    for step in range(150):
        among = random.sample(fast.arms, 2) if step % 7 == 0 else None
        arm, reward = fast.select(among), random.randint(-1, 1)
        assert arm == plain.select(among or plain.arms)
        for agent in (fast, plain):
            agent.update(arm, reward) if step % 5 else agent.update_many([arm], [reward])
            if step % 10 == 0:
                agent.add_arm(f"new {step}")
            if step % 40 == 39:
                agent.remove_arm(arm)


def test_removing_an_arm_keeps_the_others():
    agent = fed(ka.Greedy(), [1, 3, 2])
    agent.remove_arm(1)
    assert (agent.values, agent.select()) == ({0: 1, 2: 2}, 2)
    agent.add_arm(1)
    assert agent.counts == {0: 1, 2: 1, 1: 0}


@pytest.mark.parametrize("policy", [ka.EpsilonGreedy(0.4), ka.Gradient(2)], ids=str)
def test_rank_chooses_as_select_does_among_the_rest(policy):
    agent, n = fed(policy, [1, 0, 1, 0.5]), 6000
    seen = Counter(tuple(agent.rank(2)) for _ in range(n))
    assert len(seen) == 12
    for (first, second), count in seen.items():
        p = agent.probabilities()[first] * agent.probabilities({0, 1, 2, 3} - {first})[second]
        assert abs(count - n * p) < 4.5 * (n * p) ** 0.5
    assert fed(ka.Greedy(), [1, 3, 2]).rank() == [1, 2, 0]


@pytest.mark.parametrize("k", [1, 2, 7, 64, 300])
def test_a_ranking_starts_with_selects_choice_and_has_every_arm_once(k):
    rewards = np.random.default_rng(k).integers(3, size=k)
    for seed in range(10):
        ranker, selector = (fed(ka.EpsilonGreedy(0.5), rewards, seed=seed) for _ in range(2))
        ranking = ranker.rank()
        assert (ranking[0], sorted(ranking)) == (selector.select(), list(range(k)))
    assert sorted(ranker.rank(among=range(0, k, 2))) == list(range(0, k, 2))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda a: a.update(0, math.nan), "reward for arm 0 is nan"),
        (lambda a: a.update(0, -math.inf), "is -inf"),
        (lambda a: a.update(0, "1"), "is '1'"),
        (lambda a: a.update(0, None), "is None"),
        (lambda a: a.update(0, 1, probability=0), "probability for arm 0"),
        (lambda a: a.update(-1, 1), "unknown arm -1"),
        (lambda a: a.update([0], 1), r"unknown arm \[0\]"),
        (lambda a: a.update_many([0, 1], [1, math.nan]), "reward 1 for arm 1 is nan"),
        (lambda a: a.update_many([0, 1], ["1", "2"]), "reward 0 for arm 0"),
        (lambda a: a.update_many([0, 1], pl.Series([1, None])), "reward 1 for arm 1"),
        (lambda a: a.update_many([0, "typo"], [1, 1]), "unknown arm 'typo'"),
        (lambda a: a.update_many(np.arange(-1, 1999) % 3 - 1, np.ones(2000)), "unknown arm -1"),
        (lambda a: a.update_many([0, 1], [1]), "2 arms and 1 "),
        (lambda a: a.select([]), "among is empty"),
        (lambda a: a.select("ab"), "must be a list"),
        (lambda a: a.rank(3), "n is 3"),
        (lambda a: a.add_arm(1.0), "twice"),
        (lambda a: a.add_arm(math.nan), "an arm is nan"),
        (lambda a: a.remove_arm(2), "unknown arm 2"),
        (lambda a: ka.Agent(a.policy, ["x", "x"]), "twice"),
        (lambda a: ka.Agent(a.policy, 1).remove_arm(0), "last arm"),
    ],
)
def test_bad_input_changes_nothing(act, message):
    agent, twin = (fed(ka.EpsilonGreedy(0.5), [1, 5]) for _ in range(2))
    with pytest.raises(ka.InputError, match=message):
        act(agent)
    assert (agent.values, agent.counts) == ({0: 1, 1: 5}, {0: 1, 1: 1})
    assert agent.select_many(30) == twin.select_many(30)


def test_a_failing_step_size_undoes_its_batch():
    q = ka.ActionValues(1, step_size=lambda n: n / 2)
    with pytest.raises(ka.InputError, match=r"step_size\(3\) is 1.5"):
        q.update_many([0, 0, 0], [1, 2, 3])
    assert q.counts == {0: 0}


@pytest.mark.parametrize("seed", [None, 0])
def test_labels_and_draws_survive_a_save_and_a_pickle(tmp_path, seed):
    labels = ["1", 1, 2.0, ("a", (3, 4.5)), 10**30, "é\n"]
    agent = ka.Agent(ka.UCB(), labels, seed)
    agent.update(2.0, 3)
    agent.save(path := tmp_path / "agent.json")
    json.loads(path.read_text(), parse_constant=pytest.fail)
    twins = [ka.Agent.load(path), pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)]
    expected = agent.select_many(50)
    for twin in twins:
        assert repr(twin.arms) == repr(labels)
        assert (twin.select_many(50) == expected) == (seed == 0 or twin is not twins[0])
    assert [entry.name for entry in tmp_path.iterdir()] == ["agent.json"]


def test_loading_with_another_policy_or_seed(tmp_path):
    fed(ka.EpsilonGreedy(0.1), [1, 5], k=3).save(path := tmp_path / "agent.json")
    assert chances(ka.Agent.load(path, ka.EpsilonGreedy(0.3))) == pytest.approx([0.1, 0.8, 0.1])
    assert ka.Agent.load(path, ka.Greedy(initial=9)).values == {0: 1, 1: 5, 2: 9}
    assert ka.Agent.load(path, ka.UCB()).rank() == [2, 1, 0]
    a, b = (ka.Agent.load(path, seed=seed).select_many(300) for seed in (1, 2))
    assert a != b
    with pytest.raises(ka.InputError, match="cannot use the stored state"):
        ka.Agent.load(path, ka.Gradient())


def test_a_users_function_is_never_stored(tmp_path):
    fed(policy := ka.Greedy(step_size=slowly), [4]).save(path := tmp_path / "agent.json")
    with pytest.raises(ka.InputError, match="policy="):
        ka.Agent.load(path)
    assert ka.Agent.load(path, policy).values == {0: 1}


VERSION_1 = """{"format": "karmed.agent", "version": 1, "policy": "UCB(c=2)",
"arms": ["a", ["b", 1]],
"rewards": 4, "generator": {"key": 7, "position": 4, "seeded": true}, "shared": {},
"state": {"value": [0.5, 0.0], "count": [4.0, 0.0], "width": [0.5, "inf"]}}"""


def test_auto_of_version_1_opens():
    stored = json.loads((path := Path(__file__).parent / "auto-1.json").read_text())
    agent = ka.Agent.load(path)
    assert (agent.policy, list(agent.values.values())) == (ka.Auto(), stored["state"]["value"])
    agent.update(agent.select(), 1)
    assert sum(agent.counts.values()) == stored["rewards"] + 1


class MyAuto(ka.Auto):
    pass


def test_auto_of_version_1_keeps_all_that_it_had_and_learns_a_common_level(tmp_path):
    stored = json.loads((old := Path(__file__).parent / "auto-1.json").read_text())
    (agent := ka.Agent.load(old)).save(path := tmp_path / "agent.json")
    saved = json.loads(path.read_text())
    assert saved["version"] == 2
    for part in ("shared", "state", "generator"):
        assert stored[part].items() <= saved[part].items()
    path.write_text(json.dumps(stored | {"policy": None}))
    assert ka.Agent.load(path, MyAuto()).values == agent.values

    before, rng = np.array(stored["state"]["value"]), np.random.default_rng(0)
    arms, level = np.arange(9000) % 3, np.linspace(0, 5, 9000)
    agent.update_many(np.array(agent.arms)[arms], rng.normal(before[arms] + level, 0.5))
    explained = agent.explain()
    assert explained.value.tolist() == pytest.approx(before + 5, abs=0.25)
    assert (explained.common_drift > 5 * explained.drift).all()


def test_version_1_opens(tmp_path):
    (path := tmp_path / "agent.json").write_text(VERSION_1)
    agent = ka.Agent.load(path)
    assert (agent.policy, agent.values, agent.select()) == (
        ka.UCB(2),
        {"a": 0.5, ("b", 1): 0},
        ("b", 1),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1[:150], "cut off or damaged"),
        (VERSION_1.replace('"version": 1', '"version": 3'), "upgrade karmed"),
        (VERSION_1.replace("[4.0, 0.0]", "[4.0]"), "a number for each arm"),
        (VERSION_1.replace("UCB(c=2)", "exit()"), "unknown policy"),
        ("[1]", "not a saved agent"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (path := tmp_path / "agent.json").write_text(text)
    with pytest.raises(ka.InputError, match=message):
        ka.Agent.load(path)


def test_threads_lose_nothing():
    agent = ka.Agent(ka.EpsilonGreedy(0.5), 3)

    def work(thread):
        for step in range(3000):
            agent.update(agent.select(), 1)
            if step % 100 == 0:
                agent.add_arm((thread, step))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (sum(agent.counts.values()), len(agent.arms)) == (12_000, 123)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", [None, 0])
def test_only_seeded_agents_repeat_after_a_fork(seed):
    agent, context = ka.Agent(ka.Uniform(), 10, seed), multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    for _ in range(2):
        (
            child := context.Process(target=lambda: queue.put([agent.select() for _ in range(30)]))
        ).start()
        child.join()
    assert (queue.get() == queue.get()) == (seed == 0)


def test_how_an_agent_shows_itself():
    agent = ka.Agent(ka.Greedy(), ["<a>", "b"])
    agent.update("<a>", 2)
    assert repr(agent) == "<Agent Greedy(): arms ['<a>', 'b'], 1 reward, best '<a>' at 2>"
    assert "<td>&lt;a&gt;</td><td>1</td><td>2</td><td>1</td>" in "".join(
        agent._repr_html_().split()
    )


@pytest.mark.parametrize("k", [5, 64, 65, 200])
def test_one_lane_makes_the_choices_of_many_among_ties(k):
    study = Study({}, ka.Bernoulli(k), 3 * k, 64, 0)
    one, many = (CpuExecutor(study.loop(ka.UCB(0.5), n)).play(0, 64, int) for n in (1, 64))
    assert one.regrets.tolist() == many.regrets.tolist()


def test_workers_that_load_an_unseeded_agent_draw_apart(tmp_path):
    (agent := ka.Agent(ka.EpsilonGreedy(1), 10)).select(context="tv")
    agent.save(path := tmp_path / "agent.json")
    one, other = (ka.Agent.load(path).select_many(30, context="tv") for _ in range(2))
    assert one != other


@pytest.mark.parametrize("policy", [ka.Exp3(0.1), ka.TsallisINF()], ids=repr)
@pytest.mark.parametrize("context", [None, "tv"])
@pytest.mark.parametrize(("delay", "batch", "among"), [(7, 1, None), (0, 9, None), (0, 1, [0, 2])])
def test_a_reward_is_weighed_by_the_probability_that_its_choice_had(
    policy, context, delay, batch, among, tmp_path
):
    told, untold = (ka.Agent(policy, 3, seed=0) for _ in range(2))
    waiting, contexts = [], context and [context] * batch
    for step in range(60):
        chances, arms = told.probabilities(among, context), told.select_many(batch, among, context)
        same = untold.select_many(batch, among, context) if step % 2 or batch > 1 else None
        assert arms == (same or [untold.select(among, context)])
        waiting.append((arms, [(arm + 1) / 4 for arm in arms], [chances[arm] for arm in arms]))
        if step >= delay:
            told.update_many(*(rows := waiting.pop(0)), contexts)
            if batch > 1:
                untold.update_many(*rows[:2], contexts=contexts)
            else:
                untold.update(rows[0][0], rows[1][0], context=context)
        if step == 30:
            untold.save(tmp_path / "agent.json")
            untold = ka.Agent.load(tmp_path / "agent.json")
    assert untold.probabilities(context=context) == pytest.approx(
        told.probabilities(context=context)
    )


def test_choices_that_get_no_reward_are_not_taken_for_late_ones():
    told, untold = (ka.Agent(ka.Exp3(0.1), 3, seed=0) for _ in range(2))
    for step in range(300):
        chances, arm = told.probabilities(), told.select()
        assert untold.select() == arm
        if step < 10 or step % 2:
            told.update(arm, arm / 2, chances[arm])
            untold.update(arm, arm / 2)
    assert untold.probabilities() == pytest.approx(told.probabilities())


def test_a_late_click_is_not_matched_with_a_choice_from_long_ago(tmp_path):
    """Only clicks are reported, so most choices are never answered."""
    told, untold = (ka.Agent(ka.Exp3(0.05), 3, seed=0) for _ in range(2))
    waiting, draws = [], np.random.default_rng(0).random(3000)
    for step, draw in enumerate(draws):
        chances, arm = untold.probabilities(), untold.select()
        waiting.append((arm, 1, chances[arm]) if draw < 0.2 + arm / 10 else None)
        if step > 3 and (click := waiting.pop(0)):
            told.update(*click)
            untold.update(*click[:2])
        if step == 1500:
            untold.save(tmp_path / "agent.json")
            untold = ka.Agent.load(tmp_path / "agent.json")
    assert untold.probabilities() == pytest.approx(told.probabilities(), rel=0.05)
