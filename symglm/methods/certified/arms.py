"""Proposes the point, the disc and the number of terms of an arm. This module is an `ArmPlanner`."""

import math
from collections.abc import Iterator

from flint import arb, ctx

from symglm.formula.points import POINTS
from symglm.proof.integrals.gauss import log_above
from symglm.proof.plane.arms import one_to_one
from symglm.proof.plane.sheet import Sheet

_RADII = (24.0, 16.0, 11.0, 8.0, 5.6, 4.0, 2.8)
_ROOM = 2.5
"""A disc should be this much larger than the part that is used, so that few terms are needed."""


def parameter(sheet: Sheet, axis: int, value: arb, side: tuple[arb, arb], accuracy: arb) -> arb:
    """Newton's method, with bisection where it is slow."""
    coordinate = sheet.evaluator(sheet.coordinates[axis], POINTS)
    rising = coordinate(side[1]).mid() > coordinate(side[0]).mid()
    low, high = side[0].upper(), side[1].lower()
    theta, last_step = ((low + high) / 2).mid(), high - low
    for _ in range(2 * ctx.prec):
        miss = (coordinate(theta) - value).mid()
        if not abs(miss) > accuracy:
            break
        low, high = (low, theta) if (miss > 0) == rising else (theta, high)
        newton = (theta - miss / sheet.slope(axis, theta).mid()).mid()
        quick = low < newton < high and abs(newton - theta) < last_step / 2
        following = newton if quick else ((low + high) / 2).mid()
        if following == theta:
            break
        theta, last_step = following, abs(following - theta).mid()
    return theta


def radii(probe: tuple[arb, ...], wanted: arb) -> Iterator[arb]:
    for multiple in _RADII if abs(probe[1]) > 0 else ():
        inner = (multiple * wanted / abs(probe[1])).mid()
        bend, covered = one_to_one(probe, inner, arb(0))
        if bend < 0.9 and covered > _ROOM * wanted:
            yield inner


def terms(bend: arb, fraction: arb, bounds: tuple[arb, ...], places: int) -> int:
    if not (bend < 0.95 and _ROOM * fraction < 1):
        return 0
    largest = max(0.0, *map(log_above, bounds[1:]))
    count = math.ceil(min((places * math.log(2) + largest) / -log_above(1.12 * fraction), 1e9)) + 2
    return count if count <= 2 * places else 0
