"""An estimator that finds its own step size: a bank of Kalman filters, and an alarm for jumps.

A Kalman filter's gain is the best step size for a given rate of drift. Each arm runs a filter for
each of six rates, and all arms share one set of weights, earned by how well each rate predicts.
Variances are kept in units of the noise, so no scale is assumed. docs/auto.md has the method.
"""

from math import log, sqrt
from typing import NamedTuple, TypeAlias

from karmed.compiler.primitives import larger, smaller, where
from karmed.compiler.spec import Spec

Six: TypeAlias = tuple[float, float, float, float, float, float]

DRIFTS: Six = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
"""The variance of a true value's move in one step, over the variance of the noise."""
ROOT_DRIFTS: Six = tuple(map(sqrt, DRIFTS))  # type: ignore[assignment]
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
    means: Six
    variances: Six


class SharedBelief(NamedTuple):
    """What all arms share."""

    weights: Six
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


class Prior(NamedTuple):
    """The weights before any reward. Compiled code would take a bare tuple for an array."""

    weights: Six


def dot(a: Six, b: Six) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4] + a[5] * b[5]


def plus(a: Six, b: Six, scale: float) -> Six:
    """a + scale·b."""
    first = a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]
    return (*first, a[3] + scale * b[3], a[4] + scale * b[4], a[5] + scale * b[5])


def scaled(a: Six, scale: float) -> Six:
    return a[0] * scale, a[1] * scale, a[2] * scale, a[3] * scale, a[4] * scale, a[5] * scale


def times(a: Six, b: Six) -> Six:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3], a[4] * b[4], a[5] * b[5]


def gains(v: Six) -> Six:
    """Kalman's gains for these variances, which are also the variances after the reward."""
    first = v[0] / (v[0] + 1), v[1] / (v[1] + 1), v[2] / (v[2] + 1)
    return (*first, v[3] / (v[3] + 1), v[4] / (v[4] + 1), v[5] / (v[5] + 1))


def spread_evidence(gain: Six, square: float) -> Six:
    """Twice the normal log likelihood of a squared error, z²g + ln(1 − g), by a short series."""
    squared = times(gain, gain)
    penalty = times(squared, plus(scaled(ONES, 0.5), squared, 1.5))
    return plus(scaled(gain, square - 1.0), penalty, -1.0)


def exps(a: Six) -> Six:
    return _exp(a[0]), _exp(a[1]), _exp(a[2]), _exp(a[3]), _exp(a[4]), _exp(a[5])


def _exp(x: float) -> float:
    """(1 + x/8)⁸: near eˣ for the small x that are usual, cheap, and bounded for the others."""
    base = 1.0 + smaller(larger(x, -7.0), 20.0) / 8.0
    fourth = (base * base) * (base * base)
    return fourth * fourth


ZEROS: Six = (0.0,) * 6
ONES: Six = (1.0,) * 6
UNTRIED = ArmBelief(0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, ZEROS, ONES)


