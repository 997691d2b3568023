"""An estimator that finds its own step size: a bank of Kalman filters, and an alarm for jumps.

A Kalman filter's gain is the best step size for a given rate of drift. Each arm runs a filter for
each of six rates, and all arms share one set of weights, earned by how well each rate predicts.
Variances are kept in units of the noise, so no scale is assumed. docs/auto.md has the method.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from karmed.compiler.primitives import Cells, larger, smaller, where
from karmed.compiler.spec import Spec

DRIFTS = np.array([0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2])
"""For each filter, the variance of a true value's move in one step, over that of the noise."""
ROOT_DRIFTS, FILTERS = np.sqrt(DRIFTS), len(DRIFTS)
TINY = 1e-250


class ArmBelief(NamedTuple):
    """What is known of one arm, as of its latest reward."""

    value: float
    count: float  # type: ignore[assignment]
    variance: float  # Of `value`, in units of the noise.
    noise: float  # The mean squared error of its predictions.
    stamp: float  # t.
    shaken: float  # `SharedBelief.shaken`.
    recent: float  # The mean of the last few rewards.
    rise: float  # The evidence for a jump up.
    fall: float  # And down.
    means: Cells
    variances: Cells


class SharedBelief(NamedTuple):
    """What all arms share."""

    weights: Cells
    jumps: float
    shaken: float  # The variance that jumps of other arms have added to every arm, in all.
    origin: float  # The first reward. Values are summed from here, to keep their precision.
    tried: float
    total: float
    squares: float
    say: float  # The sum of the arms' say in the pooled noise.
    said: float  # The sum of their noises, so weighted.
    second: float  # The mean squared error of all predictions.
    third: float  # The mean cube of the errors, over `second`.
    level: float  # The value of the arms that have lately been played.
    pooled: float  # The variance of the noise, pooled over arms.
    spread: float  # The variance of the arms' values.
    drift: float  # DRIFTS, averaged by their roots, so that an unlikely fast one counts little.
    latest: ArmBelief  # The arm that had the latest reward.


UNTRIED = ArmBelief(0.0, 0.0, 1.0, *[0.0] * 6, np.zeros(FILTERS), np.ones(FILTERS))  # type: ignore[call-arg,arg-type]


