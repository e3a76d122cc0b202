"""Gauss rules with ball nodes, and the bound on their error (docs/guarantees.md, lemma 1)."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb, ctx, fmpz_poly
from numpy.typing import ArrayLike, NDArray

from symglm.formula.precision import working_precision

Rule = tuple[list[arb], list[arb]]
Floats = NDArray[Any]

ROUNDING = 1e-3
"""Added to each logarithm of a bound that is computed in floats; lemma 9 shows that it covers their rounding."""


def _cache_bits() -> int:
    return -(-ctx.prec // 64) * 64


@lru_cache(maxsize=1024)
def _legendre(order: int, bits: int) -> Rule:
    with working_precision(bits):
        half = [arb.legendre_p_root(order, k, weight=True) for k in range((order + 1) // 2)]
        whole = half + [(-node, weight) for node, weight in reversed(half[: order // 2])]
    return [node for node, _ in whole], [weight for _, weight in whole]


def legendre(order: int, low: arb, high: arb) -> Rule:
    """Nodes and weights for the integral over [low, high]."""
    nodes, weights = _legendre(order, _cache_bits())
    centre, half = (low + high) / 2, (high - low) / 2
    return [centre + half * node for node in nodes], [half * weight for weight in weights]


def joined(rules: list[Rule]) -> Rule:
    return [node for nodes, _ in rules for node in nodes], [weight for _, weights in rules for weight in weights]


@lru_cache(maxsize=256)
def _hermite(order: int, bits: int) -> Rule:
    previous, current = fmpz_poly([1]), fmpz_poly([0, 1])
    for degree in range(1, order):
        previous, current = current, current.left_shift(1) - degree * previous
    with working_precision(bits + 8 * order):
        nodes = [root.real for root, _ in current.complex_roots()]
        return nodes, [math.factorial(order - 1) / (order * previous(node) * previous(node)) for node in nodes]


def hermite(order: int) -> Rule:
    """Nodes and weights for the mean over a standard Gaussian. Every node is below 2·√order in size."""
    return _hermite(order, _cache_bits())


def log_error(log_size: ArrayLike, half_length: ArrayLike, height: ArrayLike, order: ArrayLike) -> Floats:
    """Bounds the logarithm of the error of `legendre`; it is NaN or infinite unless the height is positive.

    exp(log_size) bounds the analytic integrand on the ellipse of this height whose foci are the interval's ends.
    """
    log_rho = np.arcsinh(np.divide(height, half_length))
    log_constant = np.log(16 / 3 * np.asarray(half_length) / -np.expm1(-2 * log_rho))
    return log_constant + log_size - 2 * log_rho * order + ROUNDING


def log_above(ball: arb) -> float:
    """A float at or above the logarithm of every |point| of the ball; at least −1e6, and +inf for a NaN."""
    if not ball.is_finite():
        return math.inf
    if ball.is_zero():
        return -1e6
    value = float(ball.abs_upper().log().upper())
    return max(-1e6, value + 1e-9) if value < 1e6 else math.inf
