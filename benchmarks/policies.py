"""Each policy in `simulate`, against a plain Numba loop of the same policy."""

import math

import plain_numba as plain
from plain_numba import argmax, average, inline, loop, sample, softmax
from simulator import TESTBED, against_loop, ours
from timing import compare, heading

import karmed as ka


@inline
def greedy(rng, q, n, work, t):
    return argmax(rng, q)


@inline
def uniform(rng, q, n, work, t):
    return int(rng.random() * len(q))


@inline
def boltzmann(rng, q, n, work, t):
    softmax(q, 1 / 0.2, work)
    return sample(rng, work)


@inline
def ucb_tuned(rng, q, n, work, t):
    if t <= len(q):
        return t - 1
    log_t = math.log(t)
    for arm in range(len(q)):
        ratio = log_t / n[arm]
        variance = q[arm] * (1 - q[arm]) + math.sqrt(2 * ratio)  # Rewards are 0 or 1.
        work[arm] = q[arm] + math.sqrt(ratio * min(0.25, variance))
    return argmax(rng, work)


@inline
def kl_bound(p, limit):
    """Newton's method from above, to 1e-6."""
    if p == 0 or p == 1:
        return max(p, 1 - math.exp(-limit))
    target = limit - p * math.log(p) - (1 - p) * math.log(1 - p)
    q = min(p + math.sqrt(limit / 2), 1 - math.exp(-target / (1 - p)), 1 - 1e-12)
    while True:
        step = (-p * math.log(q) - (1 - p) * math.log(1 - q) - target) * q * (1 - q) / (q - p)
        if step < 1e-6:
            return q
        q -= step


@inline
def klucb(rng, q, n, work, t):
    if t <= len(q):
        return t - 1
    log_t = math.log(t)
    for arm in range(len(q)):
        work[arm] = kl_bound(q[arm], log_t / n[arm])
    return argmax(rng, work)


@inline
def beta_thompson(rng, q, n, work, t):
    for arm in range(len(q)):
        work[arm] = rng.beta(1 + q[arm] * n[arm], 1 + (1 - q[arm]) * n[arm])
    return argmax(rng, work)


@inline
def gaussian_thompson(rng, q, n, work, t):
    for arm in range(len(q)):
        variance = 1 / (1 + n[arm])
        work[arm] = q[arm] * n[arm] * variance + math.sqrt(variance) * rng.standard_normal()
    return argmax(rng, work)


@inline
def exp3(rng, log_weights, n, p, t):
    softmax(log_weights, 1.0, p)
    for arm in range(len(p)):
        p[arm] = 0.9 * p[arm] + 0.1 / len(p)
    return sample(rng, p)


@inline
def reweigh(log_weights, n, p, arm, reward, t):
    log_weights[arm] += 0.1 * reward / (p[arm] * len(p))


@inline
def explore_first(rng, q, n, work, t):
    if t <= 10 * len(q):
        return t % len(q)
    if t == 10 * len(q) + 1:
        work[0] = argmax(rng, q)
    return int(work[0])


@inline
def discounted_ucb(rng, q, n, work, t):
    if t <= len(q):
        return t - 1
    log_t = math.log(n.sum() + 1)
    for arm in range(len(q)):
        work[arm] = q[arm] + 2 * math.sqrt(log_t / n[arm])
    return argmax(rng, work)


@inline
def forget(q, n, work, arm, reward, t):
    for other in range(len(n)):
        n[other] *= 0.99
    average(q, n, work, arm, reward, t)


@inline
def top_two(rng, q, n, work, t):
    """It is told the noise, and keeps no level."""
    if t <= len(q) or rng.random() < 0.02:
        return t - 1 if t <= len(q) else int(rng.random() * len(q))
    leader, squares = q.argmax(), 1e-300
    for arm in range(len(q)):
        work[arm] = math.exp(-0.5 * (q[leader] - q[arm]) ** 2 / (1 / n[arm] + 1 / n[leader]))
        squares += work[arm] ** 2 * (arm != leader)
    work[leader] = math.sqrt(squares)
    total = work.sum()
    for arm in range(len(q)):
        work[arm] /= total
    return plain.sample(rng, work)


