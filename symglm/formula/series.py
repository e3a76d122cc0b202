"""Taylor series with ball coefficients, truncated at the order of the argument."""

from flint import arb_series

from symglm.formula.points import Algebra, normal_cdf, repeated_product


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
    functions={
        "power": lambda base, exponent: (base.log() * exponent).exp(),
        "exp": arb_series.exp,
        "log": arb_series.log,
        "sin": arb_series.sin,
        "cos": arb_series.cos,
        "atan": arb_series.atan,
        "asin": arb_series.asin,
        "asinh": _asinh,
        "Phi": normal_cdf,
        "sigmoid": _sigmoid,
        "softplus": _softplus,
    },
)
