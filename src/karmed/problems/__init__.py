"""The built-in problems. Exporting one here gives it to the command line."""

from karmed.problems.bernoulli import Bernoulli
from karmed.problems.empirical import Empirical
from karmed.problems.gaussian import Gaussian
from karmed.problems.switching import Switching

__all__ = ["Bernoulli", "Empirical", "Gaussian", "Switching"]
