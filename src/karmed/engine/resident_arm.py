"""Keeping each lane's pulled arm in the rows where it learns, until the lane pulls another."""

from math import inf

from karmed.compiler.primitives import Cells, across, lowest_bit, wrap
from karmed.engine.cached_leader import CachedLeader
from karmed.engine.layout import ARM, RUNNER_UP
from karmed.engine.learner import Turn


class ResidentArm(CachedLeader):
    """A `CachedLeader` for many lanes, most of which pull the arm that they pulled last.

    That arm, the resident, is not copied to and fro at every step. So its own rows are stale, and
    it is sent home before anything reads them.
    """

    @property
    def size(self) -> int:
        return super().size + self.lanes

    def residents(self, memory: Cells) -> Cells:
        return self.row(memory, self.priority_row + self.capacity + self.group)

    def send_home(self, memory: Cells, lane: int) -> None:
        home = self.state(memory, int(self.residents(memory)[lane]))
        self.copy(self.state(memory, -1), home, lane)

    def reindex(self, memory: Cells, turn: Turn) -> None:
        for lane in range(self.lanes):
            self.row(memory, RUNNER_UP)[lane] = inf
            self.residents(memory)[lane] = 0.0
            self.copy(self.state(memory, 0), self.state(memory, -1), lane)

    def gather(self, memory: Cells) -> None:
        arms, residents, moved = self.row(memory, ARM), self.residents(memory), wrap(0)
        for lane in across(self.lanes):
            moved |= wrap(arms[lane] != residents[lane]) << wrap(lane)
        while moved:
            lane, moved = lowest_bit(moved), moved & (moved - wrap(1))
            self.send_home(memory, lane)
            residents[lane] = arms[lane]
            self.copy(self.state(memory, int(arms[lane])), self.state(memory, -1), lane)

    def scatter(self, memory: Cells) -> None:
        pass
