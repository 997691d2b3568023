"""One setting of every exported policy, and a policy whose state has arrays."""

import dataclasses
from typing import NamedTuple

import numpy as np

import karmed as ka
from karmed.notation import POLICIES


def optimism(value, count, step):
    return value + (step / 100) ** 0.5 / count


REQUIRED = {"temperature": 0.2, "gamma": 0.2, "pulls": 5, "score": optimism}


def example(kind):
    missing = (f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING)
    return kind(**{name: REQUIRED[name] for name in missing})


EVERY_POLICY = list(map(example, POLICIES.values()))


class Window(NamedTuple):
    value: float
    count: float
    rewards: np.ndarray


class Windowed(ka.Policy):
    """ε-greedy on the mean of each arm's latest rewards."""

    size: int

    local = True

    @property
    def untried(self):
        return Window(0.0, 0.0, np.zeros(self.size))

    def priority(self, arm, now, draw):
        return arm.value

    def exploration(self, now):
        return 0.2

    def learn(self, arm, now, reward, probability):
        arm.rewards[int(arm.count) % len(arm.rewards)] = reward
        total = 0.0
        for earlier in arm.rewards:
            total += earlier
        return Window(total / min(arm.count + 1, len(arm.rewards)), arm.count + 1, arm.rewards)
