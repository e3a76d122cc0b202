"""The slope of a formula, and whether it is so steep at a point that its square has no integral, as for √z at 0."""

from functools import lru_cache

import sympy as sp
from flint import arb

from symglm import limits
from symglm.algebra.core import core_form
from symglm.algebra.taping import taped
from symglm.analysis.zeros import proposing_zeros
from symglm.errors import NoProofError
from symglm.formula.calculus import derivative, guards
from symglm.formula.exact import is_endless
from symglm.formula.pieces import analytic_pieces
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.precision import working_precision
from symglm.formula.signs import EndlessError
from symglm.formula.tape import Node, node

TYPICAL = sp.Rational(9, 7)
"""Where a variable is held while another is looked at. It is not round, so that it is no special point."""

# Far below the scale of any constant in a formula, so that only the leading power is left.
_STEP_BITS = 8 * limits.NUMBER_DIGITS
# Of pieces that never end, those this near 0 are looked at.
_WINDOW = 4


@lru_cache(maxsize=4096)
def slope_of(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """In a form that keeps its digits where the formula saturates."""
    slope = core_form(formula).diff(variable).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    if not slope.has(sp.Derivative, sp.Subs):
        return slope
    step = sp.Rational(1, 10**12)
    return (formula.xreplace({variable: variable + step}) - formula.xreplace({variable: variable - step})) / (2 * step)


def _is_steep_at(formula: Node, point: Node, side: int) -> bool | None:
    """Whether slope²·distance fails to shrink with the distance."""
    slope = compiled(derivative(formula, "z"), ("z",), POINTS)
    with working_precision(8 * _STEP_BITS):
        steps = (arb(2) ** -bits for bits in (_STEP_BITS, 2 * _STEP_BITS))
        near, nearer = (abs(slope(constant(point) + side * step)) * step.sqrt() for step in steps)
        return True if nearer > near * 0.999 else False if nearer <= near * 0.999 else None


@proposing_zeros()
def is_steep(formula: sp.Expr, beyond: float = -1) -> bool | None:
    """In z, further from 0 than `beyond`, and apart from its jumps. None if that is unknown."""
    tape = taped(formula)
    verdicts: list[bool | None] = []
    try:
        try:
            parts = analytic_pieces(tape) if guards(tape) else []
        except EndlessError:
            parts, verdicts = analytic_pieces(tape, "z", node(-_WINDOW), node(_WINDOW)), [None]
        for piece in (part for part in parts if guards(part.formula)):
            ends = [(end, side) for end, side in ((piece.low, 1), (piece.high, -1)) if not is_endless(end)]
            verdicts += [_is_steep_at(piece.formula, *pair) for pair in ends if abs(constant(pair[0])) > beyond]
    except NoProofError:
        return None
    return True if True in verdicts else None if None in verdicts else False
