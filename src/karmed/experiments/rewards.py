"""Checks rewards against the decisions that they are for."""

import hmac
from math import inf
from typing import Any

from karmed.checks import shown
from karmed.checks.labels import checked_reward
from karmed.experiments.errors import (
    ConflictingRewardError,
    UnknownDecisionError,
    WindowClosedError,
)
from karmed.experiments.events import Rewarded
from karmed.experiments.ids import split_id
from karmed.experiments.stores.budget import WaitBudget
from karmed.experiments.sync import LogSync, Proposal


def propose_rewards(
    sync: LogSync, ids: list[Any], rewards: list[Any], budget: WaitBudget
) -> Proposal:
    """The records of those rewards that are new, if all of them are in order."""
    parts, state, now = list(map(split_id, ids)), sync.state, sync.now
    seqs = [seq for seq, _ in parts if 0 < seq <= state.settled_seq]
    settled = sync.store.look_up(sync.id, seqs, budget) if seqs else {}
    new: dict[int, float] = {}
    deadline, allowed = inf, state.policy.rewards
    for id, (seq, token), reward in zip(ids, parts, rewards, strict=True):
        decision = settled.get(seq) or state.claim(seq)
        if decision is None or not hmac.compare_digest(decision.token, token):
            raise UnknownDecisionError(f"no decision has the id {shown(id)}")
        reward = checked_reward(id, reward, allowed, of="decision")
        if (earlier := new.get(seq, decision.reward)) is None:
            closing_time = sync.definition.closing_time(decision.time)
            if now > closing_time:
                raise WindowClosedError(
                    f"decision {id} was made {now - decision.time:,.1f} s ago, and its window of "
                    f"{sync.definition.window:g} s has closed"
                )
            new[seq], deadline = reward, min(deadline, closing_time)
        elif earlier != reward:
            raise ConflictingRewardError(f"decision {id} has the reward {earlier}, not {reward}")
    return Proposal(list(map(Rewarded._make, new.items())), deadline)
