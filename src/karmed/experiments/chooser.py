"""Chooses arms while rewards are outstanding.

To *book* a pending decision is to let the policy learn a stand-in for its reward. A decision that
is older than rewards usually take is booked as it is logged, so one with no reward is a miss.

A younger one is booked at its arm's present value. The arm then grows more certain, which spreads
traffic, but it looks no worse. An untried arm has no value, so it gets the default reward or, if
there is none, the mean of the other arms. If an arm's young decisions have already paid more than
its value, they are booked at what they paid. Their order is shuffled, since the newest have had the
least time to pay, and would look like a fall.
"""

from math import isnan

import numpy as np

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells
from karmed.engine.arm_table import ArmTable
from karmed.experiments.state import LogState, Rows, feed

# A new decision is booked on top of the table that we have, which is quick. Rewards and the passing
# of time can only be taken in by replaying all that is pending, which may be slow. So a replay is
# made once it has been paid for: each new reward pays for some rows, and so does each second.
ROWS_PER_REWARD = 1000
ROWS_PER_SECOND = 100_000
UNPAID_SECONDS = 0.01
LEAST_CHANCE = 1e-12


class PendingChooser:
    def __init__(self, state: LogState) -> None:
        self._state, self._table, self._draft = state, state.settled.twin(), state.settled.twin()
        self._shuffler = np.random.default_rng(0)
        self._replayed_seq, self._replayed_at, self._replayed_rewards = -1, 0.0, 0
        self._booked_seq = 0

    def prepare(self, now: float) -> None:
        """Compile what choosing needs, so that no decision has to wait for that."""
        table, nothing = self.table(now), np.zeros(0)
        table.update_many(table.select_many(0, first := np.zeros(1, np.int64)), nothing, nothing)
        _ = table.select_with_chance(first), table.update

    def choose(self, allowed: Places, n: int, now: float) -> list[tuple[int, float]]:
        """n places and their probabilities.

        A batch is chosen in lots that grow by half, and each lot is booked before the next is
        chosen. That is done on a draft of the table, since the batch may never be logged.
        """
        table = self.table(now)
        if n == 1:  # Here, arrays would take most of the time.
            place, chance = table.select_with_chance(allowed)
            return [(place, min(max(chance, LEAST_CHANCE), 1.0))]
        (draft := self._draft).copy_from(table)
        choices: list[tuple[int, float]] = []
        while (done := len(choices)) < n:
            chances = draft.chances(allowed).clip(LEAST_CHANCE, 1.0)
            places = draft.select_many(min(1 + done // 2, n - done), allowed)
            chances = chances[
                places if len(allowed) == len(draft) else allowed.searchsorted(places)
            ]
            choices += zip(places.tolist(), chances.tolist(), strict=True)
            if len(choices) < n:
                feed(draft, places, self._expected(draft)[places], chances)
        return choices

    def table(self, now: float) -> ArmTable:
        """The table that chooses at this time, with every pending decision booked."""
        state, table, start = self._state, self._table, self._booked_seq + 1
        paid_for = (state.rewarded - self._replayed_rewards) * ROWS_PER_REWARD
        paid_for += max(int((now - self._replayed_at - UNPAID_SECONDS) * ROWS_PER_SECOND), 0)
        # We cannot go on from our table if the arms have changed, or what it lacks has settled.
        is_outdated = self._replayed_seq < state.revision or start <= state.settled_seq
        if is_outdated or paid_for > state.pending:
            table.copy_from(state.settled)
            self._replayed_seq, self._replayed_at = state.seq, now
            self._replayed_rewards, start = state.rewarded, 0
        if start and (latest := state.few_unrewarded(start)) is not None:
            for place, probability in reversed(latest):
                is_tried = table.cell("count", place) > 0
                value = table.cell("value", place) if is_tried else self._expected(table)[place]
                table.update(place, value, probability)
        else:
            self._young_from = now - state.delays.horizon(state.definition.window)
            state.replay(table, self._book, start, state.seq + 1)
        self._booked_seq = state.seq
        return table

    def _expected(self, table: ArmTable) -> Cells:
        """What a young decision for each arm is booked at."""
        values, tried, guess = table.column("value"), table.column("count") > 0, self._state.default
        if isnan(guess):
            guess = values[tried].mean() if tried.any() else values[0]
        return np.where(tried, values, guess)

    def _book(self, table: ArmTable, rows: Rows) -> None:
        default, old = self._state.default, int(rows.times.searchsorted(self._young_from))
        if old:
            self._state.as_logged(table, rows.part(slice(old)))
        if old == len(rows.times):
            return
        _, places, chances, rewards = rows.part(slice(old, None))
        missing = np.isnan(rewards)
        if isnan(default):  # Then the rewards that have come are a fair sample, and count as such.
            feed(table, places, rewards, chances)
            feed(table, places[missing], self._expected(table)[places[missing]], chances[missing])
            return
        expected = self._expected(table)
        if missing.all():
            feed(table, places, expected[places], chances)
            return
        rewards, k = np.where(missing, default, rewards), len(expected)
        paid = np.abs(np.bincount(places, rewards - default, k))
        is_ahead = paid > np.bincount(places, minlength=k) * np.abs(expected - default)
        rewards = np.where(is_ahead[places], rewards, expected[places])
        order = self._shuffler.permutation(len(places))
        feed(table, places[order], rewards[order], chances[order])
