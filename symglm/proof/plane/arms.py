"""A curve as a graph over one axis: power series with proved remainders (docs/guarantees.md, lemma 8)."""

import math
from dataclasses import dataclass

import numpy as np
from flint import acb, arb, arb_poly, arb_series, ctx
from numpy.polynomial import polynomial

from symglm.formula.compiler import POINTS
from symglm.formula.precision import float_above, float_below, widened, working_precision
from symglm.proof.integrals.gauss import Floats, log_above
from symglm.proof.plane.sheet import Formula, Sheet

_RADII = (24.0, 16.0, 11.0, 8.0, 5.6, 4.0, 2.8)
_ROOM = 2.5
_CAUCHY_ROOM = 1.6
_PROBE_TERMS = 48
_MOST_TERMS = 1000
_DEEPEST_COVER = 3
_HORNER = 2.0**-38


@dataclass(frozen=True)
class Rough:
    """A polynomial in floats, in offset/scale, within `error` of the true function on the disc |offset| ≤ scale."""

    coefficients: Floats
    scale: float
    error: float = 0.0

    def at(self, offsets: Floats, derivative: int = 0) -> Floats:
        coefficients = polynomial.polyder(self.coefficients, derivative)
        return polynomial.polyval(offsets / self.scale, coefficients) / self.scale**derivative

    def size(self, radius: float, derivative: int = 0) -> float:
        """Bounds a derivative of the polynomial on a disc."""
        coefficients = np.abs(self.coefficients)
        powers = np.arange(len(coefficients))
        for lowered in range(derivative):
            coefficients = coefficients * np.maximum(powers - lowered, 0)
        terms = coefficients * (radius / self.scale) ** np.maximum(powers - derivative, 0)
        return float(terms.sum()) / self.scale**derivative * (1 + _HORNER)

    def slack(self, radius: float) -> float:
        """The error, plus all the rounding in a value or a linear term that `at` computes within the disc."""
        return self.error + _HORNER * (self.size(radius) + 2 * radius * self.size(radius, 1))

    def true_slope(self, radius: float) -> float:
        """Bounds the derivative of the true function on a smaller disc, by Cauchy's inequality."""
        return self.size(radius, 1) + self.error / (self.scale - radius)

    def range(self, radius: float) -> tuple[float, float]:
        """Encloses the true function on the real segment of this radius."""
        constant = float(self.coefficients[0])
        change = self.size(radius) - abs(constant) + self.slack(radius)
        return constant - change, constant + change

    def __sub__(self, other: "Rough") -> "Rough":
        difference: Floats = polynomial.polysub(self.coefficients, other.coefficients)
        return Rough(difference, self.scale, self.error + other.error + _HORNER * float(np.abs(difference).sum()))


@dataclass(frozen=True)
class Expansion:
    """A function of base = centre + radius·w: its first Taylor coefficients, and |f − f(centre)| ≤ bound on |w| ≤ 1."""

    coefficients: list[arb]
    bound: arb
    centre: arb
    radius: arb

    def _around(self, centre: arb, scale: float, negligible: arb) -> tuple[list[arb], arb]:
        """Coefficients in (base − centre)/scale, and their error on the unit disc of that variable."""
        start, stretch = (centre - self.centre) / self.radius, scale / self.radius
        reach = (abs(start) + stretch).upper()
        error = self.bound * reach ** len(self.coefficients) / (1 - reach) if reach < 1 else arb.nan()
        kept = arb_poly(self.coefficients)(arb_poly([start, stretch])).coeffs() or [arb(0)]
        dropped = arb(0)
        while len(kept) > 1 and dropped + abs(kept[-1]) < negligible:
            dropped += kept.pop().abs_upper()
        return kept, (error + dropped).upper()

    def farthest(self, centre: arb) -> float:
        """The radius around `centre` on which the remainder is still small enough for bounds."""
        fraction = min(0.85, math.exp(min(0, -14 - log_above(self.bound)) / len(self.coefficients)))
        return float_below(fraction * self.radius - abs(centre - self.centre))

    def rough(self, centre: arb, scale: float, level: arb) -> Rough:
        """The function minus `level`."""
        coefficients, error = self._around(centre, scale, arb(1e-7))
        coefficients[0] -= level
        floats = [float(ball) for ball in coefficients]
        error += sum(abs(ball - value) for ball, value in zip(coefficients, floats, strict=True))
        return Rough(np.array(floats), scale, float_above(error))

    def precise(self, centre: arb, scale: float, negligible: arb, derivative: bool = False) -> arb_poly:
        """A polynomial in offset/scale that encloses the function on the unit disc, or its slope on 0.9 of it."""
        coefficients, error = self._around(centre, scale, negligible)
        if derivative:
            coefficients = [power * ball / scale for power, ball in enumerate(coefficients)][1:] or [arb(0)]
            error = error * 10 / scale
        return arb_poly([widened(coefficients[0], error), *coefficients[1:]])


