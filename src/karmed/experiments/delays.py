"""How late an experiment's rewards are, and so how much a young decision's silence tells.

A reward that takes a minute cannot yet have come to a decision that is a second old. So the
rewards of each delay are set against the decisions that have lived so long, and no others.
"""

from typing import Any, NamedTuple

import numpy as np

from karmed.compiler.primitives import Cells

BINS = 160
STARTS = np.append(0.0, 2.0 ** (np.arange(1 - BINS, 0) / 8))
"""Where the bins of delay start, as parts of the window. Each starts 9% later than the last."""
FADE = 0.998
"""The share of its weight that a settled decision keeps each time that another reward settles."""


class Delays(NamedTuple):
    """Fading counts of the settled decisions, and of their rewards in each bin of delay.

    Delays and ages are parts of the window. The delay of a reward that has not come is NaN.
    """

    decisions: float = 0.0
    rewards: Cells = np.zeros(BINS)

    def plus(self, delays: Cells) -> "Delays":
        """The counts after more decisions have settled."""
        kept = FADE ** (rewards := _binned(delays)).sum()
        return Delays(kept * self.decisions + len(delays), kept * self.rewards + rewards)

    def arrived(self, ages: Cells, delays: Cells) -> Cells:
        """The share of all rewards that come by the end of each bin, given pending decisions too.

        Ages fall from first to last. Until decisions have settled, nothing is known of delays
        beyond the oldest, so the shares are of the rewards that come by its age.

        >>> ages, delays = np.array([0.9, 0.9, 0.2, 0.2]), np.array([0.5, np.nan, 0.1, np.nan])
        >>> shares = Delays().arrived(ages.repeat(500), delays.repeat(500))
        >>> shares[bins_of(np.array([0.05, 0.3, 0.9]))].round(2)
        array([0.  , 0.33, 1.  ])
        """
        lived = self.decisions + len(ages) - ages[::-1].searchsorted(STARTS)
        # One imaginary reward is spread over all bins, since a few real ones say little.
        rewards = self.rewards + _binned(delays) + 1.0 / BINS
        # A bin that few decisions have reached would give a wild rate, so it is shrunk toward 0.
        rates = rewards / (lived + lived[0] / rewards.sum())
        shares = rates.cumsum()
        whole = shares[-1 if self.decisions else bins_of(ages[0])]
        return np.minimum(shares / whole, 1.0)  # type: ignore[no-any-return]


def bins_of(delays: Any) -> Any:
    return STARTS[1:].searchsorted(delays, "right")


def _binned(delays: Cells) -> Cells:
    return np.bincount(bins_of(delays[delays == delays]), minlength=BINS).astype(np.float64)
