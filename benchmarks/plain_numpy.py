"""ε-greedy on the testbed in NumPy. It returns the mean regret."""

import numpy as np

EPSILON = 0.1


def with_numpy(steps, runs, k=10):
    """Vectorised over runs. Ties are broken, at extra cost, only in the runs that have them."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    means = rng.standard_normal((k, runs))
    q, n, best, regret = np.zeros((k, runs)), np.zeros((k, runs)), means.max(axis=0), np.zeros(runs)
    sums = np.empty((steps, 5))
    for step in range(steps):
        is_top = q == q.max(axis=0)
        arms = is_top.argmax(axis=0)
        tied = np.flatnonzero(is_top.sum(axis=0, dtype=np.uint8) > 1)
        arms[tied] = (is_top[:, tied] * rng.random((k, len(tied)))).argmax(axis=0)
        u = rng.random(runs)
        cells = np.where(u < EPSILON, (u * (k / EPSILON)).astype(int), arms) * runs + rows
        value = means.take(cells)
        reward = value + rng.standard_normal(runs)
        count, old = n.take(cells) + 1, q.take(cells)
        n.put(cells, count)
        q.put(cells, old + (reward - old) / count)
        regret += best - value
        sums[step, :3] = reward.sum(), reward @ reward, (value == best).sum()
        sums[step, 3:] = regret.sum(), regret @ regret
    return sums[-1, 3] / runs
