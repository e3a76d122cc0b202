"""What one arm contributes to the posterior, given a noisy output."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symglm.methods.floats.laws import truncated
from symglm.methods.floats.parts import Part
from symglm.methods.floats.quadrature import PANEL, Array, Panels

_MOST_SHARED_PANELS = 16


class Posterior(NamedTuple):
    """Given Y = y and this part: the mean of X − y, the variance of X, and ∂/∂m of `log`.

    `log` is the logarithm of the part's share of p(y|m), times √(2π·noise) if there is noise.
    """

    log: Array
    offset: Any
    variance: Any
    score: Any


class Observed(Part):
    """A part whose output is seen through Gaussian noise."""

    def posterior(self, row: Array, y: Array, matters: Array) -> Posterior:
        """At outputs y, which have one line for each entry of `row`."""
        noise, arm, column = self.setting.noise, self.arm, row[:, None]
        if arm.is_flat:
            offset = (self.level - self.origin)[column] - y
            return Posterior(self.chance[0][column] - offset**2 / (2 * noise), offset, 0.0, self.chance[1][column])
        if arm.slope is not None and self.law.is_gaussian and not self.is_point:
            total = arm.slope**2 * self.law.variance + noise
            if arm.high - arm.low > 0.3 * math.sqrt(self.law.variance * noise / total):
                return self._linear(column, y, arm.slope, total)
        if not (self.is_point or arm.spread) and self._shared_nodes is not None:
            return self._summed(row, y, *self._shared_nodes)
        rows, flat = np.repeat(row, y.shape[1]), y.ravel()
        return Posterior(*(line.reshape(y.shape) for line in self.integrated(rows, flat, matters.ravel())))

    def _linear(self, row: Array, y: Array, slope: float, total: float) -> Posterior:
        """The posterior of t is a truncated Gaussian."""
        noise, v = self.setting.noise, self.law.variance
        rise = y - self.output(row, np.zeros(row.shape))
        miss = rise - slope * self.centre[row]
        mean, deviation = (slope * v * rise + noise * self.centre[row]) / total, math.sqrt(v * noise / total)
        low, high = (
            (s[row] - mean) / deviation if math.isfinite(end) else None
            for s, end in ((self.start, self.arm.low), (self.stop, self.arm.high))
        )
        mass, at_low, at_high, variance = truncated(low, high)
        shift = at_low - at_high
        log = np.log(mass) - miss**2 / (2 * total) + (self.arm.log_weight + math.log(noise / total) / 2)
        score = slope * miss / total + shift * (deviation / v)
        if self.by_parts:
            jumping = at_low * self.arm.jumps[0] - at_high * self.arm.jumps[1]
            score = slope * miss / total + jumping / deviation - shift * (slope**2 * deviation / noise)
        variance = (slope * deviation) ** 2 * variance
        return Posterior(log, slope * deviation * shift - miss * (noise / total), variance, score * self.moves)

    @cached_property
    def _shared_nodes(self) -> tuple[Array, Array, Array] | None:
        """Nodes in t for all y, if the noise is about as wide as the law of the output.

        For each m: an output, the change from it at each node, and five factors for each node.
        """
        rows, arm = np.arange(len(self.m)), self.arm
        base = np.clip(self.centre, self.low, self.high)
        panels, start = self.panels(rows, self.low, self.high, base), self.pivot + base
        rate = arm.rate(start[panels.row] + np.linspace(panels.low, panels.high, 5), self.setting.deviation)
        counts = np.ceil(np.hypot(rate.max(axis=0) * (panels.high - panels.low), PANEL) / 7)
        if arm.slope is None:
            counts += panels.high - panels.low > np.diff([arm.ends[0], *arm.knots, arm.ends[1]]).min() / 2
        if not np.bincount(panels.row, counts).max() <= _MOST_SHARED_PANELS:
            return None
        step, weights = panels.divided(counts.astype(int)).padded(len(rows), self.setting.rule.order)
        edges = self.edges() if self.by_parts else []
        step = np.column_stack([step, *(np.where(self.active, s - base, 0) for _, s in edges)])
        t, h = start[:, None] + step, (base - self.centre)[:, None] + step
        density, change = np.exp(self.law.log_density(h) + self.log_weight(t)), arm.value.change(start[:, None], step)
        mass = density * np.pad(weights, ((0, 0), (0, len(edges))))
        # The score is the fourth factor minus the fifth times (output − y).
        pull = mass * arm.value.slope(t) / self.setting.noise if self.by_parts else 0 * mass
        score = mass * (arm.weight.log_slope(t) if self.by_parts else self.law.score(h)) - pull * change
        for k, (sign, _) in enumerate(edges, weights.shape[1]):
            score[:, k] = sign * density[:, k] * self.active
        factors = np.stack([mass, mass * change, mass * change**2, score, pull], axis=-1)
        return self.output(rows, base), np.nan_to_num(change), np.where(np.isfinite(factors), factors, 0)

    def _summed(self, row: Array, y: Array, outputs: Array, change: Array, factors: Array) -> Posterior:
        offset, sums = outputs[row, None] - y, []
        for lines in np.array_split(np.arange(len(row)), len(row) // 40 + 1):
            logs = offset[lines, :, None] + change[row[lines], None, :]
            logs *= logs * (-0.5 / self.setting.noise)
            sums.append(np.exp(np.maximum(logs, -600, out=logs), out=logs) @ factors[row[lines]])
        mass, first, second, score, pull = np.concatenate(sums).transpose(2, 0, 1)
        mean, score = first / mass, (score - pull * offset) / mass
        log = np.where(mass > 1e-250, np.log(mass), -np.inf)
        return Posterior(log, offset + mean, np.maximum(second / mass - mean**2, 0), score * self.moves)

    def window(self, row: Array, y: Array) -> tuple[Array, Panels]:
        """Where in s the output y may come from: a point there, and panels measured from it."""
        deviation = self.setting.deviation
        ends = [
            self.preimage(row, y + side * (self.setting.reach + 0.3) * deviation, 0.3 * deviation) for side in (-1, 1)
        ]
        low, high = np.minimum(*ends), np.maximum(*ends)
        middle = np.clip(self.centre[row], low, high)
        panels = self.panels(row, low, high, middle)
        span = self.arm.value.change((self.pivot[row] + middle)[panels.row] + panels.low, panels.high - panels.low)
        return middle, panels.divided(np.clip(np.nan_to_num(abs(span) / (7 * deviation)), 0, 4).astype(int) + 1)

    def given(self, t: Array, offset: Array, matters: Array) -> Posterior:
        """The same as `posterior` if t is known; the value there exceeds y by `offset`. Its mean is from that value."""
        noise = self.setting.noise
        score = -offset * self.arm.value.slope(t) / noise if self.by_parts else 0.0
        return Posterior(offset**2 / (-2 * noise), 0.0, 0.0, score)

    @cached_property
    def _calm(self) -> Array:
        """At which m the law of t is so narrow that a few Gauss–Hermite nodes do."""
        if not self.law.is_gaussian or self.is_point:
            return np.full(len(self.m), self.is_point)
        knots, deviation = np.array([self.arm.ends[0], *self.knots, self.arm.ends[1]]), math.sqrt(self.law.variance)
        spacing = np.diff(knots).take(np.searchsorted(knots, self.m) - 1, mode="clip")
        rate = self.arm.rate(np.add.outer(self.law.knots, self.m), self.setting.deviation).max(axis=0)
        inside = (self.start < self.low) & (self.high < self.stop)
        return inside & (deviation * np.maximum(rate, 10 / spacing) < 0.05)

    def _hermite(self) -> tuple[Array, Array]:
        """Nodes, and weights against dt."""
        if self.is_point:
            return np.zeros(1), np.ones(1)
        nodes, weights = np.polynomial.hermite_e.hermegauss(self.setting.rule.order // 3)
        deviation = math.sqrt(self.law.variance)
        return deviation * nodes, deviation * weights * np.exp(nodes**2 / 2)

    def integrated(self, row: Array, y: Array, matters: Array) -> Posterior:
        """The posterior at pairs (m[row], y), by quadrature in t."""
        middle, sums = self.centre[row], np.zeros((4, len(row)))
        (calm,), (wild,) = (np.nonzero((self.active & rows)[row]) for rows in (self._calm, ~self._calm))
        if len(wild):
            middle[wild], panels = self.window(row[wild], y[wild])
        base, h = self.pivot[row] + middle, middle - self.centre[row]
        offset = self.output(row, middle) - y

        def integrand(k: Any, step: Array, matters: Array) -> Array:
            k = k[:, None]
            t, change = base[k] + step, self.arm.value.change(base[k], step)
            log = self.log_weight(t) + (0.0 if self.is_point else self.law.log_density(h[k] + step))
            known = self.given(t, offset[k] + change, matters * np.exp(log))
            mass, change = np.exp(log + known.log), change + known.offset
            score = known.score if self.by_parts else self.law.score(h[k] + step)
            if self.by_parts and not self.arm.weight.is_constant:
                score = score + self.arm.weight.log_slope(t)
            values = np.array([mass, mass * change, mass * (change**2 + known.variance), mass * score])
            return np.where(mass > 0, values, 0.0)

        if len(wild):
            sums += self.setting.rule.integrate(integrand, panels._replace(row=wild[panels.row]), matters)
        if len(calm):
            nodes, weights = self._hermite()
            sums[:, calm] = integrand(calm, np.tile(nodes, (len(calm), 1)), matters[calm, None] * weights) @ weights
        every = np.arange(len(row))
        for sign, s in self.edges() if self.by_parts else ():
            sums[3] += sign * integrand(every, (s[row] - middle)[:, None], matters[:, None])[0, :, 0]
        mean, square, score = sums[1:] / sums[0]
        return Posterior(np.log(sums[0]), offset + mean, np.maximum(square - mean**2, 0), score * self.moves)
