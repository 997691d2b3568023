"""Choosing the highest priority in O(log k), for one lane of a `local` policy."""

from math import inf

from karmed.compiler.primitives import Cells, cells
from karmed.engine.lane_scan import LaneScan
from karmed.engine.layout import ARM
from karmed.engine.learner import Turn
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
        for arm in range(turn.k):
            tree[2 * (self.first_leaf + arm)] = self.priority(memory, turn, arm, 0, 0)
        build(tree, self.first_leaf, turn.k)

    def learnt(self, memory: Cells, turn: Turn) -> None:
        self.changed(memory, turn, int(memory[ARM]))

    def changed(self, memory: Cells, turn: Turn, arm: int) -> None:
        priority = self.priority(memory, turn, arm, 0, 0)
        set_leaf(self.tree(memory), self.first_leaf + arm, priority, 1.0)

    def choose(self, memory: Cells, turn: Turn) -> bool:
        tree, (epsilon, u) = self.tree(memory), self.toss(memory, turn, 0)
        memory[ARM] = descend(tree, self.first_leaf, turn.k, epsilon, u)
        return bool((epsilon == epsilon) & (tree[2] == tree[2]))


def build(tree: Cells, first_leaf: int, n: int) -> None:
    """Fill in a tree whose first n leaves have their priorities."""
    for leaf in range(first_leaf, 2 * first_leaf):
        is_arm = leaf < first_leaf + n
        tree[2 * leaf], tree[2 * leaf + 1] = tree[2 * leaf] if is_arm else -inf, is_arm
    for node in range(first_leaf - 1, 0, -1):
        _play(tree, node)


def set_leaf(tree: Cells, node: int, priority: float, arms: float) -> None:
    tree[2 * node], tree[2 * node + 1] = priority, arms
    while node > 1 and _play(tree, node >> 1):
        node >>= 1


def descend(tree: Cells, first_leaf: int, n: int, epsilon: float, u: float) -> float:
    """The leaf, of the first n, that a toss leads to."""
    node, best, left = 1, tree[2], nth(beyond(epsilon, u), tree[3])
    while node < first_leaf and u >= epsilon:
        node *= 2
        below = tree[2 * node + 1] if tree[2 * node] == best else 0.0
        if left >= below:
            node, left = node + 1, left - below
    return explored(epsilon, u, n, float(node - first_leaf))


def _play(tree: Cells, node: int) -> bool:
    """Settle a node from its children, and say whether it changed. NaN rises to the root."""
    a, b = tree[4 * node], tree[4 * node + 2]
    best = a if (a > b) | (a != a) else b
    ties = (tree[4 * node + 1] if a == best else 0.0) + (tree[4 * node + 3] if b == best else 0.0)
    changed = (tree[2 * node] != best) | (tree[2 * node + 1] != ties)
    tree[2 * node], tree[2 * node + 1] = best, ties
    return bool(changed)
