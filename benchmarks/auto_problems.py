"""The problems that `Auto` is tuned and checked on, and the textbook methods it is set against."""

from typing import NamedTuple

import numpy as np

import karmed as ka
from karmed.random import fork, normal, uniform


class Revenue(ka.Problem):
    """Mostly nothing; with probability `rate`, a log-normal sale."""

    k: int
    rate: float
    sigma: float

    def start(self, arm, draw):
        return 0.5 + uniform(draw)

    def pay(self, arm, value, draw):
        sale = value / self.rate * np.exp(self.sigma * normal(draw) - self.sigma**2 / 2)
        return sale if uniform(fork(draw, 9)) < self.rate else 0.0


class Unequal(ka.Problem):
    """The testbed, with noise that grows from `quiet` on the first arm to `loud` on the last."""

    k: int
    quiet: float
    loud: float

    def start(self, arm, draw):
        return normal(draw)

    def pay(self, arm, value, draw):
        return value + (self.quiet + (self.loud - self.quiet) * arm / (self.k - 1)) * normal(draw)


class Prices(ka.Problem):
    """A price test. Prices rise by equal factors from `low` to `high`; means are from 1 to 2."""

    k: int
    low: float
    high: float
    rising: bool = False

    def start(self, arm, draw):
        return 1.0 + (arm / (self.k - 1) if self.rising else uniform(draw))

    def pay(self, arm, value, draw):
        price = self.low * np.exp(np.log(self.high / self.low) * arm / (self.k - 1))
        return price if uniform(draw) * price < value else 0.0


def moving(kind, means, every):
    """A problem whose arms' means go through the rows of a table, and then start again."""
    return ka.Switching([kind(means=row) for row in means], every)


