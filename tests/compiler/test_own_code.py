"""A user's functions and classes in the engines."""

import math
import types

import numba
import numpy as np
import pytest

import karmed as ka
from karmed.compiler import kernels

settings = types.ModuleType("settings")


def bonus(value, count, step, c):
    return value + c * math.sqrt(math.log(step) / count)


def test_a_sweep_of_a_parameter_compiles_once():
    own = ka.simulate(ka.IndexPolicy(bonus, parameter=0.5), runs=64, seed=0).summary
    before = len(kernels._loaded)
    sweep = ka.simulate([ka.IndexPolicy(bonus, parameter=c) for c in (0.5, 1, 2)], runs=64, seed=0)
    assert len(kernels._loaded) == before
    built_in = ka.simulate([ka.UCB(c) for c in (0.5, 1, 2)], runs=64, seed=0).summary
    assert sweep.summary.regret[0] == own.regret[0]
    assert sweep.summary.regret.tolist() == pytest.approx(built_in.regret.tolist())
    assert sweep.plot(kind="sweep").axes[0].get_xlabel() == "parameter (·)"
    with pytest.raises(ka.InputError, match="give parameter="):
        ka.IndexPolicy(bonus)


def test_an_index_that_spells_out_ucb_is_ucb():
    def ucb(value, count, step):
        return value + 2 * math.sqrt(math.log(step) / count)

    own, built_in = ka.simulate([ka.IndexPolicy(ucb), ka.UCB(2)], runs=64, seed=0).summary.regret
    assert own == pytest.approx(built_in, rel=1e-9)


def test_a_changed_value_never_gives_the_old_answer():
    scope = {"SIGN": 1.0, "table": np.ones(1), "settings": settings, "numba": numba}
    exec("def helper(x): return x", scope)
    exec(
        "def score(value, count, step): return SIGN * table[0] * settings.sign * helper(value)",
        scope,
    )
    settings.sign, policy = 1, ka.IndexPolicy(scope["score"])

    def agent():
        (made := ka.Agent(policy, 2)).update_many([0, 1], [0.0, 1.0])
        return made

    first = agent()
    assert first.select() == 1
    changes = [
        "SIGN = -1.0",
        "table[0] = -1",
        "settings.sign = -1",
        "@numba.njit\ndef helper(x): return -x",
    ]
    for n, change in enumerate(changes):
        exec(change, scope)
        assert agent().select() == n % 2, change
    exec("SIGN = 1.0", scope)
    assert first.probabilities() == {
        0: 0,
        1: 1,
    }  # Compiled only now, from the values it began with.


def uses_a_dict(value, count, step):
    bonuses = {"a": object()}
    return value + bonuses["a"]


def calls_a_stranger(value, count, step):
    return value + stranger(count)  # noqa: F821


def returns_nothing(value, count, step):
    value + count


def goes_nan(value, count, step):
    return math.sqrt(3 - count)


@pytest.mark.parametrize(
    ("score", "line", "words"),
    [
        (uses_a_dict, 1, "object"),
        (calls_a_stranger, 0, "stranger"),
        (returns_nothing, 0, "number"),
        (goes_nan, 0, "nan.*count 4"),
    ],
)
def test_errors_are_short_and_point_at_the_users_line(score, line, words):
    with pytest.raises(ka.InputError, match=words) as error:
        ka.simulate(ka.IndexPolicy(score), runs=1)
    assert f"test_own_code.py, line {score.__code__.co_firstlineno + line}" in str(error.value)
    assert len(str(error.value)) < 450


def test_an_index_must_be_a_function_of_three():
    with pytest.raises(ka.InputError, match=r"\(value, count, step\)"):
        ka.IndexPolicy(lambda value: value)


class Noisy(ka.Policy):
    random = True

    def priority(self, arm, now, draw):
        return arm.value + ka.random.uniform(draw)


def test_a_random_policy_with_no_distribution_gets_sampled_probabilities():
    (agent := ka.Agent(Noisy(), 2, seed=0)).update(0, 0.5)
    assert agent.probabilities()[0] == pytest.approx(7 / 8, abs=0.005)


TABLE = np.arange(3.0)


def test_an_index_out_of_bounds_is_an_error():
    agent = ka.Agent(ka.IndexPolicy(lambda value, count, step: TABLE[int(count)]), 1)
    agent.update_many([0] * 3, [0] * 3)
    with pytest.raises(IndexError, match="NUMBA_DISABLE_JIT"):
        agent.select()