class DriftFilter(Spec):
    """The rules, and their constants, which `benchmarks/tune_auto.py` searches for."""

    doubt: float = 0.9
    """The prior weight of each rate of drift, over that of the next slower one."""
    openness: float = 0.23
    """At step t, this over t + 10 of the weights goes back to the prior."""
    credulity: float = 0.5
    """The log weight that a rate loses for each unit of squared error."""
    alertness: float = 1.0
    """The weight of the evidence from the size of an error."""
    outrage: float = 12.0
    """The most that one squared error can count, in units of the noise."""
    threshold: float = 0.5
    wariness: float = 1.4
    """An alarm takes `threshold`, and this times ln of the steps between jumps so far."""
    contagion: float = 0.42
    """The part of a jump's square that is added to every other arm's variance."""
    borrowed: float = 23.0
    """How many of an arm's own rewards the pooled noise is worth."""
    guess: float = 0.41
    """The say that half the spread of the values has in the pooled noise."""

    @property
    def prior(self) -> "Prior":
        weights = [self.doubt**n for n in range(6)]
        return Prior(tuple(weight / sum(weights) for weight in weights))  # type: ignore[arg-type]

    @property
    def start(self) -> SharedBelief:
        return SharedBelief(self.prior.weights, *[0.0] * 14, UNTRIED)  # type: ignore[call-arg,arg-type]

    def staleness(self, arm: ArmBelief, world: SharedBelief, t: float) -> float:
        """The variance that an arm's value has gained since its last reward, in noise units."""
        return world.drift * (t - arm.stamp) + (world.shaken - arm.shaken)

    def noise(self, arm: ArmBelief, world: SharedBelief) -> float:
        """The variance of an arm's rewards. While all rewards are alike, any number will do."""
        errors = larger(arm.count - 1.0, 0.0)
        pooled = where(world.pooled > 0, world.pooled, 1.0)
        return (self.borrowed * pooled + errors * arm.noise) / (self.borrowed + errors)

    def observe(self, arm: ArmBelief, world: SharedBelief, t: float, reward: float) -> SharedBelief:
        """Take in a reward. The arm's new state is the result's `latest`."""
        is_new = arm.count == 0
        errors = plus(scaled(ONES, reward), arm.means, -1.0)
        error = where(is_new, 0.0, dot(world.weights, errors))
        inflation = 1.0 + arm.variance + self.staleness(arm, world, t)
        square = error * error / inflation
        own_noise = arm.noise + (square - arm.noise) / larger(arm.count, 1.0)
        scale = (self.borrowed * world.pooled + arm.count * own_noise) / (self.borrowed + arm.count)
        precision = 1.0 / (scale * inflation + TINY)

        # Page's cumulative sums. Errors are clipped, so that no single reward raises an alarm.
        z = smaller(larger(error * sqrt(precision), -2.0), 2.0)
        rise, fall = larger(arm.rise + z - 0.5, 0.0), larger(arm.fall - z - 0.5, 0.0)
        alarm = self.threshold + self.wariness * log((t + 100.0) / (1.0 + world.jumps))
        jumped = larger(rise, fall) > alarm
        recent = where(is_new, reward, arm.recent + 0.25 * (reward - arm.recent))
        jump = smaller((recent - arm.value) ** 2 * precision + 1.0, 100.0)
        shaken = world.shaken + where(jumped, self.contagion * jump, 0.0)

        grown = plus(plus(arm.variances, DRIFTS, t - arm.stamp), ONES, world.shaken - arm.shaken)
        variances = gains(grown)

        # A rate gains by predicting the reward and by predicting its spread. The first part is
        # linear in the reward and the second is clipped, so that rare clicks and heavy tails do
        # not pass for drift.
        losses = plus(times(errors, errors), ONES, -error * error)
        surprise = smaller(square * inflation * inflation * precision, self.outrage)
        evidence = scaled(spread_evidence(variances, surprise), 0.5 * self.alertness)
        evidence = plus(evidence, losses, -self.credulity * precision)
        weights = times(world.weights, exps(scaled(evidence, where(is_new, 0.0, 1.0))))
        back = self.openness / (t + 10.0)
        weights = plus(scaled(weights, (1.0 - back) / dot(weights, ONES)), self.prior.weights, back)

        means = plus(arm.means, times(variances, errors), 1.0)
        unsure = 0.3 + self.contagion * jump  # The alarm may be false, so the arm is tried again.
        if is_new | jumped:
            means, variances = scaled(ONES, recent), scaled(ONES, where(is_new, 1.0, unsure))
            rise = fall = 0.0
        offsets = plus(means, ONES, -means[0])
        offset = dot(weights, offsets)
        disagreement = (dot(weights, times(offsets, offsets)) - offset * offset) / (scale + TINY)
        variance = dot(weights, variances) + smaller(larger(disagreement, 0.0), 1.0)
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
        return self.pooling(arm, latest, world, weights, world.jumps + jumped, square, error)

    def pooling(
        self,
        old: ArmBelief,
        new: ArmBelief,
        world: SharedBelief,
        weights: Six,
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
        votes = self.guess + say + _say(new.stamp - tried + 1.0)
        pooled = (self.guess * 0.5 * spread + said + second) / votes

        level = world.level + (after - world.level) * larger(1.0 / new.stamp, 0.1)
        drift = dot(weights, ROOT_DRIFTS) ** 2
        return SharedBelief(
            weights,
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
            drift,
            new,
        )


def _say(count: float) -> float:
    errors = larger(count - 1.0, 0.0)
    return errors / (errors + 4.0)
