"""The means over the eigenvalues λ of MᵀM, in balls: Lemmas 2 and 4 of docs/weights.md.

The stage below hands a matrix a variance u and the stage above a precision γ, each net of what the matrix told it.
The matrix answers as it would between two Gaussian stages, through s = u·γ alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import arb, arb_poly, fmpq, fmpq_mat, fmpz_mat
from numpy.typing import NDArray

from symglm.formula.precision import float_above, float_below, from_fraction, widened, working_precision
from symglm.runtime import checkpoint

EPSILON = float(np.finfo(float).eps)
_MATRIX_BITS, _VECTOR_BITS = 160, 60
_ENTRIES_AT_ONCE = 100_000
# A matrix with so few rows or columns has its characteristic polynomial computed exactly.
_ALWAYS_EXACT, _EXACT_FOR_MANY_DIGITS, _MANY_DIGITS = 32, 200, 54


class SpectralMeans(NamedTuple):
    """`passed` = E λ/(1 + sλ). `inputs` = E 1/(1 + sλ), and `outputs` is the same mean over the eigenvalues of MMᵀ."""

    passed: Any
    inputs: Any
    outputs: Any


class SpectralLaw(Protocol):
    """The eigenvalues of one layer, in floats or in balls. `log_det` is E ln(1 + sλ)."""

    @property
    def alpha(self) -> Any: ...

    def means(self, s: Any) -> SpectralMeans: ...

    def log_det(self, s: Any) -> Any: ...


class ExactSpectrum(Protocol):
    def law(self, alpha: arb, digits: int) -> SpectralLaw: ...


def answer(law: SpectralLaw, variance: Any, precision: Any) -> tuple[Any, Any]:
    """The error v of z for the stage above, and the signal-to-noise ratio r of x for the stage below."""
    means = law.means(variance * precision)
    return variance * means.passed / (law.alpha * means.outputs), precision * means.passed / means.inputs


def log1p(number: Any) -> Any:
    return math.log1p(number) if isinstance(number, float) else number.log1p()


@dataclass(frozen=True)
class MarchenkoPastur:
    """The spectrum of i.i.d. Gaussian weights. Its answer is Lemma 3 of docs/global-optimum.md."""

    alpha: Any

    @staticmethod
    def _root(square: Any, linear: Any) -> Any:
        """The positive x with square·x² + linear·x = 1."""
        root = (linear * linear + 4 * square) ** 0.5
        return 2 / (linear + root) if not linear < 0 else (root - linear) / (2 * square)

    def means(self, s: Any) -> SpectralMeans:
        inputs = self._root(s, s * (self.alpha - 1) + 1)
        outputs = self._root(s * self.alpha, s * (1 - self.alpha) + 1)
        return SpectralMeans(self.alpha * inputs * outputs, inputs, outputs)

    def log_det(self, s: Any) -> Any:
        passed, inputs, outputs = self.means(s)
        return log1p(s * self.alpha * outputs) + self.alpha * log1p(s * inputs) - s * passed


@dataclass
class _OffDiagonal:
    """What is left off the diagonal once a matrix is turned by approximate singular vectors V.

    `skew` bounds the sum of the squared entries of VᵀV there, and `couplings` each squared entry of VᵀMᵀMV.
    `lows` and `high` bound the diagonal. All are doubles, and eigenvalues are in units of `unit`.
    """

    skew: float
    couplings: NDArray[np.float64]
    lows: NDArray[np.float64]
    high: float
    unit: arb
    _known: dict[int, arb] = field(default_factory=dict)

    def _bound(self, s: arb) -> arb:
        """κ(s). It grows with s, so the next power of 4 serves."""
        scaled = float_above(s * self.unit)
        if not scaled < 1e100:
            return arb.nan()
        level = math.frexp(max(scaled, 1 / self.high))[1] // 2 + 1
        if level not in self._known:
            x = (4.0**level + 1 / self.high) / (1 + 4.0**level * self.lows)
            # The factor is 2, doubled for the rounding of these sums of positive terms.
            bound = 4 * (self.skew + float(x @ self.couplings @ x))
            self._known[level] = arb(bound) if bound < 0.25 else arb.nan()
        return self._known[level]

    def of_log_det(self, s: arb) -> arb:
        return 2 * self._bound(s)

    def of_slope(self, s: arb) -> arb:
        """The error in the derivative of ln det(1 + s·MᵀM)."""
        near_zero = 1 / (s + 1 / (self.high * self.unit))
        far = 1 / (s * (1 + s * self.unit * float(self.lows.min())))
        return 2 * self._bound(s) * (far if far < near_zero else near_zero)


class _Factored:
    """A law given by Π(1 + sλ) over `count` eigenvalues of one mass. No coefficient is negative, so none cancels."""

    def __init__(self, product: arb_poly, count: int, mass: arb, alpha: arb, rest: _OffDiagonal | None = None) -> None:
        self.alpha, self._mass, self._product, self._rest = alpha, mass, product, rest
        self._idle = 1 - count * mass, 1 - count * mass / alpha
        self._slope = product.derivative()
        self._damped = arb_poly([(count - power) * term for power, term in enumerate(product.coeffs())])
        self.trace = self._slope(arb(0))

    def means(self, s: arb) -> SpectralMeans:
        if s.is_zero():
            return SpectralMeans(self._mass * self.trace, arb(1), arb(1))
        product = self._product(s)
        passed, rest = self._slope(s) / product, self._damped(s) / product
        if self._rest is not None:
            error = self._rest.of_slope(s)
            passed, rest = widened(passed, error), widened(rest, s * error)
        passed, rest = self._mass * passed, self._mass * rest
        return SpectralMeans(passed, self._idle[0] + rest, self._idle[1] + rest / self.alpha)

    def log_det(self, s: arb) -> arb:
        total = self._product(s).log()
        return self._mass * (total if self._rest is None or s.is_zero() else widened(total, self._rest.of_log_det(s)))


def _product(eigenvalues: list[arb]) -> arb_poly:
    return arb_poly(arb_poly.from_roots([-value for value in eigenvalues]).coeffs()[::-1])


def _inner_products(columns: NDArray[np.float64], lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Bounds on the inner products of distinct columns, which were rounded to doubles and are at most this long."""
    products = np.abs(columns.T @ columns) + (len(columns) + 4) * EPSILON * np.outer(lengths, lengths)
    np.fill_diagonal(products, 0)
    return products


