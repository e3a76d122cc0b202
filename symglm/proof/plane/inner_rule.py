"""The rule for the Gaussian average along the arms of a band (docs/guarantees.md, lemma 10)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from flint import arb

from symglm.proof.integrals import gauss
from symglm.proof.plane.bands import Band
from symglm.proof.plane.scene import ENTROPY, LOG_DENSITY_LIMIT, Goals, entropy_slope


@dataclass(frozen=True)
class InnerRule:
    """Offsets along the base axis and weights, the standard Gaussian density included."""

    nodes: list[arb]
    weights: list[arb]
    log_error: float


def _log_area(band: Band) -> float:
    """Bounds the area of the band, with the weight of m."""
    strip, scene = band.strip, band.strip.scene
    length = 2 * strip.half_above
    width = 1.0 if strip.is_flat else band.across[1] - band.across[0]
    if scene.is_weighted(strip.base):
        distance = max(0.0, abs(float(strip.centre)) * (1 - 1e-12) - strip.half_above)
        return math.log(length * width) + scene.log_weight_above(distance, 0.0)
    if scene.is_weighted(1 - strip.base):
        low, high = band.guide.range(strip.half_above)
        level = float(band.level)
        distance = max(0.0, level + low + band.across[0], -level - high - band.across[1]) - 1e-12 * abs(level)
        return math.log(length) + min(0.0, math.log(width) + scene.log_weight_above(max(distance, 0.0), 0.0))
    return math.log(length)


def _log_size(band: Band, goals: Goals, slope_of_entropy: float, radius: float, height: float) -> float:
    """Bounds the sum over the arms of the folded integrand, for offsets |u| ≤ radius with |Im u| ≤ height."""
    strip = band.strip
    disc = strip.half_above + radius
    if not disc < 0.99 * band.guide.scale:
        return math.inf
    slope = max(arm.true_slope(disc) for arm in band.heights)
    spread = 2 * (band.offsets(strip.half_above) + slope * radius)
    sensitivity = goals.ratios[ENTROPY] * slope_of_entropy + goals.ratios[1 + strip.base] * (2 * radius) ** 2
    sensitivity += goals.ratios[2 - strip.base] * spread**2
    density = max(arm.range(disc)[1] for arm in band.log_densities)
    blur = 0.0 if strip.is_flat else (slope * height) ** 2 / 2
    return density + blur + math.log(len(band.arms) * sensitivity + 1e-300) + gauss.ROUNDING


def _candidates(band: Band, goals: Goals, slope: float, log_goal: float) -> Iterator[tuple[int, bool, float]]:
    """Orders that reach the goal, each with whether it is a Hermite rule and the logarithm of its error."""
    reach = band.strip.window
    for multiple in (2, 3, 5, 10, 30, 90):
        radius = multiple * reach
        log_size = _log_size(band, goals, slope, radius, radius)
        for order in range(1, math.floor(reach * reach / 4) + 1) if log_size < math.inf else ():
            log_moment = math.lgamma(2 * order) - math.lgamma(order) - (order - 1) * math.log(2)
            terms = -reach * reach / 2, log_moment - 2 * order * math.log(radius)
            log_error = log_size + math.log(4 * order + 4) + max(terms) + gauss.ROUNDING
            if log_error < log_goal:
                yield order, True, log_error
                break
    for height in (reach * multiple for multiple in (0.25, 0.4, 0.6, 0.9)):
        log_constant, log_rho = gauss.ellipse(reach, height)
        radius = math.hypot(reach, height) * (1 + 1e-9)
        log_bound = _log_size(band, goals, slope, radius, height) + height * height / 2 + float(log_constant)
        if log_bound < math.inf:
            order = gauss.usual_order(float(gauss.order_for(log_bound - log_goal, log_rho)))
            yield order, False, log_bound - 2 * order * float(log_rho)


def inner_rule(band: Band, goals: Goals) -> InnerRule | None:
    strip = band.strip
    if strip.is_sharp:
        return InnerRule([arb(0)], [arb(1)], -math.inf)
    largest = max(arm.range(strip.needed)[1] for arm in band.log_densities)
    if largest + math.log(len(band.arms) * 2 * strip.window) > LOG_DENSITY_LIMIT - 1:
        return None
    log_area = _log_area(band)
    log_floor = goals.log_unit - 10 - max(log_area, 0.0)
    best = min(_candidates(band, goals, entropy_slope(log_floor), goals.log_unit - log_area), default=None)
    if best is None or best[0] > 3 * strip.window**2:
        return None
    order, is_hermite, log_error = best
    if is_hermite:
        nodes, weights = gauss.hermite(order)
    else:
        nodes, weights = gauss.legendre(order, arb(-strip.window), arb(strip.window))
        weights = [w * (-u * u / 2).exp() / (2 * arb.pi()).sqrt() for u, w in zip(nodes, weights, strict=True)]
    return InnerRule(nodes, weights, log_area + max(log_error, log_floor) + math.log(2) + gauss.ROUNDING)
