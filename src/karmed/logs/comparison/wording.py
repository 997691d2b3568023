"""A verdict's numbers as sentences and as cells. A row is one of its table's, by column."""

import math
from typing import Any

from karmed.checks import printable
from karmed.checks.labels import Label
from karmed.display import rounded, spanned

Row = dict[str, Any]
LIFTS = "lift", "lift_low", "lift_high"


def name(arm: Label) -> str:
    text = repr(arm)
    return printable(text if len(text) <= 80 else f"{text[:76]}...{text[-1]}")


def have(arms: list[Label]) -> str:
    """Some arms, and "has" or "have"."""
    names = [*map(name, arms[:3]), *[f"{len(arms) - 3:,} more"] * (len(arms) > 3)]
    return f"{', '.join(names[:-1])} and {names[-1]} have" if names[1:] else f"{names[0]} has"


def turned(row: Row) -> Row:
    """The control's difference from this arm, and its lift over it."""
    lift, high, low = (1 / (1 + row[x]) - 1 if row[x] > -1 else math.inf for x in LIFTS)
    differences = {"difference": -row["difference"], "low": -row["high"], "high": -row["low"]}
    return differences | dict(zip(LIFTS, (lift, low, high), strict=True))


def lead(row: Row, over: str, sign: float) -> str:
    """The sentence on how far a winner is ahead."""
    size = spanned(*(sign * row[x] for x in ("difference", "low", "high")))
    lift = f", which is {_lift(row)}" if math.isfinite(sum(row[x] for x in LIFTS)) else ""
    return f"It is {'ahead of' if sign > 0 else 'below'} {over} by {size}{lift}."


def _lift(row: Row) -> str:
    width = row["lift_high"] - row["lift_low"]
    lift, low, high = (f"{row[x]:+,.{int(width < 0.1) + int(width < 0.01)}%}" for x in LIFTS)
    return f"{lift} ({low} to {high})" if math.isfinite(width) else lift


def cells(row: Row, is_control: bool, width: float) -> dict[str, str]:
    """`width` is that of the narrowest interval, which says how many figures a value deserves."""
    is_known = math.isfinite(row["high"] - row["low"]) and not is_control
    span = spanned(row["difference"], row["low"], row["high"]) if is_known else "?"
    chance = f"{row['chance']:.0%}"
    return {
        "arm": str(row["arm"])
        + ("" if row.get("state", "active") == "active" else f" ({row['state']})"),
        "count": f"{row['count']:,}",
        "value": rounded(row["value"], width),
        "difference (95% interval)": "baseline" if is_control else span,
        "lift": _lift(row) if is_known and not math.isnan(row["lift"]) else "",
        "chance best": {"100%": ">99%", "0%": "<1%", "nan%": "?"}.get(chance, chance),
    }
