"""Evaluates a formula with case distinctions and several variables on arrays."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import sympy as sp

from symglm.algebra.core import CORE_ANALYTIC, core_form
from symglm.algebra.functions import z
from symglm.errors import InputError
from symglm.methods.floats.formulas import compiled, number

Evaluator = Callable[[Mapping[sp.Symbol, Any]], Any]

_FOLDED = {
    sp.Add: np.add,
    sp.Mul: np.multiply,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
}
_APPLIED: dict[type, Callable[..., Any]] = {
    sp.Pow: np.power,
    sp.tanh: np.tanh,
    sp.Abs: np.abs,
    sp.sign: np.sign,
    sp.floor: np.floor,
    sp.Heaviside: np.heaviside,
    sp.Not: np.logical_not,
    sp.ITE: np.where,
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
}


def _case_by_case(cases: list[tuple[Evaluator, Evaluator]], values: Mapping[sp.Symbol, Any]) -> Any:
    found: Any = np.nan
    for condition, formula in reversed(cases):
        found = np.where(condition(values), formula(values), found)
    return found


def _evaluator(node: sp.Basic) -> Evaluator:
    # NumPy's tanh is several times faster than its core form, and keeps its digits near 0.
    if not (node.has(sp.tanh) and node.func in (*_FOLDED, *_APPLIED)):
        node = core_form(node)
    if not node.free_symbols:
        constant = np.float64(number(node)) if isinstance(node, sp.Expr) else np.bool_(bool(node))
        return lambda values: constant
    if node.is_Symbol:
        return lambda values: values[node]
    if isinstance(node, sp.Piecewise):
        return partial(_case_by_case, [(_evaluator(case.cond), _evaluator(case.expr)) for case in node.args])
    parts = [_evaluator(argument) for argument in node.args]
    if node.func in _FOLDED:
        return lambda values: reduce(_FOLDED[node.func], [part(values) for part in parts])
    if node.func not in (*_APPLIED, *CORE_ANALYTIC):
        raise InputError(f"Finite networks do not know the function {node.func}.")
    outer = _APPLIED.get(node.func) or compiled(node.func(z))
    return lambda values: outer(*(part(values) for part in parts))


@lru_cache(maxsize=4096)
def evaluator(formula: sp.Expr) -> Evaluator:
    """A constant formula gives one number, whatever the shape of the arrays."""
    return _evaluator(formula)


def at(formula: sp.Expr, inputs: Any) -> Any:
    """A formula in z."""
    return evaluator(formula)({z: inputs})
