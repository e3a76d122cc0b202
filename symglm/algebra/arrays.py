"""Compiles a formula to NumPy. Where a part of it leaves the range of floats, it is evaluated through logarithms."""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symglm.algebra.core import core_form
from symglm.algebra.functions import Phi, Sigmoid, Softplus, z
from symglm.errors import InputError

Function = Callable[..., Any]
Evaluator = Callable[[Mapping[sp.Symbol, Any]], Any]

# Beyond this size or its inverse, a factor may have overflowed or lost digits to underflow.
_LARGE = 1e280
# A constant factor beyond this size can bring such a number back into view.
_LARGE_CONSTANT = 1e20
_LOGARITHMS: dict[type, Function] = {
    sp.exp: lambda t: t,
    Phi: special.log_ndtr,
    Sigmoid: special.log_expit,
    Softplus: lambda t: np.where(t < -40, t, np.log(np.logaddexp(0, t))),
}
_FOLDED = {
    sp.Add: np.add,
    sp.Mul: np.multiply,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
}
APPLIED: dict[type, Function] = {
    sp.exp: np.exp,
    sp.log: np.log,
    sp.sin: np.sin,
    sp.cos: np.cos,
    sp.atan: np.arctan,
    sp.asin: np.arcsin,
    sp.asinh: np.arcsinh,
    Phi: special.ndtr,
    Sigmoid: special.expit,
    Softplus: lambda t: np.logaddexp(0, t),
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


def number(constant: sp.Expr) -> float:
    return float(constant) if constant.is_Number else float(constant.evalf(20))


def is_fragile(node: sp.Basic) -> bool:
    """Whether it may have an ordinary value although one of its operands overflows or underflows."""

    def is_steep(part: sp.Expr) -> bool:
        return bool(
            part.has(*_LOGARITHMS)
            if part.free_symbols
            else not 1 / _LARGE_CONSTANT < abs(number(part)) < _LARGE_CONSTANT
        )

    def may_be_huge(part: sp.Expr) -> bool:
        return not part.free_symbols or part.has(sp.exp) or any(power.exp.is_negative for power in part.atoms(sp.Pow))

    if node.is_Mul:
        return len(steep := [part for part in node.args if is_steep(part)]) > 1 and any(map(may_be_huge, steep))
    is_power = node.is_Pow and node.exp.is_number and not (node.exp.is_Integer and node.exp > 0)
    return (is_power or node.func is sp.log) and is_steep(node.args[0])


def _spellings(total: sp.Expr) -> list[sp.Expr]:
    """Φ(a) − Φ(b) cancels on one side, and Φ(−b) − Φ(−a) on the other."""
    steps = [term.as_independent(*total.free_symbols, as_Add=False)[1] for term in total.args if term.free_symbols]
    if len(steps) != 2 or not all(step.func in (Phi, Sigmoid) for step in steps):
        return [total]
    mirrored = {step: 1 - step.func(-step.args[0]) for step in steps}
    return [total, sp.expand_mul(total.xreplace(mirrored), deep=False)]


def _logarithms_of_sum(total: sp.Expr) -> Evaluator:
    spellings = [[logarithms(term) for term in sp.Add.make_args(each)] for each in _spellings(total)]

    def summed(parts: list[Evaluator], values: Mapping[sp.Symbol, Any]) -> tuple:
        signs, logs = zip(*(part(values) for part in parts), strict=True)
        top = np.maximum(reduce(np.maximum, logs), -1e300)
        return top, sum(sign * np.exp(log - top) for sign, log in zip(signs, logs, strict=True))

    def evaluate(values: Mapping[sp.Symbol, Any]) -> tuple:
        (top, share), *others = (summed(parts, values) for parts in spellings)
        for other_top, other_share in others:
            top, share = np.minimum(top, other_top), np.where(other_top < top, other_share, share)
        return np.sign(share), top + np.log(abs(share))

    return evaluate


@lru_cache(maxsize=16384)
def logarithms(node: sp.Expr) -> Evaluator:
    """As `evaluator`, for the sign of a formula in core form and the logarithm of its size."""
    if not node.free_symbols:
        size = abs(node.evalf(20))
        constant = float(sp.sign(node.evalf(20))), float(sp.log(size)) if size else -np.inf
        return lambda values: constant
    if node.is_Add:
        return _logarithms_of_sum(node)
    if node.is_Mul:
        parts = [logarithms(part) for part in node.args]

        def product(values: Mapping[sp.Symbol, Any]) -> tuple:
            signs, logs = zip(*(part(values) for part in parts), strict=True)
            return reduce(np.multiply, signs), sum(logs)

        return product
    if node.is_Pow:
        base, power = logarithms(node.base), number(node.exp)
        return lambda values: ((pair := base(values))[0] ** power, pair[1] * power)
    if node.func in _LOGARITHMS:
        outer, inner = _LOGARITHMS[node.func], evaluator(node.args[0])
        return lambda values: (1.0, outer(inner(values)))
    plain = evaluator(node)
    return lambda values: (np.sign(value := plain(values)), np.log(abs(value)))


def _guarded(node: sp.Expr, operation: Function, parts: list[Evaluator]) -> Evaluator:
    in_logs = logarithms(core_form(node.args[0] if node.func is sp.log else node))

    def evaluate(values: Mapping[sp.Symbol, Any]) -> Any:
        with np.errstate(all="ignore"):
            if node.func is sp.log:
                sign, log = in_logs(values)
                return np.where(sign < 0, np.nan, log)
            plain = operation(*(operands := [part(values) for part in parts]))
            is_safe = reduce(np.logical_and, [(abs(x) > 1 / _LARGE) & (abs(x) < _LARGE) for x in (plain, *operands)])
            if is_safe.all():
                return plain
            sign, log = in_logs(values)
            return np.where(is_safe, plain, sign * np.exp(log))

    return evaluate


@lru_cache(maxsize=16384)
def evaluator(node: sp.Basic) -> Evaluator:
    """A function of the arrays that the symbols stand for. A constant gives one number, whatever their shape."""
    # NumPy's tanh is several times faster than its core form, and keeps its digits near 0.
    if not (node.has(sp.tanh) and node.func in (*_FOLDED, *APPLIED)):
        node = core_form(node)
    if not node.free_symbols:
        constant = np.float64(number(node)) if isinstance(node, sp.Expr) else np.bool_(bool(node))
        return lambda values: constant
    if node.is_Symbol:
        return lambda values: values[node]
    if isinstance(node, sp.Piecewise):
        (value, condition), *others = node.args
        rest = evaluator(sp.Piecewise(*others, evaluate=False)) if others else lambda values: np.nan
        holds, case = evaluator(condition), evaluator(value)
        return lambda values: np.where(holds(values), case(values), rest(values))
    parts, join = [evaluator(argument) for argument in node.args], _FOLDED.get(node.func)
    if not (operation := (lambda *operands: reduce(join, operands)) if join else APPLIED.get(node.func)):
        raise InputError(f"The function {node.func} cannot be evaluated on arrays of floats.")
    if is_fragile(node):
        return _guarded(node, operation, parts)
    return lambda values: operation(*[part(values) for part in parts])


def at(formula: sp.Expr, inputs: Any) -> Any:
    """A formula in z."""
    return evaluator(formula)({z: inputs})
