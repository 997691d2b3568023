"""The built-in policies. Exporting one here gives it to every engine and the command line."""

from karmed.policies.auto import Auto
from karmed.policies.beta_thompson import BetaThompson
from karmed.policies.exp3 import Exp3
from karmed.policies.explore_first import ExploreFirst
from karmed.policies.gaussian_thompson import GaussianThompson
from karmed.policies.gradient import Gradient
from karmed.policies.greedy import EpsilonGreedy, Greedy
from karmed.policies.imed import IMED
from karmed.policies.index import IndexPolicy
from karmed.policies.klucb import KLUCB
from karmed.policies.softmax import Softmax
from karmed.policies.top_two import TopTwo
from karmed.policies.tsallis import TsallisINF
from karmed.policies.ucb import UCB
from karmed.policies.ucb_tuned import UCBTuned
from karmed.policies.uniform import Uniform

__all__ = [
    "IMED",
    "KLUCB",
    "UCB",
    "Auto",
    "BetaThompson",
    "EpsilonGreedy",
    "Exp3",
    "ExploreFirst",
    "GaussianThompson",
    "Gradient",
    "Greedy",
    "IndexPolicy",
    "Softmax",
    "TopTwo",
    "TsallisINF",
    "UCBTuned",
    "Uniform",
]
