"""What one run contributes to the posterior, given a noisy output."""

import math
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from symglm.methods.floats.laws import truncated
from symglm.methods.floats.parts import FloatPart
from symglm.methods.floats.quadrature import Array, FloatPanels

_CALM = 0.5
"""Below this unrest, Gauss–Hermite nodes that all y share are fewer than panels would need."""
_hermite = cache(np.polynomial.hermite_e.hermegauss)


class PartPosterior(NamedTuple):
    """Given Y = y and this part: the mean of X − y, the variance of X, and ∂/∂m of `log`.

    `log` is the logarithm of the part's share of p(y|m), times √(2π·noise) if there is noise.
    """

    log: Array
    offset: Any
    variance: Any
    score: Any


class NoisyPart(FloatPart):
    """A part whose output is seen through Gaussian noise."""

    def posterior(self, row: Array, y: Array, matters: Array) -> PartPosterior:
        """At outputs y, which have one line for each entry of `row`."""
        noise, run, column = self.regime.noise, self.run, row[:, None]
        if run.is_flat:
            offset = (self.level - self.origin)[column] - y
            return PartPosterior(self.chance[0][column] - offset**2 / (2 * noise), offset, 0.0, self.chance[1][column])
        if run.slope is not None and self.law.is_gaussian and not self.is_point:
            total = run.slope**2 * self.law.variance + noise
            if run.high - run.low > 0.3 * math.sqrt(self.law.variance * noise / total):
                return self._linear(column, y, run.slope, total)
        return self.integrated(row, y, matters)

    def _linear(self, row: Array, y: Array, slope: float, total: float) -> PartPosterior:
        """The posterior of t is a truncated Gaussian."""
        noise, v = self.regime.noise, self.law.variance
        rise = y - self.output(row, np.zeros(row.shape))
        miss = rise - slope * self.centre[row]
        mean, deviation = (slope * v * rise + noise * self.centre[row]) / total, math.sqrt(v * noise / total)
        low, high = (
            (s[row] - mean) / deviation if math.isfinite(end) else None
            for s, end in ((self.start, self.run.low), (self.stop, self.run.high))
        )
        mass, at_low, at_high, variance = truncated(low, high)
        shift = at_low - at_high
        log = np.log(mass) - miss**2 / (2 * total) + (self.run.log_weight + math.log(noise / total) / 2)
        score = slope * miss / total + shift * (deviation / v)
        if self.by_parts:
            jumping = at_low * self.run.jumps[0] - at_high * self.run.jumps[1]
            score = slope * miss / total + jumping / deviation - shift * (slope**2 * deviation / noise)
        variance = (slope * deviation) ** 2 * variance
        return PartPosterior(log, slope * deviation * shift - miss * (noise / total), variance, score * self.moves)

    def window(self, row: Array, y: Array) -> tuple[Array, FloatPanels]:
        """Where in s the output y may come from: a point there, and panels measured from it."""
        deviation = self.regime.deviation
        ends = [
            self.preimage(row, y + side * (self.regime.reach + 0.3) * deviation, 0.3 * deviation) for side in (-1, 1)
        ]
        low, high = np.minimum(*ends), np.maximum(*ends)
        middle = np.clip(self.centre[row], low, high)
        panels = self.panels(row, low, high, middle)
        span = self.run.value.change((self.pivot[row] + middle)[panels.row] + panels.low, panels.high - panels.low)
        return middle, panels.divided(np.clip(np.nan_to_num(abs(span) / (7 * deviation)), 0, 4).astype(int) + 1)

    def given(self, t: Array, offset: Array, matters: Array) -> PartPosterior:
        """The same as `posterior` if t is known; the value there exceeds y by `offset`. Its mean is from that value."""
        noise = self.regime.noise
        score = -offset * self.run.value.slope(t) / noise if self.by_parts else 0.0
        return PartPosterior(offset**2 / (-2 * noise), 0.0, 0.0, score)

    @cached_property
    def _unrest(self) -> Array:
        """At each m, the width of the law of t as a share of the least width on which the likelihood changes."""
        if not self.law.is_gaussian or self.is_point:
            return np.full(len(self.m), 0.0 if self.is_point else np.inf)
        knots, deviation = np.array([self.run.ends[0], *self.knots, self.run.ends[1]]), math.sqrt(self.law.variance)
        spacing = np.diff(knots).take(np.searchsorted(knots, self.m) - 1, mode="clip")
        rate = self.run.rate(np.add.outer(self.law.knots, self.m), self.regime.deviation).max(axis=0)
        crossed = np.searchsorted(knots, self.m + self.law.high) - np.searchsorted(knots, self.m + self.law.low)
        inside = (self.start < self.low) & (self.high < self.stop) & (crossed < 2)
        return np.where(inside, deviation * np.maximum(rate, 10 / spacing), np.inf)

    def _hermite(self, unrest: float) -> tuple[Array, Array]:
        """Nodes, and weights against dt. By Mehler's formula each node divides the error by 1 + 1/unrest²."""
        if self.is_point:
            return np.zeros(1), np.ones(1)
        count = math.ceil(1.8 * self.regime.rule.order / math.log1p(max(unrest, 0.04) ** -2))
        (nodes, weights), deviation = _hermite(count), math.sqrt(self.law.variance)
        return deviation * nodes, deviation * weights * np.exp(nodes**2 / 2)

    def _integrand(self, row: Array, middle: Array, y: Array, step: Array, matters: Array) -> Array:
        """The joint density at s = middle + step, and that times the change of X, its square and the score."""
        base, h = self.pivot[row] + middle, (middle - self.centre[row]) + step
        t, change = base + step, self.run.value.change(base, step)
        log = self.log_weight(t) + (0.0 if self.is_point else self.law.log_density(h))
        known = self.given(t, (self.output(row, middle) - y) + change, matters * np.exp(log))
        mass, change = np.exp(log + known.log), change + known.offset
        score = known.score if self.by_parts else self.law.score(h)
        if self.by_parts and not self.run.weight.is_constant:
            score = score + self.run.weight.log_slope(t)
        return np.where(mass > 0, [mass, mass * change, mass * (change**2 + known.variance), mass * score], 0.0)

    def integrated(self, row: Array, y: Array, matters: Array) -> PartPosterior:
        """The same as `posterior`, by quadrature in t."""
        middle, sums = self.centre[row, None] + np.zeros_like(y), np.zeros((4, *y.shape))
        if (wild := (self.active & ~(self._unrest < _CALM))[row]).any():
            rows, seen = np.repeat(row[wild], y.shape[1]), y[wild].ravel()
            places, panels = self.window(rows, seen)
            found = self.regime.rule.integrate(
                lambda k, *nodes: self._integrand(rows[k, None], places[k, None], seen[k, None], *nodes),
                panels,
                matters[wild].ravel(),
            )
            middle[wild], sums[:, wild] = places.reshape(-1, y.shape[1]), found.reshape(4, -1, y.shape[1])
        if (calm := self.active[row] & ~wild).any():
            rows, (nodes, weights) = row[calm], self._hermite(self._unrest[row[calm]].max())
            nodes, shares = nodes[:, None, None], matters[calm] * weights[:, None, None]
            found = self._integrand(rows[:, None], self.centre[rows, None], y[calm], nodes, shares)
            sums[:, calm] = np.einsum("n,knry->kry", weights, found)
        for sign, s in self.edges() if self.by_parts else ():
            sums[3] += sign * self._integrand(row[:, None], middle, y, s[row, None] - middle, matters)[0]
        mean, square, score = sums[1:] / sums[0]
        offset = self.output(row[:, None], middle) - y
        return PartPosterior(np.log(sums[0]), offset + mean, np.maximum(square - mean**2, 0), score * self.moves)
