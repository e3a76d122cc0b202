"""Turns a SymPy formula into a Python function over one kind of enclosure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import sympy as sp
from flint import arb, ctx, fmpq

from symglm.algebra.core import core_form
from symglm.algebra.functions import Phi, Root, Sigmoid, Softplus, z
from symglm.errors import NoProofError


@dataclass(frozen=True, eq=False)
class Algebra:
    """How one kind of enclosure, which has its own + and *, does everything else.

    A key of `functions` is a function, or a pair (outer, inner) that has a better version than its composition.
    """

    constant: Callable[[arb], Any]
    integer_power: Callable[[Any, int], Any]
    real_power: Callable[[Any, sp.Expr], Any]
    functions: Mapping[Any, Callable[..., Any]]


def compile_formula(formula: sp.Expr, variables: Sequence[sp.Symbol], algebra: Algebra) -> Callable[..., Any]:
    """A function of `variables` whose result encloses the formula, at the precision of each call."""
    evaluate = _compile(core_form(formula), tuple(variables), algebra)
    return lambda *point: evaluate(point)


@lru_cache(maxsize=16384)
def _compile(node: sp.Expr, variables: tuple[sp.Symbol, ...], algebra: Algebra) -> Callable[[Any], Any]:
    if node in variables:
        index = variables.index(node)
        return lambda point: point[index]
    if not node.free_symbols and (algebra is not POINTS or not node.args):
        by_precision = lru_cache(maxsize=8)(lambda _: algebra.constant(constant(node)))
        return lambda point: by_precision(ctx.prec)
    if len(node.args) == 1 and (pair := (node.func, node.args[0].func)) in algebra.functions:
        inner = _compile(node.args[0].args[0], variables, algebra)
        return lambda point: algebra.functions[pair](inner(point))
    if isinstance(node, sp.Piecewise) and sp.Piecewise in algebra.functions:
        parts = [_compile(case.expr, variables, algebra) for case in node.args]
    elif node.is_Add or node.is_Mul or node.is_Pow or node.func in algebra.functions:
        parts = [_compile(argument, variables, algebra) for argument in node.args]
    else:
        raise NoProofError(f"{node.func.__name__} has no version in ball arithmetic.")
    first = parts[0]
    if node.is_Add or node.is_Mul:
        operation = add if node.is_Add else mul
        return lambda point: reduce(operation, [part(point) for part in parts])
    if node.is_Pow and node.exp.is_Integer:
        power = int(node.exp)
        return lambda point: algebra.integer_power(first(point), power)
    if node.is_Pow:
        return lambda point: algebra.real_power(first(point), node.exp)
    function = algebra.functions[node.func]
    return lambda point: function(*[part(point) for part in parts])


def constant(number: sp.Expr) -> arb:
    """A ball around an exact real constant, at the working precision."""
    return _constant(number, ctx.prec)


@lru_cache(maxsize=16384)
def _constant(number: sp.Expr, precision: int) -> arb:
    if number.is_Rational:
        return arb(fmpq(number.p, number.q))
    if number is sp.pi:
        return arb.pi()
    if number is sp.E:
        return arb.const_e()
    if isinstance(number, Root):
        return _bisect(number, precision)
    if not number.args:
        raise NoProofError(f"The constant {number} has no version in ball arithmetic.")
    return compile_formula(number, (), POINTS)()


def _bisect(root: Root, steps: int) -> arb:
    function = compile_formula(root.function, (z,), POINTS)
    low, high = constant(root.low), constant(root.high)
    if not function(low) * function(high) < 0:
        return low.union(high)
    direction = function(high).sgn()
    for _ in range(steps):
        middle = ((low + high) / 2).mid()
        value = direction * function(middle)
        if not (low < middle < high and (value > 0 or value < 0)):
            break
        low, high = (low, middle) if value > 0 else (middle, high)
    return low.union(high)


def repeated_product(base: Any, power: int) -> Any:
    """base**power by multiplication, since `**` gives NaN on a ball that contains zero."""
    if power < 0:
        return repeated_product(1 / base, -power)
    if power == 1:
        return base
    half = repeated_product(base, power // 2)
    return half * half * base if power % 2 else half * half


def normal_cdf(u: Any) -> Any:
    return (-u / arb(2).sqrt()).erfc() / 2


def _real_power(base: arb, exponent: sp.Expr) -> arb:
    power = constant(exponent)
    return arb(0) if base.is_zero() and power > 0 else (base.log() * power).exp()


POINTS = Algebra(
    constant=lambda ball: ball,
    integer_power=repeated_product,
    real_power=_real_power,
    functions={
        sp.exp: arb.exp,
        sp.log: arb.log,
        sp.sin: arb.sin,
        sp.cos: arb.cos,
        sp.atan: arb.atan,
        sp.asin: arb.asin,
        sp.asinh: arb.asinh,
        Phi: normal_cdf,
        Sigmoid: lambda u: 1 / (1 + (-u).exp()),
        Softplus: lambda u: u + (-u).exp().log1p() if u > 0 else u.exp().log1p(),
        sp.Abs: abs,
        sp.sign: arb.sgn,
        sp.floor: arb.floor,
        sp.Max: lambda *balls: reduce(arb.max, balls),
        sp.Min: lambda *balls: reduce(arb.min, balls),
    },
)
"""Narrow real balls."""
