"""ε-greedy on the 10-armed testbed in JAX and river. Each returns the mean regret."""

import functools

import gymnasium
import jax
import jax.numpy as jnp
from river import bandit

K, EPSILON = 10, 0.1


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
