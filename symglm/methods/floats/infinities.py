"""Whether the Fisher information is infinite at v = 0, where z is known."""

import math

import numpy as np

from symglm.methods.floats.arms import GAP
from symglm.methods.floats.nested import AtEachM, moments
from symglm.methods.floats.quadrature import Array, Rule
from symglm.methods.floats.setting import Setting


def _fisher(setting: Setting, lines: AtEachM, v: float, m: Array) -> Array:
    """At each m, or 0 where it is lost in rounding."""
    rough = Setting(setting.layout, setting.q, v, setting.noise, Rule(tolerance=1e-4))
    fisher, rounding = lines(rough, m, np.ones_like(m))[[2, 4]]
    return np.where(fisher > 100 * rounding, fisher, 0)


def _jumps(setting: Setting) -> bool:
    """Whether the mean or the variance of the output jumps. Those of an arm may be made up for by another arm."""
    arms = [placed.arm for placed in setting.placed if placed.moves and not placed.law.variance]
    ends = np.array([end for arm in arms for end, jumps in zip((arm.low, arm.high), arm.jumps, strict=True) if jumps])
    if not len(ends):
        return False
    step = 3 * GAP * max(arm.window for arm in arms)
    left, right = (moments(setting, ends + side, np.ones_like(ends)) for side in (-step, step))
    typical = moments(setting, math.sqrt(setting.q) * np.array([-0.7, 0.7]), np.ones(2))
    size = np.sqrt(left[1] + right[1] + typical[1].max()) + abs(left[0]) + abs(typical[0]).max()
    return bool(np.any(abs(left - right) > 1e-10 * np.array([size, size**2])))


def fisher_diverges(setting: Setting, lines: AtEachM) -> bool:
    """It does at a jump, at a corner near which it grows like 1/distance, and if an edge of the density moves."""
    if _jumps(setting):
        return True
    scale = min(setting.q, setting.noise or 1.0, 1.0)
    if len(corners := setting.corners[0][abs(setting.corners[0]) <= setting.extent]):
        steps = np.multiply.outer([-1, 1], np.maximum(1e-10 * math.sqrt(scale), 1e-12 * abs(corners)))
        far, near = (k * _fisher(setting, lines, 0.0, (corners + k * steps).ravel()) for k in (1000, 1))
        if np.any(near > 0.9 * far + 1e-300):
            return True
    if setting.noise or all(placed.arm.is_flat for placed in setting.placed):
        return False
    coarse, fine = (_fisher(setting, lines, k * scale, np.sqrt([setting.q]) / 3) for k in (1e-6, 1e-12))
    return bool(fine[0] > 1.3 * coarse[0])
