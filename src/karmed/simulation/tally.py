"""What a replay keeps of each arm of each run, which a study has no time for."""

from typing import Any, NamedTuple

from karmed.compiler.primitives import Cells, Fixed, across, cells
from karmed.compiler.spec import Spec
from karmed.problems.world import BEST_VALUE

# The first rows have the latest step's outcome.
ARM, REWARD, ARMS = range(3)
# Then each arm has these. Its shortfall is the regret of pulling it at every step so far.
PULLS, SHORTFALL, TRUE_VALUE, ESTIMATE, ARM_ROWS = range(5)


class Tally(Spec):
    """In a study k is 0, and nothing is kept. A replay can thus use the study's compiled code."""

    k: int
    lanes: Fixed

    @property
    def size(self) -> int:
        return type(self.k)((ARMS + ARM_ROWS * self.k) * self.lanes if self.k else 0)

    def row(self, memory: Cells, arm: int, n: int) -> Cells:
        return cells(memory, (ARMS + ARM_ROWS * arm + n) * self.lanes)

    def count(self, memory: Cells, world: Any, values: Cells, arms: Cells, rewards: Cells) -> None:
        """Take in a step that has just paid. `values` is the world's memory."""
        for lane in range(self.lanes):
            memory[ARM * self.lanes + lane] = arms[lane]
            memory[REWARD * self.lanes + lane] = rewards[lane]
            self.row(memory, int(arms[lane]), PULLS)[lane] += 1.0
        for arm in range(self.k):
            for lane in across(self.lanes):
                self.row(memory, arm, TRUE_VALUE)[lane] = value = world.true_value(
                    values, arm, lane
                )
                self.row(memory, arm, SHORTFALL)[lane] += (
                    world.row(values, BEST_VALUE)[lane] - value
                )


class Tallies(NamedTuple):
    """Copies of a tally. The axes are pauses, then arms for those that have them, and runs."""

    regret: Cells
    arm: Cells
    reward: Cells
    pulls: Cells
    shortfall: Cells
    true_value: Cells
    estimate: Cells

    @classmethod
    def of(cls, regret: Cells, rows: Cells) -> "Tallies":
        of_arms = (rows[:, ARMS + n :: ARM_ROWS] for n in range(ARM_ROWS))
        return cls(regret, rows[:, ARM], rows[:, REWARD], *of_arms)
