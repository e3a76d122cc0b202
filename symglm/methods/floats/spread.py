"""Runs whose output is value(t) + spread(t)·A, with A a continuous variable."""

import math
from functools import cached_property

import numpy as np

from symglm.methods.floats.laws import FloatLaw, truncated
from symglm.methods.floats.parts import FloatPart
from symglm.methods.floats.posteriors import NoisyPart, PartPosterior
from symglm.methods.floats.quadrature import Array, FloatPanels
from symglm.methods.floats.regime import PlacedRun, Regime
from symglm.methods.floats.runs import FloatRun


def _blurred(law: FloatLaw, regime: Regime, spread: Array, offset: Array, matters: Array) -> Array:
    """The log-likelihood of y, and the posterior mean and variance of A."""
    width, found = regime.deviation / abs(spread), np.empty((3, len(spread)))
    # The closed form cancels if the noise is much wider than the law.
    closed = width * max((max(abs(slope), 1 / (b - a)) for a, b, _, slope in law.ramps), default=np.inf) < 4
    if closed.any():
        found[:, closed] = _by_ramps(law, -offset[closed] / spread[closed], width[closed])
    if not closed.all():
        found[:, ~closed] = _by_quadrature(law, regime, spread[~closed], offset[~closed], matters[~closed])
    return found


def _by_ramps(law: FloatLaw, seen: Array, width: Array) -> Array:
    """On each piece the posterior is a truncated Gaussian."""
    pieces = []
    for low, high, intercept, slope in law.ramps:
        tilt = slope * width
        ends = [(end - seen) / width - tilt if math.isfinite(end) else None for end in (low, high)]
        mass, at_low, at_high, variance = truncated(*ends)
        mass = np.exp(np.log(mass) + intercept + slope * seen + tilt**2 / 2)
        pieces.append(np.where(mass > 0, [mass, tilt + at_low - at_high, variance], 0))
    masses, shifts, variances = np.transpose(pieces, (1, 0, 2))
    total = masses.sum(axis=0)
    shift = (masses * shifts).sum(axis=0) / total
    variance = (masses * (variances + (shifts - shift) ** 2)).sum(axis=0) / total
    return np.array([np.log(total * width * math.sqrt(2 * math.pi)), seen + width * shift, width**2 * variance])


def _by_quadrature(law: FloatLaw, regime: Regime, spread: Array, offset: Array, matters: Array) -> Array:
    spread = np.where(spread == 0, 1e-150, spread)
    radius = regime.reach * regime.deviation / abs(spread)
    low, high = np.maximum(law.low, -offset / spread - radius), np.minimum(law.high, radius - offset / spread)
    middle = np.clip(law.mean, low, high)
    miss = offset + spread * middle

    def integrand(k: Array, step: Array, _: Array) -> list[Array]:
        k = k[:, None]
        mass = np.exp(law.log_density(middle[k] + step) - (miss[k] + spread[k] * step) ** 2 / (2 * regime.noise))
        return [mass, mass * step, mass * step**2]

    panels = FloatPanels.between(low - middle, high - middle).cut(law.knots, middle)
    panels = panels.divided((1.49 * (panels.high - panels.low) / radius[panels.row]).astype(int) + 1)
    mass, first, second = regime.rule.integrate(integrand, panels, matters)
    mean = first / mass
    return np.array([np.log(mass), middle + mean, second / mass - mean**2])


def given_input(run: FloatRun, regime: Regime, t: Array, offset: Array, matters: Array, scored: bool) -> PartPosterior:
    """See `NoisyPart.given`. The score is left out unless `scored`."""
    assert run.spread is not None and run.after is not None
    noise, law, spread = regime.noise, run.after, run.spread(t)
    # The log-likelihood has slope −pull in the value, and −mean·pull − share in the spread.
    if law.is_gaussian:
        total = law.variance * spread**2 + noise
        log = (np.log((noise or 0.5 / math.pi) / total) - offset**2 / total) / 2
        pull, share = offset / total, law.variance * spread / total
        mean, variance = -offset * share, noise * law.variance / total
    elif noise == 0:
        mean, variance = -offset / spread, np.zeros(())
        log = law.log_density(mean) - np.log(abs(spread))
        pull, share = -law.score(mean) / spread, 1 / spread
    else:
        found = _blurred(law, regime, *map(np.ravel, np.broadcast_arrays(spread, offset, matters)))
        log, mean, variance = found.reshape(3, *offset.shape)
        pull, share = (offset + spread * mean) / noise, spread * variance / noise
    score = -run.spread.slope(t) * (mean * pull + share) - run.value.slope(t) * pull if scored else 0.0
    return PartPosterior(log, spread * mean, spread**2 * variance, score)


class SpreadPart(NoisyPart):
    """A run whose output is value(t) + spread(t)·A."""

    @cached_property
    def _guides(self) -> list[tuple[float, FloatPart]]:
        return [
            (scale, FloatPart(PlacedRun(run, self.law, self.moves), self.regime, self.m, self.origin))
            for scale, run in self.run.guides
        ]

    def _spreads(self) -> Array:
        """The spread at the ends and in the middle of the window."""
        assert self.run.spread is not None
        s = np.clip(
            self.centre[:, None] + np.linspace(self.law.low, self.law.high, 7), self.low[:, None], self.high[:, None]
        )
        return self.run.spread(np.clip(self.pivot[:, None] + s, *self.run.ends))

    def marks(self, blur: float) -> tuple[Array, Array]:
        least = abs(self._spreads()).min(axis=1)[:, None]
        found = [(part.marks(blur), scale) for scale, part in self._guides]
        return (
            np.hstack([outputs for (outputs, _), _ in found]),
            np.hstack([np.hypot(widths, scale * least) for (_, widths), scale in found]),
        )

    def extent(self) -> tuple[Array, Array]:
        assert self.run.after is not None
        low, high = (
            FloatPart.marks(self, 0.0)[0].T,
            np.multiply.outer([self.run.after.low, self.run.after.high], self._spreads()),
        )
        least, most = low.min(axis=0) + high.min(axis=(0, 2)), low.max(axis=0) + high.max(axis=(0, 2))
        return np.where(self.active, least, np.inf), np.where(self.active, most, -np.inf)

    def window(self, row: Array, y: Array) -> tuple[Array, FloatPanels]:
        assert self.run.spread is not None
        middle = np.clip(self.centre[row], self.low[row], self.high[row])
        panels, marks = self.panels(row, self.low[row], self.high[row], middle), []
        deviation = self.regime.deviation
        for scale, part in self._guides:
            if not part.run.is_flat and part.active.any():
                s = part.preimage(row, y, 0.3 * deviation)
                t = self.pivot[row] + s
                width = np.hypot(np.hypot(deviation, scale * self.run.spread(t)), (part.output(row, s) - y) / 6)
                width = np.nan_to_num(width / abs(part.run.value.slope(t)), nan=np.inf, posinf=np.inf)
                if not (scale or deviation):
                    panels = panels.cut(np.zeros(1), middle - s)
                    width = abs(self.run.spread(t) / self.run.spread.slope(t)) / 3
                marks.append((s - middle, np.where(part.active[row] & (width > 0), width, np.inf)))
        return middle, panels.graded(*(np.array(line).T for line in zip(*marks, strict=True))) if marks else panels

    def given(self, t: Array, offset: Array, matters: Array) -> PartPosterior:
        return given_input(self.run, self.regime, t, offset, matters, self.by_parts)
