# The public names, besides policies and problems. Each is imported when it is first used, since
# many need Numba or pandas. Type checkers read this file, and so does `__init__.py`.
from .agents.action_values import ActionValues as ActionValues
from .agents.agent import Agent as Agent
from .checks import InputError as InputError
from .estimators.schedules import Harmonic as Harmonic
from .estimators.schedules import Polynomial as Polynomial
from .estimators.schedules import Unbiased as Unbiased
from .estimators.update import reward_weights as reward_weights
from .experiments.errors import ConflictingRewardError as ConflictingRewardError
from .experiments.errors import StoreError as StoreError
from .experiments.errors import UnknownDecisionError as UnknownDecisionError
from .experiments.errors import WindowClosedError as WindowClosedError
from .experiments.experiment import Decision as Decision
from .experiments.experiment import Experiment as Experiment
from .logs.estimation import estimate as estimate
from .logs.estimation.plot import plot_estimates as plot_estimates
from .logs.evaluation import WeakLogWarning as WeakLogWarning
from .logs.evaluation import evaluate as evaluate
from .logs.log import Log as Log
from .logs.reading import read_log as read_log
from .policies.base import Policy as Policy
from .problems.base import Problem as Problem
from .simulation import Result as Result
from .simulation import simulate as simulate
from .simulation.conformance import check_policy as check_policy
from .simulation.tuning import tune as tune
