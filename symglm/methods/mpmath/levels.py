"""The integrals that are left in a term, nested one in another.

Each is of a law, which does not depend on y, times a likelihood, which does not depend on m. Both are kept for each
panel, so that most pairs (m, y) cost a few dot products.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symglm.algebra.functions import z
from symglm.methods.mpmath.arithmetic import ONE, ZERO, mpfr
from symglm.methods.mpmath.panels import Array, MpPanel, Window, cut, focused
from symglm.methods.mpmath.profiles import Band, Profile
from symglm.methods.mpmath.quadrature import Quadrature, RoundingError
from symglm.methods.mpmath.terms import MpTerm, Sight
from symglm.symbolic.symbols import m, v, y

Values = tuple[mpfr, ...]


class Reading(NamedTuple):
    """An observation, and the error allowed in its likelihood."""

    y: mpfr
    tolerance: mpfr


class _Factor(NamedTuple):
    lines: Any
    size: mpfr
    error: mpfr


class Level:
    """The integral over one variable. `outer` is m for the first, and the earlier variables for the others."""

    def __init__(self, term: MpTerm, depth: int, sight: Sight, band: Band | None, quad: Quadrature) -> None:
        self.variable, self.quad, self._sight, self._band = term.variables[depth], quad, sight, band
        self._guides, name = term.guides[depth], self.variable.name
        self.is_solved, self._is_first = term.solved == depth, depth == 0
        self.names = tuple(variable.name for variable in term.variables[:depth]) or (m,)
        self._width = len(term.lines)
        later = term.variables[depth + 1 :]
        self.inner = Level(term, depth + 1, sight, None if self.is_solved else band, quad) if later else None
        limits = [end for variable in later for end in (variable.low, variable.high, variable.origin)]
        law, rest = term.laws[depth], sp.Tuple(*term.lines, *term.laws[depth + 1 :], *limits, *self._guides)
        self._needed = [place for place, outer in enumerate(self.names) if rest.has(outer) and not self._is_first]
        self._needed_names = tuple(self.names[place] for place in self._needed)
        known = {name, *self._needed_names}
        formulas = [law, *term.laws[depth + 1 :], *limits, *(() if term.is_closed else term.lines)]
        self._others = [formula for formula in formulas if formula.free_symbols <= known]
        self._others += [
            end
            for variable in term.variables[1:]
            for end in (variable.low, variable.high)
            if self._is_first and end.free_symbols <= known
        ]
        if not term.is_closed:
            is_spread = name == z and quad.constants[v] > 0
            laws = [law * term.input_density, law * term.input_density.diff(m)] if is_spread else [law]
            self._law = quad.program(laws, self.names, (name,))
            self._lines = None if later else quad.program(term.lines, (*self._needed_names, name), (y,))
        self._limits = quad.program([self.variable.low, self.variable.high, self.variable.origin], self.names)
        self._profiles: dict[Values, Profile] = {}

    def profile(self, needed: Values = ()) -> Profile:
        if (profile := self._profiles.get(needed)) is None:
            if len(self._profiles) > 2000:
                self._profiles.clear()
            given = dict(zip(self._needed_names, needed, strict=True))
            profile = self._profiles[needed] = Profile(self.variable, self._guides, self._others, given, self.quad)
        return profile

    def given(self, outer: Values, windows: Sequence[Window] | None = None) -> "Given":
        return Given(self, outer, windows)

    def mesh(self, needed: Values, observation: mpfr) -> list[MpPanel]:
        profile = self.profile(needed)
        return profile.mesh(self._band(observation)) if self._band else profile.panels

    def _prepared(self, needed: Values, panel: MpPanel) -> Any:
        return self._lines(*needed, self.quad.nodes(panel)[0])  # type: ignore[misc]

    def likelihood(self, needed: Values, points: Array, seen: Reading, prepared: Any = None) -> Array:
        """Its lines at these points of the variable."""
        lines = np.empty((self._width, len(points)), object)
        if self.inner is None:
            for line, values in zip(lines, (prepared or self._lines(*needed, points))(seen.y), strict=True):  # type: ignore[misc]
                line[:] = values
            return lines
        outer = [ZERO] * (0 if self._is_first else len(self.names))
        for place, value in zip(self._needed, needed, strict=True):
            outer[place] = value
        for column, point in enumerate(points):
            lines[:, column] = self.quad.cached(self.inner.given, (*outer, point)).integral(seen)
        return lines

    def factor(self, needed: Values, panel: MpPanel, seen: Reading) -> _Factor:
        prepared = None if self.inner else self.quad.cached(self._prepared, needed, panel)
        lines = self.likelihood(needed, self.quad.nodes(panel)[0], seen, prepared)
        gauges = lines if self._sight.is_blind else lines[:1]
        if not abs(gauges).sum().is_finite():
            raise RoundingError(
                f"The formula has no real value between {float(panel.low):.6g} and {float(panel.high):.6g}."
            )
        return _Factor(lines, abs(gauges).max(), sum((self.quad.rule.error(line, panel) for line in gauges), ZERO))

    def roots(self, needed: Values, observation: mpfr) -> tuple[Array, Array]:
        """Where the output equals the observation, and the absolute slopes there."""
        profile = self.profile(needed)
        roots = [run.inverse(observation, ZERO) for (run,) in profile.runs if run.least < observation < run.greatest]
        return np.array(roots, object), np.array([abs(profile.slope(root)) for root in roots], object)


class Given:
    """A level at fixed values of what is outside it. The first level also gives the slope in m, as its first line."""

    def __init__(self, level: Level, outer: Values, windows: Sequence[Window] | None) -> None:
        self.level, self._quad = level, level.quad
        self._needed = tuple(outer[place] for place in level._needed)
        self.low, self.high, origin = level._limits(*outer)
        if windows is None:
            windows = [Window(origin + low, origin + high, size) for low, high, size in level.variable.windows]
        self.windows = [
            Window(max(low, self.low), min(high, self.high), size)
            for low, high, size in windows
            if low < self.high and high > self.low and self.low < self.high
        ]
        self._outer = outer
        self._zeros = np.full(level._width + level._is_first, ZERO)
        # What depends on an outer variable is not met twice.
        self._cached: Callable[..., Any] = (lambda f, *at: f(*at)) if self._needed else self._quad.cached
        self._focus: dict[MpPanel, list[MpPanel]] = {}
        self._law: Any = None

    def law(self, points: Any) -> list[Any]:
        self._law = self._law or self.level._law(*self._outer)
        return self._law(points)

    def _weights(self, panel: MpPanel) -> _Factor:
        nodes, weights = self._quad.nodes(panel)
        lines = [line * weights for line in self.law(nodes)]
        if not (size := abs(lines[0]).sum()).is_finite():
            raise RoundingError(
                f"A probability has no real value between {float(panel.low):.6g} and {float(panel.high):.6g}."
            )
        return _Factor(lines, size, self._quad.rule.error_of_sum(lines[0], panel))

    def panels(self, mesh: Sequence[MpPanel]) -> list[MpPanel]:
        """Those parts of the mesh that hold mass."""
        if not self.windows:
            return []
        low, high = min(window.low for window in self.windows), max(window.high for window in self.windows)
        found = []
        for panel in mesh:
            if panel.low < high and panel.high > low:
                if panel not in self._focus:
                    if len(self._focus) > 200:
                        self._focus.clear()
                    self._focus[panel] = list(focused(cut([panel], (self.low, self.high)), self.windows))
                found += self._focus[panel]
        return found

    def combined(self, laws: Sequence[Array], lines: Array) -> Array:
        sums = lines.dot(laws[0])
        return np.array([lines[0].dot(laws[1]) if laws[1:] else ZERO, *sums]) if self.level._is_first else sums

    def at_roots(self, roots: Array, slopes: Array, tolerances: Array) -> Array:
        """The share in the density of each point at which the output equals its observation, as a column."""
        level, found = self.level, np.full((len(self._zeros), len(roots)), ZERO)
        (kept,) = np.nonzero((self.low < roots) & (roots < self.high) & (slopes > 0))
        if len(kept):
            seen = Reading(ZERO, tolerances.min() if level.inner else ZERO)
            (line,), laws = level.likelihood(self._needed, roots[kept], seen), self.law(roots[kept])
            found[-1, kept] = laws[0] * line / slopes[kept]
            if laws[1:]:
                found[0, kept] = laws[1] * line / slopes[kept]
        return found

    def integral(self, seen: Reading, slack: mpfr = ONE) -> Array:
        level, quad, needed = self.level, self._quad, self._needed
        if not self.windows:
            return self._zeros
        if level.is_solved:
            roots, slopes = self._cached(level.roots, needed, seen.y)
            return self._zeros + self.at_roots(roots, slopes, np.array([seen.tolerance])).sum(axis=1)
        tolerance = seen.tolerance * slack

        def estimate(panel: MpPanel) -> tuple[mpfr, Callable[[], Any]]:
            law, likelihood = quad.cached(self._weights, panel), self._cached(level.factor, needed, panel, seen)
            if 1000 * (size := law.size * likelihood.size) < tolerance:
                return ZERO, mpfr
            error = quad.beyond_rounding(law.error * likelihood.size + law.size * likelihood.error, size)
            return error, lambda: self.combined(law.lines, likelihood.lines)

        return quad.summed(self.panels(self._cached(level.mesh, needed, seen.y)), estimate, tolerance, self._zeros)
