"""Learners for a GPU thread that keeps a few arms in its registers."""

from karmed.compiler.primitives import Cells, where
from karmed.engine.lane_scan import LaneScan
from karmed.engine.layout import ARM
from karmed.engine.learner import Learner
from karmed.engine.softmax_draw import SoftmaxDraw


class Unrolled(Learner):
    """Reaches the pulled arm by comparing with each arm in turn: registers have no index."""

    def gather(self, memory: Cells) -> None:
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                pulled[field] = where(arm == memory[ARM], state[field], pulled[field])

    def scatter(self, memory: Cells) -> None:
        pulled = self.state(memory, -1)
        for arm in range(self.capacity):
            state = self.state(memory, arm)
            for field in range(self.fields):
                state[field] = where(arm == memory[ARM], pulled[field], state[field])


class UnrolledScan(Unrolled, LaneScan):
    pass


class UnrolledSoftmax(Unrolled, SoftmaxDraw):
    pass
