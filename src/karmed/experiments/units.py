"""Units: the people, or other things, that keep the arm that they were first given."""

import json
import numbers
import uuid
from typing import Any

from karmed.checks import InputError, is_unicode, shown
from karmed.checks.labels import Label
from karmed.experiments.events import label_of
from karmed.experiments.plan import Plan
from karmed.experiments.stores.lookups import Assignment

LONGEST = 200


def key_text(name: str, key: Any) -> str:
    """A unit's identifier, or an event's, as the log writes it. 17 and "17" are the same."""
    is_whole = isinstance(key, numbers.Integral) and not isinstance(key, bool)
    text = str(key) if is_whole or isinstance(key, str | uuid.UUID) else ""
    if not text.strip() or len(text) > LONGEST or not is_unicode(text):
        raise InputError(
            f"{name} is {shown(key)}; it must be a whole number, a UUID, or a text of 1 to "
            f"{LONGEST} characters"
        )
    return json.dumps(text)


def pseudonym() -> str:
    return json.dumps(f"erased-{uuid.uuid4().hex}")


def standing(plan: Plan, earlier: list[Assignment], among: list[Label] | None) -> Assignment | None:
    """The decision that a unit keeps, if any."""
    if not (earlier and plan.stands(earlier[-1].seq, arm := label_of(earlier[-1].arm))):
        return None
    if among is not None and arm not in among:
        raise InputError(
            f"the unit {shown(json.loads(earlier[-1].unit))} has the arm {shown(arm)}, which is "
            f"not among {shown(among)}; for a choice that does not stick, leave the unit out"
        )
    return earlier[-1]
