"""The nodes and weights of the runtime's two quadrature rules on (0, 1), and the weights that estimate their errors."""

import numpy as np
from numpy.polynomial import Legendre
from numpy.typing import NDArray

_LOBATTO, _EVEN = 32, 61
# The end nodes lie this far inside their panel, since a formula may be singular or switch at the very end.
_INSET = 2.0**-47

Tables = dict[str, NDArray[np.float64]]


def _lobatto() -> Tables:
    """With the last two Legendre coefficients, and the two that come six degrees earlier."""
    last = Legendre.basis(_LOBATTO - 1)
    inner = last.deriv().roots()
    inner = inner - last.deriv()(inner) / last.deriv(2)(inner)
    points = np.array([-1, *inner, 1])
    weights = 1 / (_LOBATTO * (_LOBATTO - 1) * last(points) ** 2)
    tables = {"LOBATTO_NODES": np.clip((1 + points) / 2, _INSET, 1 - _INSET), "LOBATTO_WEIGHTS": weights}
    for number, degree in enumerate(_LOBATTO - np.array([1, 2, 7, 8]), 1):
        tables[f"LEGENDRE_{number}"] = weights * Legendre.basis(degree)(points) * np.sqrt(2 * degree + 1)
    return tables


def _trapezoid() -> Tables:
    """With the Fourier coefficients at 0.9 and at 0.5 times the highest frequency that the nodes resolve."""
    steps, weights = np.arange(_EVEN), np.full(_EVEN, 1 / _EVEN)
    waves = [wave(share * np.pi * steps) for share in (0.9, 0.5) for wave in (np.cos, np.sin)]
    tables = {f"FOURIER_{number}": weights * wave.round(15) for number, wave in enumerate(waves, 1)}
    # Off centre, since a formula such as sin(z)/z has no value at z = 0, and its slope no digits near it.
    return {"EVEN_NODES": (steps + 0.2) / _EVEN, "EVEN_WEIGHTS": weights} | tables


def rule_tables() -> list[str]:
    return [f"{name} = {table.tolist()}" for name, table in (_lobatto() | _trapezoid()).items()]
