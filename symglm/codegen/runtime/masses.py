"""Weighted means, with the weights held as logarithms."""

from math import exp, inf, log1p, nan
from typing import NamedTuple

CAPACITY = 512
BLIND = 0
AT_ATOM = 1
AT_DENSITY = 2
OVER_Y = 3


class Setting(NamedTuple):
    """z = m + sd*t for a standard Gaussian t, and y = gain*x + Gaussian noise of variance 1/precision.

    If `is_steep`, the Fisher information is infinite, and is not integrated.
    """

    m: float
    sd: float
    sd_m: float
    y: float
    gain: float
    precision: float
    blind_mean: float
    blind_var: float
    task: int
    run: int
    root: float
    k: float
    faint: float
    is_steep: bool


class Mass(NamedTuple):
    """A weight exp(log), the means and variances of x and t under it, and the means of three more quantities."""

    log: float
    x: float
    var_x: float
    t: float
    var_t: float
    mmse: float
    information: float
    psi: float


def no_mass() -> Mass:
    return Mass(-inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


def failure() -> Mass:
    return Mass(nan, nan, nan, nan, nan, nan, nan, nan)


def scaled(mass: Mass, log_factor: float) -> Mass:
    return mass._replace(log=mass.log + log_factor)


def merged(a: Mass, b: Mass) -> Mass:
    """The sum of two masses, by log-sum-exp. The variances are sums of positive terms."""
    if b.log == -inf:
        return a
    if b.log > a.log:
        return merged(b, a)
    ratio = exp(b.log - a.log)
    rest = 1.0 / (1.0 + ratio)
    share = ratio * rest
    dx = b.x - a.x
    dt = b.t - a.t
    return Mass(
        a.log + log1p(ratio),
        a.x + share * dx,
        rest * a.var_x + share * (b.var_x + rest * dx * dx),
        a.t + share * dt,
        rest * a.var_t + share * (b.var_t + rest * dt * dt),
        rest * a.mmse + share * b.mmse,
        rest * a.information + share * b.information,
        rest * a.psi + share * b.psi,
    )
