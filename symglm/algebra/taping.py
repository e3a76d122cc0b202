"""Copies a SymPy expression into a term, node by node. Only `Mod`, `frac` and `ITE` are rewritten."""

import sys
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy as sp
from flint import arb
from sympy.logic.boolalg import BooleanFunction

from symglm import limits
from symglm.algebra.functions import Phi, Sigmoid, Softplus, Typed
from symglm.errors import InputError
from symglm.formula.meaning import meaning
from symglm.formula.parser import TOO_DEEP, decimal_number
from symglm.formula.points import constant
from symglm.formula.tape import ENDLESS, Node
from symglm.formula.terms import FALSE, TRUE, Term, call, term
from symglm.formula.vocabulary import FUNCTIONS

_CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc")
_SAME_NAME = (*_CIRCULAR, *(name + "h" for name in _CIRCULAR), "asin", "acos", "atan", "asinh", "acosh", "atanh")
_CAPITALISED = (
    "add",
    "mul",
    "pow",
    "abs",
    "max",
    "min",
    "heaviside",
    "and",
    "or",
    "not",
    "lt",
    "le",
    "eq",
    "ne",
    "ge",
    "gt",
)
FUNCTION_OF: dict[str, Any] = {
    **{name: getattr(sp, name) for name in (*_SAME_NAME, "exp", "log", "erf", "erfc", "sign", "floor", "ceiling")},
    **{name: getattr(sp, name.capitalize()) for name in _CAPITALISED},
    "Phi": Phi,
    "sigmoid": Sigmoid,
    "softplus": Softplus,
}
"""SymPy's function for each operation of a term that has one."""
_OPERATION_OF = {function: name for name, function in FUNCTION_OF.items()}
LEAVES = {sp.pi: call("pi"), sp.true: TRUE, sp.false: FALSE, sp.oo: term(ENDLESS), -sp.oo: term(-ENDLESS)}


def _is_condition(name: sp.Symbol, condition: sp.Basic) -> bool:
    return condition == name or any(name in part.args for part in condition.atoms(BooleanFunction))


@lru_cache(maxsize=16384)
def term_of(formula: sp.Basic, depth: int = 0) -> Term:
    """A float stands for the decimal that it prints as."""
    if depth > 2 * limits.NESTING:
        raise InputError(TOO_DEEP)
    if formula.is_Symbol:
        return term(formula.name if not formula.is_Dummy else f"{formula.name} {formula.dummy_index}")
    if formula.is_Rational:
        return term(Fraction(formula.p, formula.q))
    if formula.is_Float:
        is_double = formula._prec == sys.float_info.mant_dig and sys.float_info.min < abs(formula) < sys.float_info.max
        return decimal_number(Decimal(repr(float(formula)) if is_double else str(formula)))
    if isinstance(formula, Typed):
        return Term("typed", (formula.node,), formula)
    if formula in LEAVES or formula is sp.E:
        return LEAVES.get(formula, call("exp", 1))
    if isinstance(formula, sp.Mod | sp.frac | sp.ITE):
        # Written with floor, their jumps are found like any others.
        plain = formula.to_nnf() if isinstance(formula, sp.ITE) else formula.rewrite([sp.Mod, sp.frac], sp.floor)
        return term_of(plain, depth + 1)
    if isinstance(formula, sp.Piecewise):
        for name in (a for case in formula.args for a in case.cond.atoms(sp.Symbol) if _is_condition(a, case.cond)):
            raise InputError(f"A condition is a comparison, such as {name} > 0, and not a bare name.")
        return call("piecewise", *(term_of(part, depth + 1) for case in formula.args for part in case))
    is_known = formula.func in _OPERATION_OF
    if (
        not (is_known or formula.is_Function or (formula.is_number and formula.is_Atom))
        or formula.func is sp.DiracDelta
    ):
        raise InputError(f"A formula cannot contain {type(formula).__name__}.")
    arguments = tuple(term_of(argument, depth + 1) for argument in formula.args)
    if formula.func is sp.log and len(arguments) == 2:
        return FUNCTIONS["log"](*arguments)
    if is_known:
        return Term(_OPERATION_OF[formula.func], arguments)
    return Term("unknown", arguments, formula.func if arguments else formula)


def taped(formula: sp.Expr) -> Node:
    return meaning(term_of(sp.S(formula)))


def ball_of(number: sp.Expr) -> arb:
    """A ball around an exact constant, at the working precision."""
    return constant(taped(number))


def as_terms(values: Mapping[sp.Symbol, sp.Expr]) -> dict[str, Term]:
    return {name.name: term_of(value) for name, value in values.items()}
