"""The lines of `nested` by way of `shared`: with little noise, and with none."""

import math
from functools import lru_cache, partial

import numpy as np

from symglm.algebra.functions import z
from symglm.methods.floats.nested import output_panels
from symglm.methods.floats.noiseless import atoms, panels_along
from symglm.methods.floats.parts import FloatPart
from symglm.methods.floats.quadrature import EPSILON, Array
from symglm.methods.floats.regime import Regime
from symglm.methods.floats.runs import FloatRun
from symglm.methods.floats.shared import SharedPart, likelihood, shared_parts, summed


def exact_lines(regime: Regime, slope: Array, density: Array) -> Array:
    """What is averaged over an observation that has no noise. The series may leave a negligible density below 0."""
    log = np.log(density)
    limit = 50 / math.sqrt(regime.v)
    score, blur = np.clip(slope / density, -limit, limit), 8 * EPSILON / math.sqrt(regime.v)
    lines = [-log, np.ones_like(log), score**2, 8 * EPSILON * (abs(log) + 1), blur * (2 * abs(score) + blur)]
    return np.where(density > 1e-120, lines, 0.0)


def little_noise(regime: Regime, m: Array, importance: Array) -> Array | None:
    """None if too much cancels."""
    parts, noise, deviation = shared_parts(regime, m), regime.noise, regime.deviation

    def lines(y: Array, matters: Array) -> Array:
        unit = math.sqrt(2 * math.pi * noise)
        slope, density, first, second = likelihood(parts, y, matters / unit, 3)
        found = exact_lines(regime, slope, density)
        found[0] -= 0.5
        found[1] = np.clip(np.nan_to_num(second / density - (first / density) ** 2), 0, 1e6 * noise)
        return found * (density / unit)

    panels = output_panels([part.wide for part in parts], deviation, regime.reach * deviation)
    found = summed(regime.rule, lines, panels, importance)
    information, mmse, fisher, _, rounding = found @ importance
    # An output is placed no better than its rounding, which matters where it stands still.
    still = max(abs(part.wide.marks(0.0)[0][part.wide.marks(0.0)[1] < deviation]).max(initial=0) for part in parts)
    is_weak = information < 1e-3 * importance.sum() or mmse < 1e-3 * noise * importance.sum()
    return None if is_weak or rounding > 1e-11 * fisher or still > 1e4 * deviation else found


@lru_cache(maxsize=1024)
def _are_mirrored(one: FloatRun, other: FloatRun) -> bool:
    same = one.value.expression == other.value.expression.xreplace({z: -z})
    return bool(same and math.isclose(one.low, -other.high) and math.isclose(one.high, -other.low))


def _same_output(curve: FloatPart, other: FloatPart, t: Array) -> Array:
    """Where the other run has the output that the curve has at t, or NaN."""
    one, two, row = curve.run, other.run, np.zeros(len(t), int)
    if _are_mirrored(one, two):
        return -t
    found = other.preimage(row, curve.output(row, t), 0.0)
    # Beside a turn that both share, outputs differ too little to be told apart, unless measured from there.
    for turn in {one.low, one.high} & {two.low, two.high} if one.value is two.value else ():
        if (near := abs(t - turn) < 1e-3 * min(np.ptp(one.ends), np.ptp(two.ends), 1)).any():
            rise, step = one.value.change(turn, t[near] - turn), turn - t[near]
            step = np.where(abs(step) > 1e-6, found[near] - turn, step)
            for _ in range(3):
                move = np.nan_to_num((two.value.change(turn, step) - rise) / two.value.slope(turn + step))
                step = step - np.clip(move, -abs(step) / 2, abs(step) / 2)
            found[near] = turn + step
    return np.where((other.low < found) & (found < other.high), found, np.nan)


def _at_roots(curve: SharedPart, t: Array) -> Array:
    """The density of the output that t gives, and its slope in m."""
    stretch = np.exp(curve.wide.log_weight(t) - curve.run.value.slope.log(t))
    return np.nan_to_num(curve.at(t)[::-1] * stretch[:, None], posinf=0, neginf=0)


def _along(regime: Regime, curve: SharedPart, others: list[SharedPart], t: Array, matters: Array) -> Array:
    total = own = _at_roots(curve, t)
    steepness = abs(curve.run.value.slope(t))
    for other in others:
        if other.run.spread:
            total = total + other.likelihood(curve.run.output(t), matters * steepness, 1)
        else:
            total = total + _at_roots(other, _same_output(curve.wide, other.wide, t))
    return exact_lines(regime, *total) * (own[1] * steepness[:, None])


def no_noise(regime: Regime, m: Array, importance: Array) -> Array | None:
    if all(placed.run.is_flat for placed in regime.placed):
        return None
    continuous = [part for part in shared_parts(regime, m) if not part.run.is_flat]
    curves, scattered = ([part for part in continuous if bool(part.run.spread) == k] for k in (False, True))
    total = atoms(regime, m)
    for curve in curves:
        panels, others = panels_along(curve.wide, [part.wide for part in continuous])
        lines = partial(_along, regime, curve, [part for part in continuous if part.wide in others])
        total += summed(regime.rule, lines, panels, importance, total)

    def in_y(y: Array, matters: Array) -> Array:
        both = own = likelihood(scattered, y, matters)
        for curve in curves:
            t = curve.wide.preimage(np.zeros(len(y), int), y, 0.0)
            both = both + _at_roots(curve, np.where((curve.wide.low < t) & (t < curve.wide.high), t, np.nan))
        return exact_lines(regime, *both) * own[1]

    if scattered:
        total += summed(regime.rule, in_y, output_panels([part.wide for part in continuous], 0.0, 0.0), importance)
    # Densities beyond the range of floats are lost here, but not in the logarithms of `noiseless`.
    return total if abs(total[1] - 1) @ importance < 1e-10 * importance.sum() else None
