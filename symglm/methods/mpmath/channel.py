"""One channel at one point, in one pass: its parts, and the average over m."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, product

import numpy as np

from symglm.algebra.functions import z
from symglm.methods.mpmath.arithmetic import ONE, ZERO, exp, magnitude, mpfr, power_of_ten, sqrt
from symglm.methods.mpmath.landmarks import Survey
from symglm.methods.mpmath.panels import Array, Mark, MpPanel, Window, focused, graded
from symglm.methods.mpmath.parts import MpPart, Slice
from symglm.methods.mpmath.profiles import Band
from symglm.methods.mpmath.quadrature import Quadrature
from symglm.methods.mpmath.regions import RegionFinder
from symglm.methods.mpmath.tails import reach_of, supports_of
from symglm.methods.mpmath.terms import Sight
from symglm.model.lowering import Branch
from symglm.runtime import checkpoint
from symglm.symbolic.symbols import v

AtOneMean = Callable[[list[Slice], mpfr], Array]
"""(the parts at one m, the error allowed there) ↦ the lines to be averaged."""

_MOST_CROSSED = 12


class MpChannel:
    """`scored` says whether the slope in m is wanted."""

    def __init__(
        self, branches: Sequence[Branch], q: mpfr, sight: Sight, band: Band | None, scored: bool, quad: Quadrature
    ) -> None:
        self.quad, self.q, self.v, self._scored = quad, q, quad.constants[v], scored
        deviation = sqrt(q + self.v)
        # Only then are the lines not bounded by logarithms, so that a far tail can matter.
        self._grows = sight.is_blind or (scored and not self.v)
        self.reach = reach_of(branches, sight, deviation, quad) if self._grows and deviation else quad.reach
        extent = mpfr(f"{self.reach * deviation * 1.02:.3g}") or ONE
        regions = RegionFinder(quad, extent, supports_of(branches, sight, deviation, self.reach, quad))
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
