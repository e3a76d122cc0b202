"""Builds SymPy nodes one at a time, refusing any that SymPy could not handle quickly."""

import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache

import sympy as sp
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import BooleanAtom

from symglm import limits
from symglm.algebra.core import ANALYTIC, SWITCHES
from symglm.algebra.functions import Root, symbol
from symglm.algebra.settling import settled
from symglm.errors import InputError

_TOO_LARGE = f"Numbers are limited to {limits.NUMBER_DIGITS} digits, and to sizes from 1e-1000 to 1e1000."
_LARGEST = 10**limits.NUMBER_DIGITS
_STRUCTURE = (sp.Add, sp.Mul, sp.Pow, Relational, sp.And, sp.Or, sp.Not, ExprCondPair, BooleanAtom, Root)
_ARITHMETIC = (sp.Add, sp.Mul, operator.add, operator.sub, operator.mul, operator.truediv)
# Functions whose value has about as many digits as their argument is large.
_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh)


def decimal_number(number: Decimal) -> sp.Rational:
    if not number.is_finite():
        raise InputError(f"{number} is not a finite number.")
    if len(number.as_tuple().digits) > limits.NUMBER_DIGITS or abs(number.adjusted()) > limits.NUMBER_DIGITS:
        raise InputError(_TOO_LARGE)
    return sp.Rational(*number.as_integer_ratio())


def build(function: Callable[..., sp.Basic], *arguments: sp.Basic, **keywords: sp.Basic) -> sp.Basic:
    """`function(*arguments)`, or an InputError if that is too large, infinite or not real."""
    if function is sp.Pow:
        _check_power(*arguments)
    elif function not in _ARITHMETIC:
        _check_hidden_powers(arguments)
    try:
        node = settled(function, *arguments, **keywords)
        if _size(node) > limits.FORMULA_NODES:
            raise InputError(f"The formula is too large: written out, it has over {limits.FORMULA_NODES} parts.")
        _check_node(node)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"This has no real value ({error}).") from None
    except ArithmeticError:
        raise InputError("A constant here is too large to work with.") from None
    return node


def _check_hidden_powers(arguments: tuple[sp.Basic, ...]) -> None:
    """SymPy computes exp(n*log(9)) as 9**n, and many functions are made of exp."""
    for term in (term for given in arguments if isinstance(given, sp.Expr) for term in sp.Add.make_args(given)):
        factor, rest = term.as_coeff_Mul()
        if rest.func is sp.log and abs(factor) > 10 * limits.NUMBER_DIGITS:
            raise InputError(f"This multiple of a logarithm is too large for an argument. {_TOO_LARGE}")


def _check_power(base: sp.Expr, exponent: sp.Expr) -> None:
    if base == 0 and exponent.free_symbols:
        raise InputError("A power of 0 is undefined where its exponent is negative.")
    # SymPy computes a power of numbers at once, and splits 2**(z + 9**9) into one later.
    constant = exponent.as_coeff_Add()[0] if exponent.free_symbols else exponent
    if base in (0, 1, -1) or not abs(constant) > limits.EXPONENT:
        return
    if base.free_symbols:
        raise InputError(f"Exponents are limited to {limits.EXPONENT}.")
    height = max(abs(base.p), base.q) if base.is_Rational else 2 + abs(base)
    if abs(constant) * sp.log(sp.Float(sp.N(height)), 10) > limits.NUMBER_DIGITS:
        raise InputError(f"This power is too large. {_TOO_LARGE}")


@lru_cache(maxsize=8192)
def _size(node: sp.Basic) -> int:
    return 1 + sum(map(_size, node.args))


@lru_cache(maxsize=8192)
def _degree(node: sp.Basic) -> sp.Expr:
    """A bound on the degree of the polynomial that expanding this node gives."""
    if not node.free_symbols:
        return sp.S.Zero
    if node.is_Pow and node.exp.is_Rational:
        return abs(node.exp) * _degree(node.base)
    if node.is_Add or node.is_Mul:
        return (max if node.is_Add else sum)(map(_degree, node.args))
    return sp.S.One


@lru_cache(maxsize=8192)
def _check_node(node: sp.Basic) -> None:
    for argument in node.args:
        _check_node(argument)
    if node in (sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise InputError("This is infinite or undefined: look for a division by zero or log(0).")
    if node.is_Rational and max(abs(node.p), node.q) > _LARGEST**2:
        raise InputError(_TOO_LARGE)
    if node.is_Pow and node.exp.is_Rational and max(abs(node.exp), node.exp.q / 1e6) > limits.EXPONENT:
        raise InputError(f"Exponents are limited to {limits.EXPONENT}, and to 8 decimals.")
    if _degree(node) > 2 * limits.EXPONENT:
        raise InputError(f"Polynomials are limited to degree {2 * limits.EXPONENT}.")
    if isinstance(node, sp.Expr) and not node.free_symbols:
        if isinstance(node, _EXPONENTIAL) and abs(node.args[0].evalf(5)) > 2.3 * limits.NUMBER_DIGITS:
            raise InputError(_TOO_LARGE)
        value = node.evalf(5)
        if not value.is_real:
            raise InputError(f"{node} is not a real number.")
        if abs(value) > 2 * _LARGEST:
            raise InputError(_TOO_LARGE)


def substitute(formula: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """The formula with `values` put in, under the same limits as typed text."""
    if not formula.free_symbols & values.keys():
        return formula
    if formula.is_Symbol:
        return values[formula]
    if isinstance(formula, sp.Piecewise):
        # A case that the values rule out may be undefined at them.
        cases = [(value, substitute(condition, values)) for value, condition in formula.args]
        live = [(substitute(value, values), condition) for value, condition in cases if condition != sp.false]
        return build(sp.Piecewise, *live)
    return build(formula.func, *(substitute(argument, values) for argument in formula.args))


def adopt(formula: sp.Basic, depth: int = 0) -> sp.Basic:
    """A user's SymPy expression, with symglm's real symbols and with exact numbers for its floats."""
    if depth > 2 * limits.NESTING:
        raise InputError(f"The formula nests more than {limits.NESTING} levels deep.")
    if formula.is_Symbol:
        if not formula.name.isidentifier():
            raise InputError(f"Name symbols with letters, digits and _, such as alpha_1, not {formula.name!r:.40}.")
        return symbol(formula.name)
    if formula.is_Float:
        return decimal_number(Decimal(repr(float(formula)) if formula._prec <= 53 else str(formula)))
    if not formula.args and (formula.is_number or isinstance(formula, BooleanAtom)):
        return build(lambda: formula)
    if isinstance(formula, sp.Mod | sp.frac):
        # Written with floor, their jumps are found like any others.
        return adopt(formula.rewrite([sp.Mod, sp.frac], sp.floor), depth + 1)
    known = isinstance(formula, (*ANALYTIC, *SWITCHES, *_STRUCTURE, sp.Function))
    if not known or isinstance(formula, sp.DiracDelta):
        raise InputError(f"A formula cannot contain {type(formula).__name__}.")
    if isinstance(formula, sp.core.function.AppliedUndef):
        raise InputError(f"The function {formula.func} has no definition.")
    arguments = [adopt(argument, depth + 1) for argument in formula.args]
    return ExprCondPair(*arguments) if isinstance(formula, ExprCondPair) else build(formula.func, *arguments)
