"""Every point of an interval at which an analytic formula may change sign, exactly."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cmp_to_key, lru_cache
from itertools import pairwise

import sympy as sp
from flint import fmpq, fmpq_poly

from symglm import limits
from symglm.algebra.build import expression
from symglm.algebra.functions import Phi, Root, Sigmoid, Softplus, z
from symglm.algebra.order import compare, sign
from symglm.algebra.settling import replaced
from symglm.algebra.taping import ball_of, taped, term_of
from symglm.analysis.isolation import isolated_zeros
from symglm.errors import NoProofError
from symglm.formula.calculus import guards
from symglm.formula.intervals import Interval, span, values_on
from symglm.formula.precision import to_fraction, working_precision
from symglm.formula.signs import EndlessError
from symglm.formula.tape import Node

_BITS = 256
# Narrow enough for a ball around it to show that a polynomial is monotone there.
_BRACKET = fmpq(1, 2**100)

# For an increasing function: the ends of its range, and its inverse.
_INVERSES = {
    sp.exp: (sp.S.Zero, sp.oo, sp.log),
    sp.log: (-sp.oo, sp.oo, sp.exp),
    sp.tanh: (-sp.S.One, sp.S.One, sp.atanh),
    sp.sinh: (-sp.oo, sp.oo, sp.asinh),
    sp.asinh: (-sp.oo, sp.oo, sp.sinh),
    sp.atan: (-sp.pi / 2, sp.pi / 2, sp.tan),
    Sigmoid: (sp.S.Zero, sp.S.One, lambda p: sp.log(p / (1 - p))),
    Softplus: (sp.S.Zero, sp.oo, lambda y: sp.log(sp.exp(y) - 1)),
}
_CENTRES = {sp.erf: (-1, 0, 1), sp.erfc: (0, 1, 2), Phi: (0, sp.S.Half, 1)}


@lru_cache(maxsize=4096)
def _polynomial(formula: sp.Expr, variable: sp.Symbol) -> sp.Poly:
    # `poly` multiplies polynomials, where `Poly` would expand a power term by term.
    nested = formula.free_symbols == {variable} and any(power.base.is_Add for power in formula.atoms(sp.Pow))
    return (sp.poly if nested else sp.Poly)(formula, variable)


def _narrowed(irreducible: sp.Poly, *ends: sp.Rational) -> tuple[Fraction, ...]:
    """A bracket of one root, by bisection. SymPy's own refinement takes seconds at a high degree."""
    at = fmpq_poly([fmpq(c.p, c.q) for c in reversed(irreducible.all_coeffs())])
    low, high = (fmpq(end.p, end.q) for end in ends)
    falls = at(low) > 0
    while high - low > _BRACKET * min(1, abs(low), abs(high)):
        middle = (low + high) / 2
        low, high = (middle, high) if (at(middle) > 0) == falls else (low, middle)
    return tuple(Fraction(int(end.p), int(end.q)) for end in (low, high))


