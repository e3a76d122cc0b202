"""How a formula behaves towards infinity: enough to bound a tail, or to prove that it diverges."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial, reduce
from itertools import zip_longest

from flint import acb, arb

from symglm.errors import NoProofError
from symglm.formula.boxes import BOXES
from symglm.formula.calculus import HIGHEST_ZERO, degree, derivative, guards, has_switch
from symglm.formula.exact import expanded, is_zero
from symglm.formula.intervals import INFINITY, INTERVALS, NON_NEGATIVE, REALS, UNIT, Interval, values_on
from symglm.formula.points import compiled, constant
from symglm.formula.polynomials import factored, reduced
from symglm.formula.precision import from_fraction, to_fraction
from symglm.formula.tape import (
    HALF,
    PI,
    SWITCHES,
    ZERO,
    Node,
    absolute,
    add,
    apply,
    factors,
    node,
    product,
    replaced,
    terms,
)

_ONE = Interval(arb(1), arb(1))
_ZERO = Interval(arb(0), arb(0))
_LOG_POWER = Fraction(1, 16)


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


def _is_rational(formula: Node) -> bool:
    return all(part.op in ("sum", "product", "name") or not part.free_symbols for part in formula.parts())


def _over_one_denominator(formula: Node) -> Node:
    """A sum of rational functions, such as 1 − z²/(1 + z²), as a product in which nothing cancels."""
    with suppress(NoProofError):
        if _is_rational(formula) and any(guard.formula.op == "sum" for guard in guards(formula)):
            return fraction if len(terms(fraction := factored(formula))) < 2 else formula
    return formula


class _Ray:
    """Finds the growth of formulas in one variable on the ray from `start` to infinity."""

    def __init__(self, name: str, start: arb) -> None:
        self.name, self.variable, self.start = name, node(name), start
        self.growth = cache(self._growth)

    def _bounded_by(self, values: Interval) -> Growth:
        return Growth(self.start, values)

    def _direct(self, formula: Node) -> Interval:
        return values_on(formula, **{self.name: Interval(self.start, INFINITY)})

    def _values(self, formula: Node) -> Interval:
        return self.growth(formula).values().meet(self._direct(formula))

    def _growth(self, formula: Node) -> Growth:
        if formula is self.variable:
            return Growth(self.start, _ONE, Fraction(1))
        if not formula.has(self.name):
            return self._bounded_by(Interval.around(constant(formula)))
        if formula.op == "product" or len(factors(formula)) > 1:
            return reduce(Growth.__mul__, (self._power(base, node(count)) for base, count in factors(formula)))
        if formula.op == "sum":
            total = _sum([self.growth(coefficient * part) for coefficient, part in terms(formula)])
            for rewritten in (self._complemented, _over_one_denominator, self._rationalised):
                if not total.factor.sign and (same := rewritten(formula)) is not formula:
                    return self.growth(same)
            return self._sharpened(formula, total)
        if formula.op == "power":
            return self._power(*formula.args)
        if formula.op == "exp":
            return self._exponential(formula.args[0])
        direct = self._direct(formula)
        if formula.op not in SWITCHES:
            return self._function(formula, direct)
        if direct.is_bounded:
            return self._bounded_by(direct)
        parts = [self.growth(argument) for argument in formula.args]
        if formula.op == "floor":
            return _sum([*parts, self._bounded_by(-UNIT)])
        if formula.op == "select":
            return _combine(parts[1:], partial(INTERVALS.functions["select"], self._values(formula.args[0])))
        return _combine(parts, INTERVALS.functions[formula.op])

    def _complemented(self, formula: Node) -> Node:
        """Each Φ(u) or atan(u) in a sum as its limit and a small rest, so that the constants cancel exactly."""
        parts = []
        for coefficient, part in terms(formula):
            (function, count), *others = sorted(factors(part), key=lambda pair: not pair[0].free_symbols)
            is_plain = count == 1 and not product(others).free_symbols and function.op in ("Phi", "sigmoid", "atan")
            inner = self.growth(function.args[0]) if is_plain else self._bounded_by(REALS)
            if function.op == "atan" and inner.factor.sign and inner.trend > 0:
                limit, rest = inner.factor.sign * PI / 2, apply("atan", 1 / function.args[0])
            elif function.op != "atan" and inner.values().sign > 0:
                limit, rest = node(1), apply(function.op, -function.args[0])
            else:
                parts.append(coefficient * part)
                continue
            parts += [coefficient * product(others) * limit, -coefficient * product(others) * rest]
        return add(parts)

    def _rationalised(self, formula: Node) -> Node:
        """S + R as (S² − R²)/(S − R), if that leaves a rational numerator, as for sqrt(1 + x²) − x."""
        rooted = [coefficient * part for coefficient, part in terms(formula) if not _is_rational(part)]
        if len(rooted) == 1 and _is_rational(square := reduced(rooted[0] ** 2)):
            rest = formula - rooted[0]
            if _sum([self.growth(rest), self.growth(-rooted[0])]).factor.sign:
                with suppress(NoProofError):
                    return factored(rest**2 - square) / (rest - rooted[0])
        return formula

    def _sharpened(self, formula: Node, found: Growth) -> Growth:
        """Where terms cancel: an analytic function of t = 1/x with a zero of order k at 0 is t^k·f⁽ᵏ⁾(ξ)/k!."""
        if found.factor.sign or found.trend > 0 or has_switch(formula):
            return found
        function, reach = replaced(formula, {self.name: 1 / self.variable}), Interval.between(arb(0), 1 / self.start)
        if not compiled(function, (self.name,), BOXES)(acb(reach.ball())).is_finite():
            return found
        order = 0
        while order < HIGHEST_ZERO and is_zero(replaced(function, {self.name: ZERO})):
            order += 1
            function = derivative(function, self.name) / order
        return Growth(self.start, values_on(function, **{self.name: reach}), Fraction(-order)) if order else found

    def _function(self, formula: Node, direct: Interval) -> Growth:
        name, argument = formula.op, formula.args[0]
        inner = self.growth(argument)
        if name == "log" and inner.factor.sign > 0:
            return self._sharpened(formula, self._logarithm(inner))
        if name == "sigmoid" and inner.values().sign < 0:
            return self._exponential(argument) * self.growth(apply(name, -argument))
        if name == "Phi" and (values := inner.values()).sign < 0:
            # Mills' ratio: for u < 0, Φ(u)·|u|/N(u) lies between u²/(1 + u²) and 1.
            ratio = Interval.between(1 - 1 / (1 + values.high * values.high), arb(1))
            density = apply("exp", -(argument**2) / 2) * (2 * PI) ** -HALF
            return self.growth(density) * self._power(-argument, node(-1)) * self._bounded_by(ratio)
        if name == "softplus" and inner.values().sign < 0:
            # For t = exp(u) < 1, log(1 + t) lies between t/2 and t.
            return self._exponential(argument) * self._bounded_by(Interval(arb(0.5), arb(1)))
        if name == "softplus" and not direct.is_bounded:
            rectified = _combine([inner], lambda values: values.hull(_ZERO).meet(NON_NEGATIVE))
            return _sum([inner if inner.factor.sign > 0 else rectified, self._bounded_by(UNIT)])
        if name in ("sin", "atan", "asin", "asinh") and (inner.trend < 0 or not direct.is_bounded):
            # f(u) = u·f′(t) for some t between 0 and u.
            slope = values_on(derivative(apply(name, "t"), "t"), t=inner.values().hull(_ZERO))
            return inner * self._bounded_by(slope)
        return self._bounded_by(INTERVALS.functions[name](self._values(argument)))

    def _power(self, base: Node, exponent: Node) -> Growth:
        inner, raised = self.growth(base), INTERVALS.functions["power"]
        if exponent.free_symbols:
            # A whole power of a negative number is real too.
            is_positive = inner.factor.sign > 0
            size = self._exponential(exponent * apply("log", base if is_positive else absolute(base)))
            return size if is_positive else size.with_factor(size.factor * UNIT.hull(-UNIT))
        if exponent.op == "number" and exponent.data == 1:
            return inner
        is_whole = exponent.op == "number" and exponent.data.denominator == 1

        def of(values: Interval) -> Interval:
            whole = partial(INTERVALS.integer_power, values)
            return whole(int(exponent.data)) if is_whole else raised(values, Interval.around(constant(exponent)))

        if exponent.op == "number" and of(inner.factor).is_bounded:
            return inner.shape_to(exponent.data).with_factor(of(inner.factor))
        if exponent.op != "number" and constant(exponent) > 0:
            # |b|^e ≤ 1 + |b|^n whenever 0 < e ≤ n.
            ceiling = math.ceil(to_fraction(constant(exponent).upper()))
            above = _sum([self._bounded_by(_ONE), self._power(absolute(base), node(ceiling))])
            return above.with_factor(above.factor * UNIT.hull(-UNIT))
        return self._bounded_by(of(self._values(base)))

    def _logarithm(self, inner: Growth) -> Growth:
        # With s = _LOG_POWER, log x lies between min(0, log start)·(x/start)^s and x^s/s.
        power = from_fraction(_LOG_POWER)
        log_x = Interval.between(self.start.log().min(arb(0)) / self.start**power, 1 / power)
        parts = [self._bounded_by(INTERVALS.functions["log"](inner.factor))]
        if inner.degree:
            parts.append(Growth(self.start, log_x * _exact(inner.degree), _LOG_POWER))
        parts += [Growth(self.start, _exact(rate), Fraction(k)) for k, rate in enumerate(inner.rates, 1)]
        return _sum(parts)

    def _exponential(self, exponent: Node) -> Growth:
        pairs = terms(exponent if degree(exponent, self.name) is None else expanded(exponent))
        return reduce(Growth.__mul__, (self._exponential_of(*pair) for pair in pairs), self._bounded_by(_ONE))

    def _exponential_of(self, coefficient: Fraction, part: Node) -> Growth:
        (base, power), *others = factors(part)
        if base is self.variable and power > 0 and not others:
            return self._monomial_exponential(_ONE, coefficient, power)
        inner, values = self.growth(coefficient * part), self._values(coefficient * part)
        if not values.is_bounded and inner.factor.high.is_finite() and inner.trend > 0:
            # Bound the exponent above by a monomial, and give up the lower bound.
            if inner.factor.high < 0:
                power = 2 if inner.rates else math.floor(inner.degree)
            else:
                power = 0 if inner.rates else math.ceil(inner.degree)
            rate = (inner * Growth(self.start, _ONE, Fraction(-power))).values().high
            if power >= 1 and rate.is_finite():
                return self._monomial_exponential(UNIT, to_fraction(rate), power)
        return self._bounded_by(INTERVALS.functions["exp"](values))

    def _monomial_exponential(self, factor: Interval, rate: Fraction, power: int) -> Growth:
        return Growth(self.start, factor, rates=_trimmed([Fraction(0)] * (power - 1) + [rate]))


def growth(formula: Node, name: str, start: arb, direction: int = 1) -> Growth:
    """The growth in x of the formula at direction·x, for x ≥ `start`, an exact positive number."""
    found = _Ray(name, start).growth(replaced(formula, {name: direction * node(name)}))
    return found if found.factor.low <= found.factor.high else Growth(start, REALS)


def growth_beside(formula: Node, name: str, end: Node, side: int, start: arb) -> Growth:
    """The same at end + side/x, which sends a finite end to infinity."""
    return growth(replaced(formula, {name: end + side / node(name)}), name, start)
