"""Cuts a log into segments by its context."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from karmed.checks.labels import Places
from karmed.compiler.primitives import Cells
from karmed.compiler.spec import spell
from karmed.engine.contextual import groups
from karmed.logs import CONTEXT
from karmed.logs.log import Feature, Log
from karmed.logs.spool import Spool

FEW_NUMBERS, BANDS = 12, 4
"""A number with more values than the first is cut into bands with about as many rows each."""
MOST_LEVELS, MOST_CROSSED = 100, 50
ALL, MISSING, OTHER = "(all)", "(missing)", "(other)"


class Levels(NamedTuple):
    """One feature, or several, in few enough values to report on."""

    labels: list[Any]
    codes: Places
    """Each row's place among the labels."""
    is_exact: bool
    """Whether all rows with one label have the same value."""


def levels_of(log: Log, feature: Feature) -> Levels:
    """Numbers come in order, and then categories."""
    if feature.name not in log.levels:
        numbers, codes = (log.chunks.column(name) for name in feature.columns)
        if (is_number := ~np.isnan(numbers)).all():
            levels = _of_numbers(numbers)
        elif not is_number.any():
            levels = _of_categories(codes, feature)
        else:
            first, second = (
                _of_numbers(numbers[is_number]),
                _of_categories(codes[~is_number], feature),
            )
            places = np.zeros(len(codes), np.int64)
            places[is_number], places[~is_number] = first.codes, len(first.labels) + second.codes
            levels = Levels(
                first.labels + second.labels, places, first.is_exact and second.is_exact
            )
        log.levels[feature.name] = levels
    return log.levels[feature.name]


def _of_numbers(numbers: Cells) -> Levels:
    ordered = np.sort(numbers)
    starts = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if is_banded := len(starts) > FEW_NUMBERS:
        starts = np.unique(ordered[np.arange(BANDS) * len(ordered) // BANDS])
    ends = ordered[np.append(ordered.searchsorted(starts[1:]), len(ordered)) - 1]
    labels = [_band(*pair, is_banded) for pair in zip(starts.tolist(), ends.tolist(), strict=True)]
    places = np.zeros(len(numbers), np.int8)
    for start in starts[1:]:  # With so few, this is quicker than a search.
        places += numbers >= start
    return Levels(labels, places.astype(np.int64), not is_banded)


def _of_categories(codes: Any, feature: Feature) -> Levels:
    texts = [MISSING, *(text or MISSING for text in feature.categories)]
    counts = np.bincount(codes := codes + np.int64(1), minlength=len(texts))
    common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))]
    names = sorted({texts[n] for n in common}, key=lambda text: (text == MISSING, text))
    if has_rare := len(common) < np.count_nonzero(counts):
        names.append(OTHER)
    known = {name: n for n, name in enumerate(names)}
    lookup = np.array([known.get(text, len(names) - 1) for text in texts])
    return Levels(names, lookup[codes], not has_rare)


def _band(low: float, high: float, is_banded: bool) -> Any:
    if not is_banded:
        return int(low) if low.is_integer() else low
    ends = (spell(x) if x.is_integer() else f"{x:.4g}" for x in dict.fromkeys((low, high)))
    return " to ".join(ends)


def crossed(features: list[Levels]) -> Levels:
    """The combinations that occur, in order. Their labels are tuples."""
    labels, codes = [(label,) for label in features[0].labels], features[0].codes
    for own, places, _ in features[1:]:
        found, codes = _renumbered(codes * len(own) + places, len(labels) * len(own))
        labels = [(*labels[n // len(own)], own[n % len(own)]) for n in found.tolist()]
    return Levels(labels, codes, all(feature.is_exact for feature in features))


def _renumbered(codes: Places, size: int) -> tuple[Places, Places]:
    """The codes below a size that occur, and each row's place among them."""
    if size > len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes, minlength=size) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[codes]


class Segment(NamedTuple):
    labels: dict[str, Any]
    """For each feature of the context."""
    rows: Places
    is_exact: bool
    """Whether its rows have the same context, so that a policy could not tell them apart."""

    def __str__(self) -> str:
        return ", ".join(f"{name} = {x}" for name, x in self.labels.items() if x != ALL)

    def of(self, log: Log, columns: dict[str, Any]) -> Log:
        """Its rows, as a log with no context. `columns` are those of the whole log, joined."""
        chunks = Spool([{name: x[self.rows] for name, x in columns.items()}], math.inf)
        return replace(log, chunks=chunks, notes=[], context=[], features=[], is_personalised=False)


def segments_of(log: Log) -> list[Segment]:
    """Each combination of the features' levels; or, if those are many, each feature's by itself."""
    features = {x.name: levels_of(log, x) for x in log.features if x.name in log.context}
    features = {name: features[name] for name in log.context}
    labels, codes, is_exact = crossed(list(features.values()))
    if len(labels) <= MOST_CROSSED or len(features) == 1:
        is_exact = is_exact and len(features) == len(log.features)
        return [
            Segment(dict(zip(features, labels[n], strict=True)), rows, is_exact)
            for n, rows in groups(codes)
        ]
    return [
        Segment(dict.fromkeys(features, ALL) | {name: levels.labels[n]}, rows, False)
        for name, levels in features.items()
        for n, rows in groups(levels.codes)
    ]


def stacked(segments: list[Segment], tables: list[dict[str, Any]]) -> dict[str, Any]:
    """A table for each segment as one, with a first column for each feature."""
    sizes = [len(table["arm"]) for table in tables]
    columns = {name: [x for table in tables for x in table[name]] for name in tables[0]}
    leading = {
        CONTEXT + name if name in columns else name: [
            x
            for segment, n in zip(segments, sizes, strict=True)
            for x in [segment.labels[name]] * n
        ]
        for name in segments[0].labels
    }
    return leading | {
        name: x if name in ("arm", "state") else np.array(x) for name, x in columns.items()
    }


def named(table: dict[str, Any]) -> dict[str, list[str]]:
    """The first columns of such a table, for people. A segment is named in its first row alone."""
    names = list(table)[: list(table).index("arm")]
    rows = list(zip(*(table[name] for name in names), strict=True))
    is_first = [row != before for row, before in zip(rows, [None, *rows], strict=False)]
    return {
        name: [str(x) * shown for x, shown in zip(table[name], is_first, strict=True)]
        for name in names
    }


def under_all(whole: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """Such a table, under the rows of the whole log."""
    everyone = [ALL] * len(whole["arm"])
    return {name: [*whole.get(name, everyone), *cells] for name, cells in table.items()}
