"""Numbers of any precision. mpmath gives the values of functions; sums and products run in `decimal`.

The standard library's `decimal` is compiled, and so some twenty times faster than mpmath's own arithmetic. The three
functions in the innermost loops (exp, ln and Φ) are therefore continued by Taylor series from tables.
"""

import math
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from functools import lru_cache
from itertools import accumulate, repeat
from operator import mul
from typing import Any

import mpmath
import sympy as sp
from mpmath.libmp import from_rational
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

ZERO, ONE, HALF = Decimal(0), Decimal(1), Decimal("0.5")
NAN, INFINITY = Decimal("NaN"), Decimal("Infinity")

_TABLE = 4096
_LARGEST_EXPONENT = Decimal("1e17")
_CENTRES_PER_UNIT = 8


def power_of_ten(exponent: float) -> Decimal:
    return ONE.scaleb(math.floor(exponent))


def _horner(falling: list[Decimal], point: Decimal) -> Decimal:
    total = ZERO
    for coefficient in falling:
        total = total * point + coefficient
    return total


class Arithmetic:
    """Functions at `places` significant digits, to be called inside `context`. Whatever is not real is NaN."""

    def __init__(self, places: int) -> None:
        self.places, self.resolution = places, Decimal(f"1e{4 - places}")
        self.context = Context(prec=places, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
        self.mp = mpmath.MPContext()
        self.mp.dps = places + 8
        self.number = lru_cache(maxsize=4096)(self._number)
        self._tail_series = lru_cache(maxsize=None)(self._tail_series_at)
        with localcontext(self.context, prec=places + 20):
            self._step = self.from_mp(self.mp.ln10) / _TABLE**2
            self._tables = [
                list(accumulate(repeat((self._step * size).exp(), _TABLE - 1), mul, initial=ONE))
                for size in (_TABLE, 1)
            ]
        with localcontext(self.context):
            self.two_pi, self.ln_ten = self.from_mp(2 * self.mp.pi), self.from_mp(self.mp.ln10)
            self._tables = [[+entry for entry in table] for table in self._tables]
            self._steps_per_unit = 1 / self._step
            self._exp_series = [ONE / math.factorial(n) for n in range(places // 7, -1, -1)]
            self._log_series = [Decimal((-1) ** n) / (n + 1) for n in range(places // 14, -1, -1)]
            self._far = Decimal(math.sqrt(5 * places) + 1)

    def from_mp(self, number: Any) -> Decimal:
        number = self.mp.mpmathify(number)
        if isinstance(number, self.mp.mpc):
            if abs(number.imag) > abs(number.real) * self.mp.mpf(10) ** -self.places:
                return NAN
            number = number.real
        if not self.mp.isfinite(number):
            return Decimal(float(number))
        negative, mantissa, exponent, _ = number._mpf_
        return Decimal(int(-mantissa if negative else mantissa)) * Decimal(2) ** int(exponent)

    def to_mp(self, number: Decimal) -> Any:
        if not number.is_finite() or abs(number.adjusted()) > 1000:
            return self.mp.mpf(str(number) if number.is_finite() else float(number))
        return self.mp.make_mpf(from_rational(*number.as_integer_ratio(), self.mp.prec))

    def _number(self, constant: sp.Expr) -> Decimal:
        if constant.is_Rational:
            return Decimal(constant.p) / constant.q
        if constant.is_infinite:
            return INFINITY if constant is sp.oo else -INFINITY if constant is -sp.oo else NAN
        value = constant.evalf(self.places + 8, maxn=4 * self.places + 100, chop=False)
        if not value.is_Number:
            return NAN
        # SymPy marks a sum that cancelled completely by a precision of one bit.
        return self.from_mp(value._to_mpmath(self.mp.prec)) if getattr(value, "_prec", 2) > 1 else ZERO

    def exp(self, x: Decimal) -> Decimal:
        if not abs(x) < _LARGEST_EXPONENT:
            return x.exp()
        steps = round(x * self._steps_per_unit)
        rest, total = x - steps * self._step, ZERO
        for coefficient in self._exp_series:
            total = total * rest + coefficient
        coarse, fine = self._tables
        return (total * coarse[steps >> 12 & 4095] * fine[steps & 4095]).scaleb(steps >> 24)

    def log(self, x: Decimal) -> Decimal:
        if not 0 < x < INFINITY:
            return x.ln()
        exponent = 0 if HALF < x < 2 else x.adjusted()
        x = x.scaleb(-exponent)
        guess = Decimal(math.log(x))
        rest = x * self.exp(-guess) - 1
        return guess + rest * _horner(self._log_series, rest) + exponent * self.ln_ten

    def sigmoid(self, x: Decimal) -> Decimal:
        return 1 / (1 + self.exp(-x))

    def softplus(self, x: Decimal) -> Decimal:
        small = self.exp(-abs(x))
        if small.adjusted() > -3 or not small:
            rest = self.log(1 + small)
        else:
            rest = -sum(((-small) ** n / n for n in range(self.places // (-1 - small.adjusted()) + 1, 0, -1)), ZERO)
        return rest + x if x > 0 else rest

    def _tail_series_at(self, index: int) -> list[Decimal]:
        """The Taylor series of M(x) = Φ(−x)·exp(x²/2), from M′ = x·M − 1/√(2π)."""
        mp, centre, radius = self.mp, Decimal(index) / _CENTRES_PER_UNIT, HALF / _CENTRES_PER_UNIT
        with localcontext(self.context, prec=self.places + 8):
            series = [self.from_mp(mp.ncdf(-self.to_mp(centre))) * (centre * centre / 2).exp()]
            series.append(centre * series[0] - self.from_mp(1 / mp.sqrt(2 * mp.pi)))
            while abs(series[-1]) * radius ** (len(series) - 1) > series[0].scaleb(-self.places):
                series.append((centre * series[-1] + series[-2]) / len(series))
        return [+coefficient for coefficient in reversed(series)]

    def normal_cdf(self, x: Decimal) -> Decimal:
        size = abs(x)
        if size < self._far:
            index = round(size * _CENTRES_PER_UNIT)
            scaled = _horner(self._tail_series(index), size - Decimal(index) / _CENTRES_PER_UNIT)
        elif not -INFINITY < x < 0:
            return x if x.is_nan() else Decimal(x > 0)
        else:
            term, scaled, ratio, odd = 1 / size, ZERO, -1 / (x * x), 1
            while scaled + term != scaled and odd < 5 * self.places:
                scaled, term, odd = scaled + term, term * ratio * odd, odd + 2
            scaled /= self.two_pi.sqrt()
        tail = scaled * self.exp(-x * x / 2)
        return tail if x < 0 else 1 - tail

    def normal_mass(self, low: Decimal, high: Decimal) -> Decimal:
        """Φ(high) − Φ(low), without cancellation in either tail."""
        if low + high > 0:
            low, high = -high, -low
        return self.normal_cdf(high) - self.normal_cdf(low)

    def function(self, call: sp.Expr, unknowns: tuple[sp.Symbol, ...]) -> Callable[..., Decimal]:
        """Any SymPy function of `unknowns`: by mpmath's function of that name, or else by SymPy's `evalf`."""
        name = call.func.__name__
        known: Any = getattr(self.mp, MPMATH_TRANSLATIONS.get(name, name), None) if call.args == unknowns else None
        is_plain = known is not None and call.func.__module__.startswith("sympy.")

        @lru_cache(maxsize=64)
        def evaluate(*arguments: Decimal) -> Decimal:
            if not all(argument.is_finite() for argument in arguments):
                return NAN
            points = [self.to_mp(argument) for argument in arguments]
            try:
                if is_plain:
                    return self.from_mp(known(*(int(p) if self.mp.isint(p) and abs(p) < 1e9 else p for p in points)))
                exact = [sp.Rational(*argument.as_integer_ratio()) for argument in arguments]
                return self._number(call.xreplace(dict(zip(unknowns, exact, strict=True))))
            except (ValueError, ZeroDivisionError):  # mpmath's ways of reporting a pole.
                return NAN

        return evaluate


@lru_cache(maxsize=16)
def arithmetic(places: int) -> Arithmetic:
    return Arithmetic(places)
