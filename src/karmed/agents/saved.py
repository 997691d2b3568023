"""The JSON file of a saved agent. docs/formats.md describes it."""

import json
import math
import os
from typing import Any

import numpy as np

from karmed.agents.migrations import from_version_1
from karmed.checks import InputError, whole
from karmed.checks.files import PathLike, checked_input, replacing
from karmed.checks.labels import Arms, Label
from karmed.engine.arm_table import Choices
from karmed.engine.state import State
from karmed.notation import parse_policies, spelling

FORMAT, VERSION = "karmed.agent", 2
GENERATOR = "key", "position", "answered", "waiting"
"""The file's names for the fields of `Choices`."""


def label_from_json(value: Any) -> Label:
    """JSON has lists where labels have tuples."""
    return tuple(map(label_from_json, value)) if isinstance(value, list) else value


def write(path: PathLike, agent: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(to_document(agent), allow_nan=False).encode() + b"\n")


def to_document(agent: dict[str, Any]) -> dict[str, Any]:
    """What `Agent.__getstate__` gave, ready for JSON."""
    state: State = agent["state"]
    return {
        "format": FORMAT,
        "version": VERSION,
        "policy": spelling(agent["policy"]),
        "arms": agent["arms"],
        "rewards": state.rewards,
        "generator": {
            **dict(zip(GENERATOR, agent["choices"], strict=True)),
            "seeded": agent["is_seeded"],
        },
        "shared": {name: _strict(value) for name, value in state.shared.items()},
        "state": {name: list(map(_strict, x.tolist())) for name, x in state.columns.items()},
    }


def read(path: PathLike) -> dict[str, Any]:
    """Read what `Agent.__setstate__` takes. The policy is None if it held a user's code."""
    content = checked_input(path).read_bytes()
    try:
        document = json.loads(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError("it is not a saved agent")
        if whole("its version", document["version"], 1, 10**9) > VERSION:
            raise InputError(
                f"it has version {document['version']}, and this karmed reads up to version "
                f"{VERSION}; upgrade karmed"
            )
        return from_document(document)
    except InputError as error:
        reason = str(error)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = f"it is cut off or damaged ({type(error).__name__}: {error})"
    raise InputError(f"cannot load {str(path)!r}: {reason}")


def from_document(document: dict[str, Any]) -> dict[str, Any]:
    if document["version"] == 1:
        document = from_version_1(document)
    arms = Arms([label_from_json(label) for label in document["arms"]]).labels
    columns = {name: np.array(x, dtype=np.float64) for name, x in document["state"].items()}
    shared = {name: float(value) for name, value in document["shared"].items()}
    if any(x.shape != (len(arms),) or np.isnan(x).any() for x in columns.values()):
        raise ValueError("the state does not have a number for each arm")
    if not np.isfinite([columns["value"], columns["count"]]).all() or columns["count"].min() < 0:
        raise ValueError("a value or a count is out of range")
    generator, text = document["generator"], document["policy"]
    choices = Choices._make(whole(name, generator[name], 0, 2**53) for name in GENERATOR)
    return {
        "policy": None if text is None else parse_policies(text)[0],
        "arms": arms,
        "state": State(whole("rewards", document["rewards"], 0, 2**53), shared, columns),
        "choices": choices,
        "is_seeded": bool(generator["seeded"]),
        "process": os.getpid(),
    }


def _strict(value: float) -> float | str:
    """JSON has no infinity."""
    return value if math.isfinite(value) else str(value)
