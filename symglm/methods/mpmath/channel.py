"""One channel at one point, in one pass: its parts, and the average over m."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, product

import numpy as np
import sympy as sp

from symglm.algebra.functions import x, z
from symglm.analysis.slopes import slope_of
from symglm.errors import AccuracyError
from symglm.methods.mpmath.arithmetic import INFINITY, ONE, ZERO, exactly, exp, magnitude, mpfr, power_of_ten, sqrt
from symglm.methods.mpmath.landmarks import Survey
from symglm.methods.mpmath.panels import Array, Mark, MpPanel, Window, focused, graded
from symglm.methods.mpmath.parts import MpPart, Slice
from symglm.methods.mpmath.profiles import Band
from symglm.methods.mpmath.quadrature import Quadrature
from symglm.methods.mpmath.regions import RegionFinder
from symglm.methods.mpmath.supports import Support, support
from symglm.methods.mpmath.tails import check_digits, heavy_windows
from symglm.methods.mpmath.terms import Sight
from symglm.model.components import Shape
from symglm.model.lowering import Branch
from symglm.runtime import checkpoint
from symglm.symbolic.symbols import v

AtOneMean = Callable[[list[Slice], mpfr], Array]
"""(the parts at one m, the error allowed there) ↦ the lines to be averaged."""

_MOST_CROSSED = 12
# In deviations of z. Every few of them take a panel.
_FARTHEST = 20_000
# Not round, so that it is no special point.
_TYPICAL = sp.Rational(9, 7)


def _reach_of(size: sp.Expr, deviation: mpfr, quad: Quadrature) -> mpfr:
    """How many deviations of z matter to the mean of `size`, which may grow very fast."""
    unit = sp.Rational(f"{deviation:.30g}")
    size = sp.Add(*(term.xreplace({z: unit * z}) * sp.exp(-(z**2) / 2) for term in sp.Add.make_args(size)))
    check_digits(size, z, quad.numbers.number(_TYPICAL), quad)
    windows = [
        w for side in (-ONE, ONE) for w in heavy_windows(size, z, side * quad.reach, side, side * INFINITY, quad)
    ]
    reach = max([quad.reach, *(abs(end) for window in windows for end in window[:2])])
    if reach > _FARTHEST:
        raise AccuracyError(
            f"A moment has mass {float(reach):.3g} deviations out, which the mpmath method does not reach."
        )
    return mpfr(f"{reach:.3g}")


def _size(branch: Branch, sight: Sight, kept: sp.Symbol) -> sp.Expr:
    """What may grow in one variable, with the others at a typical point: a moment, or else the squared slopes."""
    parts = [branch.formula] if sight.is_blind else [slope_of(part, z) for part in (branch.formula, branch.weight)]
    size = sum(sp.Abs(part, evaluate=False) if sight is Sight.MEAN else part**2 for part in parts)
    others = {z, *(name for name, _ in branch.variables)} - {kept}
    return (branch.weight * size).xreplace(dict.fromkeys(others, _TYPICAL))


def _supports(branches: Sequence[Branch], sight: Sight, quad: Quadrature) -> dict[Shape, Support]:
    """Of every variable, widened to where a moment of the output has mass."""
    shapes = {shape for branch in branches for _, shape in branch.variables}
    found = {shape: support(shape, quad, quad.goal / 1000) for shape in shapes}
    for branch in branches if sight.is_blind else ():
        for name, shape in branch.variables:
            (low, high), total, far = found[shape].ends, found[shape].total, list[Window]()
            size = _size(branch, sight, name) * shape.density.xreplace({x: name}) / exactly(total)
            for start, side, end in ((low, -1, shape.low), (high, 1, shape.high)):
                far += heavy_windows(size, name, start, side * (high - low) / 16, quad.numbers.number(end), quad)
            found[shape] = Support((*found[shape].windows, *far), total)
    return found


class MpChannel:
    """`scored` says whether the slope in m is wanted."""

    def __init__(
        self, branches: Sequence[Branch], q: mpfr, sight: Sight, band: Band | None, scored: bool, quad: Quadrature
    ) -> None:
        self.quad, self.q, self.v, self._scored = quad, q, quad.constants[v], scored
        deviation = sqrt(q + self.v)
        # Only then are the lines not bounded by logarithms, so that a far tail can matter.
        self._grows = sight.is_blind or (scored and not self.v)
        self.reach = quad.reach
        if self._grows and deviation:
            self.reach = _reach_of(sp.Add(*(_size(branch, sight, z) for branch in branches)), deviation, quad)
        extent = mpfr(f"{self.reach * deviation * 1.02:.3g}") or ONE
        regions = RegionFinder(quad, extent, _supports(branches, sight, quad))
        self._groups = [[MpPart(region, sight, band, quad) for region in regions.of(branch)] for branch in branches]
        self.parts = [part for group in self._groups for part in group]

    def _crossings(self) -> Iterator[Mark]:
        """Where the outputs of two branches coincide, so that they cannot be told apart."""
        for first, second in combinations(self._groups[:_MOST_CROSSED], 2):
            for pair in product(first, second):
                spans = [part.region.variables[0].span for part in pair if part.moves]
                gap = pair[0].region.value - pair[1].region.value
                if gap.free_symbols == {z}:
                    low, high = max(span[0] for span in spans), min(span[1] for span in spans)
                    if low < high:
                        yield from (Mark(point, ZERO) for point in Survey(self.quad, z, low, high).zeros(gap))

    @cached_property
    def marks(self) -> list[Mark]:
        """The features in z."""
        return sorted({*(mark for part in self.parts for mark in part.input_marks), *self._crossings()})

    def _panels(self, is_even: bool) -> list[MpPanel]:
        end, blur = self.reach * sqrt(self.q), 4 * sqrt(self.v)
        marks = [Mark(centre, max(width, blur or self.quad.finest / 100)) for centre, width in self.marks]
        marks += [] if blur else self.marks
        return list(
            focused(graded(ZERO if is_even else -end, end, marks), [Window.of(-end, end, self.quad.share(end, self.q))])
        )

    def at(self, mean: mpfr, lines: AtOneMean, weight: mpfr = ONE) -> Array:
        """The lines at one m, which counts with this weight."""
        checkpoint()
        quad, reach, slack = self.quad, self.reach, ONE
        if not self._grows and weight < 1:
            spared = min(-magnitude(weight) - 1, quad.digits - 1)
            reach, slack = sqrt(reach * reach - 4.6 * spared), power_of_ten(spared)
        slices = [found for part in self.parts if (found := part.at(mean, reach, slack, self._scored))]
        return lines(slices, quad.goal * slack / 10)

    def average(self, lines: AtOneMean, is_even: bool = False) -> Array:
        quad = self.quad
        if not (self.q and any(part.moves for part in self.parts)):
            return self.at(ZERO, lines)

        def integrand(means: Array, weights: Array) -> Array:
            checkpoint(f"Integrating to {quad.digits} places, near m = {float(means[0]):.3g}")
            densities = [exp(-mean * mean / (2 * self.q)) / scale for mean in means]
            found = zip(means, densities, strict=True)
            return np.array([density * self.at(mean, lines, density * weights.sum()) for mean, density in found]).T

        scale = sqrt(quad.numbers.two_pi * self.q) / (1 + is_even)
        return quad.integral(self._panels(is_even), integrand, quad.goal)
