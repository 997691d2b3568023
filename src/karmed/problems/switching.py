"""Sudden change."""

from collections.abc import Iterable, Sequence

from karmed.checks import InputError, shown, whole
from karmed.compiler.spec import Spec
from karmed.problems.base import Problem


class Switching(Spec):
    """Moves to the next problem `every` so many steps, and from the last back to the first.

    Each segment draws its true values afresh, even from the same problem.

    >>> from karmed import Gaussian
    >>> Switching([Gaussian(k=3)], every=500)
    Switching(problems=[Gaussian(k=3)], every=500)
    """

    problems: Sequence[Problem]
    every: int = 1000

    def __post_init__(self) -> None:
        problems = tuple(self.problems) if isinstance(self.problems, Iterable) else ()
        if not problems or not all(isinstance(problem, Problem) for problem in problems):
            raise InputError(
                f"problems is {shown(self.problems)}; it must be a list of problems, such as "
                "[Gaussian(), Gaussian()], none of them a Switching"
            )
        if len(sizes := {problem.k for problem in problems}) > 1:
            raise InputError(f"the problems have {sorted(sizes)} arms; all must have the same k")
        object.__setattr__(self, "problems", problems)
        self._check("every", whole, 1, 10**15)

    @property
    def k(self) -> int:
        return self.problems[0].k


class Either(Problem):
    """One of two problems, picked at run time, so that unlike segments can share a kernel."""

    first: Problem
    second: Problem
    which: int

    @property
    def moves(self) -> bool:
        return self.first.moves or self.second.moves

    def start(self, arm: int, draw: int) -> float:
        return self.second.start(arm, draw) if self.which else self.first.start(arm, draw)

    def pay(self, arm: int, value: float, draw: int) -> float:
        if self.which:
            return self.second.pay(arm, value, draw)
        return self.first.pay(arm, value, draw)

    def move(self, arm: int, value: float, draw: int) -> float:
        if self.which:
            return self.second.move(arm, value, draw)
        return self.first.move(arm, value, draw)


def checked_problem(problem: object) -> Problem | Switching:
    """Return the problem, if it is one."""
    if isinstance(problem, Problem | Switching):
        return problem
    raise InputError(f"problem is {shown(problem)}; it must be one such as Gaussian(k=10)")
