"""A policy's look over all the arms on offer, which comes before their priorities."""

from typing import Any

from karmed.compiler.primitives import Cells, across, apart, read, where, write
from karmed.engine.layout import SPARE

MOST_PASSES = 200


def survey_arms(learner: Any, memory: Cells, turn: Any, arms: Any) -> bool:
    """Pass over the arms until the policy is content in every lane, and say whether it became so.

    A lane's survey is put aside when it is done, so that it never depends on the other lanes.
    """
    policy, lanes, fields = learner.policy, learner.lanes, learner.survey_fields
    current = learner.row(memory, learner.survey_row)
    done, is_open = learner.row(current, fields), learner.row(current, 2 * fields)
    goes_on = learner.row(memory, SPARE)
    for lane in across(lanes):
        write(policy.unsurveyed, policy.unsurveyed, current, lane, lanes)
        is_open[lane] = 1.0
    for _ in range(MOST_PASSES):
        for arm in arms:
            rows = apart(learner.state(memory, arm))
            for lane in across(lanes):
                state = read(policy.untried, rows, lane, lanes)
                survey = policy.survey(state, learner.choosing(memory, turn, lane, arm))
                write(policy.unsurveyed, survey, memory, learner.survey_row * lanes + lane, lanes)
        for lane in across(lanes):
            survey, again = policy.conclude(learner.choosing(memory, turn, lane, -1))
            write(policy.unsurveyed, survey, current, lane, lanes)
            goes_on[lane] = where(again, is_open[lane], 0.0)
        for field in range(fields):
            new, old = learner.row(current, field), learner.row(done, field)
            for lane in across(lanes):
                old[lane] = where(is_open[lane] > 0, new[lane], old[lane])
        unfinished = 0
        for lane in across(lanes):
            is_open[lane] = goes_on[lane]
            unfinished += goes_on[lane] > 0
        if not unfinished:
            for cell in across(fields * lanes):
                current[cell] = done[cell]
            return True
    return False


def skip_survey(learner: Any, memory: Cells, turn: Any, arms: Any) -> bool:
    return True
