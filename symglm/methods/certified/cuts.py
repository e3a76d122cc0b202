"""Looks for the places at which a tail or a sliver is cheap to cut off."""

from collections.abc import Callable
from fractions import Fraction

from flint import arb

from symglm.formula.exact import compare, rational_between
from symglm.formula.points import constant
from symglm.formula.precision import rational_above
from symglm.formula.tape import Node, node


def tail_start(loss: Callable[[Node], arb], tolerance: arb, unit: Fraction, beyond: Node) -> Node | None:
    start = unit
    while compare(node(start), beyond) <= 0:
        start *= 2
    nearest = start
    for doubling in range(80):
        if loss(node(start)) < tolerance:
            break
        nearest, start = start, start * 2 ** (1 + doubling // 8)
    else:
        return None
    for _ in range(3 if nearest < start else 0):
        middle = (nearest + start) / 2
        nearest, start = (nearest, middle) if loss(node(middle)) < tolerance else (middle, start)
    return node(start)


def cut_near(loss: Callable[[Node], arb], tolerance: arb, end: Node, other: Node) -> Node | None:
    side = compare(other, end)
    gap = rational_above(abs(constant(other - end)) / 8, bits=1)
    for _ in range(40):
        cut = rational_between(end + side * gap / 2, end + side * gap)
        if (bound := loss(cut)) < tolerance:
            return cut
        gap *= rational_above(
            (tolerance / bound / 4).max(arb(2) ** -256) if bound.is_finite() else arb(2) ** -8, bits=1
        )
        if not bound.is_finite() and gap < Fraction(1, 2**64):
            break
    return None
