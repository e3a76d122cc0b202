"""Bounds the integrands of a band on complex tiles, term by term (docs/guarantees.md, lemma 11)."""

import math
from dataclasses import dataclass

import numpy as np

from symglm.proof.integrals import gauss
from symglm.proof.integrals.gauss import ROUNDING, Floats
from symglm.proof.plane.bands import Band
from symglm.proof.plane.inner_rule import InnerRule
from symglm.proof.plane.panels import Direction, Planner, panel_ends
from symglm.proof.plane.scene import ENTROPY, Goals

_BASE_TILES = 8
_BASE_HEIGHTS = (4.0, 2.5, 1.6, 1.1, 0.75, 0.5, 0.33)
_LARGEST_EXPONENT = 1e7


@dataclass(frozen=True)
class Tiles:
    """Real centres, the half-length of each tile, and how far it is raised into the complex plane."""

    centres: Floats
    half: float
    height: float = 0.0

    @staticmethod
    def covering(low: float, high: float, count: int, height: float = 0.0) -> "Tiles":
        half = (high - low) / (2 * count)
        return Tiles(low + half * (2 * np.arange(count) + 1), half * (1 + 1e-9), height)

    @property
    def radius(self) -> float:
        return math.hypot(self.half, self.height)


@dataclass(frozen=True)
class BandPlan:
    """The order along the base (0 if the band is negligible), and the panels across with their orders."""

    order: int
    panels: list[tuple[float, float, int]]
    log_errors: list[float]
    farthest: tuple[float, float]


class _Terms:
    """Each term is exp(λ − (t − c)²/2). Here are λ and c to first order on base tiles, by (tile, 1, term)."""

    def __init__(self, band: Band, rule: InnerRule, tiles: Tiles) -> None:
        offsets = np.array([float(node) for node in rule.nodes])
        points, step = tiles.centres[:, None] + offsets, tiles.radius
        self.window = float(np.abs(offsets).max()) * (1 + 1e-9)
        disc = float(np.abs(tiles.centres).max()) + step + self.window
        self.tiles, self.is_valid = tiles, disc < 0.99 * band.guide.scale
        disc = min(disc, 0.99 * band.guide.scale)
        self.guide = band.guide.at(tiles.centres)[:, None]
        self.guide_slope, self.guide_slack = band.guide.size(disc, 1), band.guide.slack(disc)
        guide_slopes = band.guide.at(tiles.centres, 1)[:, None]
        log_weights = np.array([gauss.log_above(weight) for weight in rule.weights])
        columns = []
        for height, density in zip(band.heights, band.log_densities, strict=True):
            relative = height - band.guide
            bend = np.abs(offsets) * height.size(disc, 3) + relative.size(disc, 2)
            parts = (
                density.at(points) + log_weights,
                density.at(points, 1),
                density.slack(disc) + 1e-8 + density.size(disc, 2) * step**2 / 2,
                height.at(points) - self.guide,
                height.at(points, 1) - guide_slopes,
                height.slack(disc) + 2 * relative.slack(disc) + self.guide_slack + bend * step**2 / 2,
            )
            columns.append([np.broadcast_to(part, points.shape) for part in parts])
        joined = (np.concatenate(part, axis=1)[:, None, :] for part in zip(*columns, strict=True))
        self.log, self.log_slope, self.log_rest, self.centre, self.centre_slope, self.centre_rest = joined
        self.centre_change = np.abs(self.centre_slope) * step + self.centre_rest
        self.steepest = max(height.true_slope(disc) for height in band.heights)
        self.steepest_log = max(density.true_slope(disc) for density in band.log_densities)