@dataclass
class RootFinder:
    """Finds roots in `variable`. Other symbols stay symbolic, and `sample` settles every case split.

    `conditions` collects the formulas in those symbols whose signs were read off the sample: the
    answers hold wherever these keep the sign they have there.
    """

    variable: sp.Symbol = z
    sample: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    conditions: dict[sp.Expr, int] = field(default_factory=dict)

    def at_sample(self, formula: sp.Expr) -> sp.Expr:
        return replaced(formula, self.sample, self.variable) if self.sample else formula

    def sign(self, formula: sp.Expr) -> int:
        found = sign(self.at_sample(formula))
        if formula.free_symbols:
            self.conditions[formula] = found
        return found

    def compare(self, left: sp.Expr, right: sp.Expr) -> int:
        if left.is_infinite or right.is_infinite:
            return compare(self.at_sample(left), self.at_sample(right))
        return self.sign(left - right)

    def values(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> Interval:
        formula, low, high = (taped(self.at_sample(part)) for part in (formula, low, high))
        with working_precision(_BITS):
            return values_on(formula, **{term_of(self.variable).data: span(low, high)})

    def ordered(self, points: Iterable[sp.Expr]) -> list[sp.Expr]:
        """From left to right, each value once."""
        found = sorted(dict.fromkeys(points), key=cmp_to_key(self._lenient))
        return found[:1] + [after for before, after in pairwise(found) if self._lenient(before, after)]

    def _lenient(self, left: sp.Expr, right: sp.Expr) -> int:
        """Points that thousands of digits do not tell apart count as one. A proof checks that for itself."""
        try:
            return self.compare(left, right)
        except NoProofError:
            if (left - right).free_symbols or not ball_of(left - right).is_finite():
                raise
            return 0

    def roots(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
        """The zeros and poles strictly between low and high, in no order and perhaps repeated."""
        found = self._candidates(formula, low, high)
        return [root for root in found if self._lenient(low, root) < 0 and self._lenient(root, high) < 0]

    def _candidates(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
        if not formula.has(self.variable):
            if formula.free_symbols:
                # It has no roots here, but the answer holds only while it keeps its sign.
                self.sign(formula)
            return []
        if formula.is_Mul:
            if self.sign(formula.as_independent(self.variable, as_Add=False)[0]) == 0:
                return []
            factors = [factor for factor in formula.args if factor.has(self.variable)]
            return [root for factor in factors for root in self._candidates(factor, low, high)]
        if formula.is_Pow and not formula.exp.has(self.variable):
            return self._candidates(formula.base, low, high)
        if formula.is_polynomial(self.variable):
            found = self._of_polynomial(formula, low, high)
        else:
            found = self._by_inversion(formula, low, high)
        if found is not None:
            return found
        numerator, denominator = sp.factor_terms(formula).as_numer_denom()
        if denominator.has(self.variable) or (
            numerator.is_Mul and not numerator.as_independent(self.variable)[1].is_Add
        ):
            return self._candidates(numerator, low, high) + self._candidates(denominator, low, high)
        return self._by_bisection(formula, low, high)

    def _of_polynomial(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr] | None:
        polynomial = _polynomial(formula, self.variable)
        coefficients = polynomial.all_coeffs()
        while coefficients and self.sign(coefficients[0]) == 0:
            coefficients.pop(0)
        if len(coefficients) <= 2:
            return [-coefficients[1] / coefficients[0]] if len(coefficients) == 2 else []
        if len(coefficients) == 3:
            a, b, c = coefficients
            discriminant = sp.expand(b * b - 4 * a * c)
            if self.sign(discriminant) < 0:
                return []
            return [sp.expand((-b + side * sp.sqrt(discriminant)) / (2 * a)) for side in (-1, 1)]
        if polynomial.domain.is_ZZ or polynomial.domain.is_QQ:
            found = []
            for factor, _ in polynomial.factor_list()[1]:
                if factor.degree() <= 2:
                    found += self._candidates(factor.as_expr(), low, high)
                else:
                    function = factor.as_expr().xreplace({self.variable: z})
                    brackets = (_narrowed(factor, *ends) for ends, _ in factor.intervals())
                    found += [Root(Node("root", (taped(function),), ends), function) for ends in brackets]
            return found
        return self._by_inversion(formula, low, high)

    def _by_inversion(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr] | None:
        """Roots of a + b·f(u), as roots of u − f⁻¹(−a/b)."""
        offset, rest = formula.as_independent(self.variable, as_Add=True)
        scale, outer = rest.as_independent(self.variable, as_Add=False)
        if not (outer.is_Pow or isinstance(outer, sp.Function)):
            return None
        if self.sign(scale) == 0:
            return []
        levels = self._preimages(outer, -offset / scale, low, high)
        if levels is None:
            return None
        return [root for level in levels for root in self._candidates(outer.args[0] - level, low, high)]

    def _preimages(self, outer: sp.Expr, level: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr] | None:
        if outer.func in _INVERSES:
            bottom, top, inverse = _INVERSES[outer.func]
            return [inverse(level)] if self.compare(bottom, level) < 0 and self.compare(level, top) < 0 else []
        if outer.func in _CENTRES:
            bottom, centre, top = map(sp.S, _CENTRES[outer.func])
            if self.compare(level, bottom) <= 0 or self.compare(level, top) >= 0:
                return []
            return [sp.S.Zero] if self.compare(level, centre) == 0 else None
        if outer.func in (sp.sin, sp.cos):
            return self._periodic_preimages(outer, level, low, high)
        if outer.is_Pow and not outer.exp.free_symbols:
            side, poles = self.sign(level), [sp.S.Zero] if sign(outer.exp) < 0 else []
            size = (side * level) ** (1 / outer.exp) if side else sp.S.Zero
            if outer.exp.is_odd:
                return [side * size, *poles]
            return poles if side < 0 else [size, *([-size] if outer.exp.is_even else []), *poles]
        return None

    def _periodic_preimages(self, outer: sp.Expr, level: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
        if self.sign(level - 1) > 0 or self.sign(level + 1) < 0:
            return []
        angle = sp.asin(level)
        shift = -sp.pi / 2 if outer.func is sp.cos else 0
        turns = self.integers_near(outer.args[0] / (2 * sp.pi), low, high)
        return [first + shift + 2 * sp.pi * turn for turn in turns for first in (angle, sp.pi - angle)]

    def integers_near(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> range:
        """The integers within 2 of the formula's values, and at least those within 1."""
        values = self.values(formula, low, high)
        if not values.is_bounded:
            raise EndlessError(f"{formula} is unbounded, so the breakpoints never end.")
        if (formula + low + high).free_symbols - {self.variable} or any(e.free_symbols for e in (low, high)):
            raise NoProofError(f"The number of breakpoints of {formula} depends on its parameters.")
        first, last = math.floor(to_fraction(values.low)) - 1, math.ceil(to_fraction(values.high)) + 1
        if last - first > limits.PIECES:
            raise NoProofError(f"The formula has more than {limits.PIECES} pieces where it matters.")
        return range(first, last + 1)

    def _by_bisection(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
        if formula.free_symbols != {self.variable}:
            raise NoProofError(f"The roots of {formula} have no closed form in its parameters.")
        if low.free_symbols or high.free_symbols:
            low, high = -sp.oo, sp.oo
        # The formula may jump or blow up wherever a guard is zero, so those points count too.
        taken = replaced(formula, {self.variable: z}, z)
        points, finder = [low, high], RootFinder()
        for guard in guards(taped(taken)):
            inner = expression(guard.formula)
            points = finder.ordered([*points, *(p for ends in pairwise(points) for p in finder.roots(inner, *ends))])
        zeros = (zero for ends in pairwise(points) for zero in isolated_zeros(taped(taken), *map(taped, ends)))
        shown = (Root(zero, taken) if zero.op == "root" else expression(zero) for zero in zeros)
        return [*points[1:-1], *shown]
