"""Wide real intervals, possibly unbounded. Monotone functions are evaluated at the ends.

An interval encloses the values at those points of the argument where the formula is real and finite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import sympy as sp
from flint import arb

from symglm.algebra.functions import Phi, Sigmoid, Softplus
from symglm.formula.compiler import POINTS, Algebra, constant, repeated_product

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
_sign = _increasing(arb.sgn, _SYMMETRIC_UNIT)


def _oscillating(function: Callable[[arb], arb]) -> Callable[[Interval], Interval]:
    return lambda argument: Interval.around(function(argument.ball())).meet(_SYMMETRIC_UNIT)


INTERVALS = Algebra(
    constant=Interval.around,
    integer_power=_integer_power,
    real_power=lambda base, exponent: _exp(_log(base) * Interval.around(constant(exponent))),
    functions={
        sp.exp: _exp,
        sp.log: _log,
        sp.sin: _oscillating(arb.sin),
        sp.cos: _oscillating(arb.cos),
        sp.atan: _increasing(arb.atan, Interval(arb(-2), arb(2))),
        sp.asin: _increasing(arb.asin, Interval(arb(-2), arb(2)), _SYMMETRIC_UNIT),
        sp.asinh: _increasing(arb.asinh),
        Phi: _increasing(POINTS.functions[Phi], UNIT),
        Sigmoid: _increasing(POINTS.functions[Sigmoid], UNIT),
        Softplus: _increasing(POINTS.functions[Softplus], NON_NEGATIVE),
        sp.Abs: abs,
        sp.sign: _sign,
        sp.Heaviside: lambda argument, at_zero: UNIT.hull(at_zero),
        sp.floor: _increasing(arb.floor),
        sp.Max: lambda *parts: Interval(max(p.low for p in parts), max(p.high for p in parts)),
        sp.Min: lambda *parts: Interval(min(p.low for p in parts), min(p.high for p in parts)),
        sp.Piecewise: lambda *cases: reduce(Interval.hull, cases),
    },
)


def span(low: sp.Expr, high: sp.Expr) -> Interval:
    """An interval that contains [low, high], whose ends are exact constants or infinite."""
    return Interval.between(*(arb.nan() if end in (sp.oo, -sp.oo) else constant(end) for end in (low, high)))