@dataclass(frozen=True)
class Arm:
    """Over the base coordinate: the other coordinate, the logarithm of the density, and the parameter θ.

    The base coordinate is one-to-one for θ in `one_to_one`, and the arm is the part of the curve there.
    """

    height: Expansion
    log_density: Expansion
    theta: Expansion
    one_to_one: tuple[arb, arb]


def parameter_at(sheet: Sheet, axis: int, value: arb, low: arb, high: arb, accuracy: arb) -> arb:
    """An exact θ in [low, high] near which a monotone coordinate takes the value. Nothing is proved of it."""
    coordinate = sheet.evaluator(sheet.coordinates[axis], POINTS)
    rising = coordinate(high).mid() > coordinate(low).mid()
    low, high = low.upper(), high.lower()
    theta, last_step = ((low + high) / 2).mid(), high - low
    for _ in range(2 * ctx.prec):
        miss = (coordinate(theta) - value).mid()
        if not abs(miss) > accuracy:
            break
        low, high = (low, theta) if (miss > 0) == rising else (theta, high)
        newton = (theta - miss / sheet.slope(axis, theta).mid()).mid()
        quick = low < newton < high and abs(newton - theta) < last_step / 2
        following = newton if quick else ((low + high) / 2).mid()
        if following == theta:
            break
        theta, last_step = following, abs(following - theta).mid()
    return theta


def _variations(sheet: Sheet, formulas: list[Formula], theta: arb, radius: arb) -> list[arb] | None:
    """Bounds on |f − f(θ)| over a complex disc; None unless every formula is analytic there."""
    values = [sheet.evaluator(formula, POINTS)(theta) for formula in formulas]
    bounds = [arb(0)] * len(formulas)
    pending = [(x, y, 0.25, 0) for x in (-0.75, -0.25, 0.25, 0.75) for y in (0.25, 0.75)]
    while pending:
        x, y, half, depth = pending.pop()
        if math.hypot(abs(x) - half, y - half) > 1.001:
            continue
        box = acb(theta + radius * arb(x, half), radius * arb(y, half))
        changes = [abs(sheet.on_box(formula, box) - value) for formula, value in zip(formulas, values, strict=True)]
        if all(change.is_finite() for change in changes):
            bounds = [bound.max(change.upper()).upper() for bound, change in zip(bounds, changes, strict=True)]
        elif depth == _DEEPEST_COVER:
            return None
        else:
            pending += [(x + a * half / 2, y + b * half / 2, half / 2, depth + 1) for a in (-1, 1) for b in (-1, 1)]
    return bounds


def _coefficients(series: arb_series | arb, count: int) -> list[arb]:
    if isinstance(series, arb):
        return [series] + [arb(0)] * (count - 1)
    assert series.prec >= count
    return (series.coeffs() + [arb(0)] * count)[:count]


