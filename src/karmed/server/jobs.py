"""The calls of the library that are run in other processes. Each gives back plain data."""

from typing import Any

import karmed
from karmed.checks import InputError
from karmed.experiments.reader import Viewed
from karmed.notation import parse_policy
from karmed.server.settings import Source
from karmed.tables import records, write_csv

type Fields = dict[str, Any]
AS_THEY_ARE = "name", "state", "arms", "paused", "shipped", "default_reward", "min_share", "context"


def every_experiment(source: Source) -> list[Fields]:
    return [experiment(source, name) for name in source.names()]


def experiment(source: Source, name: str) -> Fields:
    return _settings(source.read(name))


def create(source: Source, fields: Fields) -> Fields:
    if fields["name"] in (".", ".."):
        raise InputError(f"name is {fields['name']!r}, which no URL can hold; choose another")
    fields |= {"policy": parse_policy(fields["policy"])}
    karmed.Experiment.create(**fields, store=source.store, timeout=source.timeout)
    return experiment(source, fields["name"])


def change(source: Source, name: str, method: str, fields: Fields) -> Fields:
    """Call a method of the life cycle, and say how the experiment then stands."""
    opened = source.open(name)
    if "shares" in fields:
        fields["shares"] = {opened.arm_named(x): y for x, y in fields["shares"].items()}
    if "policy" in fields:
        fields["policy"] = parse_policy(fields["policy"])
    getattr(opened, method)(**fields)
    return experiment(source, name)


def remove(source: Source, name: str, method: str, fields: Fields) -> Fields:
    """Call a method that removes something, and say how many decisions it touched."""
    return {"decisions": getattr(source.open(name), method)(**fields)}


def verdict(source: Source, name: str, control: str | None, minimise: bool) -> Fields:
    reading = source.read(name)
    base = None if control is None else reading.arm_named(control)
    found = karmed.compare(reading, base, minimise=minimise)
    fields = "headline", "winner", "leader", "control", "more_rows", "notes"
    segments = None if found.segments is None else records(found.segments)
    tables = {"table": records(found.columns()), "segments": segments}
    return {field: getattr(found, field) for field in fields} | tables


def status(source: Source, name: str) -> Fields:
    found = source.read(name).status()
    fields = {"headline": found.verdict.headline, "decisions": found.decisions}
    return fields | {"table": records(found.table), "notes": found.notes}


def export(source: Source, name: str, partial: bool, path: str) -> None:
    write_csv(source.read(name).exported(partial, "?partial=true"), path)


def _settings(viewed: Viewed) -> Fields:
    return {field: getattr(viewed, field) for field in AS_THEY_ARE} | {
        "pinned": viewed.pinned and {str(arm): x for arm, x in viewed.pinned.items()},
        "policy": repr(viewed.policy),
        "window": viewed.window.total_seconds(),
        "reward_range": viewed.reward_range,
    }
