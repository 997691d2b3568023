"""`compare`: which arm won, by how much, and whether to stop."""

from typing import Any

import numpy as np

from karmed.checks import InputError, shown
from karmed.checks.labels import Label
from karmed.inference import levels
from karmed.inference.contrasts import Design
from karmed.logs import SETTLED, LogKeeper
from karmed.logs.comparison.standing import Standing
from karmed.logs.comparison.verdict import Verdict
from karmed.logs.log import Log
from karmed.logs.reading import read_log
from karmed.logs.spool import Spool
from karmed.logs.survey import Survey

__all__ = ["Verdict", "compare"]


def compare(
    log: Any, control: Label | None = None, *, watching: bool | None = None, minimise: bool = False
) -> Verdict:
    """Which arm won and by how much, or else what is ruled out and how many rows it would take.

    `log` is a `Log`, or anything that `read_log` reads: rows or totals, with or without
    propensities. Arms are compared only over the same stretches of time, so the answer holds where
    a bandit moved the traffic while the rates moved too. Equal arms get a winner in at most one log
    in twenty.

    Differences are from the `control`, or else from the leading arm. With `watching`, the verdict
    holds however often you look, and you may stop as soon as there is a winner; that is the default
    for an `Experiment`. With `minimise`, the lowest value wins, as for costs.

    >>> import pandas as pd
    >>> totals = pd.DataFrame({"arm": ["old", "new"], "views": 5000, "clicks": [150, 210]})
    >>> compare(totals, control="old").headline
    "'new' wins. It is ahead of 'old' by 0.012 (0.005 to 0.019), which is +40% (+14% to +73%)."
    """
    if isinstance(log, LogKeeper):
        return verdict_on(log.log(), log.arms, control, watching is not False, minimise)
    return _verdict(read_log(log), control, bool(watching), minimise)


def verdict_on(
    decisions: Any,
    active: list[Label],
    control: Label | None = None,
    watching: bool = True,
    minimise: bool = False,
    compiles: bool = True,
) -> Verdict:
    """For an experiment's log. A winner must beat all `active` arms, with rewards or not."""
    if (decisions["status"] == SETTLED).any():
        log = read_log(decisions)
    else:
        arms, none = np.arange(len(active), dtype=np.int32), np.zeros(len(active))
        rows = Spool([{"arm": arms, "reward": none, "trials": none}])
        log = Log(active, rows, {"reward": "", "trials": ""})
    if control in active and control not in log.arms:
        control = None  # There is nothing to compare with yet.
    return _verdict(log, control, watching, minimise, active, compiles)


def _verdict(
    log: Log,
    control: Label | None,
    watching: bool,
    minimise: bool,
    active: list[Label] | None = None,
    compiles: bool = True,
) -> Verdict:
    survey = Survey.of(log, compiles)
    blocks, notes = survey.blocks, survey.notes()
    shares_moved = levels.shares_moved(blocks)
    level_moved = levels.level_moved(blocks)
    is_pooled = not (watching or shares_moved or level_moved)
    is_reactive = shares_moved and "trials" not in log.columns
    design = Design(
        watching, survey.is_clicks, is_pooled, shares_moved, is_reactive, *survey.units[:2]
    )
    if shares_moved and level_moved:
        notes.append(
            "Both the arms' shares of traffic and the level of rewards have moved, so plain means "
            "mislead. Arms are compared only over the times when both ran."
        )
    if len(survey.ends) == 1 < len(log) // 200 and "time" not in log.columns:
        notes.append("The rows are sorted and have no times, so no trend can be allowed for.")
    rivals = blocks.arms.count > 0
    known = {log.arms[place] for place in np.flatnonzero(rivals)} if active else set()
    if active is not None:
        rivals &= list(map(set(active).__contains__, log.arms))
    untried = [arm for arm in active or () if arm not in known]
    base = None if control is None else _place(control, log)
    standing = Standing(blocks, design, -1.0 if minimise else 1.0, base, rivals, bool(untried))
    return Verdict(standing, survey, untried, notes)


def _place(control: Label, log: Log) -> int:
    """A file's arms are text, so 3 also finds "3", and the other way round."""
    for arms, wanted in ((log.arms, control), (list(map(str, log.arms)), str(control))):
        if wanted in arms:
            return arms.index(wanted)
    raise InputError(f"the control is {shown(control)}, but the log's arms are {shown(log.arms)}")
