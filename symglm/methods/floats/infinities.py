"""Whether the Fisher information is infinite at v = 0, where z is known."""

import math

import numpy as np

from symglm.methods.floats.nested import AtEachM, moments
from symglm.methods.floats.quadrature import Array, Resolution
from symglm.methods.floats.regime import Regime
from symglm.methods.floats.runs import GAP


def _fisher(regime: Regime, lines: AtEachM, v: float, m: Array) -> Array:
    """At each m, or 0 where it is lost in rounding."""
    rough = Regime(regime.channel, regime.q, v, regime.noise, Resolution(tolerance=1e-4))
    fisher, rounding = lines(rough, m, np.ones_like(m))[[2, 4]]
    return np.where(fisher > 100 * rounding, fisher, 0)


def _jumps(regime: Regime) -> bool:
    """Whether the mean or the variance of the output jumps. Those of a run may be made up for by another run."""
    runs = [placed.run for placed in regime.placed if placed.moves and not placed.law.variance]
    ends = np.array([end for run in runs for end, jumps in zip((run.low, run.high), run.jumps, strict=True) if jumps])
    if not len(ends):
        return False
    step = 3 * GAP * max(run.window for run in runs)
    left, right = (moments(regime, ends + side, np.ones_like(ends)) for side in (-step, step))
    typical = moments(regime, math.sqrt(regime.q) * np.array([-0.7, 0.7]), np.ones(2))
    size = np.sqrt(left[1] + right[1] + typical[1].max()) + abs(left[0]) + abs(typical[0]).max()
    return bool(np.any(abs(left - right) > 1e-10 * np.array([size, size**2])))


def fisher_diverges(regime: Regime, lines: AtEachM, is_continuous: bool | None) -> bool:
    """It does at a jump, at a corner near which it grows like 1/distance, and if an edge of the density moves."""
    if is_continuous is False or (is_continuous is None and _jumps(regime)):
        return True
    scale = min(regime.q, regime.noise or 1.0, 1.0)
    if len(corners := regime.corners[0][abs(regime.corners[0]) <= regime.extent]):
        steps = np.multiply.outer([-1, 1], np.maximum(1e-10 * math.sqrt(scale), 1e-12 * abs(corners)))
        far, near = (k * _fisher(regime, lines, 0.0, (corners + k * steps).ravel()) for k in (1000, 1))
        if np.any(near > 0.9 * far + 1e-300):
            return True
    if regime.noise or all(placed.run.is_flat for placed in regime.placed):
        return False
    coarse, fine = (_fisher(regime, lines, k * scale, np.sqrt([regime.q]) / 3) for k in (1e-6, 1e-12))
    return bool(fine[0] > 1.3 * coarse[0])
