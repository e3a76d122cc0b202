"""Divides the plane into rectangles that are empty, a patch or a strip.

Wherever the cuts fall, no point is counted twice, and every point left out is beyond reach of the sheets or far in the
tail of m.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Protocol

from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.advice import Advice
from symglm.formula.intervals import Interval
from symglm.proof.plane.arms import arm_over
from symglm.proof.plane.bands import Strip
from symglm.proof.plane.fragments import Fragment, grown, hull, joined, near
from symglm.proof.plane.patches import integrate_patch
from symglm.proof.plane.plane import Axis, Goals, Plane, Rectangle, Side, Tally, require
from symglm.proof.plane.strips import integrate_strip
from symglm.runtime import checkpoint

_MOST_REGIONS = 20_000
_LARGEST_COORDINATE = 2.0**1000


@dataclass(frozen=True)
class Region:
    """Nothing else integrates over `owned`. Within it, only `rectangle` matters."""

    plane: Plane
    owned: Rectangle
    rectangle: Rectangle
    fragments: tuple[Fragment, ...]
    last_cut: int | None = None


class RegionPlanner(Protocol):
    def shares(self, whole: Region, goals: Goals) -> float:
        """Into how many parts to divide the tolerance."""

    def base(self, region: Region, runs: tuple[Fragment, ...]) -> int | None:
        """The axis along which to try a strip."""

    def cut(self, region: Region, runs: tuple[Fragment, ...]) -> tuple[int, int] | None:
        """Failing that: an axis and a point on it, or None for a patch."""


REGION_PLANNER: Advice[RegionPlanner] = Advice("regions")


def _clipped(rectangle: Rectangle, axis: int, side: Side) -> Rectangle:
    met = max(rectangle[axis][0], side[0]), min(rectangle[axis][1], side[1])
    return (met, rectangle[1]) if axis == 0 else (rectangle[0], met)


def _tightened(region: Region) -> Iterator[Region]:
    """The region without what is beyond reach, if anything is left."""
    plane, rectangle = region.plane, region.rectangle
    fragments = near(region.fragments, rectangle, plane)
    for axis in plane.blurred if fragments else ():
        side = _clipped(rectangle, axis, grown(hull(fragments)[axis], plane.reach))[axis]
        if not max(map(abs, side)) < _LARGEST_COORDINATE:
            raise AccuracyError("The output is too large compared with the noise.")
        rectangle = _clipped(rectangle, axis, plane.rounded_out(axis, side))
    if fragments and all(low < high for low, high in rectangle):
        yield replace(region, rectangle=rectangle, fragments=tuple(fragments))


def _as_strip(region: Region, base: int, runs: Sequence[Fragment], goals: Goals, tally: Tally) -> bool:
    curves = region.plane.axes[1] is not Axis.COUNTED and all(len(run.box) == 1 for run in runs)
    require(curves and base in region.plane.blurred, "a strip holds only curves")
    (low, high), sides = map(arb, region.rectangle[base]), (region.owned[1 - base], region.rectangle[1 - base])
    strip = Strip(region.plane, base, (low + high) / 2, (high - low) / 2, *sides)
    if not (strip.centre.is_exact() and strip.half.is_exact()):
        return False
    arms, spans = [], []
    for run in runs:
        (start, end), (domain,) = run.box[0], run.sheet.domain
        arm = arm_over(run.sheet, (start, end), base, strip.centre, strip.needed, goals.places)
        if arm is None or not (arm.one_to_one[0] < start and end < arm.one_to_one[1]):
            return False
        # The values of θ that the strip's rule uses.
        theta = arm.theta.in_balls(strip.centre, strip.needed, arb(0))
        span = Interval.around(theta(arb(-1))).hull(Interval.around(theta(arb(1))))
        if not (domain.low <= span.low and span.high <= domain.high and span.is_bounded):
            return False
        arms.append(arm)
        spans.append((run.sheet, span))
    for (sheet, span), (other, other_span) in combinations(spans, 2):
        if sheet is other and not (span.high < other_span.low or other_span.high < span.low):
            return False
    return integrate_strip(strip, goals, tuple(arms), tally)


def _integrate(region: Region, goals: Goals, tally: Tally) -> Iterator[Region]:
    """Integrate over the region, or give its two parts."""
    planner, runs = REGION_PLANNER.adviser, tuple(joined(region.fragments))
    if (base := planner.base(region, runs)) is not None and _as_strip(region, base, runs, goals, tally):
        return
    if (cut := planner.cut(region, runs)) is None:
        integrate_patch(region.plane, goals, region.rectangle, runs, tally)
        return
    # Cuts at whole numbers keep the sides and centres of the rectangles exact in floats.
    axis, point = cut[0], float(round(cut[1]))
    if not (axis in region.plane.blurred and region.rectangle[axis][0] < point < region.rectangle[axis][1]):
        raise AccuracyError("The output is too large compared with the noise.")
    for side in ((-math.inf, point), (point, math.inf)):
        owned, rectangle = _clipped(region.owned, axis, side), _clipped(region.rectangle, axis, side)
        yield from _tightened(replace(region, owned=owned, rectangle=rectangle, last_cut=axis))


def integrate_blurred(plane: Plane, goals: Goals, fragments: Sequence[Fragment], tally: Tally) -> None:
    """Add the three integrals of a plane that has no sharp axis."""
    pending = list(_tightened(Region(plane, plane.domain, plane.likely, tuple(fragments))))
    share = goals.shared_by(max(1, REGION_PLANNER.adviser.shares(pending[0], goals))) if pending else goals
    for done in range(_MOST_REGIONS):
        if not pending:
            return
        checkpoint(f"integrating: {done} regions done, {len(pending)} waiting" if done else None)
        pending += _integrate(pending.pop(), share, tally)
    raise AccuracyError("The channel has too much fine structure at this noise.")