class _Linearised:
    """On each tile, a term's exponent is its value at the centre, a part common to all terms, and a small rest."""

    def __init__(self, band: Band, goals: Goals, terms: _Terms, across: Tiles) -> None:
        self.band, self.goals, self.terms, self.across = band, goals, terms, across
        flat = band.strip.is_flat
        self.gap = np.zeros_like(terms.log) if flat else across.centres[None, :, None] - terms.centre
        exponent = terms.log - self.gap**2 / 2 - (0 if flat else math.log(2 * math.pi) / 2)
        self.top = exponent.max(axis=2)
        self.exponent = exponent - self.top[..., None]
        weights = np.exp(np.maximum(self.exponent, -200))
        weights /= weights.sum(axis=2, keepdims=True)
        slope = terms.log_slope + self.gap * terms.centre_slope
        mean_slope, mean_gap = ((weights * part).sum(axis=2, keepdims=True) for part in (slope, self.gap))
        self.mean_slope, self.mean_gap = np.abs(mean_slope[..., 0]), np.abs(mean_gap[..., 0])
        slopes, self.gaps = np.abs(slope - mean_slope), np.abs(self.gap - mean_gap)
        self.weights, self.mean_centre = weights, across.centres - mean_gap[..., 0]
        self.change = 0.0 if flat else terms.centre_change
        rest = terms.log_rest + np.abs(self.gap) * terms.centre_rest + self.change**2 / 2
        self.modulus = slopes * terms.tiles.half + self.gaps * across.half + rest
        self.phase = slopes * terms.tiles.height + rest
        self.widest_gap = (np.abs(terms.centre if flat else self.gap) + terms.centre_change).max(axis=2)
        largest = max(np.abs(exponent).max(), np.abs(slope).max() * terms.tiles.radius)
        self.is_valid = terms.is_valid and largest < _LARGEST_EXPONENT

    def deviation(self) -> Floats:
        """About the largest posterior deviation on each tile. Where the mean jumps between tiles, it has two modes."""
        jumps = np.pad(np.abs(np.diff(self.mean_centre, axis=1)), ((0, 0), (1, 1)))
        at_centres = np.sqrt((self.weights * self.gaps**2).sum(axis=2))
        return np.maximum(at_centres, np.maximum(jumps[:, 1:], jumps[:, :-1]) / 2)

    def statistics(self, radius: float) -> tuple[Floats, Floats]:
        """Bounds on the statistic of the base axis and on that of the other, for |t − centre| ≤ radius."""
        strip, terms = self.band.strip, self.terms
        other = self.widest_gap + radius
        if strip.is_sharp and strip.base == 0:
            return terms.steepest_log + other * (0.0 if strip.is_flat else terms.steepest), other
        return np.full_like(other, terms.window), other

    def _log_weight(self, height: float) -> Floats | float:
        strip, terms, tiles = self.band.strip, self.terms, self.terms.tiles
        if strip.scene.is_weighted(strip.base):
            level, position, blur, raised = float(strip.centre), tiles.centres[:, None], tiles.half, tiles.height
        elif strip.scene.is_weighted(1 - strip.base):
            level, position = float(self.band.level), terms.guide + self.across.centres
            blur = self.across.half + terms.guide_slope * tiles.radius + terms.guide_slack
            raised = height + terms.guide_slope * tiles.height
        else:
            return 0.0
        distance = np.abs(level + position) - blur - 1e-12 * (abs(level) + np.abs(position))
        return strip.scene.log_weight_above(np.maximum(distance, 0), raised)

    def log_sizes(self, height: float = 0.0, real: bool = False) -> Floats:
        """By (base tile, tile across). Unless `real`, it is infinite where p may vanish."""
        strip, tiles, ratios = self.band.strip, self.terms.tiles, self.goals.ratios
        if not self.is_valid:
            return np.full(self.top.shape, np.inf)
        radius = math.hypot(self.across.half, height)
        coupling = self.change * radius
        modulus = self.modulus + coupling
        high = np.exp(np.clip(self.exponent + modulus, -200, 200))
        above = high.sum(axis=2)
        bounded = above < math.exp(199)
        log_p = self.top + self.mean_slope * tiles.half + self.mean_gap * self.across.half + height**2 / 2
        log_p = log_p + np.log(above) + ROUNDING
        phase = 0.0 if real else self.phase + self.gaps * height + coupling
        if real:
            entropy, inverse = 1 + np.abs(log_p) + math.log(self.exponent.shape[2]), np.zeros_like(above)
        else:
            cosine = np.maximum(1 - phase * phase / 2, -1)
            low = np.exp(np.maximum(self.exponent - modulus, -200))
            below = (cosine * np.where(cosine > 0, low, high)).sum(axis=2)
            bounded &= below > 0.02 * above
            inverse = np.where(bounded, above, 1) / np.where(bounded, below, 1) * 1.01
            common = np.abs(self.top) + self.mean_slope * tiles.radius + (self.mean_gap + radius / 2) * radius
            entropy = common + np.abs(np.log(above)) + 4 + math.pi / 2
            if strip.is_sharp and strip.base == 1:
                entropy = entropy + common + (np.abs(self.exponent) + modulus + phase).max(axis=2)
        variance = 1 + inverse
        if strip.is_sharp:
            entropy, variance = self._with_one_arm_leading(high, modulus, modulus + phase, entropy, variance)
        along, other = self.statistics(radius)
        variances = ratios[1 + strip.base] * along**2 + ratios[2 - strip.base] * other**2
        folded = ratios[ENTROPY] * entropy + variances * variance
        return np.where(bounded, log_p + np.log(folded + 1e-300) + self._log_weight(height) + ROUNDING, np.inf)

    def _with_one_arm_leading(
        self, high: Floats, modulus: Floats, change: Floats, entropy: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """Where one term is twice all the others together, little is unknown: both factors shrink with the others."""
        leader = np.arange(high.shape[2]) == self.exponent.argmax(axis=2)[..., None]
        others = np.where(leader, 0, high).sum(axis=2)
        leads = 2.01 * others < np.exp(-np.minimum(np.where(leader, modulus, 0).sum(axis=2), 200))
        share = others / high.sum(axis=2)
        if self.band.strip.base == 1:
            logarithm = 3 + 2 * (np.abs(self.exponent) + change).max(axis=2)
            entropy = np.where(leads, np.minimum(entropy, share * logarithm), entropy)
        return entropy, np.where(leads, np.minimum(variance, 10 * share), variance)


def _plan_across(band: Band, goals: Goals, terms: _Terms) -> tuple[list[tuple[float, float, int]], float, float] | None:
    """The panels that get nodes, the error of the rule across, and the step of the tiles."""
    strip, (low, high) = band.strip, band.across
    unit, length = strip.scene.unit(1 - strip.base), 2 * strip.half_above
    coarse = _Linearised(band, goals, terms, Tiles.covering(low, high, round((high - low) / min(unit, high - low))))
    matters = coarse.log_sizes(real=True) + math.log(length) + 3 > goals.log_unit
    widest = float(np.max(coarse.deviation(), where=matters, initial=0.01))
    step = min(unit / 2, max(unit / 16, 2.0 ** math.floor(math.log2(0.6 / widest))))
    # Between two modes only low ellipses are free of zeros, but tall ones serve everywhere else.
    tallest = min(unit * max(4.0, strip.scene.reach / 2.5), 2 / min(widest, 1))
    levels = 3 if widest <= 0.2 else 5 + max(0, math.ceil(math.log(min(widest, 100), 1.6)))
    heights = tallest / 1.6 ** np.arange(levels)
    count, margin = round((high - low) / step), math.ceil(tallest / step)
    assert count * step == high - low
    tiles = _Linearised(
        band, goals, terms, Tiles.covering(low - margin * step, high + margin * step, count + 2 * margin)
    )
    log_real = tiles.log_sizes(real=True).max(axis=0)[None, margin:-margin]
    sizes = np.array([tiles.log_sizes(height).max(axis=0)[:, None] for height in heights])
    planner = Planner(log_real, [length, step], [None, Direction(sizes, heights, step, margin)], goals.log_unit)
    plan = planner.plan([length, unit * strip.scene.reach * 0.6])
    if plan is None:
        return None
    spans = zip(panel_ends(plan.edges[1], step), plan.orders[1], plan.active[0], strict=True)
    return [(low + a, low + b, order) for (a, b), order, active in spans if active], plan.log_error, step


def _plan_along(band: Band, goals: Goals, rule: InnerRule, across: Tiles, width: float) -> tuple[float, float]:
    """The order along the base and its error, for the integral over the tiles across."""
    half, best = band.strip.half_above, (math.inf, math.inf)
    for height in (half * multiple for multiple in _BASE_HEIGHTS):
        extent = math.hypot(half, height) * (1 + 1e-9)
        terms = _Terms(band, rule, Tiles.covering(-extent, extent, math.ceil(4 * extent / height), height))
        if not terms.is_valid:
            continue
        log_constant, log_rho = gauss.ellipse(half, height)
        log_bound = float(_Linearised(band, goals, terms, across).log_sizes().max() + log_constant) + math.log(width)
        needed = float(gauss.order_for(log_bound - goals.log_unit, log_rho))
        if needed < math.inf:
            order = gauss.usual_order(needed)
            if order >= best[0]:
                break
            best = order, log_bound - 2 * order * float(log_rho)
    return best


def plan_band(band: Band, goals: Goals, rule: InnerRule) -> BandPlan | None:
    """None if the band is too long for one rule along the base."""
    strip = band.strip
    terms = _Terms(band, rule, Tiles.covering(-strip.half_above, strip.half_above, _BASE_TILES))
    whole = Tiles.covering(*band.across, 1)
    overall = _Linearised(band, goals, terms, whole)
    if not overall.is_valid:
        return None
    steepest = max(height.true_slope(strip.needed) for height in band.heights)
    other = band.offsets(strip.half_above) + steepest * strip.window
    other += abs(float(band.level)) if strip.is_flat else max(map(abs, band.across))
    farthest = max(float(overall.statistics(whole.radius)[0].max()), strip.window), other
    if strip.is_flat:
        log_whole = float(overall.log_sizes(real=True).max()) + math.log(2 * strip.half_above)
        if log_whole < goals.log_unit:
            return BandPlan(0, [], [log_whole], farthest)
        panels, log_errors, across, width = [], [], whole, 1.0
    else:
        planned = _plan_across(band, goals, terms)
        if planned is None:
            return None
        panels, log_errors, step = planned[0], [planned[1]], planned[2]
        if not panels:
            return BandPlan(0, [], log_errors, farthest)
        centres = [Tiles.covering(a, b, round((b - a) / step)).centres for a, b, _ in panels]
        across = Tiles(np.concatenate(centres), step / 2 * (1 + 1e-9))
        width = sum(b - a for a, b, _ in panels)
    order, log_error = _plan_along(band, goals, rule, across, width)
    if order > 16 - 0.9 * goals.log_unit:
        return None
    return BandPlan(int(order), panels, [*log_errors, log_error], farthest)
