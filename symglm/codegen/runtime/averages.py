"""The mean over y and m of what the posterior says."""

from math import exp, inf, sqrt
from typing import TYPE_CHECKING

from symglm.codegen.runtime.cells import all_cells
from symglm.codegen.runtime.masses import BLIND, CAPACITY, Mass, Setting, failure, scaled
from symglm.codegen.runtime.panels import TOLERANCE, Integrand
from symglm.codegen.runtime.quadrature import REACH, add_cuts, integral, no_envelope, smooth_integral
from symglm.codegen.runtime.special import log_normal_pdf, square

if TYPE_CHECKING:
    from symglm.codegen.runtime.channel import CELLS, add_breakpoints, cell, given_m


def blind(at: Setting) -> Setting:
    """The setting in which nothing has been observed."""
    return at._replace(precision=0.0, task=BLIND, faint=-inf)


def mean_square(at: Setting) -> float:
    mass = all_cells(blind(at))
    return square(mass.x) + mass.var_x


def over_y(f: Integrand, at: Setting, noise: float) -> Mass:
    """The integral over y, cut at the mean of each cell so that no narrow peak is missed."""
    marks: list[float] = []
    low = inf
    high = -inf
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


def add_mark(marks: list[float], mark: float) -> None:
    if len(marks) < CAPACITY:
        marks.append(mark)


def add_steps(marks: list[float], reach: float, origin: float, period: float) -> None:
    """Appends the ends of a quantiser's steps, as far as there is room."""
    for distance in range(CAPACITY):
        if distance * abs(period) < reach + abs(origin):
            add_mark(marks, origin + distance * period)
            add_mark(marks, origin - distance * period)


def over_m(at: Setting) -> Mass:
    """The integral over m, cut at the breakpoints of the channel."""
    if at.sd_m == 0.0:
        return at_standard_m(0.0, at)
    points: list[float] = []
    add_breakpoints(at, REACH * at.sd_m, points)
    marks = [value / at.sd_m for value in points]
    cuts: list[float] = []
    add_cuts(cuts, marks, -REACH, REACH, min(3.0 * at.sd / at.sd_m, 3.0))
    if at.sd_m < 2.0 * at.sd or len(points) == 1:
        return smooth_integral(at_standard_m, no_envelope, at, -inf, inf, cuts)
    return integral(at_standard_m, no_envelope, at, -inf, inf, cuts)
