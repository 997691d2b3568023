"""Choosing the highest priority in O(log k), for one lane of a `local` policy."""

from math import inf

from karmed.compiler.primitives import Cells, cells
from karmed.engine.lane_scan import LaneScan
from karmed.engine.learner import ARM, Turn
from karmed.engine.toss import beyond, explored, nth


class TournamentTree(LaneScan):
    """Makes the choices that `LaneScan` makes, from a tournament tree over the priorities.

    Node n has children 2n and 2n + 1, and two cells: the highest priority below it, and how
    many arms have that priority. The counts let a tie among any number of arms be broken on
    the way down.
    """

    @property
    def first_leaf(self) -> int:
        return 1 << (self.capacity - 1).bit_length()

    @property
    def size(self) -> int:
        return super().size + 4 * self.first_leaf

    def tree(self, memory: Cells) -> Cells:
        return cells(memory, self.priority_row + self.capacity + self.group)

    def reindex(self, memory: Cells, turn: Turn) -> None:
        tree = self.tree(memory)
        for arm in range(self.first_leaf):
            leaf = 2 * (self.first_leaf + arm)
            tree[leaf] = self.priority(memory, turn, arm, 0, 0) if arm < turn.k else -inf
            tree[leaf + 1] = 1.0 if arm < turn.k else 0.0
        for node in range(self.first_leaf - 1, 0, -1):
            _play(tree, node)

    def learnt(self, memory: Cells, turn: Turn) -> None:
        self.changed(memory, turn, int(memory[ARM]))

    def changed(self, memory: Cells, turn: Turn, arm: int) -> None:
        tree, node = self.tree(memory), self.first_leaf + arm
        tree[2 * node], tree[2 * node + 1] = self.priority(memory, turn, arm, 0, 0), 1.0
        while node > 1 and _play(tree, node >> 1):
            node >>= 1

    def choose(self, memory: Cells, turn: Turn) -> bool:
        tree = self.tree(memory)
        epsilon, u = self.toss(memory, turn, 0)
        node, best, left = 1, tree[2], nth(beyond(epsilon, u), tree[3])
        while node < self.first_leaf and u >= epsilon:
            node *= 2
            below = tree[2 * node + 1] if tree[2 * node] == best else 0.0
            if left >= below:
                node, left = node + 1, left - below
        memory[ARM] = explored(epsilon, u, turn.k, float(node - self.first_leaf))
        return bool((epsilon == epsilon) & (best == best))


def _play(tree: Cells, node: int) -> bool:
    """Settle a node from its children, and say whether it changed. NaN rises to the root."""
    a, b = tree[4 * node], tree[4 * node + 2]
    best = a if (a > b) | (a != a) else b
    ties = (tree[4 * node + 1] if a == best else 0.0) + (tree[4 * node + 3] if b == best else 0.0)
    changed = (tree[2 * node] != best) | (tree[2 * node + 1] != ties)
    tree[2 * node], tree[2 * node + 1] = best, ties
    return bool(changed)
