"""The mass of one cell of a channel: in closed form on a straight piece, and by quadrature elsewhere."""

from collections.abc import Callable
from math import exp, floor, inf, isnan, log, log1p, sqrt
from typing import TYPE_CHECKING

from symglm.codegen.runtime.marks import Formula
from symglm.codegen.runtime.masses import Mass, Setting, failure, merged, no_mass
from symglm.codegen.runtime.panels import Integrand, panel
from symglm.codegen.runtime.quadrature import gaussian_envelope, standard_integral
from symglm.codegen.runtime.special import (
    clipped,
    log_normal_cdf,
    log_normal_pdf,
    mills_remainder,
    normal_cdf,
    square,
)

if TYPE_CHECKING:
    from symglm.codegen.runtime.channel import CELLS, cell

SHARP = 1e-40
MOST_STEPS = 100000

Part = Callable[[Setting], Mass]


def point(at: Setting, log_weight: float, x: float, t: float, var_t: float) -> Mass:
    """The weight of one value x, times its likelihood relative to the largest possible."""
    residual = at.y - at.gain * x
    log_mass = log_weight - 0.5 * at.precision * residual * residual
    return no_mass() if log_mass == -inf else Mass(log_mass, x, 0.0, t, var_t, 0.0, 0.0, 0.0)


def beyond(u: float) -> Mass:
    """A standard Gaussian t on t > u. Its mean is counted from the larger of u and 0."""
    if u >= 4.0:
        remainder = mills_remainder(u)
        excess = 1.0 / (u + remainder)
        return Mass(log_normal_pdf(u) - log(u + excess), 0.0, 0.0, excess, excess * (remainder - excess), 0.0, 0.0, 0.0)
    if u < -40.0:
        return Mass(0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
    mean = exp(log_normal_pdf(u)) / normal_cdf(-u)
    return Mass(log_normal_cdf(-u), 0.0, 0.0, mean - max(u, 0.0), 1.0 - mean * (mean - u), 0.0, 0.0, 0.0)


def near_anchor(t: float, at: Setting) -> Mass:
    return Mass(-t * (at.root + 0.5 * t), 0.0, 0.0, t, 0.0, 0.0, 0.0, 0.0)


def between(at: Setting, low: float, high: float, width: float) -> Mass:
    """A standard Gaussian t on low < t < high. Its mean is counted from the point there that is nearest to 0."""
    if high < -low:
        mirrored = between(at, -high, -low, width)
        return mirrored._replace(t=-mirrored.t)
    if high == inf:
        return beyond(low)
    anchor = max(low, 0.0)
    if width * high < 0.5:
        anchored = at._replace(root=anchor)
        narrow = panel(near_anchor, anchored, low - anchor, low - anchor + width, False).mass
        return narrow._replace(log=narrow.log + log_normal_pdf(anchor))
    kept = beyond(low)
    lost = beyond(high)
    gap = min(width, high) + lost.t - kept.t
    ratio = exp(lost.log - kept.log)
    if low > 0.0:
        ratio = exp(-0.5 * width * (low + high)) * (low + kept.t) / (high + lost.t)
    rest = 1.0 - ratio
    var_t = (kept.var_t - ratio * (lost.var_t + gap * gap / rest)) / rest
    return Mass(kept.log + log1p(-ratio), 0.0, 0.0, kept.t - ratio * gap / rest, var_t, 0.0, 0.0, 0.0)


def straight(at: Setting, mean: float, sd: float, low: float, high: float, offset: float, slope: float) -> Mass:
    """The closed form for x = offset + slope*u on low < u < high, where u = mean + sd*t."""
    if low >= high or (sd <= SHARP and (mean < low or mean >= high)):
        return no_mass()
    if sd <= SHARP:
        low = -inf
        high = inf
    residual = at.y - at.gain * (offset + slope * mean)
    steepness = at.gain * slope * sd
    ratio = 1.0 + at.precision * steepness * steepness
    shift = sd * at.precision * steepness * residual / ratio
    spread = sd / sqrt(ratio)
    centre = (mean + sd * at.precision * steepness * (at.y - at.gain * offset)) / ratio
    window = between(at, (low - centre) / spread, (high - centre) / spread, (high - low) / spread)
    anchor = clipped(centre, low, high)
    t = ((shift if anchor == centre else anchor - mean) + spread * window.t) / sd
    log_mass = window.log - 0.5 * (at.precision * residual * residual / ratio + log1p(at.precision * square(steepness)))
    x = offset + slope * anchor + slope * spread * window.t
    return Mass(log_mass, x, square(slope * spread) * window.var_t, t, window.var_t / ratio, 0.0, 0.0, 0.0)


def log_between(at: Setting, low: float, high: float) -> float:
    """log |cdf(high) - cdf(low)|."""
    return -inf if low == high else between(at, min(low, high), max(low, high), abs(high - low)).log


def over_z(f: Integrand, at: Setting, low: float, high: float, marks: list[float]) -> Mass:
    """The integral over low < z < high of a function of t. A known z that has no value is moved a little."""
    if at.sd > SHARP:
        standard = [(mark - at.m) / at.sd for mark in marks]
        return standard_integral(f, gaussian_envelope, at, (low - at.m) / at.sd, (high - at.m) / at.sd, standard)
    if at.m < low or at.m >= high:
        return no_mass()
    t = 1.0 if isnan(f(0.0, at).x) else 0.0
    known = f(t, at)
    return known._replace(log=known.log - log_normal_pdf(t), t=0.0, var_t=1.0)


def curved(f: Integrand, slope: Formula, at: Setting, low: float, high: float, marks: list[float]) -> Mass:
    """Like over_z. Where z is known, the mean of t over sd has a limit, which the slope of x gives."""
    mass = over_z(f, at, low, high, marks)
    if at.sd > SHARP or mass.log == -inf or at.is_steep:
        return mass
    return mass._replace(t=at.sd * at.precision * at.gain * slope(at.m, at) * (at.y - at.gain * mass.x))


def over_steps(step: Part, at: Setting, origin: float, period: float) -> Mass:
    """The sum over the steps of a quantiser, where step k lies between origin + k*period and the next such point."""
    first = floor((at.m - origin) / period)
    total = no_mass()
    for distance in range(MOST_STEPS):
        bound = gaussian_envelope(max(distance - 1.0, 0.0) * period / at.sd, at)
        if isnan(total.log) or bound < (-1e6 if total.log == -inf else total.log - 45.0):
            return total
        above = at._replace(k=first + distance)
        below = at._replace(k=first - distance - 1.0)
        total = merged(total, merged(step(above), step(below)))
    return failure()


def with_t(mass: Mass, t: float, var_t: float, log_factor: float) -> Mass:
    return mass._replace(log=mass.log + log_factor, t=t, var_t=var_t)


def all_cells(at: Setting) -> Mass:
    total = no_mass()
    for number in range(CELLS):
        total = merged(total, cell(number, at))
    return total
