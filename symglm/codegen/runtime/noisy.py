"""An observation with Gaussian noise."""

from math import expm1, inf, log, log1p, sqrt

from symglm.codegen.runtime.averages import blind, over_y
from symglm.codegen.runtime.cells import SHARP, all_cells
from symglm.codegen.runtime.masses import Mass, Setting, no_mass, scaled
from symglm.codegen.runtime.special import LOG_2_PI, log_normal_pdf, square


def observed(at: Setting) -> Mass:
    """p(y|m) and the posterior."""
    return scaled(all_cells(at), 0.5 * (log(at.precision) - LOG_2_PI))


def at_y(y: float, at: Setting) -> Mass:
    """A weak signal is compared with pure noise, so that its small information keeps its digits.

    Where z is known, t is in units of sd, or the quadrature would take all of it for rounding.
    """
    snr = square(at.gain) * at.precision
    typical = -0.5 * log1p(snr * at.blind_var) - 4.0
    seen = at._replace(y=y, faint=typical + (0.5 * square(at.m / at.sd_m) if at.sd_m > 0.0 else 0.0))
    mass = all_cells(seen)
    if mass.log == -inf:
        return no_mass()
    information = -mass.log - 0.5
    psi = 0.5 * snr * (square(at.blind_mean) + at.blind_var) - information
    if snr * at.blind_var < 1.0:
        excess = mass.log + 0.5 * at.precision * square(y - at.gain * at.blind_mean)
        divergence = excess + expm1(min(-excess, 1.0))
        information = 0.5 * snr * at.blind_var - divergence
        psi = 0.5 * snr * square(at.blind_mean) + divergence
    log_density = mass.log + log(sqrt(at.precision)) + log_normal_pdf(0.0)
    t = mass.t if at.sd > SHARP else mass.t / at.sd
    return Mass(log_density, mass.x, 0.0, t, 0.0, mass.var_x, information, psi)


def given_m(at: Setting) -> Mass:
    before = all_cells(blind(at))
    informed = at._replace(blind_mean=before.x, blind_var=before.var_x)
    return over_y(at_y, informed, 1.0 / at.precision)
