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
from symglm.proof.integrals.cubature import RealBox, halves
from symglm.proof.plane.plane import Plane, Rectangle, Side
from symglm.proof.plane.sheet import Sheet

_MOST_FRAGMENTS = 30_000


def ranges_of(extents: Sequence[Interval]) -> Rectangle:
    first, second = ((float_below(extent.low), float_above(extent.high)) for extent in extents)
    return first, second


def grown(side: Side, by: float) -> Side:
    return math.nextafter(side[0] - by, -math.inf), math.nextafter(side[1] + by, math.inf)


@dataclass(frozen=True)
class Fragment:
    """The part of a sheet over a box, and a rectangle that contains it."""

    sheet: Sheet
    box: RealBox
    ranges: Rectangle

    @staticmethod
    def of(sheet: Sheet, box: RealBox) -> "Fragment":
        return Fragment(sheet, box, ranges_of([sheet.extent(box, axis) for axis in (0, 1)]))

    @cached_property
    def splits(self) -> tuple[tuple["Fragment", ...], ...]:
        """For each variable, the two halves."""
        return tuple(tuple(Fragment.of(self.sheet, half) for half in halves(self.box, k)) for k in range(len(self.box)))


SPLIT_PLANNER: Advice[Callable[[Fragment, Rectangle, Plane], int | None]] = Advice("splits")
"""The variable to halve, or None to keep the fragment whole."""


def hull(fragments: Sequence[Fragment]) -> Rectangle:
    first, second = ((min(s.ranges[k][0] for s in fragments), max(s.ranges[k][1] for s in fragments)) for k in (0, 1))
    return first, second


def is_beyond(ranges: Rectangle, rectangle: Rectangle, plane: Plane) -> bool:
    sides = [(ranges[axis], grown(rectangle[axis], plane.reach)) for axis in plane.blurred]
    return any(high < start or low > end for (low, high), (start, end) in sides)


def near(fragments: Sequence[Fragment], rectangle: Rectangle, plane: Plane) -> list[Fragment]:
    """The fragments within reach, in their order."""
    found: list[Fragment] = []
    pending = list(reversed(fragments))
    while pending:
        fragment = pending.pop()
        if is_beyond(fragment.ranges, rectangle, plane):
            continue
        if (variable := SPLIT_PLANNER.adviser(fragment, rectangle, plane)) is None:
            found.append(fragment)
        else:
            pending += reversed(fragment.splits[variable])
        if len(found) + len(pending) > _MOST_FRAGMENTS:
            raise AccuracyError("The channel is too finely resolved at this noise for its continuous variables.")
    return found


def _joined(run: Sequence[Fragment]) -> Fragment:
    if len(run[0].box) <= 1:
        box = tuple((start[0], end[1]) for start, end in zip(run[0].box, run[-1].box, strict=True))
        return Fragment(run[0].sheet, box, hull(run))
    sides = zip(*(fragment.box for fragment in run), strict=True)
    box = tuple((min((low for low, _ in s), key=arb.mid), max((high for _, high in s), key=arb.mid)) for s in sides)
    return Fragment.of(run[0].sheet, box)


def joined(fragments: Sequence[Fragment]) -> Iterator[Fragment]:
    """Disjoint fragments that contain these: unbroken runs of a curve, and one box of any wider sheet."""
    for sheet, group in groupby(fragments, key=lambda fragment: fragment.sheet):
        run: list[Fragment] = []
        for fragment in group:
            if run and len(sheet.variables) == 1 and run[-1].box[0][1] is not fragment.box[0][0]:
                yield _joined(run)
                run = []
            run.append(fragment)
        yield _joined(run)
