"""Checks rewards against the decisions that they are for."""

import hmac
import json
from typing import Any

from karmed.checks import shown
from karmed.experiments.errors import (
    ConflictingRewardError,
    UnknownDecisionError,
    WindowClosedError,
)
from karmed.experiments.ids import split_id
from karmed.experiments.journal import Journal
from karmed.experiments.store import Event
from karmed.live.arms import checked_reward


def reward_events(journal: Journal, keys: list[Any], rewards: list[Any]) -> list[Event]:
    """The events for those rewards that are new, if all of them are in order."""
    parts, ledger, now = list(map(split_id, keys)), journal.ledger, journal.now
    known = journal.store.look_up(journal.experiment, [seq for seq, _ in parts])
    window, allowed = journal.definition.window, ledger.policy.rewards
    events: list[Event] = []
    for key, (seq, token), reward in zip(keys, parts, rewards, strict=True):
        if seq not in known or not hmac.compare_digest(known[seq][0], token):
            raise UnknownDecisionError(f"no decision has the id {shown(key)}")
        _, time, arm, earlier = known[seq]
        reward = checked_reward(json.loads(arm), reward, allowed)
        if earlier is None and time < now - window:
            raise WindowClosedError(
                f"decision {key} was made {now - time:,.1f} s ago, and its window of "
                f"{window:,g} s has closed"
            )
        if earlier is None:
            events.append(Event(ledger.seq + len(events) + 1, now, decision=seq, reward=reward))
            known[seq] = token, time, arm, reward
        elif earlier != reward:
            raise ConflictingRewardError(f"decision {key} has the reward {earlier}, not {reward}")
    return events
