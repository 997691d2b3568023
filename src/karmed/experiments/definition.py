"""What an experiment is created with."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from karmed.agents.saved import label_from_json
from karmed.checks import InputError, Interval, number, shown
from karmed.checks.credentials import has_password
from karmed.checks.durations import seconds_in
from karmed.checks.labels import Arms, Label
from karmed.experiments.events import Changed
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

    def closing_time(self, decision_time: Any) -> Any:
        """The last moment at which a decision may be rewarded. This is the rule of the window."""
        return decision_time + self.window

    def after(self, changes: Iterable[Changed]) -> "Definition":
        """The definition with the arms and the policy that some changes lead to."""
        arms, policy = dict.fromkeys(self.arms), None
        for kind, value in map(Changed.parsed, changes):
            if kind == "policy":
                policy = value
            elif kind == "add":
                arms[label_from_json(value)] = None
            else:
                arms.pop(label_from_json(value), None)
        present = self.policy if policy is None else parse_policies(policy)[0]
        return self._replace(arms=list(arms), policy=present)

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


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= 200:
        raise InputError(f"name is {shown(name)}; it must be 1 to 200 printable characters")
    if has_password(name):
        raise InputError("the experiment's name is a database's address; give that as the store")
    return name
