"""How a formula behaves towards infinity: enough to bound a tail, or to prove that it diverges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import zip_longest

import sympy as sp
from flint import acb, arb

from symglm.algebra.core import SWITCHES, core_form
from symglm.algebra.functions import Phi, Sigmoid, Softplus
from symglm.formula.boxes import BOXES
from symglm.formula.compiler import compile_formula, constant
from symglm.formula.intervals import INFINITY, INTERVALS, NON_NEGATIVE, REALS, UNIT, Interval
from symglm.formula.precision import from_fraction, to_fraction

_ONE = Interval(arb(1), arb(1))
_ZERO = Interval(arb(0), arb(0))
_LOG_POWER = Fraction(1, 16)
_HIGHEST_ZERO = 6
_NEAR = sp.Dummy("near", real=True)


def _exact(number: Fraction) -> Interval:
    return Interval.around(from_fraction(number))


def _trimmed(coefficients: list[Fraction]) -> tuple[Fraction, ...]:
    while coefficients and not coefficients[-1]:
        coefficients.pop()
    return tuple(coefficients)


@dataclass(frozen=True)
class Growth:
    """For every x ≥ start > 0, f(x) lies in factor · x^degree · exp(rates[0]·x + rates[1]·x² + …)."""

    start: arb
    factor: Interval
    degree: Fraction = Fraction(0)
    rates: tuple[Fraction, ...] = ()

    def with_factor(self, factor: Interval) -> "Growth":
        return Growth(self.start, factor, self.degree, self.rates)

    def __mul__(self, other: "Growth") -> "Growth":
        rates = [a + b for a, b in zip_longest(self.rates, other.rates, fillvalue=Fraction(0))]
        return Growth(self.start, self.factor * other.factor, self.degree + other.degree, _trimmed(rates))

    def shape_to(self, power: Fraction) -> "Growth":
        return Growth(self.start, _ONE, self.degree * power, _trimmed([rate * power for rate in self.rates]))

    @property
    def trend(self) -> Fraction:
        """Positive if the shape tends to infinity, negative if to zero."""
        return self.rates[-1] if self.rates else self.degree

    def _log_slope(self) -> Interval:
        ray = Interval(self.start, INFINITY)
        slope = _ZERO
        for power, rate in reversed(list(enumerate(self.rates, 1))):
            slope = slope * ray + _exact(power * rate)
        return slope + _exact(self.degree) * ray.reciprocal()

    def _shape_at_start(self) -> arb:
        exponent = from_fraction(self.degree) * self.start.log()
        for power, rate in enumerate(self.rates, 1):
            exponent += from_fraction(rate) * self.start**power
        return exponent.exp()

    def values(self) -> Interval:
        """Every value of f on x ≥ start."""
        if not self.trend:
            return self.factor
        slope, first = self._log_slope(), self._shape_at_start()
        low = first if slope.low >= 0 else arb(0)
        high = first if slope.high <= 0 else INFINITY
        return self.factor * Interval.between(low, high).meet(NON_NEGATIVE)

    def tail_integral(self) -> arb:
        """An upper bound on the integral of |f| from `start` on; infinite if none is found."""
        size = abs(self.factor).high
        if size.is_zero():
            return size
        # Either the shape decays at least like exp(−decay·x), or at least like x^degree.
        decay = -self._log_slope().high
        if self.rates and decay > 0:
            bound = size * self._shape_at_start() / decay
        elif self.degree < -1 and Growth(self.start, _ONE, rates=self.rates)._log_slope().high <= 0:
            bound = size * self._shape_at_start() * self.start / from_fraction(-1 - self.degree)
        else:
            return INFINITY
        return bound.upper() if bound.is_finite() else INFINITY

    @property
    def diverges(self) -> bool:
        """True only if the integral of |f| up to infinity is provably infinite."""
        return self.factor.sign != 0 and (self.rates[-1] > 0 if self.rates else self.degree >= -1)


def _combine(parts: list[Growth], operation: Callable[..., Interval]) -> Growth:
    """Apply a positively homogeneous operation, in units of the fastest-growing part."""
    leader = reduce(lambda a, b: b if (b * a.shape_to(Fraction(-1))).trend > 0 else a, parts)
    unit = leader.shape_to(Fraction(-1))
    return leader.with_factor(operation(*((part * unit).values() for part in parts)))


def _sum(parts: list[Growth]) -> Growth:
    return _combine(parts, lambda *terms: reduce(Interval.__add__, terms))


class _Ray:
    """Finds the growth of formulas in `variable` on the ray from `start` to infinity."""

    def __init__(self, variable: sp.Symbol, start: arb) -> None:
        self.variable, self.start = variable, start

    def _bounded_by(self, values: Interval) -> Growth:
        return Growth(self.start, values)

    def _values(self, node: sp.Expr) -> Interval:
        direct = compile_formula(node, (self.variable,), INTERVALS)(Interval(self.start, INFINITY))
        return self.growth(node).values().meet(direct)

    def growth(self, node: sp.Expr) -> Growth:
        if node == self.variable:
            return Growth(self.start, _ONE, Fraction(1))
        if not node.free_symbols:
            return self._bounded_by(Interval.around(constant(node)))
        if node.is_Mul:
            return reduce(Growth.__mul__, map(self.growth, node.args))
        if node.is_Add:
            total = _sum([self.growth(term) for term in node.args])
            if not total.factor.sign and (complemented := sp.Add(*map(self._complemented, node.args))) != node:
                return self.growth(complemented)
            return self._sharpened(node, total)
        if node.is_Pow:
            return self._power(*node.args)
        if node.func is sp.exp:
            return self._exponential(node.args[0])
        direct = compile_formula(node, (self.variable,), INTERVALS)(Interval(self.start, INFINITY))
        if node.func in (sp.Abs, sp.Max, sp.Min, sp.Piecewise):
            if direct.is_bounded:
                return self._bounded_by(direct)
            cases = [case.expr for case in node.args] if node.func is sp.Piecewise else node.args
            return _combine([self.growth(case) for case in cases], INTERVALS.functions[node.func])
        return self._function(node, direct)

    def _complemented(self, term: sp.Expr) -> sp.Expr:
        """c·Φ(u) as c − c·Φ(−u) where u is positive, so that the constants of a sum cancel exactly."""
        factor, rest = term.as_coeff_Mul()
        if rest.func in (Phi, Sigmoid) and self.growth(rest.args[0]).values().sign > 0:
            return factor - factor * rest.func(-rest.args[0])
        return term

    def _sharpened(self, node: sp.Expr, found: Growth) -> Growth:
        """Where terms cancel: an analytic function of t = 1/x with a zero of order k at 0 is t^k·f⁽ᵏ⁾(ξ)/k!."""
        if found.factor.sign or found.trend > 0:
            return found
        function, reach = node.xreplace({self.variable: 1 / _NEAR}), Interval.between(arb(0), 1 / self.start)
        if function.has(*SWITCHES) or not compile_formula(function, (_NEAR,), BOXES)(acb(reach.ball())).is_finite():
            return found
        order = 0
        while order < _HIGHEST_ZERO and function.xreplace({_NEAR: sp.S.Zero}) == 0:
            order += 1
            function = function.diff(_NEAR) / order
        if not order:
            return found
        return Growth(self.start, compile_formula(function, (_NEAR,), INTERVALS)(reach), Fraction(-order))

    def _function(self, node: sp.Expr, direct: Interval) -> Growth:
        argument = node.args[0]
        inner = self.growth(argument)
        if node.func is sp.log and inner.factor.sign > 0:
            return self._sharpened(node, self._logarithm(inner))
        if node.func is sp.floor and not direct.is_bounded:
            return _sum([inner, self._bounded_by(-UNIT)])
        if node.func is Sigmoid and inner.values().sign < 0:
            return self._exponential(argument) * self.growth(Sigmoid(-argument))
        if node.func is Phi and (values := inner.values()).sign < 0:
            # Mills' ratio: for u < 0, Φ(u)·|u|/N(u) lies between u²/(1 + u²) and 1.
            ratio = Interval.between(1 - 1 / (1 + values.high * values.high), arb(1))
            density = sp.exp(-(argument**2) / 2) / sp.sqrt(2 * sp.pi)
            return self.growth(density) * self._power(-argument, -sp.S.One) * self._bounded_by(ratio)
        if node.func is Softplus and inner.values().sign < 0:
            # For t = exp(u) < 1, log(1 + t) lies between t/2 and t.
            return self._exponential(argument) * self._bounded_by(Interval(arb(0.5), arb(1)))
        if node.func is Softplus and not direct.is_bounded:
            rectified = _combine([inner], lambda values: values.hull(_ZERO).meet(NON_NEGATIVE))
            return _sum([inner if inner.factor.sign > 0 else rectified, self._bounded_by(UNIT)])
        vanishes_at_zero = node.func in (sp.sin, sp.atan, sp.asin, sp.asinh)
        if vanishes_at_zero and (inner.trend < 0 or not direct.is_bounded):
            # f(u) = u·f′(t) for some t between 0 and u.
            slope = compile_formula(node.func(self.variable).diff(), (self.variable,), INTERVALS)
            return inner * self._bounded_by(slope(inner.values().hull(_ZERO)))
        arguments = [self._values(part) for part in node.args]
        return self._bounded_by(INTERVALS.functions[node.func](*arguments))

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Growth:
        inner = self.growth(base)
        if exponent.is_Rational:
            if exponent.is_Integer:
                factor = INTERVALS.integer_power(inner.factor, int(exponent))
            else:
                factor = INTERVALS.real_power(inner.factor, exponent)
            if factor.is_bounded:
                return inner.shape_to(Fraction(exponent.p, exponent.q)).with_factor(factor)
            if exponent.is_Integer:
                return self._bounded_by(INTERVALS.integer_power(self._values(base), int(exponent)))
        elif constant(exponent) > 0:
            # b^e ≤ 1 + b^n whenever 0 < e ≤ n.
            ceiling = math.ceil(to_fraction(constant(exponent).upper()))
            above = _sum([self._bounded_by(_ONE), self._power(base, sp.Integer(ceiling))])
            return above.with_factor(above.factor * UNIT)
        return self._bounded_by(INTERVALS.real_power(self._values(base), exponent))

    def _logarithm(self, inner: Growth) -> Growth:
        # With s = _LOG_POWER, log x lies between min(0, log start)·(x/start)^s and x^s/s.
        power = from_fraction(_LOG_POWER)
        log_x = Interval.between(self.start.log().min(arb(0)) / self.start**power, 1 / power)
        terms = [self._bounded_by(INTERVALS.functions[sp.log](inner.factor))]
        if inner.degree:
            terms.append(Growth(self.start, log_x * _exact(inner.degree), _LOG_POWER))
        terms += [Growth(self.start, _exact(rate), Fraction(k)) for k, rate in enumerate(inner.rates, 1)]
        return _sum(terms)

    def _exponential(self, exponent: sp.Expr) -> Growth:
        if exponent.is_polynomial(self.variable):
            exponent = sp.expand(exponent)
        return reduce(Growth.__mul__, (self._exponential_of(term) for term in sp.Add.make_args(exponent)))

    def _exponential_of(self, term: sp.Expr) -> Growth:
        coefficient, power = term.as_coeff_exponent(self.variable)
        if coefficient.is_Rational and power.is_Integer and power > 0:
            return self._monomial_exponential(_ONE, Fraction(coefficient.p, coefficient.q), int(power))
        inner, values = self.growth(term), self._values(term)
        if not values.is_bounded and inner.factor.high.is_finite() and inner.trend > 0:
            # Bound the exponent above by a monomial, and give up the lower bound.
            if inner.factor.high < 0:
                power = 2 if inner.rates else math.floor(inner.degree)
            else:
                power = 0 if inner.rates else math.ceil(inner.degree)
            rate = (inner * Growth(self.start, _ONE, Fraction(-power))).values().high
            if power >= 1 and rate.is_finite():
                return self._monomial_exponential(UNIT, to_fraction(rate), power)
        return self._bounded_by(INTERVALS.functions[sp.exp](values))

    def _monomial_exponential(self, factor: Interval, rate: Fraction, power: int) -> Growth:
        return Growth(self.start, factor, rates=_trimmed([Fraction(0)] * (power - 1) + [rate]))


def growth(formula: sp.Expr, variable: sp.Symbol, start: arb) -> Growth:
    """The growth of the formula for `variable` ≥ `start`, an exact positive number."""
    found = _Ray(variable, start).growth(core_form(formula))
    return found if found.factor.low <= found.factor.high else Growth(start, REALS)
