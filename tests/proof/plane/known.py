"""Channels whose three quantities are known without the plane, and a way to evaluate one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb
from scipy.special import entr
from scipy.stats import norm

import symglm as sg
from symglm.formula.precision import working_precision
from symglm.methods import certified
from symglm.methods.protocol import Point
from symglm.proof.protocol import Tolerances

IDENTITY = "(softplus(z) - softplus(-z))"
"""It equals z, but takes the road of any other activation."""
NAMES = "information", "mmse", "fisher"


@dataclass(frozen=True)
class Shifted:
    """X = z + A at q = 1. Given m, the output is A plus a Gaussian, so one integral gives everything."""

    v: str
    noise: str
    law: str | None = None
    values: tuple[float, ...] = (0.0,)
    weights: tuple[float, ...] = (1.0,)

    def observe(self, tolerance, names=NAMES):
        channel = sg.Channel(f"{IDENTITY} + A", random={"A": self.law}) if self.law else sg.Channel(IDENTITY)
        scales = {"information": 1, "mmse": float(sp.S(self.noise)), "fisher": 1 / float(sp.S(self.v))}
        with working_precision(128):
            wanted = Tolerances(**{name: arb(tolerance * scales[name]) if name in names else None for name in NAMES})
            seen = certified.observe(channel, Point(sp.S.One, sp.S(self.v), sp.S(self.noise)), wanted)
        return {name: getattr(seen, name) for name in names}

    @cached_property
    def truth(self):
        noise = float(sp.S(self.noise))
        total, values = float(sp.S(self.v)) + noise, np.array(self.values)
        y, step = np.linspace(values.min() - 12 * total**0.5, values.max() + 12 * total**0.5, 2001, retstep=True)
        terms = norm.pdf(y[:, None], values, total**0.5) * self.weights
        density, slope = terms.sum(axis=1), (terms * (values - y[:, None])).sum(axis=1) / total
        fisher = (slope**2 / (density + 1e-300)).sum() * step
        information = entr(density).sum() * step - np.log(2 * np.pi * np.e * noise) / 2
        return {"information": information, "mmse": noise - noise**2 * fisher, "fisher": fisher}

    def missed(self, balls):
        """The names of the enclosures that exclude the truth."""
        near = {name: arb(value, 1e-12 * abs(value)) for name, value in self.truth.items()}
        return [name for name, ball in balls.items() if not ball.overlaps(near[name])]


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(60)

PATCH = Shifted("1/2", "1/2")
STRIP = Shifted("1/10^6", "1/10^6")
FAR_ARMS = Shifted("1/10^4", "1/10^4", "discrete({-1/8: 1/2, 1/8: 1/2})", (-0.125, 0.125), (0.5, 0.5))
NEAR_ARMS = Shifted("1/10^4", "1/10^4", "discrete({-1/100: 1/2, 1/100: 1/2})", (-0.01, 0.01), (0.5, 0.5))
SHEET = Shifted("1", "1", "uniform(-1, 1)", tuple(_NODES), tuple(_WEIGHTS / 2))