def _turned(tall: NDArray[np.float64], ratios: Iterator[tuple[int, int]]) -> tuple[list[arb], arb, _OffDiagonal]:
    """The diagonal of VᵀMᵀMV, the trace of MᵀM, and the rest. M is cut after `_MATRIX_BITS` bits; V is any guess."""
    rows, count = tall.shape
    checkpoint("Bounding the eigenvalues")
    vectors = np.rint(np.ldexp(np.linalg.svd(tall, full_matrices=False)[2].T, _VECTOR_BITS))
    whole = vectors.astype(np.int64).tolist()
    basis, norms = fmpz_mat(whole), [sum(entry * entry for entry in column) for column in zip(*whole, strict=True)]
    shift = max(_MATRIX_BITS - math.frexp(np.abs(tall).max())[1], 0)
    images, squares, total = np.empty(tall.shape), np.zeros(count, dtype=object), 0
    for start in range(0, rows, step := max(_ENTRIES_AT_ONCE // count, 64)):
        checkpoint("Bounding the eigenvalues")
        cut = [(top << shift) // bottom for top, bottom in islice(ratios, step * count)]
        total += sum(entry * entry for entry in cut)
        block = (fmpz_mat(len(cut) // count, count, cut) * basis).entries()
        integers = np.array(list(map(int, block)), dtype=object).reshape(-1, count)
        squares += (integers * integers).sum(axis=0)
        images[start : start + step] = integers.astype(float)
    lost = arb(rows * count).sqrt()  # The norm of what was cut off, at most one unit in each entry.
    lengths = [widened((arb(square) / norm).sqrt(), lost) for square, norm in zip(squares, norms, strict=True)]
    # This scale keeps every square below within the range of doubles.
    scale, spans = 2.0**-100, np.sqrt(np.array(norms, dtype=float))
    longest = np.array([float_above(length) for length in lengths]) * scale
    couplings = _inner_products(images * scale / spans, longest)
    couplings += 3 * float_above(lost) * scale * np.add.outer(longest, longest)
    unit = arb(2) ** (-2 * shift)
    rest = _OffDiagonal(
        skew=float(np.sum(_inner_products(vectors / spans, np.ones(count)) ** 2)),
        couplings=couplings**2,
        lows=np.array([max(float_below(length * length * scale**2), 0) for length in lengths]),
        high=max(float_above(length * length * scale**2) for length in lengths),
        unit=unit / scale**2,
    )
    size = widened(arb(total).sqrt(), lost)
    return [length * length * unit for length in lengths], size * size * unit, rest


@dataclass(frozen=True)
class ExactEigenvalues:
    """The positive eigenvalues of a matrix with `inputs` columns. By default, those of an orthogonal one."""

    values: tuple[Fraction, ...] = (Fraction(1),)
    inputs: int | None = None

    def law(self, alpha: arb, digits: int) -> SpectralLaw:
        mass = alpha.min(1) if self.inputs is None else 1 / arb(self.inputs)
        return _Factored(_product(list(map(from_fraction, self.values))), len(self.values), mass, alpha)


@dataclass(frozen=True, eq=False)
class ExactMatrix:
    """M or Mᵀ, whichever is tall. `ratios` gives its entries exactly, row by row; `tall` only guides the work."""

    tall: NDArray[np.float64]
    inputs: int
    ratios: Callable[[], Iterator[tuple[int, int]]]

    @cached_property
    def _coefficients(self) -> list[fmpq]:
        matrix = fmpq_mat(*self.tall.shape, [fmpq(*ratio) for ratio in self.ratios()])
        return list((-matrix.transpose() * matrix).charpoly().coeffs()[::-1])

    @cached_property
    def _diagonalised(self) -> tuple[list[arb], arb, _OffDiagonal]:
        with working_precision(2 * _MATRIX_BITS):
            return _turned(self.tall, self.ratios())

    def law(self, alpha: arb, digits: int) -> SpectralLaw:
        count, mass = self.tall.shape[1], 1 / arb(self.inputs)
        is_small = count <= (_EXACT_FOR_MANY_DIGITS if digits > _MANY_DIGITS else _ALWAYS_EXACT)
        if is_small and self.tall.size <= _ENTRIES_AT_ONCE:
            return _Factored(arb_poly(list(map(arb, self._coefficients))), count, mass, alpha)
        diagonal, trace, rest = self._diagonalised
        law = _Factored(_product(diagonal), count, mass, alpha, rest)
        law.trace = trace
        return law
