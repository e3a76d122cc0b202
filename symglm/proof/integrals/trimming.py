"""Cuts an interval down to bounded pieces on whose closure a formula is analytic, and bounds what is cut off.

See docs/guarantees.md, lemma 3.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from flint import arb

from symglm.algebra.core import core_form
from symglm.algebra.order import compare, rational_between
from symglm.analysis.pieces import Piece, intervals_between, pieces
from symglm.analysis.roots import EndlessError, RootFinder
from symglm.errors import NoProofError
from symglm.formula.compiler import compile_formula, constant
from symglm.formula.growth import growth
from symglm.formula.intervals import INFINITY, INTERVALS, Interval, span

_HIGHEST_ZERO = 6
_FAR = sp.Dummy("far", positive=True)


class Bundle(sp.Function):
    """Several formulas that are split at the same breakpoints."""


@dataclass(frozen=True)
class Trimmed:
    """The part from `low` to `high` of a piece; the piece's formula holds on the whole piece."""

    low: sp.Expr
    high: sp.Expr
    piece: Piece


def rational_above(ball: arb, bits: int = 8) -> sp.Rational:
    """A short rational at or just above a positive ball."""
    mantissa, exponent = map(int, ball.upper().man_exp())
    spare = max(0, mantissa.bit_length() - bits)
    return -(-mantissa >> spare) * sp.Integer(2) ** (exponent + spare)


def tail_bound(size: sp.Expr, variable: sp.Symbol, start: sp.Rational, direction: int) -> arb:
    """Bounds the integral of |size| from direction·start to direction·∞."""
    return growth(size.xreplace({variable: direction * variable}), variable, constant(start).lower()).tail_integral()


def _toward(size: sp.Expr, variable: sp.Symbol, end: sp.Expr, side: int) -> sp.Expr:
    """The integrand after the substitution variable = end + side/far, which sends the end to infinity."""
    distance = sp.Dummy(positive=True)
    shifted = core_form(size).xreplace({variable: end + side * distance})
    expanded = shifted.replace(lambda node: node.is_Add and node.is_polynomial(distance), sp.expand)
    return expanded.xreplace({distance: 1 / _FAR}) / _FAR**2


def diverges_at(size: sp.Expr, variable: sp.Symbol, end: sp.Expr, side: int) -> bool:
    """True only if the integral of |size| is provably infinite next to the end."""
    return growth(_toward(size, variable, end, side), _FAR, arb(2) ** 64).diverges


def sliver_bound(size: sp.Expr, variable: sp.Symbol, end: sp.Expr, cut: sp.Expr) -> arb:
    """Bounds the integral of |size| between an end, where it may be unbounded, and a cut close to it."""
    side = compare(cut, end)
    sliver = span(end, cut) if side > 0 else span(cut, end)
    length = (sliver.high - sliver.low).upper()

    def largest(formula: sp.Expr) -> Interval:
        return abs(compile_formula(formula, (variable,), INTERVALS)(sliver))

    if largest(size).is_bounded:
        return largest(size).high * length
    if size.is_Add:
        return sum((sliver_bound(term, variable, end, cut) for term in size.args), arb(0))
    singular = [factor for factor in sp.Mul.make_args(size) if not largest(factor).is_bounded]
    if len(singular) == 1 and (rest := size / singular[0]) != 1 and largest(rest).is_bounded:
        bound = largest(rest).high * sliver_bound(singular[0], variable, end, cut)
        if bound.is_finite():
            return bound
    if size.func is sp.log and largest(size.args[0]).is_bounded:
        # A function whose k-th derivative is at least m is small on a short set only.
        derivative = core_form(size.args[0])
        for order in range(1, _HIGHEST_ZERO + 1):
            derivative = derivative.diff(variable)
            if (slope := largest(derivative)).is_bounded and slope.low > 0:
                logs = abs(slope.low.log()) + order * (abs((2 * order / length).log()) + 1)
                return length * (logs + largest(size.args[0]).high)
    return growth(_toward(size, variable, end, side), _FAR, (1 / length).lower()).tail_integral()


@lru_cache(maxsize=4096)
def vanishing_parts(formula: sp.Expr, variable: sp.Symbol) -> tuple[sp.Expr, ...]:
    """The formulas in `variable` alone at whose zeros the formula may fail to be analytic."""
    found = []
    for node in sp.postorder_traversal(core_form(formula)):
        if node.func is sp.log or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)):
            found.append(node.args[0])
        elif node.func is sp.asin:
            found += [1 - node.args[0], 1 + node.args[0]]
    return tuple(part for part in dict.fromkeys(found) if part.free_symbols == {variable})


