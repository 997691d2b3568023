"""What an experiment is created with, and where it is kept."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from karmed.checks import InputError, Interval, number, shown
from karmed.durations import seconds_in
from karmed.experiments.sqlite import SQLite
from karmed.experiments.store import Store
from karmed.files import PathLike
from karmed.live.arms import Arms, Label
from karmed.live.saved import label_from_json
from karmed.notation import parse_policies, spelling
from karmed.policies.base import Policy, checked_policy

SECONDS = Interval(0.001, 1e9, "from 1 ms to 30 years")


class Definition(NamedTuple):
    arms: list[Label]
    policy: Policy[Any]
    default_reward: float | None
    window: float

    @classmethod
    def checked(
        cls, arms: Any, policy: object, default_reward: object, window: Any
    ) -> "Definition":
        policy, default = storable(policy, default_reward), default_reward
        seconds = seconds_in("window", window)
        default = None if default is None else number("default_reward", default)
        return cls(Arms(arms).labels, policy, default, number("window", seconds, SECONDS))

    @classmethod
    def from_json(cls, text: str) -> "Definition":
        fields = json.loads(text)
        arms, policy = list(map(label_from_json, fields["arms"])), parse_policies(fields["policy"])
        return cls(arms, policy[0], fields["default_reward"], fields["window"])

    def to_json(self) -> str:
        return json.dumps({**self._asdict(), "policy": spelling(self.policy)})

    def differences(self, wanted: "Definition") -> list[str]:
        """How another definition departs from this one. The order of arms does not count."""
        found = []
        if odd := list(set(wanted.arms) ^ set(self.arms)):
            found.append(f"arms {shown(self.arms)}, which differ from yours by {shown(odd)}")
        for name in ("policy", "default_reward", "window"):
            if (first := getattr(self, name)) != (now := getattr(wanted, name)):
                unit = " s" * (name == "window")
                found.append(f"{name} {first}{unit}, not {now}{unit}")
        return found


def storable(policy: object, default_reward: object) -> Policy[Any]:
    """Return the policy, if it can be stored and can learn from the default reward."""
    policy = checked_policy(policy)
    if spelling(policy) is None:
        raise InputError(
            f"{policy!r} holds code of your own, which cannot be stored; use a built-in policy, "
            "with a schedule such as Harmonic(10) in place of a function"
        )
    if default_reward is not None:
        number("default_reward", default_reward, policy.rewards)
    return policy


def open_store(where: PathLike, timeout: float, may_create: bool) -> Store:
    """The store at a path or a URL, with its schema up to date."""
    text, timeout = str(where).removeprefix("sqlite:///"), number("timeout", timeout, SECONDS)
    if scheme := re.match(r"postgres(ql)?(\+\w+)?://", text):
        from karmed.experiments.postgres import Postgres

        store: Store = Postgres("postgresql://" + text[scheme.end() :], timeout)
    elif re.match(r"\s*[\w+]{2,}:/|.*password=", text) or text in ("", ":memory:"):
        raise InputError("store must be the path of a file, or a URL that starts postgresql://")
    else:
        store = SQLite(Path(text).expanduser(), timeout, may_create)
    try:
        store.prepare(may_create)
    except BaseException:
        store.close()
        raise
    return store
