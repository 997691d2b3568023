"""A policy's state in flat memory, and the loops that update it.

Memory is rows of `lanes` floats. The first rows are the named ones below. Then come the shared
state, a copy of the pulled arm's state, each arm's state, and each arm's priority. Every
innermost loop runs along a row.
"""

from math import inf, nan
from typing import Any, ClassVar, NamedTuple

from karmed.compiler.primitives import (
    Cells,
    Fixed,
    across,
    cells,
    larger,
    leaves,
    read,
    words,
    wrap,
    write,
)
from karmed.compiler.spec import Spec
from karmed.policies.base import Now, Policy
from karmed.random import CHOICE, PRIORITY, RUN, fork, mix, uniform

# A choice leaves ARM and PROBABILITY; learning takes those and REWARD. RUN_KEY tells a
# lane's draws from those of other runs. The rest serve the choice.
ARM, REWARD, PROBABILITY, RUN_KEY, LEADER, TOP, RUNNER_UP, TOSS, SPARE, ROWS = range(10)

MOST_REDRAWS = 100


class Turn(NamedTuple):
    """Where a learner stands: all that its choice depends on, besides its memory."""

    t: float
    k: int
    key: int
    step: int


class Learner(Spec):
    """All of a step but `pick`, the way from priorities to an arm, which subclasses supply.

    A method that returns a bool returns False where a rule gave NaN.
    """

    policy: Policy[Any]
    capacity: int
    """The most arms. If it is `Fixed`, so is the whole layout."""
    lanes: Fixed

    group: ClassVar[Fixed] = Fixed(4)
    """The arms that a scan takes in between one store of its running result and the next."""

    @property
    def fields(self) -> Fixed:
        """The rows that one arm's state takes."""
        return Fixed(len(list(leaves(self.policy.untried))))

    @property
    def pulled_row(self) -> Fixed:
        return Fixed(ROWS + len(list(leaves(self.policy.shared))))

    @property
    def priority_row(self) -> int:
        return type(self.capacity)(self.pulled_row + (1 + self.capacity) * self.fields)

    @property
    def size(self) -> int:
        """The cells of memory that the learner needs."""
        return type(self.capacity)((self.priority_row + self.capacity + self.group) * self.lanes)

    def row(self, memory: Cells, n: int) -> Cells:
        return cells(memory, n * self.lanes)

    def state(self, memory: Cells, arm: int) -> Cells:
        """The rows of an arm's state. Arm −1 is the copy of the pulled arm."""
        return cells(memory, (self.pulled_row + (1 + arm) * self.fields) * self.lanes)

    def draw(self, memory: Cells, occasion: int, lane: int) -> int:
        """A lane's own draw for an occasion that all runs have."""
        return mix(wrap(occasion) + wrap(words(self.row(memory, RUN_KEY))[lane]))

    def now(self, memory: Cells, turn: Turn, lane: int) -> Now:
        shared = read(self.policy.shared, memory, ROWS * self.lanes + lane, self.lanes)
        return Now(turn.t, float(turn.k), shared)

    def reset(self, memory: Cells, turn: Turn, run: int) -> None:
        """Forget everything, and start the runs from `run` on."""
        self.seed(memory, turn, run)
        for lane in range(self.lanes):
            write(self.policy.shared, memory, ROWS * self.lanes + lane, self.lanes)
        for arm in range(turn.k):
            state = self.state(memory, arm)
            for lane in across(self.lanes):
                write(self.policy.untried, state, lane, self.lanes)
        self.reindex(memory, turn)

    def seed(self, memory: Cells, turn: Turn, run: int) -> None:
        """Give the lanes the draws of the runs from `run` on."""
        for lane in range(self.lanes):
            words(self.row(memory, RUN_KEY))[lane] = fork(fork(turn.key, RUN), run + lane)

    def reindex(self, memory: Cells, turn: Turn) -> None:
        """Catch up with arms whose state was written from outside."""

    def changed(self, memory: Cells, turn: Turn, arm: int) -> None:
        """The same, for one arm."""
        self.reindex(memory, turn)

    def learnt(self, memory: Cells, turn: Turn) -> None:
        """Catch up with each lane's pulled arm."""

    def choose(self, memory: Cells, turn: Turn) -> bool:
        """Choose an arm in every lane."""
        return self.prioritise(memory, turn) and self.pick(memory, turn, turn.k)

    def pick(self, memory: Cells, turn: Turn, n: int) -> bool:
        """Choose one of the first n rows of priorities in every lane."""
        raise NotImplementedError

    def weigh(self, memory: Cells, n: int) -> None:
        """Make ready to give the shares of the first n rows of priorities."""

    def share(self, memory: Cells, place: int, lane: int) -> float:
        """A row's chance of being picked, exploring aside."""
        return nan

    def chance(self, memory: Cells, turn: Turn, n: int, place: int, lane: int) -> float:
        """The chance that `pick` takes one of n rows that have been weighed."""
        epsilon = self.epsilon(memory, turn, lane)
        return epsilon / n + (1.0 - epsilon) * self.share(memory, place, lane)

    def prioritise(self, memory: Cells, turn: Turn) -> bool:
        """Fill in every arm's priority."""
        sound = self.prioritise_once(memory, turn)
        if self.policy.random and not sound:
            sound = True
            for arm in range(turn.k):
                sound &= self.redraw(memory, turn, arm, arm)
        return sound

    def prioritise_once(self, memory: Cells, turn: Turn) -> bool:
        """The same, from each arm's first draw, which may be rejected."""
        sound = True
        for arm in range(turn.k):
            sound &= self.prioritise_arm(memory, turn, arm, arm)
        return sound

    def prioritise_some(self, memory: Cells, turn: Turn, arms: Any) -> bool:
        """Fill the first rows of priorities from these arms, for a choice among them alone."""
        self.row(memory, RUNNER_UP)[0] = inf  # Such a choice overwrites a tracked leader.
        sound = True
        for place in range(len(arms)):
            if not self.prioritise_arm(memory, turn, arms[place], place):
                sound &= self.policy.random and self.redraw(memory, turn, arms[place], place)
        return sound

    def priority(self, memory: Cells, turn: Turn, arm: int, lane: int, attempt: int) -> float:
        draw = fork(fork(fork(turn.key, PRIORITY), turn.step), arm * MOST_REDRAWS + attempt)
        state = read(self.policy.untried, self.state(memory, arm), lane, self.lanes)
        now = self.now(memory, turn, lane)
        return float(self.policy.priority(state, now, self.draw(memory, draw, lane)))

    def prioritise_arm(self, memory: Cells, turn: Turn, arm: int, place: int) -> bool:
        """Put an arm's priority in row `place` of the priorities."""
        priorities = self.row(memory, self.priority_row + place)
        faults = 0
        for lane in across(self.lanes):
            priority = self.priority(memory, turn, arm, lane, 0)
            priorities[lane] = priority
            faults += priority != priority
        return faults == 0

    def redraw(self, memory: Cells, turn: Turn, arm: int, place: int) -> bool:
        """Try again in the few lanes whose draw was rejected."""
        priorities = self.row(memory, self.priority_row + place)
        for lane in range(self.lanes):
            attempt = 0
            while priorities[lane] != priorities[lane]:
                attempt += 1
                if attempt == MOST_REDRAWS:
                    return False
                priorities[lane] = self.priority(memory, turn, arm, lane, attempt)
        return True

    def find_best(self, memory: Cells, n: int) -> None:
        """Put the highest of n priorities in TOP, after padding them to whole groups."""
        lanes, best = self.lanes, self.row(memory, TOP)
        padding = self.row(memory, self.priority_row + n)
        for cell in across((self.group - 1) * lanes):
            padding[cell] = nan
        for lane in across(lanes):
            best[lane] = -inf
        for first in range(0, n, self.group):
            priorities = self.row(memory, self.priority_row + first)
            for lane in across(lanes):
                top = best[lane]
                for offset in range(self.group):
                    top = larger(priorities[offset * lanes + lane], top)
                best[lane] = top

    def epsilon(self, memory: Cells, turn: Turn, lane: int) -> float:
        return float(self.policy.exploration(self.now(memory, turn, lane)))

    def toss(self, memory: Cells, turn: Turn, lane: int) -> tuple[float, float]:
        """ε, and the uniform number that decides the choice."""
        draw = self.draw(memory, fork(fork(turn.key, CHOICE), turn.step), lane)
        return self.epsilon(memory, turn, lane), uniform(draw)

    def learn(self, memory: Cells, turn: Turn) -> bool:
        """Learn from the reward in every lane."""
        sound = self.absorb(memory, turn)
        if sound:
            self.learnt(memory, turn)
        return sound

    def absorb(self, memory: Cells, turn: Turn) -> bool:
        """Learn, but leave any index stale. A NaN estimate is not stored."""
        policy, lanes = self.policy, self.lanes
        rewards = self.row(memory, REWARD)
        probabilities, pulled = self.row(memory, PROBABILITY), self.state(memory, -1)
        if self.pulled_row > ROWS:
            self.gather(memory)
            for lane in across(lanes):
                state = read(policy.untried, pulled, lane, lanes)
                shared = policy.observe(state, self.now(memory, turn, lane), rewards[lane])
                write(shared, memory, ROWS * lanes + lane, lanes)
        if policy.ages:
            self.age(memory, turn)
        if policy.ages or self.pulled_row == ROWS:
            self.gather(memory)
        faults = 0
        for lane in across(lanes):
            state = read(policy.untried, pulled, lane, lanes)
            now = self.now(memory, turn, lane)
            learnt = policy.learn(state, now, rewards[lane], probabilities[lane])
            write(learnt, pulled, lane, lanes)
            faults += learnt.value != learnt.value
        if faults:
            return False
        self.scatter(memory)
        return True

    def gather(self, memory: Cells) -> None:
        """Copy each lane's pulled arm into one set of rows, where rules vectorise."""
        arms, pulled = self.row(memory, ARM), self.state(memory, -1)
        for lane in range(self.lanes):
            self.copy(self.state(memory, int(arms[lane])), pulled, lane)

    def scatter(self, memory: Cells) -> None:
        """Copy them back."""
        arms, pulled = self.row(memory, ARM), self.state(memory, -1)
        for lane in range(self.lanes):
            self.copy(pulled, self.state(memory, int(arms[lane])), lane)

    def copy(self, source: Cells, target: Cells, lane: int) -> None:
        """Copy an arm's state, as integers: the floating-point units are the busy ones."""
        for field in range(self.fields):
            cell = field * self.lanes + lane
            words(target)[cell] = words(source)[cell]

    def age(self, memory: Cells, turn: Turn) -> None:
        for arm in range(turn.k):
            rows = self.state(memory, arm)
            for lane in across(self.lanes):
                state = read(self.policy.untried, rows, lane, self.lanes)
                share = self.share(memory, arm, lane) if self.policy.softmax else nan
                aged = self.policy.age(state, self.now(memory, turn, lane), share)
                write(aged, rows, lane, self.lanes)
