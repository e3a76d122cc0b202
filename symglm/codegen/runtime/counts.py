"""Poisson counts. Here x is the mean count."""

from math import floor, inf, lgamma, log, log1p, sqrt

from symglm.codegen.runtime.averages import blind
from symglm.codegen.runtime.cells import all_cells
from symglm.codegen.runtime.masses import AT_ATOM, BLIND, Mass, Setting, merged, no_mass, scaled
from symglm.codegen.runtime.quadrature import REACH, integral, no_envelope
from symglm.codegen.runtime.special import LOG_2_PI, log_normal_cdf, total_log


def point(at: Setting, log_weight: float, x: float, t: float, var_t: float) -> Mass:
    """The weight of one mean x, times its likelihood relative to the largest possible."""
    deviance = 0.0 if at.task == BLIND else x
    if at.task != BLIND and at.y > 0.0:
        excess = (x - at.y) / at.y
        deviance = at.y * (excess - (log1p(excess) if excess > -0.5 else total_log(x / at.y)))
    return Mass(log_weight - deviance, x, 0.0, t, var_t, 0.0, 0.0, 0.0) if deviance < inf else no_mass()


def log_peak(y: float) -> float:
    """The log probability of y counts when their mean is y."""
    if y < 100.0:
        return y * log(max(y, 1.0)) - y - lgamma(y + 1.0)
    return -0.5 * (LOG_2_PI + log(y)) - (1.0 - (1.0 - 2.0 / (7.0 * y * y)) / (30.0 * y * y)) / (12.0 * y)


def continued_to(y: float, at: Setting) -> Mass:
    """The probability of y, continued to numbers that are not whole."""
    seen = at._replace(y=y, task=AT_ATOM)
    return scaled(all_cells(seen), log_peak(y))


def observed(at: Setting) -> Mass:
    """The probability of y and the posterior."""
    return continued_to(at.y, at) if at.y >= 0.0 and at.y == floor(at.y) else no_mass()


def at_count(y: float, at: Setting, log_share: float) -> Mass:
    mass = continued_to(y, at)
    return no_mass() if mass.log == -inf else Mass(mass.log + log_share, 0.0, 0.0, mass.t, 0.0, 0.0, -mass.log, 0.0)


def at_large_count(y: float, at: Setting) -> Mass:
    return at_count(y, at, log_normal_cdf(0.5 * (y - 40.0)))


def given_m(at: Setting) -> Mass:
    """The sum over y. Around 40 it passes smoothly into an integral, which equals it to far below rounding."""
    total = no_mass()
    for y in range(59):
        term = at_count(1.0 * y, at, log_normal_cdf(0.5 * (40.0 - y)))
        total = merged(total, term)
        if y < 22 and term.log < -60.0 and total.log > -1e-12:
            return total
    rate = all_cells(blind(at))
    reach = REACH * sqrt(rate.x + rate.var_x)
    cuts: list[float] = []
    cuts.append(max(22.0, rate.x - reach))
    cuts.append(max(58.0, rate.x + reach))
    return merged(total, integral(at_large_count, no_envelope, at, 22.0, inf, cuts))
