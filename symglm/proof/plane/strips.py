"""Integrates over a long strip, band by band, with nodes that move along the arms (docs/guarantees.md, "Strips")."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat, arb_poly

from symglm.formula.advice import Advice
from symglm.formula.arrays import Balls, balls
from symglm.proof.integrals import gauss
from symglm.proof.plane.arms import Arm
from symglm.proof.plane.band_bounds import BandBounds, BandTerms, bounds_across, log_size_along
from symglm.proof.plane.bands import Band, Strip, bands_of
from symglm.proof.plane.inner_rule import inner_rule
from symglm.proof.plane.panels import Panels, Tiles
from symglm.proof.plane.plane import ENTROPY, Goals, Tally, require
from symglm.runtime import checkpoint


@dataclass(frozen=True)
class BandPlan:
    """`inner` is for `inner_rule`; `tiling` is a count and a margin, across; `along` is an order and a height."""

    inner: tuple[int, float, bool]
    tiling: tuple[int, int]
    heights: gauss.Floats
    panels: Panels
    along: tuple[int, float]


StripPlan = tuple[float, list[tuple[int, ...]], list[BandPlan]]
"""The scale and the groups of `bands_of`, and a plan for each band."""
STRIP_PLANNER: Advice[Callable[[Strip, Goals, tuple[Arm, ...]], StripPlan | None]] = Advice("strips")


def integrate_strip(strip: Strip, goals: Goals, arms: tuple[Arm, ...], tally: Tally) -> bool:
    """False, with the tally untouched, if the strip has to be split first."""
    if (proposal := STRIP_PLANNER.adviser(strip, goals, arms)) is None:
        return False
    bands = bands_of(strip, arms, *proposal[:2])
    require(bands is not None, "the bands share out the arms, and are disjoint")
    for band, plan in zip(bands or [], proposal[2], strict=True):
        _integrate_band(band, goals, plan, tally)
    return True


def _integrate_band(band: Band, goals: Goals, plan: BandPlan, tally: Tally) -> None:
    strip, rule = band.strip, inner_rule(band, goals, *plan.inner, tally)
    terms, tiles = BandTerms(band, rule), Tiles() if strip.is_flat else Tiles(*band.across, *plan.tiling)
    tally.add_error(bounds_across(goals, terms, tiles, plan.heights).log_error(plan.panels))
    overall = BandBounds(goals, terms, Tiles(*band.across))
    tally.note_distance(strip.base, max(float(overall.statistics(overall.half)[0].max()), strip.window))
    other = abs(float(band.level)) if strip.is_flat else max(map(abs, band.across))
    tally.note_distance(
        1 - strip.base, other + band.offsets(strip.half_above) + band.slope(strip.needed) * strip.window
    )
    by_width = defaultdict(list)
    for (start, end, order), is_active in zip(plan.panels.spans(1), plan.panels.active[0], strict=True):
        if is_active:
            by_width[end - start].append((start, 1 if strip.is_flat else order))
    if by_width:
        order, height = plan.along
        log_size = log_size_along(goals, BandTerms(band, rule, height), tiles, plan.panels)
        tally.add_error(float(gauss.log_error(log_size, strip.half_above, height, order)))
        # A higher order than planned only lowers the error bound. On an absent axis, the one node is t = 0.
        grids = [_Grid(tiles, [s for s, _ in both], width, max(n for _, n in both)) for width, both in by_width.items()]
        _add_sums(band, goals, rule, order, grids, tally)


class _Grid:
    """Panels of one width and order, so that t = middle + shift and each exponential splits in two factors."""

    def __init__(self, tiles: Tiles, starts: list[int], width: int, order: int) -> None:
        half = (tiles.edge(width) - tiles.low) / 2
        self.shifts, self.weights = map(balls, gauss.legendre(order, -half, half))
        self.middles = balls([[tiles.edge(start) + half] for start in starts])
        self.points = self.middles + self.shifts
        self.common = np.exp(-self.shifts * self.middles - self.shifts * self.shifts / 2)


class _Moments:
    """Sums over the terms exp(log − (t − centre)²/2) at every node of a grid, without the grid's common factor."""

    def __init__(self, grid: _Grid, centres: Balls, logs: Balls) -> None:
        gaps, self.shape = grid.middles - centres, grid.points.shape
        self.left = np.exp(logs - gaps * gaps * 0.5)
        # The second half of the nodes mirrors the first, and a reciprocal is cheaper than an exponential.
        mirrored = len(grid.shifts) // 2
        half = np.exp(centres[:, None] * grid.shifts[: len(grid.shifts) - mirrored])
        self.right = arb_mat(np.hstack([half, arb(1) / half[:, :mirrored][:, ::-1]]).tolist())

    def of(self, values: Balls | None) -> Balls:
        left = self.left if values is None else self.left * values
        return balls((arb_mat(left.tolist()) * self.right).entries()).reshape(self.shape)


