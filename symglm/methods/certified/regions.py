"""Chooses where the plane and the sheets are cut. This module is a `RegionPlanner`."""

import math
from collections.abc import Iterator, Sequence

from symglm.errors import AccuracyError
from symglm.proof.plane.fragments import Fragment, grown, joined, near
from symglm.proof.plane.plane import Axis, Goals, Plane, Rectangle
from symglm.proof.plane.regions import Region

_PATCH_REACHES = 8
"""A longer patch costs more than the strips that replace it."""
_DEEPEST_PLANE = -400.0


def variable_to_halve(fragment: Fragment, rectangle: Rectangle, plane: Plane) -> int | None:
    """Fragments are cut fine where they cross the edge of the reach."""
    finest = 1.0 if len(fragment.box) == 1 else 8.0
    for axis, (low, high) in enumerate(fragment.ranges if fragment.box else ()):
        start, end = grown(rectangle[axis], plane.reach)
        crosses = (low < start or high > end) and high - low > max(finest, 2.0**-44 * abs(high))
        if not high - low < math.inf or (axis in plane.blurred and (crosses or (axis and _is_long(fragment, plane)))):
            ranges = [[part.ranges[axis] for part in pair] for pair in fragment.splits]
            return min(range(len(ranges)), key=lambda k: sum(min(b - a, 1e300) for a, b in ranges[k]))
    return None


def _is_long(fragment: Fragment, plane: Plane) -> bool:
    """The range of a long curve is overestimated, which would cost a region; so it is cut into eighths."""
    (start, end), (first, last), (low, high) = fragment.box[0], fragment.sheet.box[0], fragment.ranges[1]
    return len(fragment.box) == 1 and high - low > plane.reach / 2 > 0 and 7 * (end - start) > last - first


def _length(region: Region, axis: int) -> float:
    return region.rectangle[axis][1] - region.rectangle[axis][0]


def _size(region: Region) -> float:
    """In units of the largest patch."""
    axes = region.plane.blurred
    wide = any(len(fragment.box) > 1 for fragment in region.fragments) or len(axes) == 1
    limit = region.plane.reach * _PATCH_REACHES * (1.25 if wide else 1)
    return max((_length(region, axis) for axis in axes), default=0) / limit


def _long_axis(region: Region) -> int:
    """The axis of the last cut is preferred, so that strips stay long."""
    axis = max(region.plane.blurred, key=lambda axis: _length(region, axis) * (2 if axis == region.last_cut else 1))
    is_long = _length(region, axis) >= 4 * region.plane.reach
    return axis if is_long else max(region.plane.blurred, key=lambda axis: _length(region, axis))


def _corners(run: Fragment, axis: int) -> Iterator[float]:
    """The coordinates of an atom, or of the ends of a run at which its formula ends."""
    if not run.box:
        yield run.ranges[axis][0]
    for end in run.box[0] if len(run.box) == 1 else ():
        domain = run.sheet.domain[0]
        if any(limit.is_finite() and abs(limit - end) < 1e-9 * (1 + abs(end)) for limit in (domain.low, domain.high)):
            yield float(run.sheet.extent(((end, end),), axis).low)


def _obstacles(region: Region, axis: int, runs: Sequence[Fragment]) -> Iterator[float]:
    """Coordinates that no strip along the axis can span: corners, and where a curve leaves sideways."""
    for run in runs:
        yield from _corners(run, axis)
    if len(region.plane.blurred) == 2 and all(len(run.box) == 1 for run in runs):
        for edge in filter(math.isfinite, region.owned[1 - axis]):
            side, along = grown((edge, edge), 1.5 * region.plane.reach), region.rectangle[axis]
            for run in joined(near(region.fragments, (side, along) if axis else (along, side), region.plane)):
                yield from run.ranges[axis]


def shares(whole: Region, goals: Goals) -> float:
    if len(whole.plane.blurred) == 2 and goals.log_unit < _DEEPEST_PLANE:
        raise AccuracyError("This accuracy would take hours for this channel. Ask for fewer digits.")
    return 1 if _size(whole) <= 1 else min(4 * _size(whole), 200 + 2 * len(whole.fragments))


def base(region: Region, runs: tuple[Fragment, ...]) -> int | None:
    plane = region.plane
    # Along a line, even a short strip is cheaper than a patch.
    is_long = _size(region) > (0.3 if plane.blurred == [0] else 1)
    if not is_long or plane.axes[1] is Axis.COUNTED or any(len(run.box) != 1 for run in runs):
        return None
    axis = _long_axis(region)
    low, high = grown(region.rectangle[axis], plane.reach - 1)
    return None if any(low < end < high for run in runs for end in _corners(run, axis)) else axis


def cut(region: Region, runs: tuple[Fragment, ...]) -> tuple[int, int] | None:
    if _size(region) <= 1:
        return None
    axis, reach = _long_axis(region), region.plane.reach
    low, high = region.rectangle[axis]
    cuts = [point + side * (reach + 2) for point in _obstacles(region, axis, runs) for side in (-1, 1)]
    inside, middle = [point for point in cuts if low + reach < point < high - reach], (low + high) / 2
    return axis, round(min(inside, key=lambda point: abs(point - middle), default=middle))
