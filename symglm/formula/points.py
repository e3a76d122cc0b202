"""Walks a tape in any kind of enclosure, and defines the first kind: narrow real balls."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from flint import arb, ctx

from symglm.errors import NoProofError
from symglm.formula.calculus import derivative, has_switch
from symglm.formula.precision import from_fraction, working_precision
from symglm.formula.tape import PI, Node, factors, node, terms

# The ends of a root's bracket may be nearly zeros themselves.
_LEAST_ROOT_BITS = 256


@dataclass(frozen=True, eq=False)
class Algebra:
    """How one kind of enclosure, which has its own +, − and *, does everything else.

    A key of `functions` is an operation, or a pair (outer, inner) that has a better version than its composition.
    """

    constant: Callable[[arb], Any]
    integer_power: Callable[..., Any]
    functions: Mapping[Any, Callable[..., Any]]


def _step(formula: Node, algebra: Algebra) -> tuple[Callable[..., Any], Sequence[Node]]:
    """The last operation of a formula, and its operands."""
    if formula.op == "sum" and len(formula.args) > 1:
        return lambda first, *rest: sum(rest, first), [coefficient * part for coefficient, part in terms(formula)]
    if formula.op == "sum":
        scale = node(formula.data[0])
        return (operator.neg, formula.args) if scale.data == -1 else (operator.mul, (*formula.args, scale))
    if formula.op == "product" and len(formula.args) > 1:
        powers = [base if count == 1 else Node("product", (base,), (count,)) for base, count in factors(formula)]
        return lambda first, *rest: math.prod(rest, start=first), powers
    if formula.op == "product":
        return partial(algebra.integer_power, power=formula.data[0]), formula.args
    if formula.args and (formula.op, formula.args[0].op) in algebra.functions:
        return algebra.functions[formula.op, formula.args[0].op], formula.args[0].args
    if formula.op == "name":
        raise NoProofError(f"{formula} has no value, and was not shown to drop out of the formula.")
    if formula.op not in algebra.functions:
        raise NoProofError(f"{formula} has no version in ball arithmetic.")
    return algebra.functions[formula.op], formula.args


@lru_cache(maxsize=16384)
def compiled(formula: Node, names: tuple[str, ...], algebra: Algebra) -> Callable[..., Any]:
    """A function of `names` whose result encloses the formula, at the precision of each call."""
    constants: list[Node] = []
    steps: list[tuple[Callable[..., Any], list[int]]] = []
    # Values are held as the point, the result of each step, and then the constants, which count from the end.
    places = {node(name): place for place, name in enumerate(names)}

    def place_of(part: Node) -> int:
        if part not in places and not part.free_symbols:
            constants.insert(0, part)
            places[part] = -len(constants)
        elif part not in places:
            function, operands = _step(part, algebra)
            steps.append((function, [place_of(operand) for operand in operands]))
            places[part] = len(names) + len(steps) - 1
        return places[part]

    last = place_of(formula)
    blank = lru_cache(maxsize=8)(lambda _: [None] * len(steps) + [algebra.constant(constant(c)) for c in constants])

    def evaluate(*point: Any) -> Any:
        values = [*point, *blank(ctx.prec)]
        for place, (function, operands) in enumerate(steps, len(names)):
            values[place] = function(*[values[operand] for operand in operands])
        return values[last]

    return evaluate


def constant(number: Node) -> arb:
    """A ball around an exact constant, at the working precision. It is NaN unless the constant is shown to be real."""
    return _constant(number, ctx.prec)


@lru_cache(maxsize=16384)
def _constant(number: Node, precision: int) -> arb:
    if number.op == "number":
        return from_fraction(number.data)
    if number.op == "anywhere":
        return arb.union(*map(from_fraction, number.data))
    if number.op == "root":
        with working_precision(max(precision, _LEAST_ROOT_BITS)):
            return _root(*number.args, *number.data)
    if number.op in ("pi", "infinity", "undefined"):
        return arb.pi() if number is PI else arb.nan()
    function, operands = _step(number, POINTS)
    return function(*map(constant, operands))


def _root(formula: Node, low: Fraction, high: Fraction) -> arb:
    """Checks that the formula is smooth and monotone on the bracket and changes sign, then narrows it by Newton."""
    value, slope = (compiled(each, ("z",), POINTS) for each in (formula, derivative(formula, "z")))
    ends = from_fraction(low), from_fraction(high)
    ball, before = arb.union(*ends), arb.pos_inf()
    is_smooth = not has_switch(formula) and value(ball).is_finite()
    if not (low < high and is_smooth and abs(slope(ball)) > 0 and value(ends[0]) * value(ends[1]) < 0):
        return arb.nan()
    while ball.rad() < before * 0.75 and (newton := ball.mid() - value(ball.mid()) / slope(ball)).is_finite():
        ball, before = ball.intersection(newton), ball.rad()
        if ball.rad() < abs(ends[1] - ends[0]) * arb(2) ** (-2 * ctx.prec):
            break
    return ball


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


def _select(test: arb, below: arb, at_zero: arb, above: arb) -> arb:
    if test > 0 or test < 0 or test.is_zero():
        return above if test > 0 else below if test < 0 else at_zero
    return below.union(at_zero).union(above) if test.is_finite() else arb.nan()


def _strict(function: Callable[..., arb]) -> Callable[..., arb]:
    # A bounded function of a NaN may come back finite, which would hide a singularity.
    return lambda first, *rest: function(first, *rest) if first.is_finite() else arb.nan()


_FUNCTIONS: dict[str, Callable[..., arb]] = {
    **{name: getattr(arb, name) for name in ("exp", "log", "sin", "cos", "atan", "asin", "asinh", "floor")},
    "Phi": normal_cdf,
    "sigmoid": lambda u: 1 / (1 + (-u).exp()),
    "softplus": lambda u: u + (-u).exp().log1p() if u > 0 else u.exp().log1p(),
    "power": lambda base, exponent: arb(0) if base.is_zero() and exponent > 0 else (base.log() * exponent).exp(),
    "abs": abs,
    "max": lambda first, second: first.max(second) if second.is_finite() else arb.nan(),
}
POINTS = Algebra(
    constant=lambda ball: ball,
    integer_power=repeated_product,
    functions={name: _strict(function) for name, function in _FUNCTIONS.items()} | {"select": _select},
)
"""A finite result also proves that the formula is real on the whole ball."""