class Case(NamedTuple):
    kind: str
    problem: object
    steps: int
    delay: int = 0

    def regret(self, policies, work, seed):
        """A summary from about `work` steps of ten arms for each policy."""
        runs = max(64, int(work * 14 / (self.steps * (4 + self.problem.k))) // 64 * 64)
        options = {"delay": self.delay, "progress": False}
        return ka.simulate(policies, self.problem, self.steps, runs, seed, **options).summary

    def tuned(self, work):
        """The best of the textbook settings, picked on runs of their own."""
        leaders = self.regret(TEXTBOOK, work / 20, 100).regret.nsmallest(5).index
        leaders = [TEXTBOOK[n] for n in leaders]
        return leaders[self.regret(leaders, work, 101).regret.idxmin()]


TEXTBOOK = [
    *(
        ka.EpsilonGreedy(e, step_size=a)
        for e in (0.003, 0.01, 0.03, 0.1)
        for a in (None, 0.03, 0.1, 0.3)
    ),
    *(ka.Greedy(step_size=a, initial=q) for q in (1, 2, 5) for a in (None, 0.1)),
    *(ka.UCB(c) for c in (0.06, 0.125, 0.25, 0.5, 0.7, 1, 2, 4, 8)),
    *(ka.Gradient(a) for a in (0.03, 0.1, 0.4)),
]

BESSON = [(0.3, 0.5, 0.9), (0.3, 0.2, 0.9), (0.3, 0.2, 0.1), (0.7, 0.2, 0.1), (0.7, 0.5, 0.1)]
TARGETS = {
    Case("testbed", ka.Gaussian(10), 1000): 54,
    Case("drift", ka.Gaussian(10, spread=0, drift=0.01), 10_000): 600,
    Case("switching", ka.Switching([ka.Gaussian(10)] * 5, 2000), 10_000): 1000,
    Case("Bernoulli", ka.Bernoulli(10), 1000): 23,
    Case("Besson's", ka.Switching([ka.Bernoulli(means=m) for m in BESSON], 1000), 5000): 65,
    Case("rare clicks", ka.Bernoulli(means=[0.010, 0.012, 0.015, 0.020]), 50_000): 42,
}


CYCLE, AGES = 0.5 * np.sin(2 * np.pi * np.arange(50) / 50), np.exp(-np.arange(50) / 25)
DAILY_CLICKS = moving(ka.Bernoulli, np.outer(1 + CYCLE, [0.1, 0.08, 0.07, 0.06]), 200)
DAILY = moving(ka.Gaussian, np.add.outer(CYCLE, [0.3, 0.2, 0.1, 0]), 200)
AGEING = moving(ka.Bernoulli, np.outer(AGES, [0.06, 0.05, 0.045, 0.04]), 1000)
TARGETS |= {
    Case("a price test", Prices(2, 10, 200, rising=True), 20_000): 4000,
    Case("a cycle of clicks", DAILY_CLICKS, 50_000): 95,
    Case("a cycle of normal rewards", DAILY, 50_000): 350,
    Case("an ageing story", AGEING, 50_000): 70,
}
STILL_CLICKS = ka.Bernoulli(means=[0.04, 0.03, 0.025, 0.02])


def family(seed, each, longest):
    """`each` random cases of every kind, with 2 to 100 arms and 100 to `longest` steps."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")

    def clicks(k):
        return between(0.01, 0.1) * rng.uniform(1, 2, k)

    def shifting(k, steps):
        means = rng.uniform(0.2, 0.8, k) + rng.normal(0, between(0.05, 0.15), (20, k)).cumsum(0)
        return moving(ka.Bernoulli, abs((means + 1) % 2 - 1), max(steps // 20, 300))

    def case(kind):
        k = round(between(2, 100))
        steps = round(between(100 if kind in ("still", "Bernoulli", "no noise") else 2000, longest))
        steps, few = min(steps, 10 * longest // (4 + k)), min(k, 12)
        problem = {
            "still": lambda: ka.Gaussian(k, noise=between(0.3, 5)),
            "Bernoulli": lambda: ka.Bernoulli(k),
            "slow drift": lambda: ka.Gaussian(
                k, spread=between(0.1, 1), drift=between(0.001, 0.01)
            ),
            "fast drift": lambda: ka.Gaussian(k, spread=between(0.1, 1), drift=between(0.02, 0.2)),
            "switching": lambda: ka.Switching(
                [ka.Gaussian(k, noise=between(0.5, 3))], steps // rng.integers(2, 12)
            ),
            "switching clicks": lambda: ka.Switching(
                [ka.Bernoulli(k)], steps // rng.integers(2, 12)
            ),
            "rare clicks": lambda: ka.Bernoulli(
                means=(between(0.005, 0.05) * rng.uniform(1, 2, few)).round(4)
            ),
            "revenue": lambda: Revenue(few, between(0.05, 1), between(0.5, 1.5)),
            "unequal noise": lambda: Unequal(k, between(0.01, 0.5), between(1, 5)),
            "no noise": lambda: ka.Gaussian(k, noise=0),
            "late rewards": lambda: ka.Gaussian(k, noise=between(0.5, 3)),
            "small shifts": lambda: shifting(few, steps),
            "prices": lambda: Prices(min(k, 6), between(3, 10), between(20, 200)),
            "cycles": lambda: moving(
                ka.Bernoulli, np.outer(1 + CYCLE, clicks(few)), steps // rng.integers(100, 500)
            ),
            "ageing": lambda: moving(
                ka.Bernoulli, np.outer(AGES ** between(0.5, 2), clicks(few)), -(-steps // 50)
            ),
            "steps in the level": lambda: moving(
                ka.Gaussian,
                np.add.outer(rng.normal(0, between(0.3, 3), 12), rng.normal(0, 0.3, few)),
                steps // rng.integers(2, 12),
            ),
        }[kind]()
        return Case(
            kind, problem, steps, round(between(10, steps / 20)) if kind == "late rewards" else 0
        )

    return [case(kind) for kind in KINDS for _ in range(each)]


KINDS = ["still", "Bernoulli", "slow drift", "fast drift", "switching", "switching clicks"]
KINDS += ["rare clicks", "revenue", "unequal noise", "no noise", "late rewards"]
KINDS += ["small shifts", "prices", "cycles", "ageing", "steps in the level"]
