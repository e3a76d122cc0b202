"""What a formula in SymPy may do between two points, for a method that would otherwise have to sample it."""

from collections.abc import Callable

import sympy as sp
from flint import arb

from symglm.algebra.taping import taped, term_of
from symglm.errors import InputError, NoProofError
from symglm.formula.intervals import INTERVALS, REALS, Interval
from symglm.formula.points import compiled
from symglm.formula.precision import working_precision


def ranges_of(formula: sp.Expr, variable: sp.Symbol, bits: int) -> Callable[[arb, arb], Interval]:
    """An enclosure of its values on an interval. It is the whole line if the tape cannot hold the formula."""
    try:
        evaluate = compiled(taped(formula), (term_of(variable).data,), INTERVALS)
    except (NoProofError, InputError):
        return lambda low, high: REALS

    def between(low: arb, high: arb) -> Interval:
        with working_precision(bits):
            try:
                return evaluate(Interval(low, high))
            except NoProofError:
                return REALS

    return between