@inline
def imed(rng, q, n, work, t):
    """The logarithms that depend on one arm alone are kept, after the arms' indices."""
    k = len(q)
    if t <= k:
        return t - 1
    best = q.max()
    log_best, log_rest = math.log(best + 1e-300), math.log(1 - best + 1e-300)
    for arm in range(k):
        kl = work[k + arm] - q[arm] * log_best - (1 - q[arm]) * log_rest if q[arm] < best else 0.0
        work[arm] = -n[arm] * kl - work[2 * k + arm]
    return argmax(rng, work[:k])


@inline
def keep_logs(q, n, work, arm, reward, t):
    average(q, n, work, arm, reward, t)
    p, k = q[arm], len(q)
    work[k + arm] = p * math.log(p + 1e-300) + (1 - p) * math.log(1 - p + 1e-300)
    work[2 * k + arm] = math.log(n[arm])


@inline
def tsallis(rng, losses, last, p, t):
    """The paper's Newton's method, from the last step's x, until the sum is within 1e-6 of 1."""
    x = min(last[0] if t > 1 else 0.0, losses.min() - math.sqrt(t))
    while True:
        total, slope = 0.0, 0.0
        for arm in range(len(p)):
            inverse = 1 / (losses[arm] - x)
            p[arm] = t * inverse * inverse
            total, slope = total + p[arm], slope + 2 * p[arm] * inverse
        if abs(total - 1) < 1e-6:
            last[0] = x
            return sample(rng, p)
        x = min(x - (total - 1) / slope, losses.min() - math.sqrt(t))


@inline
def add_loss(losses, last, p, arm, reward, t):
    losses[arm] += (1 - reward) / p[arm]


WINDOW = 1000


@inline
def sliding_ucb(rng, totals, n, work, t):
    log_t = math.log(min(t, WINDOW))
    for arm in range(len(n)):
        inverse = 1 / max(n[arm], 1.0)
        work[arm] = totals[arm] * inverse + 2 * math.sqrt(log_t * inverse) if n[arm] else math.inf
    return argmax(rng, work[: len(n)])


@inline
def slide(totals, n, work, arm, reward, t):
    oldest = len(n) + 2 * (t % WINDOW)
    if t > WINDOW:
        n[int(work[oldest])] -= 1
        totals[int(work[oldest])] -= work[oldest + 1]
    work[oldest], work[oldest + 1] = arm, reward
    n[arm] += 1
    totals[arm] += reward


def spelt_out(value, count, step):
    return value + 2 * math.sqrt(math.log(step) / count)


CLICKS = ka.Bernoulli(k=10)
CASES = [
    (ka.Greedy(), TESTBED, greedy, average),
    (ka.Uniform(), TESTBED, uniform, average),
    (ka.ExploreFirst(10), TESTBED, explore_first, average),
    (ka.Softmax(0.2), TESTBED, boltzmann, average),
    (ka.GaussianThompson(), TESTBED, gaussian_thompson, average),
    (ka.TopTwo(), TESTBED, top_two, average),
    (ka.UCB(2, discount=0.99), TESTBED, discounted_ucb, forget),
    (ka.IndexPolicy(spelt_out), TESTBED, plain.ucb, average),
    (ka.UCBTuned(), CLICKS, ucb_tuned, average),
    (ka.KLUCB(), CLICKS, klucb, average),
    (ka.BetaThompson(), CLICKS, beta_thompson, average),
    (ka.Exp3(0.1), CLICKS, exp3, reweigh),
    (ka.IMED(), CLICKS, imed, keep_logs),
    (ka.TsallisINF(), CLICKS, tsallis, add_loss),
]


def main():
    heading("10 arms, 1,000 steps")
    for policy, problem, choose, learn in CASES:
        study = loop(choose, learn, bernoulli=problem is CLICKS, room=20 * (choose is imed))
        against_loop(f"`{policy}`", policy, study, problem, runs=8000)
    sliding, study = ka.UCB(2, window=WINDOW), loop(sliding_ucb, slide, room=2 * WINDOW)
    against_loop(f"`{sliding}`, 5,000 steps", sliding, study, steps=5000, runs=2000)
    own, built_in = (ours(p, TESTBED, 1000, 20_000) for p in (ka.IndexPolicy(spelt_out), ka.UCB(2)))
    compare("`IndexPolicy` that spells out UCB", own, "`UCB(2)`", built_in, 2e7)