def _one_to_one(coefficients: list[arb], inner: arb, bound: arb) -> tuple[arb, arb]:
    """For g on |θ − θ₀| ≤ inner: a bound on |g′/g′(θ₀) − 1|, and the radius of a disc that g covers."""
    count, ratio = len(coefficients), arb(1) / _CAUCHY_ROOM
    terms = [abs(coefficient) * inner**power for power, coefficient in enumerate(coefficients)]
    tail = bound * ratio**count / (1 - ratio)
    slopes = sum(power * terms[power] for power in range(2, count)) + tail * (count + ratio / (1 - ratio))
    return (slopes / terms[1]).upper(), (terms[1] - sum(terms[2:]) - tail).lower()


def arm_near(sheet: Sheet, axis: int, theta: arb, centre: arb, needed: float, bits: int) -> Arm | None:
    """The arm through θ, accurate to `bits` binary places within `needed` of `centre`; None if there is none."""
    formulas = [sheet.coordinates[axis], sheet.coordinates[1 - axis], sheet.log_weight]
    straight = sheet.is_straight(axis)
    with working_precision(ctx.prec, _PROBE_TERMS):
        try:
            probe = _coefficients(sheet.series(formulas[0], arb_series([theta, 1])), 2 if straight else _PROBE_TERMS)
        except (ValueError, ZeroDivisionError):
            return None
    wanted = needed + abs(centre - probe[0])
    if not abs(probe[1]) > 0:
        return None
    for multiple in _RADII:
        inner = (multiple * wanted / abs(probe[1])).mid()
        bend, covered = _one_to_one(probe, inner, arb(0))
        if not (bend < 0.9 and covered > _ROOM * wanted):
            continue
        bounds = _variations(sheet, formulas, theta, inner if straight else inner * _CAUCHY_ROOM)
        if bounds is None:
            continue
        if not straight and bounds[0] > 1000 * inner * abs(probe[1]):
            # Near a critical point the boxes miss a cancellation, which the slope does not have.
            change = _variations(sheet, [sheet.slopes[axis]], theta, inner * _CAUCHY_ROOM)
            bounds[0] = bounds[0].min((abs(probe[1]) + change[0]) * inner * _CAUCHY_ROOM) if change else bounds[0]
        bend, covered = _one_to_one(probe, inner, arb(0) if straight else bounds[0])
        if not (bend < 0.95 and covered > _ROOM * wanted):
            continue
        bounds = [inner, bounds[1], bounds[2] - (1 - bend).log()]
        largest = max(0.0, *map(log_above, bounds[1:]))
        count = math.ceil(min((bits * math.log(2) + largest) / -log_above(1.12 * wanted / covered), 1e9)) + 2
        if count <= min(_MOST_TERMS, 2 * bits):
            return _expanded(sheet, formulas, theta, covered, bounds, count, straight)
    return None


def _expanded(
    sheet: Sheet, formulas: list[Formula], theta: arb, covered: arb, bounds: list[arb], count: int, straight: bool
) -> Arm | None:
    inner = bounds[0]
    with working_precision(ctx.prec + 32, count + 1):
        try:
            centre, *rest = _coefficients(sheet.series(formulas[0], arb_series([theta, inner])), count + 1)
            if straight:
                parameter = arb_series([theta, inner * covered / rest[0]])
            else:
                parameter = theta + inner * arb_series([0, *(ball / covered for ball in rest)]).reversion()
            slope = parameter.derivative()
            jacobian = (slope * (slope[0].sgn() / covered)).log()
            log_density = jacobian + sheet.series(formulas[2], parameter) + sheet.factor.log()
            functions = parameter, sheet.series(formulas[1], parameter), log_density
        except (ValueError, ZeroDivisionError):
            return None
        theta_of, height, density = (
            Expansion(_coefficients(function, count), bound.upper(), centre, covered)
            for function, bound in zip(functions, bounds, strict=True)
        )
    return Arm(height, density, theta_of, (theta - inner, theta + inner))
