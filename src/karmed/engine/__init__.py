"""Runs a policy's rules over its arms: the one implementation of choosing and of learning.

A `Learner` steps several independent runs, its *lanes*, together. The simulator uses many, so
that loops over lanes become vector instructions; an agent uses one.
"""

from typing import Any

from karmed.compiler.primitives import Fixed
from karmed.engine.arm_scan import ArmScan
from karmed.engine.cached_leader import CachedLeader
from karmed.engine.lane_scan import LaneScan
from karmed.engine.learner import Learner
from karmed.engine.resident_arm import ResidentArm
from karmed.engine.softmax_draw import SoftmaxDraw
from karmed.engine.tournament_tree import TournamentTree
from karmed.engine.untried_first import UntriedFirst
from karmed.policies.base import Policy

FEW_ARMS = 32
"""With more, untried arms tie for so long that keeping the pulled arm in place does not pay."""
MANY_ARMS = 128
"""With this many arms, a tree over the priorities is faster than a scan of them."""


def can_index(policy: Policy[Any], k: int) -> bool:
    """Whether one lane with an index is the fastest way to run this policy."""
    return policy.local and not (policy.is_weighted or policy.ages) and k >= MANY_ARMS


def learner_for(policy: Policy[Any], capacity: int, lanes: int = 1) -> Learner:
    """The learner for a policy with up to `capacity` arms."""
    kind: type[Learner]
    if policy.is_weighted:
        kind = SoftmaxDraw
    elif lanes == 1 and can_index(policy, capacity):
        kind = TournamentTree
    elif policy.local and not policy.ages:
        is_copied = Learner(policy, capacity, Fixed(lanes)).is_copied
        kind = ResidentArm if lanes > 1 and is_copied and capacity <= FEW_ARMS else CachedLeader
    elif lanes == 1 and capacity >= MANY_ARMS and vars(type(policy)).get("untried_first"):
        kind = UntriedFirst
    else:
        kind = LaneScan if lanes > 1 else ArmScan
    return kind(policy, capacity, Fixed(lanes))