def regular_parts(part: Trimmed, variable: sp.Symbol) -> Iterator[Trimmed]:
    """Split at the singular points inside."""
    finder = RootFinder(variable)
    parts = vanishing_parts(part.piece.formula, variable)
    suspects = [formula for formula in parts if not finder.values(formula, part.low, part.high).sign]
    points = [root for formula in suspects for root in finder.roots(formula, part.low, part.high)]
    for low, high in intervals_between(points, part.low, part.high, finder):
        ends = part.piece.low if low == part.low else low, part.piece.high if high == part.high else high
        yield Trimmed(low, high, Piece(*ends, part.piece.formula))


class Trimmer:
    """Trims formulas in one variable. `lost` bounds the integral of the size over everything cut off so far.

    `size` maps a piece's formula to the integrand whose loss counts. Each cut loses at most `tolerance`.
    `unit` is where the search for the start of a tail begins.
    """

    def __init__(
        self, variable: sp.Symbol, size: Callable[[sp.Expr], sp.Expr], tolerance: arb, unit: sp.Rational = sp.S.One
    ) -> None:
        self.variable, self.size, self.tolerance, self.unit = variable, size, tolerance, unit
        self.lost = arb(0)

    def trim(self, formula: sp.Expr, low: sp.Expr, high: sp.Expr) -> list[Trimmed]:
        try:
            whole = pieces(formula, self.variable, low, high)
        except EndlessError:
            whole = pieces(formula, self.variable, *self.window(Piece(low, high, formula)))
        bounded = [Trimmed(*self.window(piece), piece) for piece in whole]
        return [
            self.without_slivers(part)
            for trimmed in bounded
            if not self._is_negligible(trimmed)
            for part in regular_parts(trimmed, self.variable)
        ]

    def _is_negligible(self, part: Trimmed) -> bool:
        ends = span(part.low, part.high)
        size = compile_formula(self.size(part.piece.formula), (self.variable,), INTERVALS)(ends)
        mass = abs(size).high * (ends.high - ends.low)
        if mass < self.tolerance / 1024:
            self.lost += mass
        return bool(mass < self.tolerance / 1024)

    def window(self, piece: Piece) -> tuple[sp.Expr, sp.Expr]:
        """The piece's ends, with an infinite one moved in to where the tail is negligible."""
        size = self.size(piece.formula)
        low = -self._tail_start(size, -1, -piece.high) if piece.low.is_infinite else piece.low
        high = self._tail_start(size, 1, piece.low) if piece.high.is_infinite else piece.high
        return low, high

    def _tail_start(self, size: sp.Expr, direction: int, beyond: sp.Expr) -> sp.Rational:
        start = self.unit
        while compare(start, beyond) <= 0:
            start *= 2
        nearest = start
        for doubling in range(80):
            bound = tail_bound(size, self.variable, start, direction)
            if bound < self.tolerance:
                break
            nearest, start = start, start * 2 ** (1 + doubling // 8)
        else:
            raise NoProofError(f"The tail of {size} has no bound that is small enough.")
        for _ in range(3 if nearest < start else 0):
            middle = (nearest + start) / 2
            if (closer := tail_bound(size, self.variable, middle, direction)) < self.tolerance:
                start, bound = middle, closer
            else:
                nearest = middle
        self.lost += bound
        return start

    def without_slivers(self, part: Trimmed) -> Trimmed:
        suspects = vanishing_parts(part.piece.formula, self.variable)

        def moved(end: sp.Expr, other: sp.Expr) -> sp.Expr:
            around = span(end, end)
            if all(compile_formula(formula, (self.variable,), INTERVALS)(around).sign for formula in suspects):
                return end
            return self.cut_near(end, other, self.size(part.piece.formula))

        return Trimmed(moved(part.low, part.high), moved(part.high, part.low), part.piece)

    def cut_near(self, end: sp.Expr, other: sp.Expr, size: sp.Expr) -> sp.Rational:
        """A rational between the end and the middle of the interval, so close to the end that little is lost."""
        side = compare(other, end)
        gap = rational_above(abs(constant(other - end)) / 8, bits=1)
        for _ in range(40):
            cut = rational_between(*(end + gap / 2, end + gap) if side > 0 else (end - gap, end - gap / 2))
            bound = sliver_bound(size, self.variable, end, cut)
            if bound < self.tolerance:
                self.lost += bound
                return cut
            shrink = (self.tolerance / bound / 4).max(arb(2) ** -256) if bound < INFINITY else arb(2) ** -8
            gap *= rational_above(shrink, bits=1)
            if not bound < INFINITY and gap < sp.Rational(1, 2**64):
                break
        raise NoProofError(f"The integral of {size} has no bound next to {self.variable} = {end}.")
