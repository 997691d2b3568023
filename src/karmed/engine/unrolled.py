"""Learners for a GPU thread that keeps a few arms in its registers."""

from karmed.compiler.primitives import Cells, where
from karmed.engine.lane_scan import LaneScan
from karmed.engine.layout import ARM
from karmed.engine.learner import MOST_REDRAWS, Learner, Turn
from karmed.engine.softmax_draw import SoftmaxDraw


class Unrolled(Learner):
    """Reaches an arm by comparing with each arm in turn: registers have no index."""

    def fetch(self, memory: Cells, wanted: float) -> None:
        """Copy an arm into the rows of the pulled one."""
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                pulled[field] = where(arm == wanted, state[field], pulled[field])

    def gather(self, memory: Cells) -> None:
        self.fetch(memory, memory[ARM])

    def scatter(self, memory: Cells) -> None:
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                state[field] = where(arm == memory[ARM], pulled[field], state[field])

    def prioritise(self, memory: Cells, turn: Turn) -> bool:
        """A loop over a short rule is unrolled, and the comparisons then vanish. A long rule stays
        in its loop, and they keep the state in registers all the same."""
        priorities, sound = self.row(memory, self.priority_row), True
        for arm in range(self.capacity):
            self.fetch(memory, float(arm))
            for attempt in range(MOST_REDRAWS if self.policy.random else 1):
                priority = self.priority_of(memory, turn, self.state(memory, -1), arm, 0, attempt)
                if priority == priority:
                    break
            for other in range(self.capacity):
                priorities[other] = where(other == arm, priority, priorities[other])
            sound &= priority == priority
        self.rebalance(memory, self.capacity)
        return sound


class UnrolledScan(Unrolled, LaneScan):
    pass


class UnrolledSoftmax(Unrolled, SoftmaxDraw):
    def chance_of_choice(self, memory: Cells, turn: Turn, n: int, lane: int) -> float:
        chance = 0.0
        for arm in range(self.capacity):
            chance = where(arm == memory[ARM], self.chance(memory, turn, n, arm, 0), chance)
        return chance
