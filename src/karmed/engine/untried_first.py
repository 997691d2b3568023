"""Choosing among many untried arms without a look at any priority."""

from typing import Any

from karmed.compiler.primitives import Cells, count_bits, read, words, wrap
from karmed.engine.arm_scan import ArmScan
from karmed.engine.layout import ARM
from karmed.engine.learner import Turn
from karmed.engine.toss import nth


class UntriedFirst(ArmScan):
    """Makes the choices that `ArmScan` makes, for a policy that takes untried arms first.

    It keeps a bit for each arm, which is set while that is untried, in masks of 64.
    """

    @property
    def size(self) -> int:
        return super().size + 1 + -(-self.capacity // 64)

    def masks(self, memory: Cells) -> Any:
        """The first cell counts the bits that are set, and the masks follow it."""
        return words(self.row(memory, self.priority_row + self.capacity + self.group))

    def reindex(self, memory: Cells, turn: Turn) -> None:
        masks = self.masks(memory)
        masks[0] = 0
        for first in range(0, turn.k, 64):
            mask = wrap(0)
            for arm in range(first, min(first + 64, turn.k)):
                state = read(self.policy.untried, self.state(memory, arm), 0, 1)
                mask |= wrap(state.count == 0) << wrap(arm - first)
            masks[0], masks[1 + first // 64] = wrap(masks[0]) + wrap(count_bits(mask)), mask

    def learnt(self, memory: Cells, turn: Turn) -> None:
        masks, arm = self.masks(memory), int(memory[ARM])
        bit = wrap(masks[1 + (arm >> 6)]) & (wrap(1) << wrap(arm & 63))
        masks[0] -= wrap(bit != 0)
        masks[1 + (arm >> 6)] ^= bit

    def choose(self, memory: Cells, turn: Turn) -> bool:
        masks = self.masks(memory)
        if masks[0] == 0:
            return self.prioritise(memory, turn) and self.pick(memory, turn, turn.k)
        skip, n = int(nth(self.toss(memory, turn, 0)[1], float(masks[0]))), 1
        while count_bits(masks[n]) <= skip:
            skip, n = skip - count_bits(masks[n]), n + 1
        mask, arm = wrap(masks[n]), 64 * (n - 1)
        for half in (32, 16, 8, 4, 2, 1):
            below = count_bits(mask & ((wrap(1) << wrap(half)) - wrap(1)))
            passed = half * (below <= skip)
            mask, arm, skip = mask >> wrap(passed), arm + passed, skip - below * (below <= skip)
        memory[ARM] = arm
        return True
