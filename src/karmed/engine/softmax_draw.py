"""Choosing in proportion to a weight: exp(priority), or the priority itself."""

from math import exp, inf, log

from karmed.compiler.primitives import Cells, across, larger, smaller, where
from karmed.engine.layout import ARM, PROBABILITY, RUNNER_UP, SPARE, TOP
from karmed.engine.learner import Learner, Turn
from karmed.engine.toss import beyond, explored

SCALE = RUNNER_UP  # One over the sum of the weights.


class SoftmaxDraw(Learner):
    """Draws an arm by its weight."""

    def rebalance(self, memory: Cells, n: int) -> None:
        """For a `top_two` policy, make the square of the leader's weight the sum of the others'."""
        if not self.policy.top_two:
            return
        best, second, total = (
            self.row(memory, TOP),
            self.row(memory, RUNNER_UP),
            self.row(memory, SPARE),
        )
        self.find_best(memory, n)
        for lane in across(self.lanes):
            second[lane], total[lane] = -inf, 0.0
        for arm in range(n):
            priorities = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                lower = where(priorities[lane] < best[lane], priorities[lane], -inf)
                second[lane] = larger(lower, second[lane])
        for arm in range(n):
            priorities = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                weight = exp(2.0 * smaller(priorities[lane] - second[lane], 0.0))
                total[lane] += where(priorities[lane] < best[lane], weight, 0.0)
        for lane in across(self.lanes):
            total[lane] = where(
                total[lane] > 0, second[lane] + 0.5 * log(larger(total[lane], 1.0)), 0.0
            )
        for arm in range(n):
            priorities = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                is_best = priorities[lane] == best[lane]
                priorities[lane] = where(is_best, total[lane], priorities[lane])

    def weigh(self, memory: Cells, n: int) -> None:
        """Turn n priorities into weights."""
        best, scale = self.row(memory, TOP), self.row(memory, SCALE)
        if self.policy.softmax:
            self.find_best(memory, n)
        for lane in across(self.lanes):
            scale[lane] = 0.0
        for arm in range(n):
            weights = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                if self.policy.softmax:
                    gap = weights[lane] - best[lane]  # NaN between infinities, which tie.
                    weights[lane] = exp(gap if gap < 0.0 else 0.0)
                scale[lane] += weights[lane]
        for lane in across(self.lanes):
            scale[lane] = 1.0 / scale[lane]

    def share(self, memory: Cells, place: int, lane: int) -> float:
        weight = self.row(memory, self.priority_row + place)[lane]
        return float(weight * self.row(memory, SCALE)[lane])

    def pick(self, memory: Cells, turn: Turn, n: int) -> bool:
        arms, left = self.row(memory, ARM), self.row(memory, SPARE)
        self.weigh(memory, n)
        faults = 0
        for lane in across(self.lanes):
            epsilon, u = self.toss(memory, turn, lane)
            left[lane] = beyond(epsilon, u)
            arms[lane] = explored(epsilon, u, n, 0.0)
            faults += epsilon != epsilon
        for arm in range(n - 1):
            for lane in across(self.lanes):
                left[lane] -= self.share(memory, arm, lane)
                arms[lane] += 1.0 if left[lane] >= 0 else 0.0
        if self.policy.needs_probability:
            for lane in range(self.lanes):
                self.row(memory, PROBABILITY)[lane] = self.chance_of_choice(memory, turn, n, lane)
        return faults == 0

    def chance_of_choice(self, memory: Cells, turn: Turn, n: int, lane: int) -> float:
        return self.chance(memory, turn, n, int(self.row(memory, ARM)[lane]), lane)
