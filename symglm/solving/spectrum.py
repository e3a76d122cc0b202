"""A layer's matrix as the solver sees it: a few means over the eigenvalues λ of MᵀM.

The stage below hands the matrix a variance u and the stage above a precision γ, each net of what the matrix told it.
The matrix answers as it would between two Gaussian stages, through s = u·γ alone.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symglm.algebra.order import sign
from symglm.inputs.weights import Weights

EPSILON = float(np.finfo(float).eps)
# Below this share of the largest eigenvalue, forming MᵀM would lose too many digits.
_WELL_CONDITIONED = 1e-12


class Means(NamedTuple):
    """`passed` = E λ/(1 + sλ). `inputs` = E 1/(1 + sλ), and `outputs` is the same mean over the eigenvalues of MMᵀ."""

    passed: Any
    inputs: Any
    outputs: Any


class Law(Protocol):
    """The eigenvalues of one layer, in floats or in balls."""

    @property
    def alpha(self) -> Any: ...

    def means(self, s: Any) -> Means: ...

    def log_det(self, s: Any) -> Any:
        """E ln(1 + sλ)."""
        ...


def answer(law: Law, variance: Any, precision: Any) -> tuple[Any, Any]:
    """The error v of z for the stage above, and the signal-to-noise ratio r of x for the stage below."""
    means = law.means(variance * precision)
    return variance * means.passed / (law.alpha * means.outputs), precision * means.passed / means.inputs


def _log1p(number: Any) -> Any:
    return math.log1p(number) if isinstance(number, float) else number.log1p()


def link_cost(law: Law, v: Any, r: Any, variance: Any, precision: Any) -> Any:
    """What a link adds to the cost, for each of its inputs. It is stationary in all four at a fixed point."""
    return (law.log_det(variance * precision) - _log1p(r * variance) - law.alpha * _log1p(v * precision)) / 2


@dataclass(frozen=True)
class MarchenkoPastur:
    """The spectrum of i.i.d. Gaussian weights, for which F(x) = αx: s·inputs·outputs = 1 − outputs."""

    alpha: Any

    @staticmethod
    def _root(square: Any, linear: Any) -> Any:
        """The positive x with square·x² + linear·x = 1."""
        root = (linear * linear + 4 * square) ** 0.5
        return 2 / (linear + root) if not linear < 0 else (root - linear) / (2 * square)

    def means(self, s: Any) -> Means:
        inputs = self._root(s, s * (self.alpha - 1) + 1)
        outputs = self._root(s * self.alpha, s * (1 - self.alpha) + 1)
        return Means(self.alpha * inputs * outputs, inputs, outputs)

    def log_det(self, s: Any) -> Any:
        passed, inputs, outputs = self.means(s)
        return _log1p(s * self.alpha * outputs) + self.alpha * _log1p(s * inputs) - s * passed


@dataclass(frozen=True, eq=False)
class Listed:
    """Positive eigenvalues in floats, each about `errors` off and of mass `mass`, and the shares of zeros."""

    alpha: float
    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    mass: float
    idle_inputs: float
    idle_outputs: float

    def means(self, s: float) -> Means:
        damped = 1 / (1 + s * self.values)
        rest = self.mass * float(damped.sum())
        passed = self.mass * float((self.values * damped).sum())
        return Means(passed, self.idle_inputs + rest, self.idle_outputs + rest / self.alpha)

    def log_det(self, s: float) -> float:
        return self.mass * float(np.log1p(s * self.values).sum())


_EIGENVALUES: WeakKeyDictionary[Weights, tuple[NDArray[np.float64], NDArray[np.float64]]] = WeakKeyDictionary()


def upright(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix or its transpose, whichever is tall. Both have the same positive eigenvalues."""
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def _float_eigenvalues(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Those that are more than rounding, and estimates of their errors."""
    tall = upright(matrix)
    values = np.asarray(np.linalg.eigvalsh(tall.T @ tall), dtype=float)
    if values[0] > _WELL_CONDITIONED * values[-1]:
        return values, np.full_like(values, 4 * EPSILON * values[-1])
    singular = np.linalg.svd(tall, compute_uv=False)
    singular = singular[singular > len(tall) * EPSILON * singular[0]]
    return singular**2, 8 * EPSILON * singular[0] * singular


@dataclass(frozen=True)
class Spectrum:
    """The weights of a layer, None if they are Gaussian, and its exact width α."""

    weights: Weights | None
    alpha: sp.Expr

    def exact_eigenvalues(self) -> tuple[list[Any], sp.Expr]:
        """The positive ones of a list or of an orthogonal matrix, and the mass of each."""
        assert self.weights is not None
        if (count := self.weights._inputs) is None:
            return [1], self.alpha if sign(self.alpha - 1) < 0 else sp.S.One
        return self.weights._positive_eigenvalues(int(sp.floor(self.alpha * count))), sp.Rational(1, count)

    @cached_property
    def _listed(self) -> tuple[NDArray[np.float64], NDArray[np.float64], sp.Expr]:
        if self.weights is not None and self.weights.kind == "matrix":
            if self.weights not in _EIGENVALUES:
                _EIGENVALUES[self.weights] = _float_eigenvalues(self.weights.values)
            return *_EIGENVALUES[self.weights], sp.Rational(1, self.weights._inputs)
        exact, mass = self.exact_eigenvalues()
        values = np.array(exact, dtype=float)
        return values, EPSILON * values, mass

    @cached_property
    def rank(self) -> sp.Expr:
        """For each input. That of a matrix is its numerical rank."""
        if self.weights is None:
            return self.alpha if sign(self.alpha - 1) < 0 else sp.S.One
        return len(self._listed[0]) * self._listed[2]

    @cached_property
    def floats(self) -> MarchenkoPastur | Listed:
        if self.weights is None:
            return MarchenkoPastur(float(self.alpha))
        values, errors, mass = self._listed
        idle = float(1 - self.rank), float(1 - self.rank / self.alpha)
        return Listed(float(self.alpha), values, errors, float(mass), *idle)

    @property
    def gain(self) -> float:
        """The variance of z over the second moment of x."""
        return float(self.floats.means(0.0).passed / self.floats.alpha)
