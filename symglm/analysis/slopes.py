"""Whether a formula is so steep at a point that its squared slope has no integral, as √z is at 0."""

import sympy as sp
from flint import arb

from symglm import limits
from symglm.algebra.taping import taped
from symglm.analysis.zeros import proposing_zeros
from symglm.errors import NoProofError
from symglm.formula.calculus import derivative, guards
from symglm.formula.exact import is_endless
from symglm.formula.pieces import analytic_pieces
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.precision import working_precision

# Far below the scale of any constant in a formula, so that only the leading power is left.
_STEP_BITS = 8 * limits.NUMBER_DIGITS


@proposing_zeros()
def is_steep(formula: sp.Expr) -> bool | None:
    """In z, and apart from its jumps. None if that is unknown."""
    verdicts: list[bool | None] = []
    try:
        for piece in analytic_pieces(taped(formula)) if guards(taped(formula)) else ():
            slope = compiled(derivative(piece.formula, "z"), ("z",), POINTS)
            for end, side in ((piece.low, 1), (piece.high, -1)):
                if guards(piece.formula) and not is_endless(end):
                    with working_precision(8 * _STEP_BITS):
                        steps = (arb(2) ** -bits for bits in (_STEP_BITS, 2 * _STEP_BITS))
                        near, nearer = (abs(slope(constant(end) + side * step)) * step.sqrt() for step in steps)
                        verdicts.append(True if nearer > near * 0.999 else False if nearer <= near * 0.999 else None)
    except NoProofError:
        return None
    return True if True in verdicts else None if None in verdicts else False
