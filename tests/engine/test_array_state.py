"""State with arrays in it, for an arm and for all arms, in every engine."""

import json
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from policy_examples import Window, Windowed

import karmed as ka
from karmed.simulation.cpu_executor import CpuExecutor
from karmed.simulation.study import Study

SMALL, LARGE = Windowed(5), Windowed(100)  # The large one learns in place, with no copy.


@pytest.mark.parametrize("policy", [SMALL, LARGE], ids=str)
def test_a_window_matches_pandas_and_is_saved(policy, tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.integers(3, size=700), "reward": rng.random(700)})
    agent = ka.Agent(policy, 3, seed=0)
    agent.update_many(log.arm[:400], log.reward[:400])
    agent.add_arm("untried")
    agent.remove_arm(0)
    agent.save(path := tmp_path / "agent.json")
    assert len(json.loads(path.read_text())["state"]) == 2 + policy.size
    agent = ka.Agent.load(path, policy)
    for row in log[400:].query("arm > 0").itertuples():
        agent.update(row.arm, row.reward)
    means = log.groupby("arm").tail(policy.size).groupby("arm").reward.mean()
    assert agent.values == pytest.approx({1: means[1], 2: means[2], "untried": 0})


def test_a_window_is_the_same_in_every_engine():
    ka.check_policy(SMALL)
    study = Study({}, ka.Gaussian(4, drift=0.1), 400, 20, 0)
    one, many = (CpuExecutor(study.loop(LARGE, lanes)).play(0, 20, id) for lanes in (1, 16))
    assert one.regrets.tolist() == many.regrets.tolist()


class Moments(NamedTuple):
    matrix: np.ndarray


class Products(ka.Policy):
    """Keeps the sums of (1, R)ᵀ(1, R, R²) over all arms."""

    shared = Moments(np.zeros((2, 3)))

    def priority(self, arm, now, draw):
        return arm.value

    def observe(self, arm, now, reward):
        for row in range(2):
            for column in range(3):
                now.shared.matrix[row, column] += reward ** (row + column)
        return now.shared

    def learn(self, arm, now, reward, probability):
        return self.summary(math.sqrt(reward), arm.count + 1)

    def explain(self, arm, now):
        return {"matrix": now.shared.matrix.tolist()}


def test_a_shared_matrix_is_updated_and_a_failed_update_is_undone():
    agent = ka.Agent(Products(), 1, seed=0)
    agent.update_many([0, 0], [2, 3])
    with pytest.raises(ka.InputError, match="gave nan"):
        agent.update(0, -1)
    assert agent.explain().matrix[0] == [[2, 5, 13], [5, 13, 35]]
    assert not Products.shared.matrix.any()


OTHER = np.zeros(9)


class ReturnsAnotherArray(Windowed):
    def learn(self, arm, now, reward, probability):
        return Window(reward, arm.count + 1, OTHER)


class HoldsAList(Windowed):
    untried = Window(0.0, 0.0, [0.0, 0.0])


class UsesADict(ka.Policy):
    name: str = "unused, so harmless"
    bonuses = {"a": 1.0}  # noqa: RUF012

    def priority(self, arm, now, draw):
        return self.bonuses["a"]


class UsesAPrivateName(ka.Policy):
    _bonus = 1.0

    def priority(self, arm, now, draw):
        return self._bonus


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (ReturnsAnotherArray(3), "change the state's own arrays in place"),
        (HoldsAList(2), r"HoldsAList.untried holds \[0.0, 0.0\]"),
        (UsesADict(), r"(?s)self.bonuses.*cannot use UsesADict.bonuses, which is a dict"),
        (UsesAPrivateName(), "UsesAPrivateName._bonus, which has a name that starts with _"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_compiled_is_named(policy, message):
    for use in (lambda: ka.Agent(policy, 2), lambda: ka.simulate(policy, steps=1, runs=1)):
        with pytest.raises(ka.InputError, match=message) as error:
            use()
        assert len(str(error.value)) < 400
