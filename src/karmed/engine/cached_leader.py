"""Choosing the highest priority without a scan, for as long as the leader stays ahead."""

from math import inf

from karmed.compiler.primitives import Cells, across, larger, lowest_bit, read, where, wrap
from karmed.engine.lane_scan import LaneScan
from karmed.engine.layout import ARM, LEADER, RUNNER_UP, TOP
from karmed.engine.learner import Turn


class CachedLeader(LaneScan):
    """Makes the choices that `LaneScan` makes, for a `local` policy with few arms.

    Each lane keeps its LEADER, the leader's priority in TOP, and a bound on all the others in
    RUNNER_UP. Only a lane whose leader has fallen to the bound looks at its arms again.
    """

    def reindex(self, memory: Cells, turn: Turn) -> None:
        for lane in across(self.lanes):
            self.row(memory, RUNNER_UP)[lane] = inf

    def learnt(self, memory: Cells, turn: Turn) -> None:
        arms, leaders = self.row(memory, ARM), self.row(memory, LEADER)
        best, second = self.row(memory, TOP), self.row(memory, RUNNER_UP)
        for lane in across(self.lanes):
            state = read(self.policy.untried, self.pulled(memory, lane), lane, self.lanes)
            now = self.choosing(memory, turn, lane, int(arms[lane]))
            priority = self.policy.priority(state, now, 0)
            leads = arms[lane] == leaders[lane]
            challenge = where(leads, -inf, priority)
            # Written as maxima, since "keep it unless..." compiles to slow masked stores.
            best[lane] = larger(where(leads, -inf, best[lane]), where(leads, priority, -inf))
            second[lane] = larger(second[lane], challenge)

    def choose(self, memory: Cells, turn: Turn) -> bool:
        best, second = self.row(memory, TOP), self.row(memory, RUNNER_UP)
        sound, tied, doubtful = True, False, wrap(0)
        for lane in across(self.lanes):
            doubtful |= wrap(not best[lane] > second[lane]) << wrap(lane)
        while doubtful:
            lane, doubtful = lowest_bit(doubtful), doubtful & (doubtful - wrap(1))
            self.send_home(memory, lane)
            sound &= self.rescan(memory, turn, lane)
            tied |= best[lane] == second[lane]
        if tied:
            for lane in range(self.lanes):
                self.send_home(memory, lane)
            self.prioritise(memory, turn)
        return sound & self.settle(memory, turn, turn.k, tied)

    def rescan(self, memory: Cells, turn: Turn, lane: int) -> bool:
        """Find one lane's leader and its two highest priorities."""
        leader, top, runner_up, sound = 0.0, -inf, -inf, True
        for arm in range(turn.k):
            priority = self.priority(memory, turn, arm, lane, 0)
            leader = where(priority > top, float(arm), leader)
            runner_up = larger(where(top < priority, top, priority), runner_up)
            top = larger(priority, top)
            sound &= priority == priority
        self.row(memory, LEADER)[lane] = leader
        self.row(memory, TOP)[lane], self.row(memory, RUNNER_UP)[lane] = top, runner_up
        return sound
