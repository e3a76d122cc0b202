"""Compiles a formula to NumPy. For an analytic one in z, also its differences and logarithm, without cancellation."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symglm.algebra.core import core_form
from symglm.algebra.functions import Phi, Sigmoid, Softplus, z
from symglm.errors import AccuracyError, InputError
from symglm.methods.floats.quadrature import Array, legendre

Function = Callable[..., Any]
Evaluator = Callable[[Mapping[sp.Symbol, Any]], Any]


def _by_slope(slope: Function, a: Array, d: Array) -> Array:
    return d * sum(weight * slope(a + node * d) for node, weight in zip(*legendre(6), strict=True))


def _normal_density(t: Array) -> Array:
    return np.exp(-t * t / 2) / np.sqrt(2 * np.pi)


# For each function f: f itself; f(a + d) − f(a), given a, d, f(a) and f(a + d); and the |d| up to which that is used.
_RULES: dict[type, tuple[Function, Function, Function]] = {
    sp.exp: (np.exp, lambda a, d, old, new: old * np.expm1(d), lambda a: 1),
    sp.log: (np.log, lambda a, d, old, new: np.log1p(d / a), lambda a: a / 2),
    sp.sin: (np.sin, lambda a, d, old, new: 2 * np.cos(a + d / 2) * np.sin(d / 2), lambda a: 1),
    sp.cos: (np.cos, lambda a, d, old, new: -2 * np.sin(a + d / 2) * np.sin(d / 2), lambda a: 1),
    sp.atan: (np.arctan, lambda a, d, old, new: np.arctan2(d, 1 + a * (a + d)), lambda a: np.inf),
    sp.asin: (
        np.arcsin,
        lambda a, d, old, new: _by_slope(lambda t: (1 - t * t) ** -0.5, a, d),
        lambda a: (1 - abs(a)) / 10,
    ),
    sp.asinh: (
        np.arcsinh,
        lambda a, d, old, new: _by_slope(lambda t: (1 + t * t) ** -0.5, a, d),
        lambda a: (1 + abs(a)) / 10,
    ),
    Phi: (special.ndtr, lambda a, d, old, new: _by_slope(_normal_density, a, d), lambda a: 0.3 / (1 + abs(a))),
    Sigmoid: (special.expit, lambda a, d, old, new: -new * special.expit(-a) * np.expm1(-d), lambda a: 500),
    Softplus: (
        lambda t: np.logaddexp(0, t),
        lambda a, d, old, new: np.log1p(special.expit(a) * np.expm1(d)),
        lambda a: 1,
    ),
}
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
_APPLIED: dict[type, Function] = {function: rule[0] for function, rule in _RULES.items()} | {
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


def _rule(node: sp.Expr) -> tuple[Function, Function, Function]:
    if node.is_Pow:
        power = number(node.exp)
        return (
            lambda a: np.power(a, power),
            lambda a, d, old, new: old * np.expm1(power * np.log1p(d / a)),
            lambda a: abs(a) / 2,
        )
    if node.func not in _RULES:
        raise AccuracyError(f"The float method does not know {node.func}. Use the mpmath method.")
    return _RULES[node.func]


@lru_cache(maxsize=16384)
def evaluator(node: sp.Basic) -> Evaluator:
    """A function of the arrays that the symbols stand for. A constant gives one number, whatever their shape."""
    # NumPy's tanh is several times faster than its core form, and keeps its digits near 0.
    if not (node.has(sp.tanh) and node.func in (*_FOLDED, *_APPLIED)):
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
    parts = [evaluator(argument) for argument in node.args]
    if join := _FOLDED.get(node.func):
        return lambda values: reduce(join, [part(values) for part in parts])
    if not (outer := _APPLIED.get(node.func)):
        raise InputError(f"The function {node.func} cannot be evaluated on arrays of floats.")
    return lambda values: outer(*[part(values) for part in parts])


def at(formula: sp.Expr, inputs: Any) -> Any:
    """A formula in z."""
    return evaluator(formula)({z: inputs})


def _sum(f: tuple, g: tuple) -> tuple:
    return f[0] + g[0], f[1] + g[1], f[2] + g[2]


def _product(f: tuple, g: tuple) -> tuple:
    return f[0] * g[0], f[1] * g[1], f[2] * g[1] + f[0] * g[2]


def _differences(node: sp.Expr) -> Function:
    """(t, h) ↦ (f(t), f(t + h), their difference)."""
    if not node.has(z):
        constant = np.float64(number(node))
        return lambda t, h: (constant, constant, 0.0)
    if node == z:
        return lambda t, h: (t, t + h, h)
    if node.is_Add or node.is_Mul:
        parts, join = [_differences(part) for part in node.args], _sum if node.is_Add else _product
        return lambda t, h: reduce(join, [part(t, h) for part in parts])
    if node.is_Pow and node.exp in (2, 3, 4):
        base, power = _differences(node.base), int(node.exp)
        return lambda t, h: reduce(_product, [base(t, h)] * power)
    (outer, small_step, limit), inner = _rule(node), _differences(node.args[0])

    def step(t: Array, h: Array) -> tuple:
        a, b, d = inner(t, h)
        old, new = outer(a), outer(b)
        return old, new, np.where(abs(d) < limit(a), small_step(a, d, old, new), new - old)

    return step


def _logarithms(node: sp.Expr) -> Function:
    """t ↦ (sign f(t), ln |f(t)|), also where f(t) underflows."""
    if node.has(z) and (node.is_Add or node.is_Mul):
        parts = [_logarithms(part) for part in node.args]

        def joined(t: Array) -> tuple:
            signs, logs = zip(*(part(t) for part in parts), strict=True)
            if node.is_Mul:
                return reduce(np.multiply, signs), sum(logs)
            top = np.maximum(reduce(np.maximum, logs), -1e300)
            total = sum(sign * np.exp(log - top) for sign, log in zip(signs, logs, strict=True))
            return np.sign(total), top + np.log(abs(total))

        return joined
    if node.has(z) and node.is_Pow:
        base, power = _logarithms(node.base), number(node.exp)
        return lambda t: ((pair := base(t))[0] ** power, pair[1] * power)
    if node.has(z) and node.func in _LOGARITHMS:
        outer, inner = _LOGARITHMS[node.func], evaluator(node.args[0])
        return lambda t: (1.0, outer(inner({z: t})))
    plain = evaluator(node)
    return lambda t: (np.sign(value := plain({z: t})), np.log(abs(value)))


def _shaped(values: Any, like: Any) -> Array:
    return values if np.shape(values) == np.shape(like) else values + np.zeros(np.shape(like))


class FloatFormula:
    """An analytic formula in z."""

    def __init__(self, expression: sp.Expr) -> None:
        self.expression = core_form(expression)
        self.is_constant = not self.expression.has(z)
        self._differences = _differences(self.expression)
        self._values = evaluator(self.expression)
        self._logarithms = _logarithms(self.expression)

    def __call__(self, t: Any) -> Array:
        return _shaped(self._values({z: t}), t)

    def change(self, t: Any, h: Any) -> Array:
        """f(t + h) − f(t), with its relative accuracy however small h is."""
        return _shaped(self._differences(t, h)[2], h)

    def log(self, t: Any) -> Array:
        """ln |f(t)|."""
        return _shaped(self._logarithms(t)[1], t)

    def sign(self, t: Any) -> Array:
        return _shaped(self._logarithms(t)[0], t)

    def log_slope(self, t: Any) -> Array:
        """f′(t)/f(t), and 0 where f vanishes."""
        ratio = self.slope.sign(t) * self.sign(t) * np.exp(self.slope.log(t) - self.log(t))
        return np.where(np.isfinite(ratio), ratio, 0.0)

    def is_singular_at(self, t: float) -> bool:
        """Whether a logarithm or a denominator in it vanishes there."""
        nodes = [node for node in self.expression.atoms(sp.Pow, sp.log) if node.func is sp.log or node.exp.is_negative]
        return any(compiled(node.args[0]).log(np.float64(t)) == -np.inf for node in nodes if abs(t) < np.inf)

    @cached_property
    def slope(self) -> "FloatFormula":
        return compiled(self.expression.diff(z))


@lru_cache(maxsize=8192)
def compiled(expression: sp.Expr) -> FloatFormula:
    return FloatFormula(expression)
