"""Enclosures of formulas in SymPy, for a method that would otherwise have to trust its samples."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import sympy as sp
from flint import arb, ctx

from symglm.algebra.taping import ball_of, taped, term_of
from symglm.errors import InputError, NoProofError
from symglm.formula.intervals import INTERVALS, REALS, Interval
from symglm.formula.points import compiled
from symglm.formula.precision import working_precision

# From a few hundred bits, this reaches the square of the most extreme number in a formula.
_MOST_DOUBLINGS = 7


def ranges_of(formula: sp.Expr, variables: Sequence[sp.Symbol], bits: int) -> Callable[..., Interval]:
    """An enclosure of its values, given the two ends of each variable. It is the whole line if the tape has none."""
    try:
        evaluate = compiled(taped(formula), tuple(term_of(variable).data for variable in variables), INTERVALS)
    except (NoProofError, InputError):
        return lambda *sides: REALS

    def on_box(*sides: tuple[arb, arb]) -> Interval:
        with working_precision(bits):
            try:
                return evaluate(*(Interval(*side) for side in sides))
            except NoProofError:
                return REALS

    return on_box


def enclosure_of(number: sp.Expr, tolerance: arb) -> arb | None:
    """A ball far within the tolerance, however much cancels in an exact constant. None if the tape has none."""
    with suppress(NoProofError, InputError):
        for doublings in range(_MOST_DOUBLINGS):
            with working_precision(ctx.prec << doublings):
                if (ball := ball_of(number)).rad() < tolerance * 1e-30:
                    return ball
    return None