class DriftFilter(Spec):
    """The rules, and their constants, which `benchmarks/tune_auto.py` searches for."""

    prior_ratio: float = 0.9
    """The prior weight of each rate of drift, over that of the next slower one."""
    prior_return: float = 0.23
    """At step t, this over t + 10 of the weights goes back to the prior."""
    error_weight: float = 0.5
    """The log weight that a rate loses for each unit of squared error."""
    spread_weight: float = 1.0
    """The weight of the evidence from the size of an error."""
    max_squared_error: float = 12.0
    """The most that one squared error can count, in units of the noise."""
    alarm_base: float = 0.5
    alarm_slope: float = 1.4
    """An alarm takes `alarm_base`, and this times ln of the steps between jumps so far."""
    jump_share: float = 0.42
    """The part of a jump's square that is added to every other arm's variance."""
    pooled_count: float = 23.0
    """How many of an arm's own rewards the pooled noise is worth."""
    spread_say: float = 0.41
    """The say that half the spread of the values has in the pooled noise."""

    @property
    def start(self) -> SharedBelief:
        """The shared state before any reward. Its weights are the prior."""
        weights = [self.prior_ratio**n for n in range(FILTERS)]
        prior = np.array([weight / sum(weights) for weight in weights])
        return SharedBelief(prior, *[0.0] * 14, UNTRIED)  # type: ignore[call-arg,arg-type]

    def staleness(self, arm: ArmBelief, world: SharedBelief, t: float) -> float:
        """The variance that an arm's value has gained since its last reward, in noise units."""
        return world.drift * (t - arm.stamp) + (world.shaken - arm.shaken)

    def noise(self, arm: ArmBelief, world: SharedBelief) -> float:
        """The variance of an arm's rewards. While all rewards are alike, any number will do."""
        errors = larger(arm.count - 1.0, 0.0)
        pooled = where(world.pooled > 0, world.pooled, 1.0)
        return (self.pooled_count * pooled + errors * arm.noise) / (self.pooled_count + errors)

    def observe(self, arm: ArmBelief, world: SharedBelief, t: float, reward: float) -> SharedBelief:
        """Take in a reward, changing the shared arrays. The arm's new state is `latest`."""
        is_new = arm.count == 0
        weights, means, variances = world.weights, world.latest.means, world.latest.variances
        error = 0.0
        for n in range(FILTERS):
            error += weights[n] * (reward - arm.means[n])
        error = where(is_new, 0.0, error)
        inflation = 1.0 + arm.variance + self.staleness(arm, world, t)
        square = error * error / inflation
        own_noise = arm.noise + (square - arm.noise) / larger(arm.count, 1.0)
        scale = (self.pooled_count * world.pooled + arm.count * own_noise) / (
            self.pooled_count + arm.count
        )
        precision = 1.0 / (scale * inflation + TINY)

        # Page's cumulative sums. Errors are clipped, so that no single reward raises an alarm.
        z = smaller(larger(error * sqrt(precision), -2.0), 2.0)
        rise, fall = larger(arm.rise + z - 0.5, 0.0), larger(arm.fall - z - 0.5, 0.0)
        alarm = self.alarm_base + self.alarm_slope * log((t + 100.0) / (1.0 + world.jumps))
        jumped = larger(rise, fall) > alarm
        recent = where(is_new, reward, arm.recent + 0.25 * (reward - arm.recent))
        jump = smaller((recent - arm.value) ** 2 * precision + 1.0, 100.0)
        shaken = world.shaken + where(jumped, self.jump_share * jump, 0.0)

        surprise = smaller(square * inflation * inflation * precision, self.max_squared_error)
        total = 0.0
        for n in range(FILTERS):
            grown = arm.variances[n] + (t - arm.stamp) * DRIFTS[n] + (world.shaken - arm.shaken)
            gain, miss = grown / (grown + 1.0), reward - arm.means[n]
            means[n], variances[n] = arm.means[n] + gain * miss, gain

            # A rate gains by predicting the reward and by predicting its spread. The first part
            # is linear in the reward and the second is clipped, so that rare clicks and heavy
            # tails do not pass for drift.
            evidence = _spread_evidence(gain, surprise) * (0.5 * self.spread_weight)
            evidence -= self.error_weight * precision * (miss * miss - error * error)
            weights[n] *= _bounded_exp(evidence * where(is_new, 0.0, 1.0))
            total += weights[n]

        if is_new | jumped:  # The alarm may be false, so the arm is made unsure, and tried again.
            for n in range(FILTERS):
                means[n], variances[n] = recent, where(is_new, 1.0, 0.3 + self.jump_share * jump)
            rise = fall = 0.0

        back, offset, squares, variance = self.prior_return / (t + 10.0), 0.0, 0.0, 0.0
        for n in range(FILTERS):
            weights[n] = weights[n] * ((1.0 - back) / total) + back * self.start.weights[n]
            gap = means[n] - means[0]
            offset, squares = offset + weights[n] * gap, squares + weights[n] * (gap * gap)
            variance += weights[n] * variances[n]
        disagreement = (squares - offset * offset) / (scale + TINY)
        variance += smaller(larger(disagreement, 0.0), 1.0)
        latest = ArmBelief(
            means[0] + offset,
            arm.count + 1.0,
            variance,
            own_noise,
            t,
            shaken,
            recent,
            rise,
            fall,
            means,
            variances,
        )
        return self.pooling(arm, latest, world, world.jumps + jumped, square, error)

    def pooling(
        self,
        old: ArmBelief,
        new: ArmBelief,
        world: SharedBelief,
        jumps: float,
        square: float,
        error: float,
    ) -> SharedBelief:
        """The world, with an arm's old state taken out of the sums and its new one put in."""
        origin = where(world.tried == 0, new.value, world.origin)
        before, after = where(old.count == 0, 0.0, old.value - origin), new.value - origin
        tried = world.tried + (old.count == 0)
        total = world.total + (after - before)
        squares = world.squares + (after - before) * (after + before)
        spread = larger(squares - total * total / tried, 0.0) / larger(tried - 1.0, 1.0)

        # Arms have nearly equal say, or a quiet favourite would hide the noise of the others.
        say_before, say_after = _say(old.count), _say(new.count)
        say = world.say + (say_after - say_before)
        said = larger(world.said + (say_after * new.noise - say_before * old.noise), 0.0)
        step = 1.0 / larger(new.stamp - tried, 1.0)
        second = world.second + where(old.count == 0, 0.0, step * (square - world.second))
        third = world.third + (error - world.third) * (step * square / (second + TINY))
        votes = self.spread_say + say + _say(new.stamp - tried + 1.0)
        pooled = (self.spread_say * 0.5 * spread + said + second) / votes

        level = world.level + (after - world.level) * larger(1.0 / new.stamp, 0.1)
        root_drift = 0.0
        for n in range(FILTERS):
            root_drift += world.weights[n] * ROOT_DRIFTS[n]
        return SharedBelief(
            world.weights,
            jumps,
            new.shaken,
            origin,
            tried,
            total,
            squares,
            say,
            said,
            second,
            third,
            level,
            pooled,
            spread,
            root_drift**2,
            new,
        )


def _spread_evidence(gain: float, square: float) -> float:
    """Twice the normal log likelihood of a squared error, z²g + ln(1 − g), by a short series."""
    squared = gain * gain
    return gain * (square - 1.0) - squared * (0.5 + 1.5 * squared)


def _bounded_exp(x: float) -> float:
    """(1 + x/8)⁸: near eˣ for the small x that are usual, cheap, and bounded for the others."""
    base = 1.0 + smaller(larger(x, -7.0), 20.0) / 8.0
    fourth = (base * base) * (base * base)
    return fourth * fourth


def _say(count: float) -> float:
    errors = larger(count - 1.0, 0.0)
    return errors / (errors + 4.0)
