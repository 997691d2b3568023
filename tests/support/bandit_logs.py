"""Logs made by bandits, and how often intervals from them cover. The benchmarks use this too."""

import warnings

import numpy as np
import pandas as pd

import karmed as ka

REWARDS = {
    "Gaussian": (np.array([0.0, 0.3, 0.5, 1.0]), 1000, 10),
    "1% clicks": (np.array([0.006, 0.008, 0.01, 0.015]), 10_000, 100),
}
SHARES = np.array([0.4, 0.3, 0.2, 0.1])


def loggers(kind):
    thompson = ka.GaussianThompson() if kind == "Gaussian" else ka.BetaThompson()
    return [ka.Uniform(), ka.EpsilonGreedy(0.1), thompson]


def make_log(policy, kind, seed):
    """The policy learns after each small batch."""
    (means, rows, batch), rng = REWARDS[kind], np.random.default_rng(seed)
    agent, parts = ka.Agent(policy, len(means), seed), []
    for _ in range(rows // batch):
        chances, arms = (
            np.array([*agent.probabilities().values()]),
            np.array(agent.select_many(batch)),
        )
        rewards = rng.normal(means[arms]) if kind == "Gaussian" else rng.random(batch) < means[arms]
        agent.update_many(arms, rewards)
        parts.append((arms, rewards, chances[arms].clip(1e-12, 1)))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return pd.DataFrame(dict(zip(["arm", "reward", "propensity"], columns, strict=True)))


def intervals(policy, kind, logs):
    """A row for each interval: whether it covered, and the same and the width of the textbook's."""
    means, rows = REWARDS[kind][0], []

    def add(what, truth, low, high, sample):
        margin = 1.96 * np.std(sample) / max(len(sample) - 1, 1) ** 0.5
        rows.append(
            (
                what,
                low <= truth <= high,
                high - low,
                abs(np.mean(sample) - truth) <= margin,
                2 * margin,
            )
        )

    for seed in range(logs):
        log = ka.read_log(frame := make_log(policy, kind, seed))
        for name, step_size in [("estimate", None), ("estimate, α = 0.01", 0.01)]:
            for row in ka.estimate(log, step_size).itertuples():
                add(
                    name,
                    means[row.arm],
                    row.low,
                    row.high,
                    frame.reward[frame.arm == row.arm].to_numpy(),
                )
        for name, shares in [
            ("evaluate, a mix", SHARES),
            ("evaluate, the worst arm", np.eye(4)[0]),
        ]:
            with warnings.catch_warnings(action="ignore", category=ka.WeakLogWarning):
                table = ka.evaluate(dict(enumerate(shares)), log)
            terms = (shares[frame.arm] * frame.reward / frame.propensity).to_numpy()
            for row in table.itertuples():
                add(name, shares @ means, row.low, row.high, terms)
    return pd.DataFrame(
        rows, columns=["what", "covers", "width", "textbook_covers", "textbook_width"]
    )
