"""An estimator that finds its own step size: a bank of Kalman filters, and an alarm for jumps.

A Kalman filter's gain is the best step size for a given rate of drift. Each arm runs a filter for
each of nine ways to move, and all arms share one set of weights, earned by how well each predicts.
Variances are kept in units of the noise, so no scale is assumed. docs/auto.md has the method.
"""

from math import log, sqrt

import numpy as np

from karmed.compiler.primitives import larger, smaller, where
from karmed.compiler.spec import Spec
from karmed.estimators.beliefs import (
    APART,
    COMMON,
    COMMON_DRIFTS,
    DRIFTS,
    FILTERS,
    ArmBelief,
    SharedBelief,
    before_any_reward,
)

ROOT_DRIFTS = np.sqrt(DRIFTS)
TINY = 1e-250


class DriftFilter(Spec):
    """The rules, and their constants, which `benchmarks/tune_auto.py` searches for."""

    common_prior: float = 0.45
    """The prior weight of each filter with a common level, over that of the filter before it."""
    prior_return: float = 0.5
    """At step t, this over t + 10 of the weights goes back to the prior; less if rewards are rare,
    since a drift in units of their noise is then a much larger part of their mean."""
    max_squared_error: float = 10.0
    """The most that one squared error can count, in units of the noise."""
    alarm_threshold: float = 1.35
    """The evidence that raises an alarm, over ln of the steps between jumps so far."""
    level_threshold: float = 0.75
    """The part of that evidence which, from other arms, is taken for a step in the level."""
    pooled_count: float = 20.0
    """How many of an arm's own rewards the pooled noise is worth, over 1 + skewness²."""

    @property
    def first_prior(self) -> float:
        """The prior weight of each filter in which arms move apart."""
        return 1.0 / (APART + sum(self.common_prior**n for n in range(1, 1 + COMMON)))

    @property
    def start(self) -> SharedBelief:
        """The shared state before any reward. Its weights are the prior."""
        ratios = [1.0] * APART + [self.common_prior**n for n in range(1, 1 + COMMON)]
        return before_any_reward(self.first_prior * np.array(ratios))

    def value(self, arm: ArmBelief, world: SharedBelief) -> float:
        """An arm's value now, which has followed the common level since its last reward."""
        value = world.apart * arm.value + world.common
        for n in range(APART, FILTERS):
            value += world.weights[n] * arm.means[n]
        return value

    def staleness(self, arm: ArmBelief, world: SharedBelief, t: float) -> float:
        """The variance that an arm's value has gained since its last reward, in noise units."""
        return world.drift * (t - arm.stamp) + world.apart * (world.shaken - arm.shaken)

    def variance(self, arm: ArmBelief, world: SharedBelief, t: float) -> float:
        """The squared error of `value`, in noise units. It is not compiled, since choices leave
        out what comes from the common level.

        The level's own variance counts twice: one that moves steadily is lagged by about a
        standard error. And it is in doubt whether an arm that was not played has followed it.
        """
        of_level = 2.0 * float(world.weights[APART:] @ world.level_variances)
        followed = self.value(arm, world) - arm.value
        doubt = followed**2 * world.apart / ((1.0 - world.apart) * world.pooled + TINY)
        return arm.variance + self.staleness(arm, world, t) + of_level + doubt

    def squared_error(self, arm: ArmBelief, world: SharedBelief, t: float) -> float:
        """What an interval rests on: `variance`, and more where the arms seem to move fast.

        A level that outruns the quickest common filter passes for arms that move apart. An arm that
        is not played may then have gone wherever that filter has taken it.
        """
        as_one = arm.means[FILTERS - 1] + world.levels[COMMON - 1]
        fast = float(world.weights[:APART] @ (COMMON_DRIFTS[-1] < DRIFTS))
        doubt: float = (as_one - self.value(arm, world)) ** 2 / (world.pooled + TINY)
        return self.variance(arm, world, t) + fast * fast * doubt

    def noise(self, arm: ArmBelief, world: SharedBelief) -> float:
        """The variance of an arm's rewards. While all rewards are alike, any number will do."""
        errors = larger(arm.count - 1.0, 0.0)
        pooled = where(world.pooled > 0, world.pooled, 1.0)
        worth = self.pooled_count * (1.0 + world.rarity)
        return (worth * pooled + errors * arm.noise) / (worth + errors)

    def observe(self, arm: ArmBelief, world: SharedBelief, t: float, reward: float) -> SharedBelief:
        """Take in a reward, changing the shared arrays. The arm's new state is `latest`."""
        is_new, error = arm.count == 0, -world.common
        for n in range(FILTERS):
            error += world.weights[n] * (reward - arm.means[n])
        error = where(is_new, 0.0, error)
        inflation = 1.0 + arm.variance + self.staleness(arm, world, t)
        square = error * error / inflation
        noise = arm.noise + (square - arm.noise) / larger(arm.count, 1.0)
        scale = (self.pooled_count * world.pooled + arm.count * noise) / (
            self.pooled_count + arm.count
        )
        precision = 1.0 / (scale * inflation + TINY)

        # Page's cumulative sums. Errors are clipped, so that no single reward raises an alarm.
        z = smaller(larger(error * sqrt(precision), -2.0), 2.0)
        alarm = self.alarm_threshold * log((t + 100.0) / (1.0 + world.jumps))
        rise, fall = larger(arm.rise + z - 0.5, 0.0), larger(arm.fall - z - 0.5, 0.0)
        jumped = larger(rise, fall) > alarm
        recent = where(is_new, reward, arm.recent + 0.25 * (reward - arm.recent))
        squared_jump = smaller((recent - reward + error) ** 2 * precision + 1.0, 100.0)
        shock = where(jumped, 0.5 * squared_jump, 0.0)

        # A step in the level scatters the choices, so it shows only in sums over all arms.
        all_rise, all_fall = larger(world.rise + z - 0.5, 0.0), larger(world.fall - z - 0.5, 0.0)
        stepped = larger(all_rise - rise, all_fall - fall) > self.level_threshold * alarm
        alarms = world.jumps + jumped, where(stepped, 0.0, all_rise), where(stepped, 0.0, all_fall)

        surprise = smaller(square * inflation * inflation * precision, self.max_squared_error)
        fit = error, precision, surprise
        total = _step_apart(arm, world, t, reward, fit)
        total += _step_together(arm, world, reward, shock + stepped, fit)
        if is_new | jumped:  # The alarm may be false, so the arm is made unsure, and tried again.
            for n in range(APART):
                world.latest.means[n], world.latest.variances[n] = recent, where(is_new, 1.0, shock)
            rise = fall = 0.0

        # The prior is worked out here, since reading an array would keep lanes from vectorising.
        back = self.prior_return / ((t + 10.0) * (1.0 + world.rarity))
        kept, prior = (1.0 - back) / total, back * self.first_prior
        for n in range(FILTERS):
            prior *= self.common_prior if n >= APART else 1.0
            world.weights[n] = kept * world.weights[n] + prior
        value, variance = _mixture(world, scale)
        latest = ArmBelief(
            value,
            arm.count + 1.0,
            variance,
            noise,
            t,
            world.shaken + shock,
            recent,
            rise,
            fall,
            where(is_new | (reward == arm.recent), arm.has_varied, 1.0),
            world.latest.means,
            world.latest.variances,
        )
        return _pooled(arm, latest, world, alarms, square, error)


