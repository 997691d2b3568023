"""Any problem as a Gymnasium environment. Importing this registers "karmed/Bandit-v0"."""

from typing import Any

from karmed.checks import InputError, shown, whole
from karmed.checks.extras import needing
from karmed.notation import parse_problem
from karmed.problems.base import Problem
from karmed.problems.switching import Switching, checked_problem
from karmed.random import MOVE, PAYMENT, START, fork

with needing("gym"):
    import gymnasium


class BanditEnv(gymnasium.Env[Any, Any]):
    """An episode is a run of `steps` steps. Actions are arms, and the observation is always 0.

    `info` has the step's `regret`, and whether the choice was `optimal`.

    >>> env = gymnasium.make("karmed/Bandit-v0", problem="Bernoulli(means=[0, 1])")
    >>> _ = env.reset(seed=0)
    >>> env.step(0)
    (0, 0.0, False, False, {'regret': 1.0, 'optimal': False})
    """

    def __init__(
        self, problem: Problem | Switching | str = "Gaussian()", steps: int = 1000
    ) -> None:
        problem = checked_problem(parse_problem(problem) if isinstance(problem, str) else problem)
        self.steps = whole("steps", steps, 1, 10**15)
        self.problem = problem if isinstance(problem, Switching) else Switching([problem], 10**15)
        self.action_space = gymnasium.spaces.Discrete(problem.k)
        self.observation_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._key, self._step = int(self.np_random.integers(2**53)), 0
        self._values: list[float] = []
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"unknown arm {shown(action)}; arms are 0 to {self.problem.k - 1}")
        segment, into = divmod(self._step, self.problem.every)
        problem = self.problem.problems[segment % len(self.problem.problems)]
        if into == 0:
            self._values = [problem.start(arm, self._draw(START, arm)) for arm in range(problem.k)]
        arm, values = int(action), self._values
        reward = problem.pay(arm, values[arm], self._draw(PAYMENT, 0))
        if problem.moves:
            self._values = [problem.move(n, x, self._draw(MOVE, n)) for n, x in enumerate(values)]
        self._step += 1
        regret = float(max(values) - values[arm])
        info = {"regret": regret, "optimal": regret == 0}
        return 0, float(reward), False, self._step >= self.steps, info

    def _draw(self, purpose: int, arm: int) -> int:
        return fork(fork(fork(self._key, purpose), self._step), arm)


gymnasium.register("karmed/Bandit-v0", entry_point="karmed.gym:BanditEnv")
