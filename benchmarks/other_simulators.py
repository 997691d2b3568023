"""ε-greedy on the 10-armed testbed in NumPy, JAX and river. Each returns the mean regret."""

import functools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from river import bandit

K, EPSILON = 10, 0.1


def with_numpy(steps, runs):
    """Vectorised over runs. Ties are broken, at extra cost, only in the runs that have them."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    means = rng.standard_normal((K, runs))
    q, n, best, regret = np.zeros((K, runs)), np.zeros((K, runs)), means.max(axis=0), np.zeros(runs)
    sums = np.empty((steps, 5))
    for step in range(steps):
        is_top = q == q.max(axis=0)
        arms = is_top.argmax(axis=0)
        tied = np.flatnonzero(is_top.sum(axis=0, dtype=np.uint8) > 1)
        arms[tied] = (is_top[:, tied] * rng.random((K, len(tied)))).argmax(axis=0)
        u = rng.random(runs)
        cells = np.where(u < EPSILON, (u * (K / EPSILON)).astype(int), arms) * runs + rows
        value = means.take(cells)
        reward = value + rng.standard_normal(runs)
        count, old = n.take(cells) + 1, q.take(cells)
        n.put(cells, count)
        q.put(cells, old + (reward - old) / count)
        regret += best - value
        sums[step] = (
            reward.sum(),
            reward @ reward,
            (value == best).sum(),
            regret.sum(),
            regret @ regret,
        )
    return sums[-1, 3] / runs


@functools.partial(jax.jit, static_argnums=(0, 1))
def _scan(steps, runs):
    start, *_ = keys = jax.random.split(jax.random.key(0), steps + 1)
    means = jax.random.normal(start, (runs, K))
    best = means.max(axis=1)

    def step(state, key):
        q, n, regret = state
        choice, noise = jax.random.split(key)
        u = jax.random.uniform(choice, (runs,))
        ties = jnp.cumsum(q == q.max(axis=1, keepdims=True), axis=1)
        greedy = (ties <= ((u - EPSILON) / (1 - EPSILON) * ties[:, -1])[:, None]).sum(axis=1)
        arms = jnp.where(u < EPSILON, (u * (K / EPSILON)).astype(int), greedy)
        pulled = jax.nn.one_hot(arms, K)
        value = (means * pulled).sum(axis=1)
        reward = value + jax.random.normal(noise, (runs,))
        n += pulled
        q += pulled * (reward[:, None] - q) / jnp.maximum(n, 1)
        regret += best - value
        sums = reward.sum(), reward @ reward, (value == best).sum(), regret.sum(), regret @ regret
        return (q, n, regret), sums

    zeros = jnp.zeros((runs, K))
    return jax.lax.scan(step, (zeros, zeros, jnp.zeros(runs)), keys[1:])[1]


def with_jax(steps, runs):
    """A compiled `scan` over steps, in float32."""
    return float(_scan(steps, runs)[3][-1]) / runs


def with_river(steps, runs):
    testbed = gymnasium.make("river_bandits/KArmedTestbed-v0", max_episode_steps=steps)
    trace = bandit.evaluate(
        [bandit.EpsilonGreedy(EPSILON, seed=0)], testbed, n_episodes=runs, seed=0
    )
    return sum(record["reward"] for record in trace)
