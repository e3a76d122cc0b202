"""Finds the parts of the sheets that lie within reach of a rectangle. Whatever it drops is provably farther."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.advice import Advice
from symglm.formula.intervals import Interval
from symglm.formula.precision import float_above, float_below
from symglm.proof.integrals.cubature import Box, halves
from symglm.proof.plane.scene import Range, Rectangle, Scene
from symglm.proof.plane.sheet import Sheet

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
    def splits(self) -> tuple[tuple["Stretch", ...], ...]:
        """For each variable, the two halves."""
        return tuple(tuple(Stretch.of(self.sheet, half) for half in halves(self.box, k)) for k in range(len(self.box)))


SPLIT_PLANNER: Advice[Callable[[Stretch, Rectangle, Scene], int | None]] = Advice("splits")
"""The variable to halve, or None to keep the stretch whole."""


def hull(stretches: Sequence[Stretch]) -> Rectangle:
    first, second = ((min(s.ranges[k][0] for s in stretches), max(s.ranges[k][1] for s in stretches)) for k in (0, 1))
    return first, second


def is_beyond(ranges: Rectangle, rectangle: Rectangle, scene: Scene) -> bool:
    sides = [(ranges[axis], grown(rectangle[axis], scene.reach)) for axis in scene.blurred]
    return any(high < start or low > end for (low, high), (start, end) in sides)


def near(stretches: Sequence[Stretch], rectangle: Rectangle, scene: Scene) -> list[Stretch]:
    """The stretches within reach, in their order."""
    found: list[Stretch] = []
    pending = list(reversed(stretches))
    while pending:
        stretch = pending.pop()
        if is_beyond(stretch.ranges, rectangle, scene):
            continue
        if (variable := SPLIT_PLANNER.adviser(stretch, rectangle, scene)) is None:
            found.append(stretch)
        else:
            pending += reversed(stretch.splits[variable])
        if len(found) + len(pending) > _MOST_STRETCHES:
            raise AccuracyError("The channel is too finely resolved at this noise for its continuous variables.")
    return found


def _joined(run: Sequence[Stretch]) -> Stretch:
    if len(run[0].box) <= 1:
        box = tuple((start[0], end[1]) for start, end in zip(run[0].box, run[-1].box, strict=True))
        return Stretch(run[0].sheet, box, hull(run))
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
