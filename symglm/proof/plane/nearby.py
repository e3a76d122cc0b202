"""Finds the parts of the sheets that lie within reach of a rectangle. Whatever it drops is provably farther."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.intervals import Interval
from symglm.formula.precision import float_above, float_below
from symglm.proof.integrals.cubature import Box, halves
from symglm.proof.plane.scene import Axis, Scene
from symglm.proof.plane.sheet import Sheet

Range = tuple[float, float]
Rectangle = tuple[Range, Range]

_MOST_STRETCHES = 30_000


def ranges_of(extents: Sequence[Interval]) -> Rectangle:
    first, second = ((float_below(extent.low), float_above(extent.high)) for extent in extents)
    return first, second


def grown(side: Range, by: float) -> Range:
    return math.nextafter(side[0] - by, -math.inf), math.nextafter(side[1] + by, math.inf)


@dataclass(frozen=True)
class Stretch:
    """The part of a sheet over a box, and a rectangle that contains it."""

    sheet: Sheet
    box: Box
    ranges: Rectangle

    @staticmethod
    def of(sheet: Sheet, box: Box) -> "Stretch":
        return Stretch(sheet, box, ranges_of([sheet.extent(box, axis) for axis in (0, 1)]))

    @cached_property
    def _halves(self) -> list[list["Stretch"]]:
        return [[Stretch.of(self.sheet, half) for half in halves(self.box, k)] for k in range(len(self.box))]

    def split(self, axis: int) -> list["Stretch"]:
        """Halve the variable that narrows the range along `axis` most."""
        return min(self._halves, key=lambda pair: sum(min(_length(part.ranges[axis]), 1e300) for part in pair))


def _length(side: Range) -> float:
    return side[1] - side[0]


def _blurred(scene: Scene) -> list[int]:
    return [axis for axis in (0, 1) if scene.axes[axis] is Axis.BLURRED]


def is_beyond(ranges: Rectangle, rectangle: Rectangle, scene: Scene) -> bool:
    for axis in _blurred(scene):
        low, high = grown(rectangle[axis], scene.reach)
        if ranges[axis][1] < low or ranges[axis][0] > high:
            return True
    return False


def near(stretches: Sequence[Stretch], rectangle: Rectangle, scene: Scene) -> list[Stretch]:
    """The stretches within reach, in their order, cut fine where they cross the edge of the reach."""
    found: list[Stretch] = []
    pending = list(reversed(stretches))
    while pending:
        stretch = pending.pop()
        if is_beyond(stretch.ranges, rectangle, scene):
            continue
        axis = _axis_to_refine(stretch, rectangle, scene)
        if axis is None:
            found.append(stretch)
        else:
            pending += reversed(stretch.split(axis))
        if len(found) + len(pending) > _MOST_STRETCHES:
            raise AccuracyError("The channel is too finely resolved at this noise for its continuous variables.")
    return found


def _axis_to_refine(stretch: Stretch, rectangle: Rectangle, scene: Scene) -> int | None:
    finest = 1.0 if len(stretch.box) == 1 else 8.0
    for axis, (low, high) in enumerate(stretch.ranges if stretch.box else ()):
        if not high - low < math.inf:
            return axis
        start, end = grown(rectangle[axis], scene.reach)
        crosses = scene.axes[axis] is Axis.BLURRED and (low < start or high > end)
        if crosses and high - low > max(finest, 2.0**-44 * abs(high)):
            return axis
    return None


def _joined(run: Sequence[Stretch]) -> Stretch:
    first, second = ((min(s.ranges[k][0] for s in run), max(s.ranges[k][1] for s in run)) for k in (0, 1))
    if len(run[0].box) <= 1:
        box = tuple((start[0], end[1]) for start, end in zip(run[0].box, run[-1].box, strict=True))
        return Stretch(run[0].sheet, box, (first, second))
    sides = zip(*(stretch.box for stretch in run), strict=True)
    box = tuple((min((low for low, _ in s), key=arb.mid), max((high for _, high in s), key=arb.mid)) for s in sides)
    return Stretch.of(run[0].sheet, box)


def joined(stretches: Sequence[Stretch]) -> Iterator[Stretch]:
    """Disjoint stretches that contain these: unbroken runs of a curve, and one box of any wider sheet."""
    for sheet, group in groupby(stretches, key=lambda stretch: stretch.sheet):
        run: list[Stretch] = []
        for stretch in group:
            if run and len(sheet.variables) == 1 and run[-1].box[0][1] is not stretch.box[0][0]:
                yield _joined(run)
                run = []
            run.append(stretch)
        yield _joined(run)
