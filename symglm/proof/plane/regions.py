"""Divides the plane into rectangles that are empty, small enough for a patch, or smooth enough for a strip.

Where the cuts fall affects only the cost. The proof needs just that no point is counted twice, and that
every point left out is beyond reach of the sheets or far in the tail of m.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.intervals import Interval
from symglm.formula.precision import float_above
from symglm.proof.plane.arms import Arm, arm_near, parameter_at
from symglm.proof.plane.bands import Strip
from symglm.proof.plane.nearby import Range, Rectangle, Stretch, grown, joined, near
from symglm.proof.plane.patches import integrate_patch
from symglm.proof.plane.scene import Axis, Goals, Scene, Tally
from symglm.proof.plane.strips import integrate_strip, places_for
from symglm.runtime import checkpoint

LINE: Range = (-math.inf, math.inf)

_MOST_REGIONS = 20_000
_LARGEST_COORDINATE = 2.0**1000
_PATCH_REACHES = 5
_DEEPEST_PLANE = -400.0


def _with_side(rectangle: Rectangle, axis: int, side: Range) -> Rectangle:
    return (side, rectangle[1]) if axis == 0 else (rectangle[0], side)


def _meet(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def _rounded_out(side: Range, unit: float) -> Range:
    return math.floor(side[0] / unit) * unit, math.ceil(side[1] / unit) * unit


def range_of_m(scene: Scene) -> Range:
    """Beyond it, m is as unlikely as a Gaussian beyond the reach."""
    if not scene.is_weighted(0):
        return LINE
    limit = float_above(scene.spread * scene.reach)
    return _rounded_out((0 if scene.halved else -limit, limit), scene.unit(0))


@dataclass(frozen=True)
class _Region:
    """Nothing else integrates over `owned`. Within it, only `rectangle` matters."""

    owned: Rectangle
    rectangle: Rectangle
    stretches: Sequence[Stretch]
    last_cut: int | None = None

    def length(self, axis: int) -> float:
        low, high = self.rectangle[axis]
        return high - low


class _Division:
    def __init__(self, scene: Scene, tally: Tally) -> None:
        self.scene, self.tally = scene, tally
        self.axes = [axis for axis in (0, 1) if scene.axes[axis] is Axis.BLURRED]

    def tightened(self, region: _Region) -> _Region | None:
        stretches = near(region.stretches, region.rectangle, self.scene)
        if not stretches:
            return None
        rectangle = region.rectangle
        for axis in self.axes:
            hull = min(s.ranges[axis][0] for s in stretches), max(s.ranges[axis][1] for s in stretches)
            side = _meet(rectangle[axis], grown(hull, self.scene.reach))
            if not max(map(abs, side)) < _LARGEST_COORDINATE:
                raise AccuracyError("The output is too large compared with the noise.")
            side = _meet(rectangle[axis], _rounded_out(side, self.scene.unit(axis)))
            if not side[0] < side[1]:
                return None
            rectangle = _with_side(rectangle, axis, side)
        return _Region(region.owned, rectangle, stretches, region.last_cut)

    def size(self, region: _Region) -> float:
        """In units of the largest patch."""
        wide = any(len(stretch.box) > 1 for stretch in region.stretches) or len(self.axes) == 1
        limit = self.scene.reach * _PATCH_REACHES * (2 if wide else 1)
        return max((region.length(axis) for axis in self.axes), default=0) / limit

    def integrate(self, region: _Region, goals: Goals) -> list[_Region]:
        """Integrate over the region, or return its two parts."""
        runs = list(joined(region.stretches))
        curves = self.scene.axes[1] is not Axis.COUNTED and all(len(run.box) == 1 for run in runs)
        if self.size(region) <= 1:
            # Along a line, even a short strip is cheaper than a patch.
            if curves and self.axes == [0] and self.size(region) > 0.3 and self._as_strip(region, 0, runs, goals):
                return []
            if any(max(map(abs, region.rectangle[axis])) > 2.0**48 for axis in self.axes):
                raise AccuracyError("The output is too large compared with the noise.")
            integrate_patch(self.scene, goals, region.rectangle, runs, self.tally)
            return []
        axis = max(self.axes, key=lambda axis: region.length(axis) * (2 if axis == region.last_cut else 1))
        if region.length(axis) < 4 * self.scene.reach:
            axis = max(self.axes, key=region.length)
        if curves and self._as_strip(region, axis, runs, goals):
            return []
        cut, (low, high) = self._cut(region, axis, runs), region.rectangle[axis]
        if not low < cut < high:
            raise AccuracyError("The output is too large compared with the noise.")
        return [
            _Region(
                _with_side(region.owned, axis, _meet(region.owned[axis], part)),
                _with_side(region.rectangle, axis, _meet((low, high), part)),
                region.stretches,
                axis,
            )
            for part in ((-math.inf, cut), (cut, math.inf))
        ]

    def _as_strip(self, region: _Region, base: int, runs: Sequence[Stretch], goals: Goals) -> bool:
        low, high = map(arb, region.rectangle[base])
        strip = Strip(self.scene, base, (low + high) / 2, (high - low) / 2)
        if not (strip.centre.is_exact() and strip.half.is_exact()):
            return False
        window = grown(region.rectangle[base], self.scene.reach - 1)
        if any(window[0] < end < window[1] for run in runs for end in _corners(run, base)):
            return False
        arms, spans = [], []
        for run in runs:
            (start, end), sheet = run.box[0], run.sheet
            theta = parameter_at(sheet, base, strip.centre, start, end, strip.half / 1000)
            arm = arm_near(sheet, base, theta, strip.centre, strip.needed, places_for(goals))
            if arm is None or not (arm.one_to_one[0] < start and end < arm.one_to_one[1]):
                return False
            span = _parameter_span(arm, strip)
            if not (sheet.domain[0].low <= span.low and span.high <= sheet.domain[0].high and span.is_bounded):
                return False
            arms.append(arm)
            spans.append((sheet, span))
        for (sheet, span), (other, other_span) in combinations(spans, 2):
            if sheet is other and not (span.high < other_span.low or other_span.high < span.low):
                return False
        return integrate_strip(strip, goals, arms, region.owned[1 - base], region.rectangle[1 - base], self.tally)

    def _obstacles(self, region: _Region, axis: int, runs: Sequence[Stretch]) -> Iterator[float]:
        """Coordinates that no strip along the axis can span: corners, and where a curve leaves sideways."""
        for run in runs:
            yield from _corners(run, axis) if len(run.box) <= 1 else ()
        if len(self.axes) == 2 and all(len(run.box) == 1 for run in runs):
            for edge in filter(math.isfinite, region.owned[1 - axis]):
                border = _with_side(region.rectangle, 1 - axis, grown((edge, edge), 1.5 * self.scene.reach))
                for run in joined(near(region.stretches, border, self.scene)):
                    yield from run.ranges[axis]

    def _cut(self, region: _Region, axis: int, runs: Sequence[Stretch]) -> float:
        (low, high), reach = region.rectangle[axis], self.scene.reach
        middle = (low + high) / 2
        cuts = [point + side * (reach + 2) for point in self._obstacles(region, axis, runs) for side in (-1, 1)]
        inside = [cut for cut in cuts if low + reach < cut < high - reach]
        return float(round(min(inside, key=lambda cut: abs(cut - middle), default=middle)))


def _corners(run: Stretch, axis: int) -> Iterator[float]:
    """The coordinates of an atom, or of the ends of a run at which its formula ends."""
    if not run.box:
        yield run.ranges[axis][0]
    for end in run.box[0] if run.box else ():
        domain = run.sheet.domain[0]
        if any(limit.is_finite() and abs(limit - end) < 1e-9 * (1 + abs(end)) for limit in (domain.low, domain.high)):
            yield float(run.sheet.extent(((end, end),), axis).low)


def _parameter_span(arm: Arm, strip: Strip) -> Interval:
    """The values of θ that the strip's rule uses."""
    theta = arm.theta.precise(strip.centre, strip.needed, arb(0))
    return Interval.around(theta(arb(-1))).hull(Interval.around(theta(arb(1))))


