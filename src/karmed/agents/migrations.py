"""Brings the document of a saved agent up to the present version."""

from typing import Any

SHARED_FILTERS = range(6, 9)
"""The places, in `Auto`'s bank, of the filters that came with version 2."""


def from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not record batches of choices, and its `Auto` had no common level."""
    generator = {**document["generator"], "waiting": 0}
    generator["answered"] = generator["position"]
    shared, state = dict(document["shared"]), dict(document["state"])
    if "world.weights.5" in shared:  # A subclass of `Auto` is saved without a name.
        _add_common_level(shared, state)
    return {**document, "generator": generator, "shared": shared, "state": state}


def _add_common_level(shared: dict[str, Any], state: dict[str, Any]) -> None:
    """The new filters start from what is known of each arm, and with no weight.

    So every value stays as it was. They gain weight as soon as they predict better.
    """
    state["has_varied"] = [float(noise > 0) for noise in state["noise"]]
    shared |= {"world.latest.has_varied": 0.0, "world.common": 0.0, "world.apart": 1.0}
    shared |= {"world.rise": 0.0, "world.fall": 0.0}
    shared |= {"world.rarity": 0.0, "least_pulls": 0.0}  # The next reward sets these.
    for level, n in enumerate(SHARED_FILTERS):
        state[f"means.{n}"], state[f"variances.{n}"] = state["value"], state["variance"]
        names = f"weights.{n}", f"levels.{level}", f"level_variances.{level}"
        for name in (*names, f"latest.means.{n}", f"latest.variances.{n}"):
            shared[f"world.{name}"] = 0.0
