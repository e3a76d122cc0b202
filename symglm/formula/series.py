"""Taylor series with ball coefficients, truncated at the order of the argument."""

import sympy as sp
from flint import arb_series

from symglm.algebra.functions import Phi, Sigmoid, Softplus
from symglm.formula.compiler import Algebra, constant, normal_cdf, repeated_product


def _sigmoid(u: arb_series) -> arb_series:
    if u[0].mid() >= 0:
        return 1 / (1 + (-u).exp())
    small = u.exp()
    return small / (1 + small)


def _softplus(u: arb_series) -> arb_series:
    return u + (1 + (-u).exp()).log() if u[0].mid() >= 0 else (1 + u.exp()).log()


def _asinh(u: arb_series) -> arb_series:
    return (u + (u * u + 1).sqrt()).log() if u[0].mid() >= 0 else -_asinh(-u)


SERIES = Algebra(
    constant=lambda ball: ball,
    integer_power=repeated_product,
    real_power=lambda base, exponent: (base.log() * constant(exponent)).exp(),
    functions={
        sp.exp: arb_series.exp,
        sp.log: arb_series.log,
        sp.sin: arb_series.sin,
        sp.cos: arb_series.cos,
        sp.atan: arb_series.atan,
        sp.asin: arb_series.asin,
        sp.asinh: _asinh,
        Phi: normal_cdf,
        Sigmoid: _sigmoid,
        Softplus: _softplus,
    },
)
