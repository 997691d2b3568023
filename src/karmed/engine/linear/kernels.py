"""The compiled calls of a linear policy."""

from math import exp, inf, sqrt

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells, cells, larger, smaller
from karmed.contexts.features import REWARD
from karmed.engine.agent_kernels import ANSWERED, CHOICES, KEY, WAITING
from karmed.engine.linear.layout import (
    CHANCE,
    COMMON_PRIOR,
    ERROR,
    NOISE,
    ORIGIN,
    OTHER,
    USED,
    VALUE,
)
from karmed.engine.linear.regression import Regression
from karmed.random import CHOICE, fork, uniform

LOGISTIC = 1.7
"""The logistic function of this times x is close to the normal distribution's of x."""


class LinearKernels(Regression):
    def begin(self, memory: Cells, key: int) -> None:
        """Start with nothing learnt, in memory that is all zeros."""
        memory[KEY], memory[USED], memory[COMMON_PRIOR] = key, 4.0, 1.0
        memory[NOISE] = 0.0 if self.policy.adapts else 1.0

    def assess(self, memory: Cells, row: Cells, length: int) -> None:
        """Put each arm's value in a context, and the standard error of that, in the work."""
        count, unmet = self.load(memory, row, length)
        for arm in range(self.k):
            variance = self.variance(memory, arm, count) + unmet
            self.work(memory, VALUE)[arm] = self.value(memory, arm)
            self.work(memory, ERROR)[arm] = sqrt(memory[NOISE]) * sqrt(variance)

    def estimate(self, memory: Cells, arm: int) -> float:
        """An arm's value in the context that has been assessed."""
        value, other = self.work(memory, VALUE)[arm], self.vector(memory, OTHER)[REWARD]
        if self.policy.adapts and other != inf:  # Rewards have two values, and it lies between.
            value = larger(smaller(value, larger(other, 0.0)), smaller(other, 0.0))
        return float(self.vector(memory, ORIGIN)[REWARD] + value)

    def awaited(self, memory: Cells, arm: int) -> float:
        """The part of an arm's variance that the rewards on their way will settle."""
        waiting = memory[WAITING] * self.policy.adapts
        return float(waiting / (waiting + self.tally(memory, arm)[0] + 1.0))

    def weigh(self, memory: Cells, allowed: Cells, n: int) -> None:
        """Put the probabilities of n arms in the work. `allowed` has them, unless they are all k.

        An arm's odds against the leader are about those that Thompson sampling would give it, if
        its doubt were `spread` standard errors. What awaited rewards will settle is added to that
        doubt, and taken from the bonus.
        """
        errors, chances = self.work(memory, ERROR), self.work(memory, CHANCE)
        top, leaders_doubt, total = -inf, 0.0, 0.0
        for place in range(n):
            arm = int(allowed[place]) if n < self.k else place
            bonus = self.policy.bonus * sqrt(1.0 - self.awaited(memory, arm))
            chances[place] = self.work(memory, VALUE)[arm] + bonus * errors[arm]
            if chances[place] > top:
                top, leaders_doubt = chances[place], self.doubt(memory, arm)
        for place in range(n):
            doubt = self.doubt(memory, int(allowed[place]) if n < self.k else place)
            gap = top - chances[place]
            chances[place] = exp(-LOGISTIC * gap / sqrt(doubt + leaders_doubt)) if gap > 0 else 1.0
            total += chances[place]
        for place in range(n):
            chances[place] *= (1.0 - self.policy.epsilon) / total
            chances[place] += self.policy.epsilon / n

    def doubt(self, memory: Cells, arm: int) -> float:
        error = self.work(memory, ERROR)[arm]
        return float(error * error * (self.policy.spread**2 + self.awaited(memory, arm)))

    def draw(self, memory: Cells, n: int) -> int:
        """One of the n places that have been weighed."""
        left = uniform(fork(fork(int(memory[KEY]), CHOICE), int(memory[CHOICES])))
        memory[CHOICES] += 1.0
        chances, chosen = self.work(memory, CHANCE), 0
        for place in range(n):
            chosen = place if left >= 0 and chances[place] > 0 else chosen
            left -= chances[place]
        return chosen

    def choose(self, memory: Cells, row: Cells, length: int) -> int:
        """Choose among all arms."""
        self.assess(memory, row, length)
        self.weigh(memory, row, self.k)
        return self.draw(memory, self.k)

    def withdraw(self, memory: Cells) -> None:
        """Take it that the latest choice was never made, so that no reward is awaited for it."""
        memory[ANSWERED] += 1.0

    def select(
        self, memory: Cells, rows: Cells, length: int, allowed: Cells, out: Places, chances: Cells
    ) -> int:
        """Weigh the allowed arms, and fill `out` with places among them. Return the last.

        There is a row for each choice, or one for all, or none to keep to the last that was given.
        `chances` gets each choice's probability, unless it is empty.
        """
        place = 0
        for n in range(max(len(out), 1)):
            if 2 * length * n < len(rows):
                self.assess(memory, cells(rows, 2 * length * n), length)
            if 2 * length * n < len(rows) or n == 0:
                self.weigh(memory, cells(allowed, 0), len(allowed))
            if len(out):
                out[n] = place = self.draw(memory, len(allowed))
            if len(chances):
                chances[n] = self.work(memory, CHANCE)[place]
        return place

    def update(self, memory: Cells, rows: Cells, length: int, arms: Places, rewards: Cells) -> None:
        for n in range(len(arms)):
            self.learn(memory, cells(rows, 2 * length * n), length, arms[n], rewards[n])

    def predict(self, memory: Cells, rows: Cells, length: int, out: Cells) -> None:
        """`out` gets each arm's value, for each row."""
        for n in range(len(out)):
            self.assess(memory, cells(rows, 2 * length * n), length)
            for arm in range(self.k):
                out[n, arm] = self.estimate(memory, arm)
