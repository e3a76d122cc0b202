"""The weights of a layer as the solver sees them: the eigenvalues λ of MᵀM, in floats and for the checker."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp
from flint import arb
from numpy.typing import NDArray

from symglm import runtime
from symglm.algebra.order import sign
from symglm.errors import OutOfTimeError
from symglm.formula.precision import widened
from symglm.inputs.weights import Weights, exact_values
from symglm.proof.solve.spectra import (
    EPSILON,
    ExactEigenvalues,
    ExactMatrix,
    ExactSpectrum,
    MarchenkoPastur,
    SpectralLaw,
    SpectralMeans,
    log1p,
)
from symglm.workers import stoppable

# Below this share of the largest eigenvalue, forming MᵀM would lose too many digits.
_WELL_CONDITIONED = 1e-12
# In products, rows·columns² for a tall matrix. Floats take about a second for so many.
_SLOW_IN_FLOATS = 1e10
# A quarter of what a proof takes, which suffices for its one long step that has no checkpoint.
_LEAST_PROOF_SECONDS = 8e-10


def link_cost(law: SpectralLaw, v: Any, r: Any, variance: Any, precision: Any) -> Any:
    """What a link adds to the cost, for each of its inputs. It is stationary in all four at a fixed point."""
    return (law.log_det(variance * precision) - log1p(r * variance) - law.alpha * log1p(v * precision)) / 2


@dataclass(frozen=True, eq=False)
class ListedLaw:
    """Positive eigenvalues in floats, each about `errors` off and of mass `mass`, and the shares of zeros."""

    alpha: float
    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    mass: float
    idle_inputs: float
    idle_outputs: float

    def means(self, s: float) -> SpectralMeans:
        damped = 1 / (1 + s * self.values)
        rest = self.mass * float(damped.sum())
        passed = self.mass * float((self.values * damped).sum())
        return SpectralMeans(passed, self.idle_inputs + rest, self.idle_outputs + rest / self.alpha)

    def log_det(self, s: float) -> float:
        return self.mass * float(np.log1p(s * self.values).sum())


class _RoundedLaw:
    """A law in floats, with estimated radii. The checker refuses it."""

    def __init__(self, law: ListedLaw) -> None:
        self.alpha, self._law = arb(law.alpha), law

    def law(self, alpha: arb, digits: int) -> SpectralLaw:
        return self

    def _ball(self, number: float, s: float, terms: NDArray[np.float64], slopes: NDArray[np.float64]) -> arb:
        moved = self._law.errors * slopes / (1 + s * self._law.values)
        return arb(number, number * (8 * EPSILON + float(moved.sum() / terms.sum())))

    def means(self, s: arb) -> SpectralMeans:
        at = float(s.mid())
        passed, inputs, outputs = self._law.means(at)
        damped = 1 / (1 + at * self._law.values)
        rest = self._ball(self._law.mass * float(damped.sum()), at, damped, at * damped).rad()
        return SpectralMeans(
            self._ball(passed, at, self._law.values * damped, damped),
            widened(arb(inputs, EPSILON * inputs), rest),
            widened(arb(outputs, EPSILON * outputs), rest / self.alpha),
        )

    def log_det(self, s: arb) -> arb:
        at, values = float(s.mid()), self._law.values
        if at * values.max() < 1e-200:
            return s * self.means(s).passed
        return self._ball(self._law.log_det(at), at, np.log1p(at * values), np.full_like(values, at))


_MATRICES: WeakKeyDictionary[Weights, ExactMatrix] = WeakKeyDictionary()
_EIGENVALUES: WeakKeyDictionary[Weights, tuple[NDArray[np.float64], NDArray[np.float64]]] = WeakKeyDictionary()


def _upright(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix or its transpose, whichever is tall. Both have the same positive eigenvalues."""
    return matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def _float_eigenvalues(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Those that are more than rounding, and estimates of their errors."""
    tall = _upright(matrix)
    values = np.asarray(np.linalg.eigvalsh(tall.T @ tall), dtype=float)
    if values[0] > _WELL_CONDITIONED * values[-1]:
        return values, np.full_like(values, 4 * EPSILON * values[-1])
    singular = np.linalg.svd(tall, compute_uv=False)
    singular = singular[singular > len(tall) * EPSILON * singular[0]]
    return singular**2, 8 * EPSILON * singular[0] * singular


def _products(matrix: NDArray[np.float64]) -> int:
    return int(matrix.size * min(matrix.shape))


@dataclass(frozen=True)
class Spectrum:
    """The weights of a layer, None if they are Gaussian, and its exact width α."""

    weights: Weights | None
    alpha: sp.Expr

    def _exact_eigenvalues(self) -> tuple[list[Any], sp.Expr]:
        """The positive ones of a list or of an orthogonal matrix, and the mass of each."""
        assert self.weights is not None
        if (count := self.weights._inputs) is None:
            return [1], self.alpha if sign(self.alpha - 1) < 0 else sp.S.One
        return self.weights._positive_eigenvalues(int(sp.floor(self.alpha * count))), sp.Rational(1, count)

    @cached_property
    def _listed(self) -> tuple[NDArray[np.float64], NDArray[np.float64], sp.Expr]:
        if self.weights is not None and self.weights.kind == "matrix":
            if self.weights not in _EIGENVALUES:
                work = partial(_float_eigenvalues, matrix := self.weights.values)
                _EIGENVALUES[self.weights] = stoppable(work) if _products(matrix) > _SLOW_IN_FLOATS else work()
            return *_EIGENVALUES[self.weights], sp.Rational(1, self.weights._inputs)
        exact, mass = self._exact_eigenvalues()
        values = np.array(exact, dtype=float)
        return values, EPSILON * values, mass

    @cached_property
    def rank(self) -> sp.Expr:
        """For each input. That of a matrix is its numerical rank."""
        if self.weights is None:
            return self.alpha if sign(self.alpha - 1) < 0 else sp.S.One
        return len(self._listed[0]) * self._listed[2]

    @cached_property
    def floats(self) -> MarchenkoPastur | ListedLaw:
        if self.weights is None:
            return MarchenkoPastur(float(self.alpha))
        values, errors, mass = self._listed
        idle = float(1 - self.rank), float(1 - self.rank / self.alpha)
        return ListedLaw(float(self.alpha), values, errors, float(mass), *idle)

    @property
    def gain(self) -> float:
        """The variance of z over the second moment of x."""
        return float(self.floats.means(0.0).passed / self.floats.alpha)

    def in_balls(self, method: str) -> ExactSpectrum | None:
        if (weights := self.weights) is None:
            return None
        if method == "float" and isinstance(self.floats, ListedLaw):
            return _RoundedLaw(self.floats)
        if weights._inputs is None:
            return ExactEigenvalues()
        if weights.kind != "matrix":
            return ExactEigenvalues(tuple(self._exact_eigenvalues()[0]), weights._inputs)
        tall = _upright(weights.values)
        if weights not in _MATRICES and (least := _LEAST_PROOF_SECONDS * _products(tall)) > runtime.seconds_left() > 0:
            raise OutOfTimeError(f"The time budget is too short for the {weights}, which takes over {least:.2g} s.")
        exact = ExactMatrix(tall, weights._inputs, lambda: (entry.as_integer_ratio() for entry in exact_values(tall)))
        return _MATRICES.setdefault(weights, exact)
