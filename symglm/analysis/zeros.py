"""Proposes the zeros of a formula on the tape, for `symglm.formula.signs` to check."""

from collections.abc import Iterator
from contextlib import contextmanager

from symglm.algebra.build import expression
from symglm.algebra.functions import symbol
from symglm.algebra.taping import taped
from symglm.analysis.roots import RootFinder
from symglm.formula.exact import affine_form, is_zero, sign
from symglm.formula.points import constant
from symglm.formula.precision import to_fraction, working_precision
from symglm.formula.signs import ZEROS
from symglm.formula.tape import Node, Z, replaced


def _pinned(formula: Node, name: str, point: Node) -> Node:
    """The closed form of a zero if the exact rules confirm it, and else the zero of the formula beside it."""
    if is_zero(replaced(formula, {name: point})):
        return point
    with working_precision(512):
        if not constant(point).is_finite():
            return point
        centre, reach = to_fraction(constant(point)), to_fraction(abs(constant(point))) / 2**60
        root = Node("root", (replaced(formula, {name: Z}),), (centre - reach, centre + reach))
        return root if constant(root).is_finite() else point


def _zeros(formula: Node, name: str, low: Node, high: Node) -> list[Node]:
    if (line := affine_form(formula, name)) is not None:
        return [-line[0] / line[1][0]] if sign(line[1][0]) else []
    found = RootFinder(symbol(name)).roots(*map(expression, (formula, low, high)))
    return [_pinned(formula, name, taped(root)) for root in dict.fromkeys(found)]


@contextmanager
def proposing_zeros() -> Iterator[None]:
    with ZEROS.given_by(_zeros):
        yield
