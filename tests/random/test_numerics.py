"""Compiled draws and elementary functions, against SciPy and NumPy."""

import math

import numpy as np
import pytest
from scipy import stats

from karmed import random
from karmed.compiler.kernels import Kernels
from karmed.compiler.primitives import wrap
from karmed.compiler.spec import Spec
from karmed.random import fork, key_of, mix, normal, uniform
from karmed.random.student import student_critical, student_criticals


class Numbers(Spec):
    def draws(self, key, purpose, uniforms, normals):
        """A row for each step and a column for each run, derived as the engines do."""
        for step in range(uniforms.shape[0]):
            for run in range(uniforms.shape[1]):
                draw = mix(fork(fork(key, purpose), step) + wrap(fork(fork(key, random.RUN), run)))
                uniforms[step, run], normals[step, run] = uniform(draw), normal(draw)

    def functions(self, x, out):
        for n in range(len(x)):
            out[0, n], out[1, n], out[2, n] = math.log(x[n]), math.exp(x[n]), math.expm1(x[n])


def call(method, *arguments):
    Kernels(Numbers()).call(method, *arguments)


def draws(seed=0, purpose=random.CHOICE, shape=(1000, 1000)):
    uniforms, normals = np.empty(shape), np.empty(shape)
    call("draws", key_of(seed), purpose, uniforms, normals)
    return uniforms, normals


def test_fork_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [fork(1234567, n) for n in range(3)] == published


def test_uniforms_are_uniform():
    uniforms = draws()[0].ravel()
    assert 0 <= uniforms.min() < uniforms.max() < 1
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-3
    assert stats.kstest(uniforms * 2**32 % 1, "uniform").pvalue > 1e-3


def test_normals_are_normal_far_into_both_tails():
    edges = np.array([-np.inf, *np.linspace(-4.75, 4.75, 77), np.inf])
    counts = sum(np.histogram(draws(seed, shape=(2000, 2000))[1], edges)[0] for seed in range(8))
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * counts.sum()).pvalue > 1e-3
    assert min(counts[0], counts[-1]) > 10


@pytest.mark.parametrize("between", ["runs", "steps", "purposes", "seeds", "corners"])
def test_draws_are_independent(between):
    u = draws()[0]
    a, b = {
        "runs": lambda: (u[:, ::2], u[:, 1::2]),
        "steps": lambda: (u[::2], u[1::2]),
        "purposes": lambda: (u, draws(purpose=random.PAYMENT)[0]),
        "seeds": lambda: (u, draws(seed=1)[0]),
        # Before mixing, a draw is a step's key plus a run's, so these two sums would be equal.
        "corners": lambda: ((u[::2, ::2] + u[1::2, 1::2]) % 1, (u[::2, 1::2] + u[1::2, ::2]) % 1),
    }[between]()
    counts = np.histogram2d(a.ravel(), b.ravel(), 32, [(0, 1), (0, 1)])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 1e-3


def test_python_and_compiled_draws_agree():
    key, (uniforms, normals) = key_of(0), draws(shape=(1, 2000))
    occasion = fork(fork(key, random.CHOICE), 0)
    bits = [mix(occasion + fork(fork(key, random.RUN), run)) for run in range(2000)]
    assert uniforms[0].tolist() == [uniform(draw) for draw in bits]
    np.testing.assert_allclose(normals[0], [normal(draw) for draw in bits], rtol=1e-14)


def test_log_exp_and_expm1_match_numpy():
    rng = np.random.default_rng(0)
    edges = [0, 1, np.inf, -np.inf, np.nan, 5e-324, 709.7, 709.9, -707, -800, 1e308]
    spread = 10 ** rng.uniform(-320, 308, 10**5)
    x = np.concatenate(
        [edges, spread, -spread, rng.uniform(-700, 700, 10**5), rng.normal(1, 1, 10**5)]
    )
    out = np.empty((3, len(x)))
    call("functions", x, out)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, [np.log(x), np.exp(x), np.expm1(x)], 5e-16, 1e-307)


def test_students_t_matches_scipy():
    degrees = [*range(1, 130), 1000, 16_383]
    assert list(map(student_critical, degrees)) == pytest.approx(stats.t.ppf(0.975, degrees), 1e-9)


@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-8])
def test_students_t_at_other_levels(alpha):
    degrees = np.array([2, 5, 30, 1000, np.inf])
    expected = stats.t.isf(alpha / 2, degrees)
    assert student_criticals(degrees, alpha) == pytest.approx(expected, rel=2e-3)
