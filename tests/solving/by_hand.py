"""State evolution for a ±1 signal behind linear layers, written apart from symglm."""

import numpy as np

_NOISE = np.linspace(-12, 12, 4801)
_WEIGHTS = np.exp(-(_NOISE**2) / 2) / np.sqrt(2 * np.pi) * (_NOISE[1] - _NOISE[0])


def binary_channel(r):
    """The information and the MMSE of ±1 seen at this signal-to-noise ratio."""
    field = r + np.sqrt(r) * _NOISE
    return np.log(2) - _WEIGHTS @ np.logaddexp(0, -2 * field), _WEIGHTS @ (2 / (1 + np.exp(np.minimum(2 * field, 700))))


def two_layers(first, second, noise, start):
    """The mutual information and the MMSE that plain iteration reaches from errors equal to `start`."""
    v0 = v1 = start
    for _ in range(3000):
        r1 = second / (noise + v1)
        r0 = first / (1 / r1 + v0)
        information, v0 = binary_channel(r0)
        v1 = v0 / (1 + r1 * v0)
    information += first * (np.log1p(r1 * v0) + second * np.log1p(v1 / noise) - r1 * v1) / 2
    return information - r0 * v0 / 2, v0


def one_layer(alpha, noise, start):
    """The cost, the error and the r that plain iteration reaches from this error."""
    v = start
    for _ in range(3000):
        r = alpha / (noise + v)
        information, v = binary_channel(r)
    return information + (alpha * np.log1p(v / noise) - r * v) / 2, v, r
