"""`Agent` against river. Times are for one `select` and one `update`."""

import itertools

import numpy as np
from river import bandit, proba
from timing import compare, duration, fastest, heading, python

import karmed as ka


def clicks(k):
    """For each arm, an endless supply of rewards of 0 and 1."""
    rng = np.random.default_rng(0)
    kinds = [itertools.cycle((rng.random(997) < p).tolist()) for p in rng.random(min(k, 1000))]
    return list(itertools.islice(itertools.cycle(kinds), k))


def ours(policy, k, steps, rewards=None):
    agent, rewards = ka.Agent(policy, k, seed=0), rewards or clicks(k)

    def job():
        for _ in range(steps):
            arm = agent.select()
            agent.update(arm, next(rewards[arm]))

    return job


def rivers(policy, k, steps):
    arms, rewards = list(range(k)), clicks(k)
    for arm in arms:  # Until river has seen an arm, it takes a short cut.
        policy.update(arm, next(rewards[arm]))

    def job():
        for _ in range(steps):
            arm = policy.pull(arms)
            policy.update(arm, next(rewards[arm]))

    return job


PAIRS = {
    "ε-greedy": (ka.EpsilonGreedy(0.1), lambda: bandit.EpsilonGreedy(0.1, seed=0)),
    "UCB": (ka.UCB(2), lambda: bandit.UCB(2, seed=0)),
    "Thompson": (ka.BetaThompson(), lambda: bandit.ThompsonSampling(proba.Beta(), seed=0)),
}


def main():
    heading("`select` and `update`")
    for (k, steps), (name, (policy, other)) in itertools.product(
        [(10, 20_000), (1000, 300)], PAIRS.items()
    ):
        mine, theirs = ours(policy, k, 20_000), rivers(other(), k, steps)
        compare(f"{name}, k = {k:,}", mine, "river", theirs, 20_000, steps)
    nothing = [itertools.repeat(0.0)] * 100_000
    for name, policy, rewards in [
        ("ε-greedy", ka.EpsilonGreedy(0.1), None),
        ("Greedy", ka.Greedy(), None),
        ("Greedy, all arms tied", ka.Greedy(), nothing),
    ]:
        large, small = (ours(policy, k, 20_000, rewards) for k in (100_000, 10))
        compare(f"{name}, k = 100,000", large, "karmed at k = 10", small, 20_000)

    rng, n = np.random.default_rng(0), 10**6
    for k in (10, n):
        arms, rewards = rng.integers(k, size=n), rng.random(n)
        agent, other = ka.Agent(ka.EpsilonGreedy(0.1), k), bandit.EpsilonGreedy(0.1)
        rows = list(zip(arms.tolist(), rewards.tolist(), strict=True))
        compare(
            f"`update_many`, a row of 10⁶, k = {k:,}",
            lambda: agent.update_many(arms, rewards),  # noqa: B023
            "a loop over river's `update`",
            lambda: [other.update(*row) for row in rows],  # noqa: B023
            n,
            repeats=1,
        )
    heading("Thompson's probabilities, 5,000 arms")
    for pulls in (0, 4, 200):
        agent, arms = ka.Agent(ka.BetaThompson(), 5000), rng.integers(5000, size=5000 * pulls)
        agent.update_many(arms, rng.random(len(arms)) < rng.uniform(0.01, 0.1, 5000)[arms])
        print(f"| {pulls} rewards an arm | {duration(*fastest(agent.probabilities))} | | | |")

    heading("A whole process")
    start = python("-c", "import karmed as ka; ka.Agent(ka.EpsilonGreedy(0.1), 10).select()")
    compare(
        "A new process to its first decision",
        start,
        "`import river.bandit`",
        python("-c", "import river.bandit"),
    )
    imports = python("-c", "import numpy, llvmlite.binding")
    compare("The same", start, "importing NumPy and llvmlite", imports, repeats=9)
