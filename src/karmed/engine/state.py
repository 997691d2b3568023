"""What a policy has learnt, by field name, so that it can be stored or given to another policy."""

from collections.abc import Iterator, Mapping
from string import digits
from typing import Any, NamedTuple

import numpy as np

from karmed.checks import InputError
from karmed.compiler.primitives import Cells, Fixed, leaves
from karmed.engine.layout import Layout
from karmed.policies.base import Columns, Policy


class State(NamedTuple):
    rewards: int
    """How many rewards there have been."""
    shared: Mapping[str, float]
    columns: Columns


def named(value: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Each number in nested tuples and arrays, with a name such as "slow.means.0"."""
    for name, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
        if isinstance(item, tuple | np.ndarray):
            yield from named(item, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", float(item)


def side_by_side(like: Any, rows: Cells) -> Any:
    """Many arms' states, a row each, as one state whose numbers have a last axis over the arms."""
    if not isinstance(like, tuple):
        return rows.T.reshape(*np.shape(like), len(rows))
    ends = np.cumsum([len(list(leaves((field,)))) for field in like])
    parts = np.split(rows, ends[:-1], axis=1)
    return tuple.__new__(type(like), map(side_by_side, like, parts))


def blank(policy: Policy[Any], k: int) -> State:
    """The state of k arms before any reward."""
    _ = Layout(policy, k, Fixed(1)).size  # This raises if the state cannot be laid out.
    columns = {name: np.full(k, value) for name, value in named(policy.untried)}
    return State(0, dict(named(policy.shared)), columns)


def adopted(state: State, policy: Policy[Any], is_own: bool = False) -> State:
    """The state as this policy holds it, if it can use it. Its own state is taken as it is."""
    fresh = blank(policy, len(state.columns["count"]))
    if state.rewards == 0:
        return fresh
    columns = dict(state.columns)
    tried = columns["count"] > 0
    values, allowed = columns["value"][tried], policy.rewards
    if len(outside := values[(values < allowed.low) | (values > allowed.high)]):
        raise InputError(
            f"{policy!r} cannot use the stored state: an arm's value is {outside[0]:g}, "
            f"and each reward must be {allowed.words}"
        )
    if not is_own and type(policy).summary is not Policy.summary:
        pairs = zip(columns["value"].tolist(), columns["count"].tolist(), strict=True)
        rows = [list(leaves(policy.summary(*pair))) for pair in pairs]
        columns.update(zip(fresh.columns, np.transpose(rows), strict=True))
    missing = [
        *(fresh.columns.keys() - columns.keys()),
        *(fresh.shared.keys() - state.shared.keys()),
    ]
    if missing:
        raise InputError(
            f"{policy!r} cannot use the stored state, which has no {min(missing)!r}; "
            "keep to a policy of the same kind, or start afresh"
        )
    mine, stored = {*fresh.columns, *fresh.shared}, {*state.columns, *state.shared}
    arrays = {name.rstrip(digits) for name in mine if name.rstrip(digits).endswith(".")}
    if cut := [name for name in stored - mine if name.rstrip(digits) in arrays]:
        raise InputError(
            f"{policy!r} cannot use the stored state, whose {min(cut).rpartition('.')[0]!r} is "
            "longer; keep to the same size, or start afresh"
        )
    columns["value"] = np.where(tried, columns["value"], fresh.columns["value"])
    return State(
        state.rewards,
        {name: state.shared[name] for name in fresh.shared},
        {name: columns[name] for name in fresh.columns},
    )
