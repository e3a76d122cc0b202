"""Integrates over a long strip, with nodes that move along the arms. All of it is ball arithmetic."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb, arb_mat, arb_poly

from symglm.formula.arrays import Balls, balls
from symglm.proof.integrals import gauss
from symglm.proof.plane.arms import Arm
from symglm.proof.plane.band_bounds import BandPlan, plan_band
from symglm.proof.plane.bands import Band, Strip, bands_of
from symglm.proof.plane.inner_rule import InnerRule, inner_rule
from symglm.proof.plane.nearby import Range
from symglm.proof.plane.scene import ENTROPY, Goals, Tally
from symglm.runtime import checkpoint


def places_for(goals: Goals) -> int:
    """The binary places to which the arms are needed."""
    return math.ceil(-goals.log_unit / math.log(2)) + 16


def integrate_strip(strip: Strip, goals: Goals, arms: Sequence[Arm], owned: Range, side: Range, tally: Tally) -> bool:
    """False, with the tally untouched, if the strip has to be split first."""
    bands = bands_of(strip, arms, owned, side)
    if bands is None:
        return False
    if strip.is_sharp and strip.base == 1:
        # Where the output names its arm, nothing is left unknown.
        bands = [band for band in bands if len(band.arms) > 1]
    share = goals.shared_by(3 * max(1, len(bands)))
    planned = []
    for band in bands:
        rule = inner_rule(band, share)
        plan = None if rule is None else plan_band(band, share, rule)
        if rule is None or plan is None:
            return False
        planned.append((band, rule, plan))
    for band, rule, plan in planned:
        for log_error in (rule.log_error, *plan.log_errors):
            tally.add_error(log_error)
        for axis, distance in zip((strip.base, 1 - strip.base), plan.farthest, strict=True):
            tally.note_distance(axis, distance)
        if plan.order:
            _BandSum(band, goals, rule, plan).add_to(tally)
    return True


@dataclass(frozen=True)
class _Grid:
    """Panels of one width and order, so that t = middle + shift and each exponential splits in two factors."""

    middles: Balls
    shifts: Balls
    points: Balls
    weights: Balls
    common: Balls

    @staticmethod
    def of(middles: list[float], half: float, order: int) -> "_Grid":
        shifts, weights = map(balls, gauss.legendre(order, arb(-half), arb(half)))
        centres = balls([arb(middle) for middle in middles])[:, None]
        common = np.exp(-shifts * centres - shifts * shifts / 2) / (2 * arb.pi()).sqrt()
        return _Grid(centres, shifts, centres + shifts, np.broadcast_to(weights, common.shape), common)


class _BandSum:
    def __init__(self, band: Band, goals: Goals, rule: InnerRule, plan: BandPlan) -> None:
        self.band, self.goals, self.plan, self.strip = band, goals, plan, band.strip
        self.offsets = balls(rule.nodes)
        self.log_weights = np.log(balls(rule.weights))
        self.scale = self.strip.needed / 0.9
        self.negligible = arb(2) ** -places_for(goals)
        self.heights, self.logs = self._polynomials(derivative=False)
        self.scores = self.strip.is_sharp and self.strip.base == 0
        if self.scores:
            self.height_slopes, self.log_slopes = self._polynomials(derivative=True)
        by_width = defaultdict(list)
        for low, high, order in plan.panels:
            by_width[high - low].append(((low + high) / 2, order))
        # A higher order than planned only lowers the error bound.
        self.grids = [
            _Grid.of([middle for middle, _ in panels], width / 2, max(order for _, order in panels))
            for width, panels in by_width.items()
        ]

    def _polynomials(self, derivative: bool) -> tuple[list[arb_poly], list[arb_poly]]:
        arguments = self.strip.centre, self.scale, self.negligible, derivative
        arms = self.band.arms
        return [arm.height.precise(*arguments) for arm in arms], [arm.log_density.precise(*arguments) for arm in arms]

    def add_to(self, tally: Tally) -> None:
        strip, band = self.strip, self.band
        guide = arb_poly([arb(float(value)) for value in band.guide.coefficients])
        for offset, weight in zip(*gauss.legendre(self.plan.order, -strip.half, strip.half), strict=True):
            checkpoint()
            level = band.level + guide(offset / band.guide.scale)
            if strip.scene.is_weighted(strip.base):
                weight = weight * strip.scene.weight(strip.centre + offset)
            for index, total in self._cross_section((offset + self.offsets) / self.scale, level).items():
                tally.sums[index] += weight * total

    def _cross_section(self, points: Balls, level: arb) -> dict[int, arb]:
        def values(polynomials: list[arb_poly]) -> Balls:
            return balls([polynomial(point) for polynomial in polynomials for point in points])

        strip, count = self.strip, len(self.band.arms)
        centres, logs = values(self.heights) - level, values(self.logs) + np.tile(self.log_weights, count)
        # A statistic is constant + t·slope, by term.
        along: tuple[Balls, Balls | None] = np.tile(self.offsets, count), None
        if self.scores:
            slopes = None if strip.is_flat else values(self.height_slopes)
            along = values(self.log_slopes) - (0 if slopes is None else centres * slopes), slopes
        statistics = {1 + strip.base: along, 2 - strip.base: (centres, None)}
        statistics = {index: statistic for index, statistic in statistics.items() if self.goals.ratios[index]}
        totals: dict[int, arb] = defaultdict(arb)
        grids: Sequence[_Grid | None] = self.grids
        for grid in grids or [None]:
            weights = 1 if grid is None else grid.weights
            if grid is not None and strip.scene.is_weighted(1 - strip.base):
                ratio = (grid.points + level) / strip.scene.spread
                weights = weights * np.exp(ratio * ratio * -0.5) * strip.scene.weight(arb(0))
            for index, integrand in self._integrands(_Moments(grid, centres, logs), statistics).items():
                totals[index] += (integrand * weights).sum()
        return totals

    def _integrands(self, moments: "_Moments", statistics: dict[int, tuple[Balls, Balls | None]]) -> dict[int, Balls]:
        mass, t = moments.of(None), moments.points
        found = {}
        for index, (constant, slope) in statistics.items():
            first, second = moments.of(constant), moments.of(constant * constant)
            if slope is not None:
                first = first + t * moments.of(slope)
                second = second + t * (2 * moments.of(constant * slope) + t * moments.of(slope * slope))
            found[index] = moments.common * (second - first * first / mass)
        if self.goals.ratios[ENTROPY]:
            density = mass * moments.common
            found[ENTROPY] = -density * np.log(density)
            if self.strip.is_sharp and self.strip.base == 1:
                found[ENTROPY] = -moments.common * moments.of_logarithms(mass) - found[ENTROPY]
        return found


class _Moments:
    """Sums over the terms at every node of a grid, without the grid's common factor. No grid means no t."""

    def __init__(self, grid: _Grid | None, centres: Balls, logs: Balls) -> None:
        self.grid, self.centres, self.logs = grid, centres, logs
        if grid is None:
            self.left, self.right = np.exp(logs)[None, :], arb_mat([[1]] * len(logs))
            self.points, self.common = balls([[arb(0)]]), balls([[arb(1)]])
        else:
            gaps = grid.middles - centres
            self.left = np.exp(logs - gaps * gaps * 0.5)
            # The second half of the nodes mirrors the first, and a reciprocal is cheaper than an exponential.
            mirrored = len(grid.shifts) // 2
            half = np.exp(centres[:, None] * grid.shifts[: len(grid.shifts) - mirrored])
            self.right = arb_mat(np.hstack([half, arb(1) / half[:, :mirrored][:, ::-1]]).tolist())
            self.points, self.common = grid.points, grid.common

    def of(self, values: Balls | None) -> Balls:
        left = self.left if values is None else self.left * values
        return balls((arb_mat(left.tolist()) * self.right).entries()).reshape(self.points.shape)

    def of_logarithms(self, mass: Balls) -> Balls:
        """The sum of each term times its own logarithm."""
        if self.grid is None:
            return self.of(self.logs)
        t, shift = self.points, (2 * arb.pi()).log() / 2
        return self.of(self.logs - self.centres * self.centres / 2 - shift) + t * (self.of(self.centres) - t * mass / 2)
