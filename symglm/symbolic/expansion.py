"""Multiplies out a formula in one variable, and gives up at once if that is long or useless."""

from collections import defaultdict

import sympy as sp

from symglm.algebra.functions import Phi
from symglm.symbolic.symbols import Normal

_MOST_PRODUCTS = 2_500

_REWRITTEN = {
    sp.erf: lambda u: 2 * Phi(sp.sqrt(2) * u) - 1,
    sp.erfc: lambda u: 2 * Phi(-sp.sqrt(2) * u),
    sp.sinh: lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    sp.cosh: lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
}
_FACTORS = (sp.exp, sp.sin, sp.cos, Phi, Normal)

Polynomial = dict[int, sp.Expr]


class NoRuleError(Exception):
    """No integration rule applies."""


def times(left: sp.Expr, right: sp.Expr) -> sp.Expr:
    """The product, with the outermost sums multiplied out."""
    lefts, rights = sp.Add.make_args(left), sp.Add.make_args(right)
    if len(lefts) * len(rights) > _MOST_PRODUCTS:
        raise NoRuleError
    return sp.Add(*(a * b for a in lefts for b in rights))


def _multiplied_out(formula: sp.Expr, u: sp.Symbol) -> sp.Expr:
    if formula == u or not formula.has(u) or isinstance(formula, _FACTORS):
        return formula
    if formula.func in _REWRITTEN:
        return _REWRITTEN[formula.func](*formula.args)
    if formula.is_Add:
        return sp.Add(*(_multiplied_out(term, u) for term in formula.args))
    if formula.is_Pow and not formula.base.has(u):
        return sp.exp(formula.exp * sp.log(formula.base), evaluate=False)
    if formula.is_Pow and formula.base == u:
        return formula
    if formula.is_Mul:
        factors = [_multiplied_out(factor, u) for factor in formula.args]
    elif formula.is_Pow and formula.exp.is_Integer and formula.exp > 0:
        factors = [_multiplied_out(formula.base, u)] * int(formula.exp)
    else:
        raise NoRuleError
    product, work = sp.S.One, 0
    for factor in factors:
        work += len(sp.Add.make_args(product)) * len(sp.Add.make_args(factor))
        if work > _MOST_PRODUCTS:
            raise NoRuleError
        product = times(product, factor)
    return product


def expansion(formula: sp.Expr, u: sp.Symbol) -> dict[sp.Expr, Polynomial]:
    """The formula as a sum of polynomials in u, each times the factor that is its key."""
    groups: dict[sp.Expr, dict[int, list[sp.Expr]]] = defaultdict(lambda: defaultdict(list))
    for term in sp.Add.make_args(_multiplied_out(formula, u)):
        coefficient, power, others = [], 0, []
        for factor in sp.Mul.make_args(term):
            base, exponent = factor.as_base_exp()
            if not factor.has(u):
                coefficient.append(factor)
            elif base == u and exponent.is_Integer and exponent > 0:
                power += int(exponent)
            else:
                others.append(factor)
        groups[sp.Mul(*others)][power].append(sp.Mul(*coefficient))
    return {key: {n: sp.Add(*terms) for n, terms in group.items()} for key, group in groups.items()}


def coefficients(formula: sp.Expr, u: sp.Symbol, degree: int) -> list[sp.Expr]:
    """The coefficients of a polynomial of at most this degree, the constant first."""
    groups = expansion(formula, u)
    polynomial = groups.pop(sp.S.One, {})
    if groups or max(polynomial, default=0) > degree:
        raise NoRuleError
    return [polynomial.get(power, sp.S.Zero) for power in range(degree + 1)]
