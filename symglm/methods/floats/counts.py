"""The lines of `nested` for Poisson counts. The channel's one form is 2√rate, about which 2√count has width 1."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from symglm.algebra.arrays import number
from symglm.methods.floats.formulas import compiled
from symglm.methods.floats.nested import fisher_rounding, output_panels, rounding_floor
from symglm.methods.floats.posteriors import NoisyPart, PartPosterior
from symglm.methods.floats.quadrature import EPSILON, Array, FloatPanels
from symglm.methods.floats.regime import Regime
from symglm.methods.floats.runs import FloatRun
from symglm.methods.floats.shared import likelihood, shared_parts, summed
from symglm.methods.floats.sharp import exact_lines

WIDTH = 2.0
"""The variance of a Gaussian whose tails cover those of 2√count."""

# The sum over counts hands over to an integral along a smooth ramp, so that neither sees an edge.
_HANDOVER, _RAMP = 150.0, 2.0
_COUNTS = np.arange(_HANDOVER + 9 * _RAMP)
_RAMP_ROOTS = 2 * np.sqrt(_HANDOVER + _RAMP * np.array([-9, -3, 3, 9]))


def _log_peak(k: Array) -> Array:
    """ln P(k) at rate k."""
    series = -np.log(2 * math.pi * k) / 2 - (1 / 12 - (1 / 360 - (1 / 1260 - 1 / (1680 * k**2)) / k**2) / k**2) / k
    return np.where(k > 30, series, special.xlogy(k, k) - k - special.gammaln(k + 1))


@lru_cache(maxsize=256)
def _with_rate(run: FloatRun) -> FloatRun:
    return replace(run, value=compiled(run.value.expression**2))


class _Counted(NoisyPart):
    @cached_property
    def knots(self) -> Array:
        """Those of the rate, which is smooth where its root is not."""
        return _with_rate(self.run).knots

    def window(self, row: Array, y: Array) -> tuple[Array, FloatPanels]:
        if not self.run.is_flat:
            return super().window(row, y)
        return self.centre[row], self.panels(row, self.low[row], self.high[row], self.centre[row])

    def given(self, t: Array, offset: Array, matters: Array) -> PartPosterior:
        root = self.run.value(t)
        seen = np.where(root - offset > 1e-3, root - offset, 0.0)
        ratio, excess = offset / seen, offset * (seen + root) / 4
        log_ratio = np.where(ratio > -0.5, np.log1p(ratio), np.log(root / seen))
        log = np.where(seen > 0, seen**2 / 2 * log_ratio - excess + _log_peak(seen**2 / 4), -(root**2) / 4)
        score = -2 * np.where(seen > 0, excess, root**2 / 4) * self.run.value.log_slope(t) if self.by_parts else 0.0
        return PartPosterior(log, 0.0, 0.0, score)


def _parts(regime: Regime, m: Array) -> list[NoisyPart]:
    origin = np.full(len(m), -number(regime.channel.centre))
    return [part for placed in regime.placed if (part := _Counted(placed, regime, m, origin)).active.any()]


def _chances(parts: list[NoisyPart], row: Array, roots: Array, matters: Array) -> Array:
    """P(count|m) and its slope in m, at roots = 2√count."""
    total = np.zeros((2, *roots.shape))
    for part in parts:
        found = part.integrated(row, roots, matters)
        chance = np.exp(found.log)
        total += np.where(chance > 0, [chance, chance * found.score], 0)
    return total


def _table(parts: list[NoisyPart], importance: Array) -> Array:
    """The chances of the counts that are summed, with one line for each m."""
    roots, margin = 2 * np.sqrt(_COUNTS), parts[0].regime.reach * math.sqrt(WIDTH)
    lows, highs = zip(*(part.extent() for part in parts), strict=True)
    row, k = np.nonzero(
        (roots > np.min(lows, axis=0)[:, None] - margin) & (roots < np.max(highs, axis=0)[:, None] + margin)
    )
    table = np.zeros((2, len(importance), len(_COUNTS)))
    table[:, row, k] = _chances(parts, row, roots[k, None], importance[row, None])[..., 0]
    return table


def _lines(regime: Regime, chance: Array, slope: Array, log: Array | None = None) -> Array:
    log, score = np.log(chance) if log is None else log, slope / chance
    lines = [-log, np.ones_like(log), score**2, 8 * EPSILON * abs(log), fisher_rounding(regime, score, abs(score))]
    return np.where(chance > 1e-300, chance * np.array(lines), 0)


def _log_chances(chances: Array) -> Array:
    """The logarithm of a nearly certain 0 is taken from the other counts."""
    logs = np.log(chances)
    logs[:, 0] = np.where(chances[:, 0] > 1 - 1e-3, np.log1p(-chances[:, 1:].sum(axis=1)), logs[:, 0])
    return logs


def _handed_over(roots: Array) -> Array:
    """The share of the integral, times the counts per unit of root."""
    return roots / 2 * special.ndtr((roots**2 / 4 - _HANDOVER) / _RAMP)


def _beyond_the_sum(parts: list[NoisyPart], regime: Regime) -> FloatPanels:
    panels = output_panels(parts, 1.0, regime.reach * regime.deviation).cut(_RAMP_ROOTS)
    return panels.where(panels.low >= _RAMP_ROOTS[0])


def together(regime: Regime, m: Array, importance: Array) -> Array | None:
    """By way of `shared`. None if too much cancels."""
    parts, centre = shared_parts(regime, m, _Counted), number(regime.channel.centre)
    for part in parts:
        part.wide.origin = np.full(1, -centre)

    def lines(roots: Array, matters: Array) -> Array:
        slope, chance = likelihood(parts, roots, matters)
        return exact_lines(regime, slope, chance) * chance

    def integrand(roots: Array, matters: Array) -> Array:
        return lines(roots, matters * _handed_over(roots)) * _handed_over(roots)[:, None]

    total = special.ndtr((_HANDOVER - _COUNTS) / _RAMP) @ lines(2 * np.sqrt(_COUNTS), importance.sum() + 0 * _COUNTS)
    total += summed(regime.rule, integrand, _beyond_the_sum([part.wide for part in parts], regime), importance, total)
    entropy, _, fisher, *roundings = total @ importance
    return total if roundings[0] < 1e-11 * entropy and roundings[1] < 1e-11 * fisher else None


def apart(regime: Regime, m: Array, importance: Array) -> Array:
    parts = _parts(regime, m)
    chances, slopes = _table(parts, importance)
    complete = np.max([part.extent()[1] for part in parts], axis=0) < 10
    logs = np.where(complete[:, None], _log_chances(chances), np.log(chances))
    total = _lines(regime, chances, slopes, logs) @ special.ndtr((_HANDOVER - _COUNTS) / _RAMP)
    total[3] += 8 * EPSILON * ~complete

    def integrand(row: Array, roots: Array, matters: Array) -> Array:
        share = _handed_over(roots)
        return share * _lines(regime, *_chances(parts, row, roots, matters * share))

    panels = _beyond_the_sum(parts, regime)
    enough = rounding_floor(total @ importance) + regime.rule.tolerance * total @ importance
    return total + regime.rule.integrate(integrand, panels, importance, lambda sums: rounding_floor(sums) + enough)
