"""Choosing the highest priority in one lane, where vectors run over arms and not over lanes."""

from math import inf

from karmed.compiler.primitives import Cells, apart, cells, larger_unordered
from karmed.engine.lane_scan import LaneScan
from karmed.engine.layout import ARM, LEADER
from karmed.engine.learner import Turn
from karmed.engine.toss import beyond, explored, nth

STRIDE = 64


class ArmScan(LaneScan):
    """Makes the choices that `LaneScan` makes, for one lane."""

    def prioritise_once(self, memory: Cells, turn: Turn) -> bool:
        priorities, faults = apart(self.row(memory, self.priority_row)), 0
        for arm in range(turn.k):
            priorities[arm] = priority = self.priority(memory, turn, arm, 0, 0)
            faults += priority != priority
        return faults == 0

    def pick(self, memory: Cells, turn: Turn, n: int) -> bool:
        """The last leader is tried first. The processor can then guess that it still leads, and
        start on its reward without waiting for the priorities."""
        priorities, (epsilon, u) = self.row(memory, self.priority_row), self.toss(memory, turn, 0)
        leader = min(int(memory[LEADER]), n - 1)
        if _count(priorities, n, priorities[leader]) > 1 and u >= epsilon:
            best = -inf
            for arm in range(n):
                best = larger_unordered(best, priorities[arm])
            ties = float(_count(priorities, n, best))
            memory[LEADER] = leader = _find(priorities, n, best, int(nth(beyond(epsilon, u), ties)))
        memory[ARM] = explored(epsilon, u, n, float(leader))
        return epsilon == epsilon


def _count(priorities: Cells, n: int, bar: float) -> int:
    """How many of the first n reach the bar."""
    count = 0
    for arm in range(n):
        count += priorities[arm] >= bar
    return count


def _find(priorities: Cells, n: int, bar: float, skip: int) -> int:
    """The first arm to reach the bar after `skip` that do."""
    first = 0
    for _ in range((n - 1) // STRIDE):
        count = _count(cells(priorities, first), STRIDE, bar)
        if count > skip:
            break
        first, skip = first + STRIDE, skip - count
    found = first
    for arm in range(first, min(first + STRIDE, n)):
        skip -= priorities[arm] >= bar
        found += skip >= 0
    return found
