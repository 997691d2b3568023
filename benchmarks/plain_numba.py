"""What a skilled user writes with Numba alone: a loop over runs and steps on each thread.

Like karmed, it breaks ties fairly and keeps the sums and the squares that give standard errors
for the reward, the share of optimal choices and the regret at every step. A policy is a pair of
inlined functions, `choose` and `learn`, over three arrays with a cell for each arm.

Each thread has a NumPy `Generator`. With `prange` and `np.random`, the more usual way to write
this, ε-greedy takes over twice as long.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

inline = numba.njit(forceinline=True, error_model="numpy", _nrt=False)  # No reference counts.


@inline
def argmax(rng, scores):
    best, top, ties = 0, scores[0], 1
    for arm in range(1, len(scores)):
        if scores[arm] > top:
            best, top, ties = arm, scores[arm], 1
        elif scores[arm] == top:
            ties += 1
            if rng.random() * ties < 1:
                best = arm
    return best


@inline
def average(q, n, work, arm, reward, t):
    n[arm] += 1
    q[arm] += (reward - q[arm]) / n[arm]


@inline
def epsilon_greedy(rng, q, n, work, t):
    return int(rng.random() * len(q)) if rng.random() < 0.1 else argmax(rng, q)


@inline
def ucb(rng, q, n, work, t):
    if t <= len(q):
        return t - 1
    log_t = math.log(t)
    for arm in range(len(q)):
        work[arm] = q[arm] + 2 * math.sqrt(log_t / n[arm])
    return argmax(rng, work)


@inline
def softmax(scores, scale, out):
    top, total = scores.max(), 0.0
    for arm in range(len(scores)):
        out[arm] = math.exp((scores[arm] - top) * scale)
        total += out[arm]
    for arm in range(len(scores)):
        out[arm] /= total


@inline
def sample(rng, probabilities):
    u = rng.random()
    for arm in range(len(probabilities) - 1):
        u -= probabilities[arm]
        if u < 0:
            return arm
    return len(probabilities) - 1


@inline
def gradient(rng, preferences, baseline, pi, t):
    softmax(preferences, 1.0, pi)
    return sample(rng, pi)


@inline
def ascend(preferences, baseline, pi, chosen, reward, t):
    baseline[0] += (reward - baseline[0]) / t
    push = 0.1 * (reward - baseline[0])
    for arm in range(len(pi)):
        preferences[arm] -= push * pi[arm]
    preferences[chosen] += push


def loop(choose, learn=average, *, bernoulli=False, drift=0.0, room=0):
    """Compile a study. It returns the mean regret at the last step.

    The third array has `room` for so many more numbers.
    """

    @numba.njit(nogil=True, error_model="numpy")
    def play(rng, k, steps, runs):
        width = -(-steps // 10_000)
        sums, q, n = np.zeros((-(-steps // width), 5)), np.empty(k), np.empty(k)
        work = np.empty(k + room)
        for _ in range(runs):
            means = rng.random(k) if bernoulli else rng.standard_normal(k)
            best, regret, point, left = means.max(), 0.0, 0, width
            q[:], n[:] = 0.0, 0.0
            for t in range(1, steps + 1):
                arm = choose(rng, q, n, work, t)
                if bernoulli:
                    reward = 1.0 if rng.random() < means[arm] else 0.0
                else:
                    reward = means[arm] + rng.standard_normal()
                learn(q, n, work, arm, reward, t)
                regret += best - means[arm]
                sums[point, 0] += reward
                sums[point, 1] += reward * reward
                sums[point, 2] += means[arm] == best
                left -= 1
                if left == 0:
                    sums[point, 3] += regret
                    sums[point, 4] += regret * regret
                    point, left = point + 1, width
                if drift:
                    best = -np.inf
                    for other in range(k):
                        means[other] += drift * rng.standard_normal()
                        best = max(best, means[other])
        return sums

    def study(k, steps, runs, threads):
        shares = [len(range(thread, runs, threads)) for thread in range(threads)]
        generators = np.random.default_rng(0).spawn(threads)
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(play, generators, [k] * threads, [steps] * threads, shares)
        return sum(parts)[-1, 3] / runs

    return study
