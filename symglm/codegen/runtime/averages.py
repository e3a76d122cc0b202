"""The mean over y and m of what the posterior says."""

from math import exp, inf, isnan, nan, sqrt
from typing import TYPE_CHECKING

from symglm.codegen.runtime.cells import SHARP, all_cells
from symglm.codegen.runtime.marks import Formula, add_cuts, add_mark
from symglm.codegen.runtime.masses import BLIND, Mass, Setting, failure, scaled
from symglm.codegen.runtime.panels import TOLERANCE, Integrand
from symglm.codegen.runtime.quadrature import REACH, integral, no_envelope, smooth_integral
from symglm.codegen.runtime.special import log_normal_pdf, square

if TYPE_CHECKING:
    from symglm.codegen.runtime.channel import CELLS, add_breakpoints, add_modes, cell, given_m


def blind(at: Setting) -> Setting:
    """The setting in which nothing has been observed."""
    return at._replace(precision=0.0, task=BLIND, faint=-inf)


def mean_square(at: Setting) -> float:
    mass = all_cells(blind(at))
    return square(mass.x) + mass.var_x


def over_y(f: Integrand, at: Setting, noise: float) -> Mass:
    """The integral over y, cut at the mean of each cell and at far modes, so that no narrow peak is missed."""
    marks: list[float] = []
    low = inf
    high = -inf
    add_modes(at, marks)
    for mark in marks:
        low = min(low, mark - REACH * sqrt(noise))
        high = max(high, mark + REACH * sqrt(noise))
    for number in range(CELLS):
        part = cell(number, blind(at))
        if part.log > -70.0:
            add_mark(marks, at.gain * part.x)
            reach = REACH * sqrt(square(at.gain) * part.var_x + noise)
            low = min(low, at.gain * part.x - reach)
            high = max(high, at.gain * part.x + reach)
    if high <= low:
        return failure()
    cuts: list[float] = []
    add_cuts(cuts, marks, low, high, 5.0 * sqrt(noise))
    if high - low < 36.0 * sqrt(noise):
        return smooth_integral(f, no_envelope, at, -inf, inf, cuts)
    return integral(f, no_envelope, at, -inf, inf, cuts)


def at_standard_m(u: float, at: Setting) -> Mass:
    """The probabilities of y must add up to one. If they do not, the quadrature has missed something.

    Far out in m it aims at fewer digits, so a miss is allowed there if its share of the mean is below the tolerance.
    """
    moved = at._replace(m=at.sd_m * u)
    mass = given_m(moved)
    missable = max(1e-7, TOLERANCE * exp(min(0.5 * u * u, 18.0)))
    return scaled(mass, log_normal_pdf(u)) if abs(mass.log) < missable else failure()


def over_m(at: Setting) -> Mass:
    """The integral over m, cut at the breakpoints of the channel. Where z is known, a far one may count too."""
    if at.sd_m == 0.0:
        return at_standard_m(0.0, at)
    points: list[float] = []
    add_breakpoints(at, REACH * at.sd_m, points)
    marks = [value / at.sd_m for value in points]
    reach = REACH
    for mark in marks:
        if at.sd <= SHARP and abs(mark) < 2.0 * REACH:
            reach = max(reach, abs(mark) + 1.0)
    cuts: list[float] = []
    add_cuts(cuts, marks, -reach, reach, min(3.0 * at.sd / at.sd_m, 3.0))
    if at.sd_m < 2.0 * at.sd or len(points) == 1:
        return smooth_integral(at_standard_m, no_envelope, at, -inf, inf, cuts)
    return integral(at_standard_m, no_envelope, at, -inf, inf, cuts)


def checked_over_m(at: Setting, second: float) -> Mass:
    """The posteriors must add up to the second moment. If they do not, a rare and large output was missed.

    Where z is known, only the Fisher information is given up if it is too steep to be integrated.
    """
    mass = over_m(at)
    if isnan(mass.log) and at.sd <= SHARP:
        without_slope = at._replace(is_steep=True)
        mass = over_m(without_slope)
        mass = mass._replace(t=nan)
    return mass if abs(square(mass.x) + mass.var_x + mass.mmse - second) <= 1e-7 * second + 1e-60 else failure()


def fisher_share(step: float, at: Setting) -> float:
    """At a known z. It persists if the Fisher information grows like 1/distance, or faster."""
    moved = at._replace(m=at.m + step)
    return given_m(moved).var_t * abs(step)


def jump_size(step: float, at: Setting) -> float:
    left = at._replace(m=at.m - step)
    right = at._replace(m=at.m + step)
    return abs(all_cells(blind(right)).x - all_cells(blind(left)).x)


def persists(gauge: Formula, at: Setting, share: float) -> bool:
    """Whether a gauge keeps this share of its size as the step from some breakpoint shrinks."""
    corners: list[float] = []
    add_breakpoints(at, REACH * at.sd_m, corners)
    for corner in corners:
        there = at._replace(m=corner)
        for side in range(2):
            far = (2.0 * side - 1.0) * (2e-7 * abs(corner) + 1e-60)
            near = (2.0 * side - 1.0) * (4e-12 * abs(corner) + 1e-120)
            if gauge(near, there) > share * gauge(far, there):
                return True
    return False
