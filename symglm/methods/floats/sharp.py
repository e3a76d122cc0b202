"""The lines of `nested` by way of `shared`: with little noise, and with none."""

import math
from functools import lru_cache, partial

import numpy as np

from symglm.algebra.functions import z
from symglm.methods.floats.arms import Arm
from symglm.methods.floats.nested import output_panels
from symglm.methods.floats.noiseless import atoms, panels_along
from symglm.methods.floats.parts import Part
from symglm.methods.floats.quadrature import EPSILON, Array
from symglm.methods.floats.setting import Setting
from symglm.methods.floats.shared import Reach, likelihood, reaches, summed


def exact_lines(setting: Setting, slope: Array, density: Array) -> Array:
    """What is averaged over an observation that has no noise. The series may leave a negligible density below 0."""
    log = np.log(density)
    limit = 50 / math.sqrt(setting.v)
    score, blur = np.clip(slope / density, -limit, limit), 8 * EPSILON / math.sqrt(setting.v)
    lines = [-log, 0 * log, score**2, 8 * EPSILON * (abs(log) + 1), blur * (2 * abs(score) + blur)]
    return np.where(density > 1e-120, lines, 0.0)


def little_noise(setting: Setting, m: Array, importance: Array) -> Array | None:
    """None if too much cancels."""
    arms, noise, deviation = reaches(setting, m), setting.noise, setting.deviation

    def lines(y: Array, matters: Array) -> Array:
        unit = math.sqrt(2 * math.pi * noise)
        slope, density, first, second = likelihood(arms, y, matters / unit, 3)
        found = exact_lines(setting, slope, density)
        found[0] -= 0.5
        found[1] = np.clip(np.nan_to_num(second / density - (first / density) ** 2), 0, 1e6 * noise)
        return found * (density / unit)

    panels = output_panels([arm.wide for arm in arms], deviation, setting.reach * deviation)
    found = summed(setting.rule, lines, panels, importance)
    information, mmse, fisher, _, rounding = found @ importance
    # An output is placed no better than its rounding, which matters where it stands still.
    still = max(abs(arm.wide.marks(0.0)[0][arm.wide.marks(0.0)[1] < deviation]).max(initial=0) for arm in arms)
    is_weak = information < 1e-3 * importance.sum() or mmse < 1e-3 * noise * importance.sum()
    return None if is_weak or rounding > 1e-11 * fisher or still > 1e4 * deviation else found


@lru_cache(maxsize=1024)
def _are_mirrored(one: Arm, other: Arm) -> bool:
    same = one.value.expression == other.value.expression.xreplace({z: -z})
    return bool(same and math.isclose(one.low, -other.high) and math.isclose(one.high, -other.low))


def _same_output(curve: Part, other: Part, t: Array) -> Array:
    """Where the other arm has the output that the curve has at t, or NaN."""
    one, two, row = curve.arm, other.arm, np.zeros(len(t), int)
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


def _at_roots(curve: Reach, t: Array) -> Array:
    """The density of the output that t gives, and its slope in m."""
    stretch = np.exp(curve.wide.log_weight(t) - curve.arm.value.slope.log(t))
    return np.nan_to_num(curve.at(t)[::-1] * stretch[:, None], posinf=0, neginf=0)


def _along(setting: Setting, curve: Reach, others: list[Reach], t: Array, matters: Array) -> Array:
    total = own = _at_roots(curve, t)
    steepness = abs(curve.arm.value.slope(t))
    for other in others:
        if other.arm.spread:
            total = total + other.likelihood(curve.arm.output(t), matters * steepness, 1)
        else:
            total = total + _at_roots(other, _same_output(curve.wide, other.wide, t))
    return exact_lines(setting, *total) * (own[1] * steepness[:, None])


def no_noise(setting: Setting, m: Array, importance: Array) -> Array | None:
    if all(placed.arm.is_flat for placed in setting.placed):
        return None
    continuous = [reach for reach in reaches(setting, m) if not reach.arm.is_flat]
    curves, scattered = ([reach for reach in continuous if bool(reach.arm.spread) == k] for k in (False, True))
    total = atoms(setting, m)
    for curve in curves:
        panels, others = panels_along(curve.wide, [reach.wide for reach in continuous])
        lines = partial(_along, setting, curve, [reach for reach in continuous if reach.wide in others])
        total += summed(setting.rule, lines, panels, importance, total)

    def in_y(y: Array, matters: Array) -> Array:
        both = own = likelihood(scattered, y, matters)
        for curve in curves:
            t = curve.wide.preimage(np.zeros(len(y), int), y, 0.0)
            both = both + _at_roots(curve, np.where((curve.wide.low < t) & (t < curve.wide.high), t, np.nan))
        return exact_lines(setting, *both) * own[1]

    if scattered:
        total += summed(setting.rule, in_y, output_panels([reach.wide for reach in continuous], 0.0, 0.0), importance)
    return total