def _is_long_curve(stretch: Stretch, scene: Scene) -> bool:
    low, high = stretch.ranges[1]
    return len(stretch.box) == 1 and scene.axes[1] is Axis.BLURRED and high - low > scene.reach / 2


def integrate_blurred(scene: Scene, goals: Goals, stretches: Sequence[Stretch], tally: Tally) -> None:
    """Add the three integrals of a scene that has no sharp axis."""
    division = _Division(scene, tally)
    if len(division.axes) == 2 and goals.log_unit < _DEEPEST_PLANE:
        raise AccuracyError("This accuracy would take hours for this channel. Ask for fewer digits.")
    for _ in range(3):
        # The range of a long curve is overestimated, which would cost a region.
        stretches = [part for s in stretches for part in (s.split(1) if _is_long_curve(s, scene) else [s])]
    whole = _Region(((0.0, math.inf) if scene.halved else LINE, LINE), (range_of_m(scene), LINE), stretches)
    first = division.tightened(whole)
    if first is None:
        return
    size = division.size(first)
    share = goals.shared_by(1 if size <= 1 else min(4 * size, 200 + 2 * len(stretches)))
    pending = [first]
    for done in range(_MOST_REGIONS):
        if not pending:
            return
        checkpoint(f"integrating: {done} regions done, {len(pending)} waiting" if done else None)
        pending += filter(None, map(division.tightened, division.integrate(pending.pop(), share)))
    raise AccuracyError("The channel has too much fine structure at this noise.")
