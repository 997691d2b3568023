"""Chooses arms while rewards are outstanding, and keeps traffic away from silent arms."""

from math import isnan
from typing import Any

import numpy as np

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells
from karmed.engine.arm_table import ArmTable
from karmed.experiments.pending import Evidence, StandIns
from karmed.experiments.state import LogState
from karmed.random import PROBING, fork

# A new decision is booked on top of the table that we have, which is quick. Rewards and the passing
# of time can only be taken in by replaying all that is pending, which may be slow. So a replay is
# made once it has been paid for: each new reward pays for some rows, and so does each second.
ROWS_PER_REWARD = 1000
ROWS_PER_SECOND = 100_000
UNPAID_SECONDS = 0.01
FEW = 16
LEAST_CHANCE = 1e-12
PROBE_SHARE = 0.02
"""The share of the traffic that silent arms get between them, so that they can recover."""


class PendingChooser:
    def __init__(self, state: LogState) -> None:
        self._state, self._table, self._draft = state, state.settled.twin(), state.settled.twin()
        self._replayed_seq, self._replayed_at, self._replayed_rewards = -1, 0.0, 0
        self._booked_seq = self._outstanding = 0
        self._silent: Places = np.zeros(0, np.int64)

    def prepare(self, now: float) -> None:
        """Compile what choosing needs, so that no decision has to wait for that."""
        table, nothing = self._table_at(now), np.zeros(0)
        table.update_many(table.select_many(0, first := np.zeros(1, np.int64)), nothing, nothing)
        _ = table.select_with_chance(first), table.update

    def chances(self, allowed: Places, now: float) -> Cells:
        """The probability of each allowed arm."""
        table = self._table_at(now)
        if (is_held := self._held(allowed)) is None:
            return table.chances(allowed)
        chances = np.full(len(allowed), PROBE_SHARE / is_held.sum())
        chances[~is_held] = (1.0 - PROBE_SHARE) * table.chances(allowed[~is_held])
        return chances

    def choose(self, allowed: Places, n: int, now: float) -> list[tuple[int, float]]:
        """n places and their probabilities."""
        table = self._table_at(now)
        if (is_held := self._held(allowed)) is None:
            return self._by_policy(table, allowed, n)
        choices, held = self._by_policy(table, allowed[~is_held], n), allowed[is_held]
        key, made, *_ = (table if n == 1 else self._draft).choices
        draws = np.random.default_rng([fork(key, PROBING), made])
        choices = [(place, (1.0 - PROBE_SHARE) * chance) for place, chance in choices]
        for row in np.flatnonzero(draws.random(n) < PROBE_SHARE):
            choices[row] = int(draws.choice(held)), PROBE_SHARE / len(held)
        return choices

    def _held(self, allowed: Places) -> Any:
        """Whether each allowed arm is held back. None is, unless some are silent and some not."""
        if not len(self._silent):
            return None
        is_held = np.isin(allowed, self._silent)
        return is_held if 0 < is_held.sum() < len(allowed) else None

    def _by_policy(self, table: ArmTable, allowed: Places, n: int) -> list[tuple[int, float]]:
        """A batch is chosen in lots that grow by half, and each is booked before the next.

        That is done on a draft of the table, since the batch may never be logged.
        """
        if n == 1:  # Here, arrays would take most of the time.
            place, chance = table.select_with_chance(allowed)
            return [(place, min(max(chance, LEAST_CHANCE), 1.0))]
        (draft := self._draft).copy_from(table)
        choices: list[tuple[int, float]] = []
        while (done := len(choices)) < n:
            draft.wait_for(self._outstanding + n - 1)
            chances = draft.chances(allowed).clip(LEAST_CHANCE, 1.0)
            places = draft.select_many(min(1 + done // 2, n - done), allowed)
            chances = chances[
                places if len(allowed) == len(draft) else allowed.searchsorted(places)
            ]
            choices += zip(places.tolist(), chances.tolist(), strict=True)
            if len(choices) < n:
                self._stand_ins.book(draft, np.bincount(places, minlength=len(draft)))
        return choices

    def _table_at(self, now: float) -> ArmTable:
        """The table that chooses at this time, with every pending decision booked."""
        state, table, start = self._state, self._table, self._booked_seq + 1
        paid_for = (state.rewarded - self._replayed_rewards) * ROWS_PER_REWARD
        paid_for += max(int((now - self._replayed_at - UNPAID_SECONDS) * ROWS_PER_SECOND), 0)
        # We cannot go on from our table if the arms have changed, or what it lacks has settled.
        is_outdated = self._replayed_seq < state.revision or start <= state.settled_seq
        if is_outdated or paid_for > state.pending:
            self._replay(now)
        else:
            self._outstanding += len(places := state.places_from(start))
            if len(places) > FEW:
                self._stand_ins.book(table, np.bincount(places, minlength=len(table)))
            else:
                for place in places:
                    self._stand_ins.book_one(table, place)
        self._booked_seq = state.seq
        table.wait_for(self._outstanding)
        return table

    def _replay(self, now: float) -> None:
        state, table = self._state, self._table
        table.copy_from(state.settled)
        evidence = Evidence(state, table, now)
        self._stand_ins = StandIns(table, evidence.answers, state.default)
        self._stand_ins.book(table, evidence.outstanding)
        self._outstanding = int(evidence.outstanding.sum())
        if isnan(state.default):
            self._silent = np.flatnonzero(evidence.answers.silent())
        self._replayed_seq, self._replayed_at = state.seq, now
        self._replayed_rewards = state.rewarded
