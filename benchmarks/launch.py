"""The regret of a launch whose clicks come late, in a real `Experiment`. Nothing is timed."""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import karmed as ka

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from stores import Clock

SEEDS = range(1000, 1060)
RATES = np.array([0.02, 0.025, 0.03, 0.04])
LAUNCH = [(1, 500)] * 60 + [(20, 600)] * 60
"""Seconds and decisions: 500 a second for a minute, and then 30 a second for twenty."""


def log_uniform(rng, n):
    return 5 * 120 ** rng.random(n)


def uniform(rng, n):
    return rng.uniform(5, 600, n)


class Live:
    def __init__(self, policy, store):
        self.clock = Clock(store, pytest.MonkeyPatch())
        self.experiment = ka.Experiment.create("e", 4, policy, default_reward=0, store=store)

    def decide(self, n):
        return self.experiment.decide_many(n)

    def click(self, seconds, decisions):
        self.clock.move(seconds)
        self.experiment.reward_many({decision.id: 1 for decision in decisions})


class Counters:
    """Thompson sampling on plain counts of views and clicks, written without karmed."""

    def __init__(self, seed):
        self.rng, (self.views, self.clicks) = np.random.default_rng([seed, 1]), np.zeros((2, 4))

    def decide(self, n):
        arms = []
        for size in np.diff(np.linspace(0, n, 11).astype(int)):  # Views are counted as they go.
            draws = self.rng.beta(1 + self.clicks, 1 + self.views - self.clicks, (size, 4))
            self.views += np.bincount(lot := draws.argmax(axis=1), minlength=4)
            arms += lot.tolist()
        return [ka.Decision("", arm, 1.0) for arm in arms]

    def click(self, seconds, decisions):
        self.clicks += np.bincount([decision.arm for decision in decisions], minlength=4)


def launch(player, seed, delays):
    """The regret of a launch with clicks 5 s to 10 min late, and the burst's shares by arm.

    For one seed, each arm's nth showing in a tick fares the same for every player.
    """
    rng, now, late, shown = np.random.default_rng(seed), 0, [], []
    for seconds, n in LAUNCH:
        decisions, clicks = player.decide(n), rng.random((4, n)) < RATES[:, None]
        shown += (arms := [decision.arm for decision in decisions])
        for arm, dues in enumerate(now + delays(rng, (4, n))):
            own = [decisions[row] for row in np.flatnonzero(np.equal(arms, arm))]
            late += [(dues[i], own[i]) for i in np.flatnonzero(clicks[arm, : len(own)])]
        now += seconds
        player.click(seconds, [decision for due, decision in late if due <= now])
        late = [(due, decision) for due, decision in late if due > now]
    return np.sum(RATES.max() - RATES[shown]), np.bincount(shown[:30_000], minlength=4) / 30_000


def play(policy, seed, delays):
    with tempfile.TemporaryDirectory() as folder:
        player = Live(policy, Path(folder, "e.db")) if policy else Counters(seed)
        regret, shares = launch(player, seed, delays)
    return regret, shares[:-1].max() > 0.5


def main():
    players = {"`Auto`": ka.Auto(), "`BetaThompson`": ka.BetaThompson(), "Plain counters": None}
    print("\n| A launch | Delays | Regret | A worse arm had most of the burst |\n|---|---|--:|--:|")
    with multiprocessing.Pool() as pool:
        for words, delays in (("log-uniform", log_uniform), ("uniform", uniform)):
            for name, policy in players.items():
                regrets, lost = np.transpose(
                    pool.starmap(play, [(policy, n, delays) for n in SEEDS])
                )
                regret = f"{regrets.mean():.0f} ± {regrets.std() / len(SEEDS) ** 0.5:.0f}"
                print(f"| {name} | {words} | {regret} | {lost.mean():.0%} |", flush=True)
