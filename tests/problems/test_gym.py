import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import karmed as ka

SWITCHING = ka.Switching([ka.Gaussian(means=[1, 0], noise=0), ka.Bernoulli(means=[0, 1])], every=2)


def make(problem, **options):
    return gymnasium.make("karmed.gym:karmed/Bandit-v0", problem=problem, **options)


@pytest.mark.parametrize("problem", [ka.Gaussian(drift=0.1), ka.Bernoulli(3), SWITCHING], ids=str)
def test_gymnasiums_checks(problem):
    check_env(make(problem).unwrapped)


def test_an_episode():
    (env := make(SWITCHING, steps=5)).reset(seed=0)
    _, rewards, _, truncated, infos = zip(*(env.step(0) for _ in range(5)), strict=True)
    assert (rewards, truncated) == ((1, 1, 0, 0, 1), (False,) * 4 + (True,))
    assert np.cumsum([info["regret"] for info in infos]).tolist() == [0, 0, 1, 2, 2]
