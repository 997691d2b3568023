"""Choosing and learning, as loops over lanes."""

from collections.abc import Callable
from math import inf, nan
from typing import Any, NamedTuple

from karmed.compiler.primitives import (
    Cells,
    across,
    larger,
    lowest_bit,
    read,
    smaller,
    where,
    words,
    wrap,
    write,
)
from karmed.engine.layout import ARM, PROBABILITY, REWARD, ROWS, RUNNER_UP, SPARE, TOP, Layout
from karmed.engine.survey import skip_survey, survey_arms
from karmed.policies.base import Now
from karmed.random import CHOICE, PRIORITY, RUN, fork, run_draw, uniform

MOST_REDRAWS = 100
LIGHTEST, HEAVIEST = 1e-300, 1e290
"""Weights are kept to these, so that any number of them have a sum that can be divided by."""


class Turn(NamedTuple):
    """Where a learner stands: all that its choice depends on, besides its memory."""

    t: float
    k: int
    key: int
    step: int
    waiting: float


class Learner(Layout):
    """All of a step but `pick`, the way from priorities to an arm, which subclasses supply.

    A method that returns a bool returns False where a rule gave NaN.
    """

    @property
    def survey(self) -> Callable[..., bool]:
        """A function and not a method, so that a policy with no survey compiles none."""
        return survey_arms if self.policy.surveys else skip_survey

    def now(self, memory: Cells, turn: Turn, lane: int, place: int) -> Now:
        """What a rule that learns can see."""
        shared = read(self.policy.shared, memory, ROWS * self.lanes + lane, self.lanes)
        return Now(turn.t, float(turn.k), shared, turn.waiting, place, None)

    def choosing(self, memory: Cells, turn: Turn, lane: int, place: int) -> Now:
        """What a rule that chooses can see."""
        lanes = self.lanes
        shared = read(self.policy.shared, memory, ROWS * lanes + lane, lanes)
        survey = read(self.policy.unsurveyed, memory, self.survey_row * lanes + lane, lanes)
        return Now(turn.t, float(turn.k), shared, turn.waiting, place, survey)

    def reset(self, memory: Cells, turn: Turn, run: int) -> None:
        """Forget everything, and start the runs from `run` on."""
        self.seed(memory, turn, run)
        untried, shared = self.policy.untried, self.policy.shared
        write(shared, shared, memory, ROWS * self.lanes, self.lanes)
        for field in range(ROWS, self.survey_row):
            row = self.row(memory, field)
            first = row[0]
            for lane in across(self.lanes):
                row[lane] = first
        for arm in range(turn.k):
            state = self.state(memory, arm)
            for lane in across(self.lanes):
                write(untried, untried, state, lane, self.lanes)
        self.reindex(memory, turn)

    def seed(self, memory: Cells, turn: Turn, run: int) -> None:
        """Give the lanes the draws of the runs from `run` on."""
        for lane in range(self.lanes):
            self.run_keys(memory)[lane] = fork(fork(turn.key, RUN), run + lane)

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
        is_surveyed = self.survey(self, memory, turn, range(turn.k))
        sound = self.prioritise_once(memory, turn)
        if self.policy.random and not sound:
            sound = True
            for arm in range(turn.k):
                sound &= self.redraw(memory, turn, arm, arm)
        self.rebalance(memory, turn.k)
        return sound & is_surveyed

    def prioritise_once(self, memory: Cells, turn: Turn) -> bool:
        """The same, from each arm's first draw, which may be rejected."""
        sound = True
        for arm in range(turn.k):
            sound &= self.prioritise_arm(memory, turn, arm, arm)
        return sound

    def prioritise_some(self, memory: Cells, turn: Turn, arms: Any) -> bool:
        """Fill the first rows of priorities from these arms, for a choice among them alone."""
        self.row(memory, RUNNER_UP)[0] = inf  # Such a choice overwrites a cached leader.
        sound = self.survey(self, memory, turn, arms) and self.epsilon(memory, turn, 0) >= 0
        for place in range(len(arms)):
            if not self.prioritise_arm(memory, turn, arms[place], place):
                sound &= self.policy.random and self.redraw(memory, turn, arms[place], place)
        self.rebalance(memory, len(arms))
        return sound

    def rebalance(self, memory: Cells, n: int) -> None:
        """Change the first n rows of priorities in a way that depends on all of them."""

    def priority(self, memory: Cells, turn: Turn, arm: int, lane: int, attempt: int) -> float:
        return self.priority_of(memory, turn, self.state(memory, arm), arm, lane, attempt)

    def priority_of(
        self, memory: Cells, turn: Turn, rows: Cells, arm: int, lane: int, attempt: int
    ) -> float:
        """The priority of an arm whose state is in these rows."""
        draw = fork(fork(fork(turn.key, PRIORITY), turn.step), arm * MOST_REDRAWS + attempt)
        state = read(self.policy.untried, rows, lane, self.lanes)
        now, draw = (
            self.choosing(memory, turn, lane, arm),
            run_draw(draw, self.run_keys(memory)[lane]),
        )
        priority = float(self.policy.priority(state, now, draw))
        if self.policy.proportional:
            return where(priority >= 0, smaller(priority + LIGHTEST, HEAVIEST), nan)
        return priority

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
        priorities, rejected = self.row(memory, self.priority_row + place), wrap(0)
        for lane in across(self.lanes):
            rejected |= wrap(priorities[lane] != priorities[lane]) << wrap(lane)
        while rejected:
            lane, rejected, attempt = lowest_bit(rejected), rejected & (rejected - wrap(1)), 0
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
        return float(self.policy.exploration(self.choosing(memory, turn, lane, -1)))

    def toss(self, memory: Cells, turn: Turn, lane: int) -> tuple[float, float]:
        """ε, and the uniform number that decides the choice."""
        draw = run_draw(fork(fork(turn.key, CHOICE), turn.step), self.run_keys(memory)[lane])
        return self.epsilon(memory, turn, lane), uniform(draw)

    def learn(self, memory: Cells, turn: Turn) -> bool:
        """Learn from the reward in every lane."""
        sound = self.absorb(memory, turn)
        if sound:
            self.learnt(memory, turn)
        return sound

    def absorb(self, memory: Cells, turn: Turn) -> bool:
        """Learn, but leave any index stale. A NaN estimate is not copied back to its arm."""
        policy, lanes = self.policy, self.lanes
        rewards, probabilities = self.row(memory, REWARD), self.row(memory, PROBABILITY)
        arms = self.row(memory, ARM)
        if self.has_shared:
            if not policy.ages_one:  # Such a policy seldom reads the arm, so none is copied.
                self.gather(memory)
            for lane in across(lanes):
                home = self.state(memory, int(arms[lane]))
                rows = home if policy.ages_one else self.pulled(memory, lane)
                state = read(policy.untried, rows, lane, lanes)
                now = self.now(memory, turn, lane, int(arms[lane]))
                shared = policy.observe(state, now, rewards[lane])
                write(policy.shared, shared, memory, ROWS * lanes + lane, lanes)
        if policy.ages_one:
            self.age_one(memory, turn)
        elif policy.ages:
            self.age(memory, turn)
        if policy.ages or not self.has_shared:
            self.gather(memory)
        faults = 0
        for lane in across(lanes):
            pulled, now = self.pulled(memory, lane), self.now(memory, turn, lane, int(arms[lane]))
            state = read(policy.untried, pulled, lane, lanes)
            learnt = policy.learn(state, now, rewards[lane], probabilities[lane])
            write(policy.untried, learnt, pulled, lane, lanes)
            faults += learnt.value != learnt.value
        if faults:
            return False
        self.scatter(memory)
        return True

    def reweigh(self, memory: Cells, turn: Turn) -> None:
        """Work out the weights that a choice would have now, without making one."""
        self.prioritise(memory, turn)
        self.weigh(memory, turn.k)

    def send_home(self, memory: Cells, lane: int) -> None:
        """Bring the rows of a lane's arms up to date, where a subclass lets them fall behind."""

    def estimate(self, memory: Cells, turn: Turn, arm: int, lane: int) -> tuple[float, float]:
        """An arm's present value and its count, once the lane's arms have been sent home."""
        state = read(self.policy.untried, self.state(memory, arm), lane, self.lanes)
        value = self.policy.current_value(state, self.now(memory, turn, lane, arm))
        return where(state.count > 0, value, state.value), state.count

    def gather(self, memory: Cells) -> None:
        """Copy each lane's pulled arm into one set of rows, where rules vectorise."""
        arms, pulled = self.row(memory, ARM), self.state(memory, -1)
        for lane in range(self.lanes * self.is_copied):
            self.copy(self.state(memory, int(arms[lane])), pulled, lane)

    def scatter(self, memory: Cells) -> None:
        """Copy them back."""
        arms, pulled = self.row(memory, ARM), self.state(memory, -1)
        for lane in range(self.lanes * self.is_copied):
            self.copy(pulled, self.state(memory, int(arms[lane])), lane)

    def copy(self, source: Cells, target: Cells, lane: int) -> None:
        """Copy an arm's state, as integers: the floating-point units are the busy ones."""
        for field in range(self.fields):
            cell = field * self.lanes + lane
            words(target)[cell] = words(source)[cell]

    def age_one(self, memory: Cells, turn: Turn) -> None:
        """Age the arm that each lane names, as if it were the pulled one. Arm −1 takes no harm."""
        policy, lanes = self.policy, self.lanes
        arms, pulled = self.row(memory, ARM), self.row(memory, SPARE)
        for lane in across(lanes):
            place = policy.place_to_age(self.now(memory, turn, lane, -1))
            pulled[lane], arms[lane] = (
                arms[lane],
                where((place >= 0) & (place < turn.k), place, -1.0),
            )
        self.gather(memory)
        for lane in across(lanes):
            rows, now = self.pulled(memory, lane), self.now(memory, turn, lane, int(arms[lane]))
            aged = policy.age(read(policy.untried, rows, lane, lanes), now, nan)
            write(policy.untried, aged, rows, lane, lanes)
        self.scatter(memory)
        for lane in across(lanes):
            arms[lane] = pulled[lane]

    def age(self, memory: Cells, turn: Turn) -> None:
        for arm in range(turn.k):
            rows = self.state(memory, arm)
            for lane in across(self.lanes):
                state = read(self.policy.untried, rows, lane, self.lanes)
                share = self.share(memory, arm, lane) if self.policy.is_weighted else nan
                aged = self.policy.age(state, self.now(memory, turn, lane, arm), share)
                write(self.policy.untried, aged, rows, lane, self.lanes)
