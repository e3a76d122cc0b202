"""Wide real intervals, possibly unbounded. Monotone functions are evaluated at the ends.

An interval encloses the values at those points of the argument where the formula is real and finite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import compress

from flint import arb

from symglm.formula.calculus import degree, derivative, guards, has_switch
from symglm.formula.points import POINTS, Algebra, compiled, constant, repeated_product
from symglm.formula.tape import Node

INFINITY, MINUS_INFINITY = arb.pos_inf(), arb.neg_inf()


def _below(ball: arb) -> arb:
    return ball.lower() if ball.is_finite() else MINUS_INFINITY


def _above(ball: arb) -> arb:
    return ball.upper() if ball.is_finite() else INFINITY


@dataclass(frozen=True, slots=True)
class Interval:
    """The ends are exact or infinite, so comparing them is always decisive."""

    low: arb
    high: arb

    @staticmethod
    def between(low: arb, high: arb) -> "Interval":
        """From the bottom of one ball to the top of another; a ball that is not finite leaves that end open."""
        return Interval(_below(low), _above(high))

    @staticmethod
    def around(ball: arb) -> "Interval":
        return Interval.between(ball, ball)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval.between(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval.between(-self.high, -self.low)

    def __mul__(self, other: "Interval") -> "Interval":
        lows, highs = [], []
        for a in (self.low, self.high):
            for b in (other.low, other.high):
                if a.is_zero() or b.is_zero():
                    low = high = arb(0)
                elif a.is_finite() and b.is_finite():
                    product = a * b
                    low, high = product.lower(), product.upper()
                else:
                    low = high = INFINITY if (a > 0) == (b > 0) else MINUS_INFINITY
                lows.append(low)
                highs.append(high)
        return Interval(min(lows), max(highs))

    def __abs__(self) -> "Interval":
        mirror = -self
        return Interval(max(self.low, mirror.low, arb(0)), max(self.high, mirror.high))

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def reciprocal(self) -> "Interval":
        if self.low < 0:
            return -(-self).reciprocal() if self.high <= 0 else REALS
        return Interval.between(1 / self.high if self.high.is_finite() else arb(0), 1 / self.low)

    @property
    def sign(self) -> int:
        """+1 or −1 if every point has that sign, else 0."""
        return (self.low > 0) - (self.high < 0)

    @property
    def is_bounded(self) -> bool:
        return bool(self.low.is_finite() and self.high.is_finite())

    def ball(self) -> arb:
        return self.low.union(self.high) if self.is_bounded else arb.nan()


REALS = Interval(MINUS_INFINITY, INFINITY)
NON_NEGATIVE = Interval(arb(0), INFINITY)
UNIT = Interval(arb(0), arb(1))
_SYMMETRIC_UNIT = Interval(arb(-1), arb(1))


def _increasing(
    function: Callable[[arb], arb], image: Interval = REALS, domain: Interval = REALS
) -> Callable[[Interval], Interval]:
    def apply(argument: Interval) -> Interval:
        argument = argument.meet(domain)
        if argument.low > argument.high:
            return image
        low, high = (function(end) if end.is_finite() else end for end in (argument.low, argument.high))
        return Interval.between(low, high).meet(image)

    return apply


def _integer_power(base: Interval, power: int) -> Interval:
    if power < 0:
        return _integer_power(base, -power).reciprocal()
    return _increasing(lambda end: repeated_product(end, power))(base if power % 2 else abs(base))


_exp = _increasing(arb.exp, NON_NEGATIVE)
_log = _increasing(arb.log, domain=NON_NEGATIVE)


def _power(base: Interval, exponent: Interval) -> Interval:
    is_fractional = exponent.is_bounded and exponent.high.floor() < exponent.low
    if base.low >= 0 or is_fractional:
        return _exp(_log(base) * exponent)
    size = _exp(_log(abs(base)) * exponent)
    return size.hull(-size)


def _select(test: Interval, *cases: Interval) -> Interval:
    possible = test.low < 0, test.low <= 0 <= test.high, test.high > 0
    return reduce(Interval.hull, list(compress(cases, possible)) or cases)


def _oscillating(function: Callable[[arb], arb]) -> Callable[[Interval], Interval]:
    return lambda argument: Interval.around(function(argument.ball())).meet(_SYMMETRIC_UNIT)


INTERVALS = Algebra(
    constant=Interval.around,
    integer_power=_integer_power,
    functions={
        "exp": _exp,
        "log": _log,
        "sin": _oscillating(arb.sin),
        "cos": _oscillating(arb.cos),
        "atan": _increasing(arb.atan, Interval(arb(-2), arb(2))),
        "asin": _increasing(arb.asin, Interval(arb(-2), arb(2)), _SYMMETRIC_UNIT),
        "asinh": _increasing(arb.asinh),
        "Phi": _increasing(POINTS.functions["Phi"], UNIT),
        "sigmoid": _increasing(POINTS.functions["sigmoid"], UNIT),
        "softplus": _increasing(POINTS.functions["softplus"], NON_NEGATIVE),
        "power": _power,
        "abs": abs,
        "floor": _increasing(arb.floor),
        "max": lambda first, second: Interval(max(first.low, second.low), max(first.high, second.high)),
        "select": _select,
    },
)


def span(low: Node, high: Node) -> Interval:
    """An interval that contains [low, high], whose ends are exact constants or endless."""
    return Interval.between(constant(low), constant(high))


def values_on(formula: Node, /, **sides: Interval) -> Interval:
    return compiled(formula, tuple(sides), INTERVALS)(*sides.values())


def is_analytic_on(formula: Node, /, **sides: Interval) -> bool:
    """True only if it is, on the closed box and around it."""
    signs = ((values_on(guard.formula, **sides).sign, guard.is_radicand) for guard in guards(formula))
    return not has_switch(formula) and all(side > 0 or (side < 0 and not is_radicand) for side, is_radicand in signs)


def tight_values(formula: Node, name: str, side: Interval, order: int = 1) -> Interval:
    """The values of a formula in one variable, sharpened by this many derivatives where it is analytic."""
    values = values_on(formula, **{name: side})
    if not (
        order and side.is_bounded and degree(formula, name) not in (0, 1) and is_analytic_on(formula, **{name: side})
    ):
        return values
    slope, point = tight_values(derivative(formula, name), name, side, order - 1), compiled(formula, (name,), POINTS)
    if slope.sign:
        return values.meet(Interval.around(point(side.low)).hull(Interval.around(point(side.high))))
    middle = (side.low + side.high) / 2
    return values.meet(Interval.around(point(middle)) + slope * Interval.between(side.low - middle, side.high - middle))
