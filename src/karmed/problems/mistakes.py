"""Finds the usual mistakes in a user's problem before it is compiled."""

import numpy as np

from karmed.checks import MOST_ARMS, InputError, shown, whole
from karmed.compiler.inspection import check_result, check_rules, tried
from karmed.problems.base import Moment, Problem
from karmed.random import fork

ALIASES = {
    **dict.fromkeys(["reward", "pull", "sample", "draw"], "pay"),
    **dict.fromkeys(["reset", "init", "initial"], "start"),
    **dict.fromkeys(["step", "update", "drift", "evolve"], "move"),
}
"""What other libraries call the rules."""


def check_own_problem(problem: Problem) -> None:
    check_rules(problem, Problem, ("start", "pay"), ALIASES)
    name, form = type(problem).__name__, problem.state_form
    whole(f"{name}.k", getattr(problem, "k", None), 1, MOST_ARMS)
    is_state = getattr(form, "_fields", ())[:1] == ("value",) and all(map(np.isscalar, form))
    if isinstance(form, tuple) and not is_state:
        raise InputError(
            f"{name}.start gives {shown(form)}; it must give a number, or a named tuple of "
            "numbers whose first field is value"
        )
    arguments = 0, form, fork(0, 0), Moment(0, 0, fork(0, 1))
    check_result(problem.pay, tried(lambda: problem.paid(*arguments)))
    moved = tried(lambda: problem.moved(*arguments))
    check_result(problem.move, moved, "the state, as start does" * is_state)
