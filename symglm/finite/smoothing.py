"""p(y | m) = ∫ N(z; m, v) P(y | z) dz for any output, as a table of Taylor series in m.

One quadrature rule in z serves every unit and every candidate, so a candidate costs a few multiplications.
"""

import math
from collections.abc import Iterator

import numpy as np
import sympy as sp

from symglm import limits
from symglm.algebra.arrays import at
from symglm.errors import InputError
from symglm.finite.likelihood import Likelihood, log_weight, spread_of
from symglm.finite.mixtures import Mixture, Option
from symglm.methods.floats.forms import BranchForm
from symglm.methods.floats.laws import REACH
from symglm.methods.floats.quadrature import PANEL, Array, FloatPanels, resolved
from symglm.methods.floats.runs import FloatRun, runs_of, window_for

_ORDER = 20
# In standard deviations. With this degree the series is good to 1e-9 where p is not negligible.
_SPACING, _DEGREE = 0.25, 7
_ROWS_AT_ONCE = 128
_BISECTIONS = 56


def _runs(formula: sp.Expr, end: float) -> list[FloatRun]:
    """The intervals on which a formula in z is analytic and monotone, as far as `end` from 0."""
    return runs_of(BranchForm(sp.S.One, formula), window_for(end), sp.S.Zero)


def _preimages(option: Option, y: Array, end: float) -> Iterator[tuple[Array, Array, Array]]:
    """Where the centre equals a y: the unit, the z, and the size of the slope there."""
    for run in _runs(option.centre, end):
        # Rounding may carry an end just out of the formula's domain.
        low, high = run.ends + 1e-14 * np.ptp(run.ends) * np.array([1, -1])
        is_above = run.value(np.array([low, high])) > y[:, None]
        (units,) = np.nonzero(is_above[:, 0] != is_above[:, 1])
        places, width = np.full(len(units), low), high - low
        for _ in range(_BISECTIONS if len(units) else 0):
            width /= 2
            places += width * ((run.value(places + width) > y[units]) == is_above[units, 0])
        yield units, places, abs(run.value.slope(places))


class Smoothed:
    """The likelihood of `y` given the mean m of its input. `truth` is the m from which it was drawn."""

    def __init__(self, mixture: Mixture, noise: float, y: Array, truth: Array) -> None:
        self._mixture, self._noise, self._y, self._deviation = mixture, noise, y, math.sqrt(mixture.blur)
        self._step = _SPACING * self._deviation
        self._tabulate(float(abs(truth).max()))

    def _rule(self, end: float) -> tuple[Array, Array]:
        """P(y | z) dz on (−end, end), as sorted nodes and one column of weights for each unit."""
        coarse = np.linspace(-end, end, math.ceil(2 * end / (PANEL * self._deviation)) + 1)
        cuts = [run.low for formula in self._mixture.formulas for run in _runs(formula, end)]
        knots = np.union1d(coarse, np.clip(cuts, -end, end))
        nodes = FloatPanels.between(knots[:-1], knots[1:]).nodes(_ORDER)[0].ravel()
        likelihood = Likelihood.of(self._mixture, self._noise, self._y, nodes[None])
        self.sharp = likelihood.sharp
        seeds, places, masses = [knots], [], []
        for option in self._mixture.options:
            # A peak that falls between two nodes would escape the refinement.
            strides = np.diff(at(option.centre, nodes) + 0 * nodes)
            if np.any(strides**2 > 4 * np.min(spread_of(option, self._noise, nodes))):
                for units, roots, slopes in _preimages(option, self._y, end):
                    spread = spread_of(option, self._noise, roots) + 0 * roots
                    offsets = np.outer(np.sqrt(spread) / slopes, [-27, -9, -3, 0, 3, 9, 27])
                    seeds.append(np.nan_to_num(roots[:, None] + offsets)[spread > 0].ravel().clip(-end, end))
                    mass = np.exp(log_weight(option, roots)) / slopes * ((spread == 0) & ~self.sharp[units, 0])
                    places.append(roots)
                    masses.append(np.nan_to_num(mass, posinf=0)[:, None] * (units[:, None] == np.arange(len(self._y))))

        def values(points: Array) -> Array:
            return np.exp(likelihood.log(points.reshape(1, -1))).reshape(-1, *points.shape)

        knots = resolved(values, np.unique(np.concatenate(seeds)), _ORDER, 1e-6)
        nodes, weights = (part.ravel() for part in FloatPanels.between(knots[:-1], knots[1:]).nodes(_ORDER))
        order = np.argsort(everywhere := np.concatenate([nodes, *places]))
        return everywhere[order], np.vstack([(values(nodes) * weights).T, *masses])[order]

    def _tabulate(self, needed: float) -> None:
        self._half = math.ceil(2 * needed / self._step) + 1
        if needed > limits.SMOOTHING_RANGE * self._deviation:
            raise InputError(
                f"The noise before the output's activation is too weak to integrate: its standard deviation must "
                f"be at least 1/{limits.SMOOTHING_RANGE} of the largest input, {needed:.3g}."
            )
        means, window = np.arange(-self._half, self._half + 1) * self._step, REACH * self._deviation
        nodes, weights = self._rule(means[-1] + window)
        self._table = np.empty((_DEGREE + 1, len(means), len(self._y)))
        for start in range(0, len(means), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            near = slice(*np.searchsorted(nodes, [means[rows][0] - window, means[rows][-1] + window]))
            u = (nodes[near] - means[rows, None]) / self._deviation
            # The kernel's Taylor coefficients are He_k(u)/k! times its value.
            before, term = 0 * u, np.exp(-u * u / 2) / (self._deviation * math.sqrt(2 * math.pi))
            for degree in range(_DEGREE + 1):
                self._table[degree, rows] = term @ weights[near]
                before, term = term, (u * term - before) / (degree + 1)

    def _series(self, means: Array) -> tuple[Array, Array]:
        """The coefficients at the nearest row, and the distance from it in standard deviations."""
        if (needed := float(abs(means).max())) > self._half * self._step:
            self._tabulate(needed)
        row = np.rint(means / self._step)
        entries = (row.astype(np.intp) + self._half) * len(self._y) + np.arange(len(self._y))[:, None]
        return self._table.reshape(_DEGREE + 1, -1).take(entries, axis=1), means / self._deviation - row * _SPACING

    def log(self, means: Array) -> Array:
        coefficients, offset = self._series(means)
        return np.log(np.maximum(np.polynomial.polynomial.polyval(offset, coefficients, tensor=False), 0))

    def score(self, means: Array) -> Array:
        """∂ ln p/∂m, and 0 where p vanishes."""
        coefficients, offset = self._series(means)
        value, slope = coefficients[-1], 0.0
        for coefficient in coefficients[-2::-1]:
            value, slope = value * offset + coefficient, slope * offset + value
        return np.where(value > 1e-290, slope / (value * self._deviation), 0.0)
