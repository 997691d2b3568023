"""`simulate` against a plain Numba loop, NumPy, JAX and river. Times are for one step."""

import os
import tempfile
import time
from pathlib import Path

import other_simulators
import plain_numba as plain
from plain_numpy import with_numpy
from timing import compare, duration, heading, python

import karmed as ka

THREADS = os.cpu_count()
EPSILON_GREEDY, TESTBED = ka.EpsilonGreedy(0.1), ka.Gaussian(k=10)


def ours(policy, problem, steps, runs, threads=THREADS):
    def job():
        result = ka.simulate(policy, problem, steps, runs, 0, threads=threads, progress=False)
        return result.summary["regret"][0]

    return job


def against_loop(case, policy, loop, problem=TESTBED, steps=1000, runs=20_000):
    mine, theirs = ours(policy, problem, steps, runs), lambda: loop(problem.k, steps, runs, THREADS)
    if runs >= 1000:
        assert abs(mine() / theirs() - 1) < 0.1, f"{case}: the two do not agree on the regret"
    compare(case, mine, "plain Numba", theirs, steps * runs)


def main():
    loop = plain.loop(plain.epsilon_greedy)
    heading("10 arms, 1,000 steps")
    against_loop("ε-greedy", EPSILON_GREEDY, loop)
    against_loop("UCB", ka.UCB(2), plain.loop(plain.ucb))
    against_loop("Gradient", ka.Gradient(0.1), plain.loop(plain.gradient, plain.ascend))
    mine, steps = ours(EPSILON_GREEDY, TESTBED, 1000, 20_000), 20_000_000
    for name, study, runs in [
        ("JAX `scan`", other_simulators.with_jax, 10_000),
        ("NumPy", with_numpy, 5000),
        ("river", other_simulators.with_river, 20),
    ]:
        compare("ε-greedy", mine, name, lambda: study(1000, runs), steps, 1000 * runs)  # noqa: B023
    one_thread = ours(EPSILON_GREEDY, TESTBED, 1000, 20_000, threads=1)
    compare(f"ε-greedy, {THREADS} threads", mine, "one thread", one_thread, steps)

    heading("ε-greedy on other shapes")
    for k, runs in [(2, 20_000), (3, 20_000), (17, 20_000), (100, 4000), (1000, 1000), (5000, 200)]:
        against_loop(f"k = {k:,}", EPSILON_GREEDY, loop, ka.Gaussian(k), runs=runs)
    clicks = plain.loop(plain.epsilon_greedy, bernoulli=True)
    against_loop("Bernoulli", EPSILON_GREEDY, clicks, ka.Bernoulli())
    drifting = plain.loop(plain.epsilon_greedy, drift=0.01)
    against_loop("Drift", EPSILON_GREEDY, drifting, ka.Gaussian(drift=0.01), runs=5000)
    against_loop("7 runs of 10⁶ steps", EPSILON_GREEDY, loop, steps=10**6, runs=7)
    against_loop("One run of 2·10⁷ steps", EPSILON_GREEDY, loop, steps=2 * 10**7, runs=1)
    against_loop("The same, UCB", ka.UCB(2), plain.loop(plain.ucb), steps=10**7, runs=1)
    untried = plain.loop(plain.ucb), ka.Gaussian(5000)
    against_loop("UCB, k = 5,000, all untried", ka.UCB(2), *untried, runs=1000)

    heading("A whole process")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {**os.environ, "NUMBA_CACHE_DIR": folder}}
        figure = python("-m", "karmed", "figure", "2.2", **options)
        start = time.perf_counter()
        figure()
        print(
            f"| `karmed figure 2.2`, first time | {duration(time.perf_counter() - start)} | | | |"
        )
        imports = python("-c", "import numba, pandas, matplotlib.pyplot")
        compare("`karmed figure 2.2`", figure, "importing Numba, pandas and pyplot", imports)
    study = "from plain_numpy import with_numpy; [with_numpy(1000, 2000) for _ in range(3)]"
    command, script = (
        python("-m", "karmed", "simulate"),
        python("-c", study, cwd=Path(__file__).parent),
    )
    compare("`karmed simulate`", command, "a NumPy script", script, repeats=9)
