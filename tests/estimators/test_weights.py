import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import karmed as ka
from karmed.estimators.schedules import as_schedule
from karmed.estimators.update import toward

step_sizes = st.one_of(
    st.none(),
    st.floats(0.001, 1),
    st.floats(0.001, 1).map(ka.Unbiased),
    st.floats(0.1, 2).map(ka.Polynomial),
    st.floats(0.1, 50).map(ka.Harmonic),
    st.just(lambda n: 1 / (n + 3)),
)


@given(step_sizes, st.lists(st.floats(-100, 100), min_size=1, max_size=40))
def test_weights_give_the_estimate(step_size, numbers):
    value, *rewards = numbers
    for n, reward in enumerate(rewards, 1):
        value = toward(value, reward, as_schedule(step_size)(n))
    weights = ka.reward_weights(step_size, len(rewards))
    assert weights.sum() == pytest.approx(1)
    assert weights @ numbers == pytest.approx(value, abs=1e-9)


def test_known_weights():
    assert ka.reward_weights(0.5, n=3).tolist() == [0.125, 0.125, 0.25, 0.5]
    np.testing.assert_allclose(ka.reward_weights(None, 4), [0, 0.25, 0.25, 0.25, 0.25])
    np.testing.assert_allclose(ka.reward_weights(ka.Unbiased(0.5), 3), np.array([0, 1, 2, 4]) / 7)


@pytest.mark.parametrize("alpha", [1e-12, 0.1, 1])
def test_unbiased_follows_the_books_recurrence(alpha):
    trace = 0
    for n in range(1, 50):
        trace += alpha * (1 - trace)
        assert ka.Unbiased(alpha)(n) == pytest.approx(alpha / trace, rel=1e-12)


def test_a_function_out_of_range_is_refused():
    with pytest.raises(ka.InputError, match=r"step_size\(3\) is 1.5"):
        ka.reward_weights(lambda n: n / 2, 5)