Fit = tuple[float, float, float]
"""The bank's error, one over its variance, and its clipped square in units of the noise."""


def _step_apart(arm: ArmBelief, world: SharedBelief, t: float, reward: float, fit: Fit) -> float:
    """Step the filters in which arms move apart, and return the sum of their new weights."""
    total = 0.0
    for n in range(APART):
        grown = arm.variances[n] + (t - arm.stamp) * DRIFTS[n] + (world.shaken - arm.shaken)
        gain, miss = grown / (grown + 1.0), reward - arm.means[n]
        world.latest.means[n], world.latest.variances[n] = arm.means[n] + gain * miss, gain
        world.weights[n] *= _likelihood(arm, miss, gain, fit)
        total += world.weights[n]
    return total


def _step_together(
    arm: ArmBelief, world: SharedBelief, reward: float, shock: float, fit: Fit
) -> float:
    """The same for the others. The arm and the level share an error by their variances.

    Here a jump is the level's. An arm's first reward tells nothing of the level.
    """
    is_new, total = arm.count == 0, 0.0
    for level in range(COMMON):
        n = APART + level
        own, common = arm.variances[n], world.level_variances[level] + COMMON_DRIFTS[level]
        kept, miss = 1.0 / (1.0 + own + common), reward - arm.means[n] - world.levels[level]
        own_gain, gain = where(is_new, 1.0, own * kept), where(is_new, 0.0, common * kept)
        world.latest.means[n] = arm.means[n] + own_gain * miss
        world.latest.variances[n] = where(is_new, 1.0, own - own_gain * own)
        world.levels[level] += gain * miss
        world.level_variances[level] = common - gain * common + shock
        world.weights[n] *= _likelihood(arm, miss, 1.0 - kept, fit)
        total += world.weights[n]
    return total


