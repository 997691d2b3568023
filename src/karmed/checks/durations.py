"""Lengths of time, as people write them."""

import math
import re
from datetime import timedelta

from karmed.checks import POSITIVE, InputError, number, shown

UNITS = {"milliseconds": 1e-3, "ms": 1e-3, "seconds": 1, "secs": 1, "minutes": 60, "mins": 60}
UNITS |= {"hours": 3600, "hrs": 3600, "days": 86400, "weeks": 604800}


def seconds_in(name: str, duration: timedelta | str | float) -> float:
    """A timedelta, a text such as "7d" or "90 min", or a number, as a number.

    pandas can read such text, but loading it would nearly double a worker's start-up.
    """
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    elif isinstance(duration, str):
        if not (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*([a-z]*)\s*", duration.lower())):
            raise InputError(f"{name} is {shown(duration)}; write it as in 30s, 10min, 12h or 7d")
        unit = {"": "s", "m": "min"}.get(match[2], match[2])
        sizes = {size for word, size in UNITS.items() if word.startswith(unit)}
        if len(sizes) != 1:
            raise InputError(f"{name} has the unit {match[2]!r}; use ms, s, min, h, d or w")
        duration = float(match[1]) * sizes.pop()
    return number(name, duration, POSITIVE)


def spelt(seconds: float, round_up: bool = False) -> str:
    """A length of time as `seconds_in` reads it, to two or three figures.

    >>> spelt(5400), spelt(0.25), spelt(200_000), spelt(200_000, round_up=True)
    ('1.5h', '0.25s', '2.31d', '3d')
    """
    units = (("d", 86400), ("h", 3600), ("min", 60))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("s", 1))
    amount = math.ceil(seconds / size) if round_up else float(f"{seconds / size:.3g}")
    return f"{amount:g}{unit}"
