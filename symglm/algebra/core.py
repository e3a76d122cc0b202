"""Rewrites a formula with the few functions that the evaluators implement."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from symglm.algebra.build import expression
from symglm.algebra.functions import Phi, Sigmoid, Softplus, assemble
from symglm.algebra.taping import taped, term_of
from symglm.errors import InputError, NoProofError
from symglm.formula.exact import uncancelled


def _tanh(u: sp.Expr) -> sp.Expr:
    return 2 * Sigmoid(2 * u) - 1


def _sech(u: sp.Expr) -> sp.Expr:
    return 2 * sp.exp(u) * Sigmoid(-2 * u)


_DEFINITIONS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.tanh: _tanh,
    sp.coth: lambda u: 1 / _tanh(u),
    sp.sinh: lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    sp.cosh: lambda u: 1 / _sech(u),
    sp.sech: _sech,
    sp.csch: lambda u: 2 / (sp.exp(u) - sp.exp(-u)),
    sp.tan: lambda u: sp.sin(u) / sp.cos(u),
    sp.cot: lambda u: sp.cos(u) / sp.sin(u),
    sp.sec: lambda u: 1 / sp.cos(u),
    sp.csc: lambda u: 1 / sp.sin(u),
    sp.acos: lambda u: sp.pi / 2 - sp.asin(u),
    sp.atanh: lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    sp.acosh: lambda u: sp.log(u + sp.sqrt(u - 1) * sp.sqrt(u + 1)),
    sp.erf: lambda u: 2 * Phi(sp.sqrt(2) * u) - 1,
    sp.erfc: lambda u: 2 * Phi(-sp.sqrt(2) * u),
    sp.ceiling: lambda u: -sp.floor(-u),
}

CORE_ANALYTIC = (sp.exp, sp.log, sp.sin, sp.cos, sp.atan, sp.asin, sp.asinh, Phi, Sigmoid, Softplus)
ANALYTIC = (*CORE_ANALYTIC, *(function for function in _DEFINITIONS if function is not sp.ceiling))
SWITCHES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, sp.floor, sp.ceiling)


def _uncancelled(formula: sp.Expr) -> sp.Expr:
    """In the tape's factors, if it is a sum that cancels in a tail, as 1 − tanh² does."""
    if formula.is_Add and formula.has(Phi, Sigmoid):
        with suppress(InputError, NoProofError):
            if (stable := uncancelled(tape := taped(formula))) is not tape or tape.op != "sum":
                return expression(stable).xreplace({expression(term_of(name)): name for name in formula.free_symbols})
    return formula


def magnified(formula: sp.Expr) -> sp.Expr:
    """The core form for the argument of a logarithm or a power, which needs its digits where it is small."""
    return sp.Mul(*map(_uncancelled, sp.Mul.make_args(core_form(formula))))


@lru_cache(maxsize=4096)
def core_form(formula: sp.Basic) -> sp.Basic:
    """The same function, with `CORE_ANALYTIC` as its only analytic functions and constant exponents."""
    if not formula.args:
        return formula
    arguments = [core_form(argument) for argument in formula.args]
    if formula.func in _DEFINITIONS:
        return _DEFINITIONS[formula.func](*arguments)
    if formula.func is sp.log or (formula.is_Pow and not (arguments[1].is_Integer and arguments[1] > 0)):
        arguments[0] = magnified(formula.args[0])
    if formula.is_Pow and arguments[1].free_symbols:
        base, exponent = arguments
        if exponent.has(*SWITCHES) and not base.is_positive:
            # A whole power of a negative number is real, and the cosine gives its sign.
            size = sp.exp(exponent * sp.log(sp.Abs(base)), evaluate=False)
            return size * sp.cos(sp.pi * exponent * sp.Heaviside(-base), evaluate=False)
        return sp.exp(exponent * sp.log(base), evaluate=False)
    if formula.is_Add and len(arguments) == 2 and arguments[0].is_Rational:
        # 1 − Φ(u) would cancel in the tail, where Φ(−u) does not.
        taken = -arguments[1] / arguments[0]
        if taken.func in (Phi, Sigmoid):
            return arguments[0] * taken.func(-taken.args[0])
    if formula.func is sp.log:
        return _logarithm(arguments[0])
    if formula.is_Pow and arguments[1].is_negative and (found := _two_exponentials(arguments[0])):
        return _gathered(found[0] ** arguments[1] * Sigmoid(-found[1]) ** -arguments[1])
    return _gathered(formula if tuple(arguments) == formula.args else assemble(formula.func, *arguments))


def _two_exponentials(formula: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """(c, u) if the formula is c·(1 + exp(u)), where c is a positive constant or such a multiple of an exponential."""
    if not (formula.is_Add and formula.free_symbols):
        return None
    constant, rest = formula.as_independent(*formula.free_symbols, as_Add=True)
    terms = [*[constant] * (constant != 0), *sp.Add.make_args(rest)]
    pairs = [term.as_independent(*formula.free_symbols, as_Add=False) for term in terms]
    if len(pairs) != 2 or not all(factor.is_positive and (part == 1 or part.func is sp.exp) for factor, part in pairs):
        return None
    first, second = (0 if part == 1 else part.args[0] for _, part in pairs)
    return terms[0], second - first + sp.log(pairs[1][0] / pairs[0][0])


def _logarithm(argument: sp.Expr) -> sp.Expr:
    """Exponentials and sigmoids are taken out, since they overflow or underflow long before their logarithms."""
    if found := _two_exponentials(argument):
        return _logarithm(found[0]) + Softplus(found[1])
    taken, left = [], []
    for factor in sp.Mul.make_args(argument):
        base, power = factor.as_base_exp()
        if base is sp.E or base.func is Sigmoid:
            taken.append(power if base is sp.E else -power * Softplus(-base.args[0]))
        else:
            left.append(factor)
    return sp.Add(*taken, sp.log(sp.Mul(*left)))


def _gathered(formula: sp.Basic) -> sp.Basic:
    """A product with one exponential at most, and with none that exp(−u)·sigmoid(u) = sigmoid(−u) removes."""
    if not (formula.is_Mul and formula.free_symbols and formula.has(sp.exp)):
        return formula
    exponents = [factor.args[0] for factor in formula.args if factor.func is sp.exp]
    exponent, rest = sp.Add(*exponents), sp.Mul(*(factor for factor in formula.args if factor.func is not sp.exp))
    sigmoids = [pair for factor in formula.args if (pair := factor.as_base_exp())[0].func is Sigmoid]
    for sigmoid, power in sigmoids:
        u, name = sigmoid.args[0], min(formula.free_symbols, key=str)
        if (count := -exponent.diff(name) / u.diff(name)).is_Integer and power.is_Integer and 0 < count <= power:
            return _gathered(rest * (Sigmoid(-u) / sigmoid) ** count * sp.exp(exponent + count * u))
    for total in (factor for factor in formula.args if sigmoids and factor.is_Add and factor.has(sp.exp)):
        if not (spread := sp.Add(*(_gathered(formula / total * term) for term in total.args))).has(sp.exp):
            return spread
    return rest * sp.exp(exponent) if len(exponents) > 1 else formula
