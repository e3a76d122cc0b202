"""Builds SymPy nodes one at a time, refusing any that SymPy could not handle quickly."""

import operator
from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from symglm import limits
from symglm.algebra.functions import Anywhere, Root, assemble, symbol
from symglm.algebra.settling import sealed, settled
from symglm.algebra.taping import FUNCTION_OF, LEAVES
from symglm.errors import InputError, OutOfTimeError
from symglm.formula.parser import CASES, TOO_LARGE
from symglm.formula.tape import ENDLESS, Node, factors, terms
from symglm.formula.terms import Tree

_LARGEST = 10**limits.NUMBER_DIGITS
_ARITHMETIC = (sp.Add, sp.Mul, operator.add, operator.sub, operator.mul, operator.truediv)
# Functions whose value has about as many digits as their argument is large.
_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh)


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
    except (InputError, OutOfTimeError):
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"This has no real value ({error}).") from None
    except ArithmeticError:
        raise InputError("A constant here is too large to work with.") from None
    return node


def has_long_number(formula: sp.Basic) -> bool:
    """Whether it holds a fraction that no formula may hold. Python refuses to print one not much longer."""
    return any(max(abs(number.p), number.q) > _LARGEST**2 for number in formula.atoms(sp.Rational))


def _check_hidden_powers(arguments: tuple[sp.Basic, ...]) -> None:
    """SymPy computes exp(n*log(9)) as 9**n, and many functions are made of exp."""
    for term in (term for given in arguments if isinstance(given, sp.Expr) for term in sp.Add.make_args(given)):
        factor, rest = term.as_coeff_Mul()
        if rest.func is sp.log and abs(factor) > 10 * limits.NUMBER_DIGITS:
            raise InputError(f"This multiple of a logarithm is too large for an argument. {TOO_LARGE}")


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
        raise InputError(f"This power is too large. {TOO_LARGE}")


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
    if node.is_Rational and has_long_number(node):
        raise InputError(TOO_LARGE)
    if node.is_Pow and node.exp.is_Rational and max(abs(node.exp), node.exp.q / 1e6) > limits.EXPONENT:
        raise InputError(f"Exponents are limited to {limits.EXPONENT}, and to 8 decimals.")
    if _degree(node) > 2 * limits.EXPONENT:
        raise InputError(f"Polynomials are limited to degree {2 * limits.EXPONENT}.")
    if isinstance(node, sp.Expr) and not node.free_symbols:
        if isinstance(node, _EXPONENTIAL) and abs(node.args[0].evalf(5)) > 2.3 * limits.NUMBER_DIGITS:
            raise InputError(TOO_LARGE)
        value = node.evalf(5)
        if not value.is_real:
            raise InputError(f"{node} is not a real number.")
        if abs(value) > 2 * _LARGEST:
            raise InputError(TOO_LARGE)


_LEAF_OF: dict[Tree, sp.Basic] = {typed: leaf for leaf, typed in LEAVES.items()}
_INVERSE = {"neg": operator.sub, "reciprocal": operator.truediv}


@lru_cache(maxsize=16384)
def expression(formula: Tree) -> sp.Expr:
    """SymPy's form of a term or of a node of the tape."""
    op, parts = formula.op, formula.args
    if formula in _LEAF_OF or op in ("name", "typed"):
        return symbol(formula.data) if op == "name" else _LEAF_OF.get(formula, formula.data)
    if op == "number":
        # On the tape it may be the square of a number that was typed.
        is_derived = isinstance(formula, Node) and not has_long_number(number := sp.Rational(formula.data))
        return number if is_derived else build(sp.Rational, *formula.data.as_integer_ratio())
    if isinstance(formula, Node):
        return _of_node(formula)
    if op in ("add", "mul") and len(parts) > 1:
        # From the left, as it was typed: SymPy's result depends on the order.
        total, own = expression(parts[0]), "neg" if op == "add" else "reciprocal"
        for part in parts[1:]:
            operation, operand = (_INVERSE[own], part.args[0]) if part.op == own else (getattr(operator, op), part)
            total = build(operation, total, expression(operand))
        return total
    if op == "piecewise":
        # A case that its condition rules out may be undefined.
        cases = zip(parts[::2], map(expression, parts[1::2]), strict=True)
        if not (live := [(expression(value), condition) for value, condition in cases if condition != sp.false]):
            raise InputError(CASES)
        return build(sp.Piecewise, *live)
    arguments = [expression(part) for part in parts]
    if op in ("add", "neg"):
        return arguments[0] if op == "add" else -arguments[0]
    if op == "unknown":
        return build(formula.data if parts else lambda: formula.data, *arguments)
    if op in ("sqrt", "reciprocal"):
        return build(sp.Pow, *arguments, sp.S.Half if op == "sqrt" else sp.S.NegativeOne)
    return build(FUNCTION_OF[op], *arguments)


def _of_node(formula: Node) -> sp.Expr:
    if formula.op in ("pi", "infinity", "undefined"):
        return sp.pi if formula.op == "pi" else sp.oo if formula is ENDLESS else sp.nan
    arguments = [expression(part) for part in formula.args]
    if formula.op == "sum":
        return sp.Add(*(sp.Rational(coefficient) * expression(part) for coefficient, part in terms(formula)))
    if formula.op == "product":
        return sp.Mul(*(expression(base) ** count for base, count in factors(formula)))
    if formula.op in ("root", "anywhere"):
        return Root(formula, *arguments) if arguments else Anywhere(*map(sp.Rational, formula.data))
    if formula.op == "select":
        test, below, at_zero, above = arguments
        return sp.Piecewise((below, test < 0), (above, test > 0), (at_zero, True))
    if formula.op == "unknown":
        return formula.data(*arguments) if arguments else formula.data
    return sealed(assemble(FUNCTION_OF["pow" if formula.op == "power" else formula.op], *arguments))
