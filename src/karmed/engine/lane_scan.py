"""Choosing the highest priority, with fair ties, by a scan of all arms."""

from karmed.compiler.primitives import Cells, across, where
from karmed.engine.layout import ARM, LEADER, SPARE, TOP, TOSS
from karmed.engine.learner import Learner, Turn
from karmed.engine.toss import beyond, explored, nth


class LaneScan(Learner):
    """Takes an arm with the highest priority; of tied arms, the one that the toss points to."""

    def pick(self, memory: Cells, turn: Turn, n: int) -> bool:
        return self.settle(memory, turn, n, self.scan(memory, n))

    def scan(self, memory: Cells, n: int) -> bool:
        """Find each lane's TOP priority and its LEADER, and say whether any lane has a tie.

        Summing n + arm over the best arms gives both: the sum is under 2n only for one arm.
        """
        lanes, leaders, best = self.lanes, self.row(memory, LEADER), self.row(memory, TOP)
        self.find_best(memory, n)
        for lane in across(lanes):
            leaders[lane] = -n
        for first in range(0, n, self.group):
            priorities = self.row(memory, self.priority_row + first)
            for lane in across(lanes):
                total = leaders[lane]
                for offset in range(self.group):
                    is_best = priorities[offset * lanes + lane] == best[lane]
                    total += float(n + first + offset) if is_best else 0.0
                leaders[lane] = total
        ties = 0
        for lane in across(lanes):
            ties += leaders[lane] >= n
        return ties > 0

    def settle(self, memory: Cells, turn: Turn, n: int, tied: bool) -> bool:
        """Toss between each lane's leader, the arms tied with it, and exploring."""
        arms, tosses = self.row(memory, ARM), self.row(memory, TOSS)
        faults = 0
        for lane in across(self.lanes):
            epsilon, u = self.toss(memory, turn, lane)
            arms[lane] = explored(epsilon, u, n, self.row(memory, LEADER)[lane])
            tosses[lane] = u
            faults += epsilon != epsilon
        if tied:
            self.break_ties(memory, turn, n)
        return faults == 0

    def weigh(self, memory: Cells, n: int) -> None:
        self.find_best(memory, n)
        self.count_ties(memory, n)

    def share(self, memory: Cells, place: int, lane: int) -> float:
        is_best = self.row(memory, self.priority_row + place)[lane] == self.row(memory, TOP)[lane]
        return 1.0 / self.row(memory, SPARE)[lane] if is_best else 0.0

    def count_ties(self, memory: Cells, n: int) -> None:
        """Put the number of best arms in SPARE."""
        best, ties = self.row(memory, TOP), self.row(memory, SPARE)
        for lane in across(self.lanes):
            ties[lane] = 0.0
        for arm in range(n):
            priorities = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                ties[lane] += 1.0 if priorities[lane] == best[lane] else 0.0

    def break_ties(self, memory: Cells, turn: Turn, n: int) -> None:
        """Count each lane's best arms, then walk to the one that the toss points to."""
        arms, best = self.row(memory, ARM), self.row(memory, TOP)
        left, tosses = self.row(memory, SPARE), self.row(memory, TOSS)
        self.count_ties(memory, n)
        for lane in across(self.lanes):
            epsilon = self.epsilon(memory, turn, lane)
            explores = tosses[lane] < epsilon
            left[lane] = -1.0 if explores else nth(beyond(epsilon, tosses[lane]), left[lane])
            arms[lane] = where(explores, arms[lane], 0.0)
        for arm in range(n - 1):
            priorities = self.row(memory, self.priority_row + arm)
            for lane in across(self.lanes):
                left[lane] -= 1.0 if priorities[lane] == best[lane] else 0.0
                arms[lane] += 1.0 if left[lane] >= 0 else 0.0