def _likelihood(arm: ArmBelief, miss: float, gain: float, fit: Fit) -> float:
    """What a filter's weight is multiplied by, for predicting the reward and its spread.

    The first part is linear in the reward and the second is clipped, so that rare clicks and heavy
    tails do not pass for drift. The second is z²g + ln(1 − g), by a short series.
    """
    error, precision, surprise = fit
    squared = gain * gain
    spread = gain * (surprise - 1.0) - squared * (0.5 + 1.5 * squared)
    evidence = where(arm.count == 0, 0.0, 0.5) * (
        spread - precision * (miss * miss - error * error)
    )
    # (1 + x/8)⁸ is near eˣ for the small x that are usual, and cheap. It is bounded for the
    # others, or two misses in a row, from an arm that nearly always pays, would pass for drift.
    base = 1.0 + smaller(larger(evidence, -7.0), 3.0) / 8.0
    fourth = (base * base) * (base * base)
    return fourth * fourth


def _mixture(world: SharedBelief, noise: float) -> tuple[float, float]:
    """The latest arm's value over all filters, and its variance, their disagreement included."""
    means, offset, squares, variance = world.latest.means, 0.0, 0.0, 0.0
    for n in range(APART):
        gap = means[n] - means[0]
        offset, squares = offset + world.weights[n] * gap, squares + world.weights[n] * (gap * gap)
    for n in range(APART, FILTERS):
        gap = means[n] - means[0] + world.levels[n - APART]
        offset, squares = offset + world.weights[n] * gap, squares + world.weights[n] * (gap * gap)
    for n in range(FILTERS):
        variance += world.weights[n] * world.latest.variances[n]
    disagreement = (squares - offset * offset) / (noise + TINY)
    return means[0] + offset, variance + smaller(larger(disagreement, 0.0), 1.0)


def _pooled(
    old: ArmBelief,
    new: ArmBelief,
    world: SharedBelief,
    alarms: tuple[float, float, float],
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

    # Arms have nearly equal say, or a quiet favourite would hide the noise of the others. Until
    # there are errors to go by, half the spread of the values is taken for noise.
    say_before, say_after, errors = _say(old.count), _say(new.count), new.stamp - tried
    say = world.say + (say_after - say_before)
    said = larger(world.said + (say_after * new.noise - say_before * old.noise), 0.0)
    step = 1.0 / larger(errors, 1.0)
    second = world.second + where(old.count == 0, 0.0, step * (square - world.second))
    # This is Welford's update of a third moment, which also counts an arm's first reward.
    cube = error * (1.0 - 2.0 / new.count) * (square - 3.0 * old.noise)
    third = world.third + step * (cube - world.third * square) / (second + TINY)
    pooled = (step * 0.5 * spread + said + second) / (step + say + _say(errors + 1.0))

    level = world.level + (after - world.level) * larger(1.0 / new.stamp, 0.1)
    root_drift, apart, common = 0.0, 1.0, 0.0
    for n in range(APART):
        root_drift += world.weights[n] * ROOT_DRIFTS[n]
    for n in range(COMMON):
        apart -= world.weights[APART + n]
        common += world.weights[APART + n] * world.levels[n]
    return SharedBelief(
        world.weights,
        world.levels,
        world.level_variances,
        apart,
        common,
        alarms[0],
        alarms[1],
        alarms[2],
        new.shaken,
        origin,
        tried,
        total,
        squares,
        say,
        said,
        second,
        third,
        third * third / (second + TINY),
        level,
        pooled,
        spread,
        root_drift**2,
        new,
    )


def _say(count: float) -> float:
    errors = larger(count - 1.0, 0.0)
    return errors / (errors + 4.0)
