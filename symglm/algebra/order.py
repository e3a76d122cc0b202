"""The exact sign of a real constant."""

from functools import cmp_to_key, lru_cache

import sympy as sp

from symglm.algebra.functions import Phi, Root, Sigmoid, Softplus, z
from symglm.errors import NoProofError
from symglm.formula.compiler import constant
from symglm.formula.precision import to_fraction, working_precision

# SymPy's `is_infinite` is a numerical guess for anything else.
_INFINITIES = (sp.oo, -sp.oo)


@lru_cache(maxsize=16384)
def sign(number: sp.Expr) -> int:
    """−1, 0 or 1. Balls prove a non-zero sign; a zero nearly always takes algebra."""
    if number.is_Rational or number in _INFINITIES:
        return int(sp.sign(number))
    # A Root gains one bit a step. Algebra comes last, since it is slow on numbers with many digits.
    for bits in (64, 512) if number.has(Root) else (64, 512, 8192):
        with working_precision(bits):
            ball = constant(number)
            if ball.is_zero() or ball > 0 or ball < 0:
                return (ball > 0) - (ball < 0)
    if is_identically_zero(number):
        return 0
    raise NoProofError(f"Cannot decide whether {number} is zero.")


@lru_cache(maxsize=4096)
def is_identically_zero(formula: sp.Expr) -> bool:
    """True only if algebra shows that the formula is zero; False may mean 'not shown'."""
    if formula == 0:
        return True
    for root in formula.atoms(Root):
        unknown = sp.Dummy(real=True)
        defining = _elementary(root.function.xreplace({z: unknown}))
        ratio = sp.cancel(_elementary(formula.xreplace({root: unknown})) / defining)
        if not ratio.has(unknown) and ratio.is_finite:
            return True
    plain = _elementary(formula)
    return bool(sp.cancel(sp.expand(plain)) == 0 or (sp.count_ops(plain) < 80 and sp.simplify(plain) == 0))


def _stand_in(exponent: sp.Rational) -> sp.Symbol:
    return sp.Symbol(f"exp({exponent})", positive=True)


def _elementary(formula: sp.Expr) -> sp.Expr:
    formula = formula.rewrite([Sigmoid, Softplus, sp.tanh, sp.sinh, sp.cosh], sp.exp)
    # SymPy would factor exp(1000) as a polynomial in e. What holds for an unknown holds for it too.
    steep = [node for node in formula.atoms(sp.exp) if node.exp.is_Rational and abs(node.exp.p) > 50]
    formula = formula.xreplace({node: _stand_in(abs(node.exp)) ** sp.sign(node.exp) for node in steep})
    return formula.rewrite([Phi, sp.erfc], sp.erf)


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
    if low in _INFINITIES:
        low = -sp.S.One if high in _INFINITIES else high - 2
    if high in _INFINITIES:
        high = low + 2
    point = low + (high - low) * fraction
    if point.is_Rational:
        return point
    for bits in (64, 512, 8192):
        with working_precision(bits):
            middle = constant(point).mid()
            if constant(low) < middle < constant(high):
                return sp.Rational(to_fraction(middle))
    raise NoProofError(f"Cannot separate {low} from {high}.")
