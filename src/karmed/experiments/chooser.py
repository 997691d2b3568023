"""Chooses arms while rewards are outstanding.

A decision older than rewards usually take is booked as logged, with no reward as a miss. A
younger one is booked at its arm's present value. So the arm grows more certain, which spreads
traffic, and seems no worse. An arm whose young decisions have already paid more than that value
gets what they paid, in a shuffled order so that the unpaid end does not look like a trend. An
untried arm's value is the default reward or, if there is none, the mean of the other arms.
"""

from math import isnan

import numpy as np

from karmed.checks.labels import Places
from karmed.experiments.replica import Replica
from karmed.experiments.state import LogState, Rows

# New decisions are added as they come. A replay of all that is pending, which takes in rewards and
# the passing of time, waits until enough of those have earned it.
ROWS_PER_REWARD = 1000
RESTING = 0.01  # Seconds.
ROWS_PER_SECOND = 100_000


class PendingChooser:
    def __init__(self, state: LogState) -> None:
        self._state, self._agent = state, Replica(state.policy, 1)
        self._draft = Replica(state.policy, 1)
        self._shuffler = np.random.default_rng(0)
        self._built_seq, self._built_at, self._seq, self._rewarded = -1, 0.0, 0, 0

    def choose(self, allowed: Places, n: int, now: float) -> list[tuple[int, float]]:
        """n places and their probabilities, in growing lots that each see the ones before."""
        agent = self.agent(now)
        if n == 1:
            return [agent.draw_one(allowed)]
        # Lots are booked on a copy, since they may never be logged.
        self._draft.become(agent.arms, agent.state)
        agent = self._draft
        choices: list[tuple[int, float]] = []
        while (done := len(choices)) < n:
            places, chances = agent.draw(allowed, min(1 + done // 2, n - done))
            choices += zip(places.tolist(), chances.tolist(), strict=True)
            if len(choices) < n:
                agent.feed(places, agent.expected(self._state.default)[places], chances)
        return choices

    def agent(self, now: float) -> Replica:
        """The agent that chooses at this time."""
        state, agent = self._state, self._agent
        earned = (state.rewarded - self._rewarded) * ROWS_PER_REWARD
        earned += max(int((now - self._built_at - RESTING) * ROWS_PER_SECOND), 0)
        start, is_outdated = self._seq + 1, self._built_seq < state.revision
        if is_outdated or earned > state.pending or start <= state.settled_seq:
            agent.become(state.settled.arms, state.settled.state)
            self._built_seq, self._built_at, self._rewarded = state.seq, now, state.rewarded
            start = 0
        if start and (latest := state.few_unrewarded(start)) is not None:
            for place, probability in reversed(latest):
                agent.book(place, probability, state.default)
        else:
            self._young_from = now - state.delays.horizon(state.definition.window)
            state.replay(agent, self._learn, start, state.seq + 1)
        self._seq = state.seq
        return agent

    def _learn(self, agent: Replica, rows: Rows) -> None:
        default, old = self._state.default, int(rows.times.searchsorted(self._young_from))
        if old:
            self._state.as_logged(agent, rows.part(slice(old)))
        if old == len(rows.times):
            return
        _, places, chances, rewards = rows.part(slice(old, None))
        missing = np.isnan(rewards)
        if isnan(default):
            agent.feed(places, rewards, chances)
            agent.feed(places[missing], agent.expected(default)[places[missing]], chances[missing])
            return
        expected = agent.expected(default)
        if missing.all():
            agent.feed(places, expected[places], chances)
            return
        rewards, k = np.where(missing, default, rewards), len(expected)
        paid = np.abs(np.bincount(places, rewards - default, k))
        is_ahead = paid > np.bincount(places, minlength=k) * np.abs(expected - default)
        rewards = np.where(is_ahead[places], rewards, expected[places])
        order = self._shuffler.permutation(len(places))
        agent.feed(places[order], rewards[order], chances[order])
