"""The built-in policies. Exporting one here gives it to every engine and the command line."""

from karmed.policies.gradient import Gradient
from karmed.policies.greedy import EpsilonGreedy, Greedy
from karmed.policies.ucb import UCB
from karmed.policies.uniform import Uniform

__all__ = ["UCB", "EpsilonGreedy", "Gradient", "Greedy", "Uniform"]