def _add_sums(band: Band, goals: Goals, rule: gauss.Rule, order: int, grids: list[_Grid], tally: Tally) -> None:
    strip, plane, scale = band.strip, band.strip.plane, band.strip.needed / 0.9
    polynomials = [
        [function.in_balls(strip.centre, scale, arb(2) ** -goals.places, derivative) for function in functions]
        for derivative in ((False, True) if strip.is_sharp and strip.base == 0 else (False,))
        for functions in ([arm.height for arm in band.arms], [arm.log_density for arm in band.arms])
    ]
    guide, offsets = arb_poly(band.guide.coefficients.tolist()), np.tile(balls(rule[0]), len(band.arms))
    log_weights = np.tile(np.log(balls(rule[1])) - (0 if strip.is_flat else (2 * arb.pi()).log() / 2), len(band.arms))
    for offset, weight in zip(*gauss.legendre(order, -strip.half, strip.half), strict=True):
        checkpoint()
        level, points = band.level + guide(offset / band.guide.scale), (offset + balls(rule[0])) / scale
        heights, logs, *slopes = (balls([each(x) for each in by_arm for x in points]) for by_arm in polynomials)
        weight *= plane.weight(strip.centre + offset) if plane.is_weighted(strip.base) else 1
        for grid in grids:
            weights = grid.weights
            if plane.is_weighted(1 - strip.base):
                ratio = (grid.points + level) / plane.spread
                weights = weights * np.exp(ratio * ratio * -0.5) * plane.weight(arb(0))
            for index, values in _integrands(strip, goals, grid, heights - level, logs + log_weights, offsets, slopes):
                tally.sums[index] += weight * (values * weights).sum()


def _integrands(
    strip: Strip, goals: Goals, grid: _Grid, heights: Balls, logs: Balls, offsets: Balls, slopes: list[Balls]
) -> Iterator[tuple[int, Balls]]:
    """`slopes` are those of the heights and of the logarithms, where the statistic of m is a score."""
    t, centres = grid.points, heights * 0 if strip.is_flat else heights
    moments = _Moments(grid, centres, logs)
    mass = moments.of(None)
    # A statistic is constant + t·slope, by term.
    along = (slopes[1] - centres * slopes[0], slopes[0]) if slopes else (offsets, None)
    for index, (constant, slope) in ((1 + strip.base, along), (2 - strip.base, (heights, None))):
        if goals.ratios[index]:
            first, second = moments.of(constant), moments.of(constant * constant)
            if slope is not None:
                first = first + t * moments.of(slope)
                second = second + t * (2 * moments.of(constant * slope) + t * moments.of(slope * slope))
            yield index, grid.common * (second - first * first / mass)
    if goals.ratios[ENTROPY]:
        density = mass * grid.common
        if strip.is_sharp and strip.base == 1:
            # The entropy of the arm given the point: each term times its own logarithm is taken off.
            own = moments.of(logs - centres * centres / 2) + t * (moments.of(centres) - t * mass / 2)
            yield ENTROPY, density * np.log(density) - grid.common * own
        else:
            yield ENTROPY, -density * np.log(density)
