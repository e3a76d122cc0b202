"""The exact sign and order of SymPy's constants. The rules of the tape come first, and then SymPy's own."""

from contextlib import suppress
from fractions import Fraction
from functools import cmp_to_key, lru_cache

import sympy as sp

from symglm.algebra.effort import OPTIONAL, limited_effort
from symglm.algebra.functions import Phi, Sigmoid, Softplus
from symglm.algebra.taping import ball_of, taped
from symglm.errors import InputError, NoProofError
from symglm.formula import exact
from symglm.formula.precision import working_precision

# SymPy's `is_infinite` is a numerical guess for anything else.
_INFINITIES = (sp.oo, -sp.oo)


@lru_cache(maxsize=16384)
def sign(number: sp.Expr) -> int:
    """−1, 0 or 1."""
    if number.is_Rational or number in _INFINITIES:
        return int(sp.sign(number))
    try:
        return exact.sign(taped(number))
    except NoProofError:
        with working_precision(64):
            ball_of(number)  # Raises for a function that balls do not know.
        if is_identically_zero(number):
            return 0
        raise


@lru_cache(maxsize=4096)
def is_identically_zero(formula: sp.Expr) -> bool:
    """True only if algebra shows that the formula is zero; False may mean 'not shown'."""
    if exact.is_zero(node := taped(formula)) or exact.is_plainly_not_zero(node):
        return exact.is_zero(node)
    plain = formula.rewrite([Sigmoid, Softplus, sp.tanh, sp.sinh, sp.cosh], sp.exp).rewrite([Phi, sp.erfc], sp.erf)
    # SymPy would factor exp(1000) as a polynomial in e.
    is_steep = any(part.exp.is_Rational and abs(part.exp.p) > 50 for part in plain.atoms(sp.exp))
    with suppress(InputError), limited_effort(OPTIONAL):
        return bool(not is_steep and sp.count_ops(plain) < 80 and sp.simplify(plain) == 0)
    return False


def compare(left: sp.Expr, right: sp.Expr) -> int:
    """The sign of left − right, either of which may be infinite."""
    if left == right:
        return 0
    if left in _INFINITIES or right in _INFINITIES:
        return sign(left) if left in _INFINITIES else -sign(right)
    return sign(left - right)


increasing = cmp_to_key(compare)


def rational_between(low: sp.Expr, high: sp.Expr, fraction: sp.Rational = sp.S.Half) -> sp.Rational:
    """A rational strictly between low < high, about `fraction` of the way along."""
    return sp.Rational(exact.rational_between(taped(low), taped(high), Fraction(fraction.p, fraction.q)).data)
