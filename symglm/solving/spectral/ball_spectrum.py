"""The means over a spectrum, in balls. Part of the trusted code of the certificate: lemma 4 of docs/weights.md."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp
from flint import arb, arb_poly, fmpq, fmpq_mat, fmpz_mat
from numpy.typing import NDArray

from symglm.formula.compiler import constant
from symglm.formula.precision import float_above, float_below, from_fraction, widened, working_precision
from symglm.inputs.weights import Weights, exact_values
from symglm.runtime import checkpoint
from symglm.solving.spectrum import EPSILON, Law, Listed, MarchenkoPastur, Means, Spectrum, upright

_MATRIX_BITS, _VECTOR_BITS = 160, 60
_ENTRIES_AT_ONCE = 100_000
# A matrix with so few rows or columns has its characteristic polynomial computed exactly.
_ALWAYS_EXACT, _EXACT_FOR_MANY_DIGITS, _MANY_DIGITS = 32, 200, 19


@dataclass
class Remainder:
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


class Factored:
    """A law given by P(s) = Π(1 + sλ), whose coefficients are positive, so that nothing cancels."""

    def __init__(self, product: arb_poly, count: int, mass: sp.Expr, alpha: sp.Expr, rest: Remainder | None = None):
        self.alpha, self._mass, self._product, self._rest = constant(alpha), constant(mass), product, rest
        self._idle = constant(1 - count * mass), constant(1 - count * mass / alpha)
        self._slope = product.derivative()
        self._damped = arb_poly([(count - power) * term for power, term in enumerate(product.coeffs())])
        self.trace = self._mass * self._slope(arb(0))

    def means(self, s: arb) -> Means:
        if s.is_zero():
            return Means(self.trace, arb(1), arb(1))
        product = self._product(s)
        passed, rest = self._slope(s) / product, self._damped(s) / product
        if self._rest is not None:
            error = self._rest.of_slope(s)
            passed, rest = widened(passed, error), widened(rest, s * error)
        passed, rest = self._mass * passed, self._mass * rest
        return Means(passed, self._idle[0] + rest, self._idle[1] + rest / self.alpha)

    def log_det(self, s: arb) -> arb:
        total = self._product(s).log()
        return self._mass * (total if self._rest is None or s.is_zero() else widened(total, self._rest.of_log_det(s)))


class Rounded:
    """A law in floats, with estimated radii."""

    def __init__(self, law: Listed) -> None:
        self.alpha, self._law = arb(law.alpha), law

    def _ball(self, number: float, s: float, terms: NDArray[np.float64], slopes: NDArray[np.float64]) -> arb:
        moved = self._law.errors * slopes / (1 + s * self._law.values)
        return arb(number, number * (8 * EPSILON + float(moved.sum() / terms.sum())))

    def means(self, s: arb) -> Means:
        at = float(s.mid())
        passed, inputs, outputs = self._law.means(at)
        damped = 1 / (1 + at * self._law.values)
        rest = self._ball(self._law.mass * float(damped.sum()), at, damped, at * damped).rad()
        return Means(
            self._ball(passed, at, self._law.values * damped, damped),
            widened(arb(inputs, EPSILON * inputs), rest),
            widened(arb(outputs, EPSILON * outputs), rest / self.alpha),
        )

    def log_det(self, s: arb) -> arb:
        at, values = float(s.mid()), self._law.values
        if at * values.max() < 1e-200:
            return s * self.means(s).passed
        return self._ball(self._law.log_det(at), at, np.log1p(at * values), np.full_like(values, at))


def _product(eigenvalues: list[arb]) -> arb_poly:
    return arb_poly(arb_poly.from_roots([-value for value in eigenvalues]).coeffs()[::-1])


def _exact_product(tall: NDArray[np.float64]) -> list[fmpq]:
    matrix = fmpq_mat(*tall.shape, [fmpq(*entry.as_integer_ratio()) for entry in exact_values(tall)])
    return list((-matrix.transpose() * matrix).charpoly().coeffs()[::-1])


@dataclass(frozen=True)
class _Turned:
    diagonal: list[arb]
    trace: arb
    rest: Remainder


def _off_diagonal(columns: NDArray[np.float64], lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Bounds on the inner products of distinct columns, which were rounded to doubles and are at most this long."""
    products = np.abs(columns.T @ columns) + (len(columns) + 4) * EPSILON * np.outer(lengths, lengths)
    np.fill_diagonal(products, 0)
    return products


def _turned(tall: NDArray[np.float64]) -> _Turned:
    """The columns of M·V, in integers. M is cut after `_MATRIX_BITS` bits; V only has to be invertible."""
    rows, count = tall.shape
    checkpoint("Bounding the eigenvalues")
    vectors = np.rint(np.ldexp(np.linalg.svd(tall, full_matrices=False)[2].T, _VECTOR_BITS))
    whole = vectors.astype(np.int64).tolist()
    basis, norms = fmpz_mat(whole), [sum(entry * entry for entry in column) for column in zip(*whole, strict=True)]
    shift = max(_MATRIX_BITS - math.frexp(np.abs(tall).max())[1], 0)
    ratios = (entry.as_integer_ratio() for entry in exact_values(tall))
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
    couplings = _off_diagonal(images * scale / spans, longest)
    couplings += 3 * float_above(lost) * scale * np.add.outer(longest, longest)
    unit = arb(2) ** (-2 * shift)
    rest = Remainder(
        skew=float(np.sum(_off_diagonal(vectors / spans, np.ones(count)) ** 2)),
        couplings=couplings**2,
        lows=np.array([max(float_below(length * length * scale**2), 0) for length in lengths]),
        high=max(float_above(length * length * scale**2) for length in lengths),
        unit=unit / scale**2,
    )
    size = widened(arb(total).sqrt(), lost)
    return _Turned([length * length * unit for length in lengths], size * size * unit, rest)


_TURNED: WeakKeyDictionary[Weights, _Turned] = WeakKeyDictionary()
_EXACT: WeakKeyDictionary[Weights, list[fmpq]] = WeakKeyDictionary()


def _matrix_law(weights: Weights, alpha: sp.Expr, digits: int) -> Factored:
    tall, mass = upright(weights.values), sp.Rational(1, weights._inputs)
    count = tall.shape[1]
    if count <= (_EXACT_FOR_MANY_DIGITS if digits > _MANY_DIGITS else _ALWAYS_EXACT) and tall.size <= _ENTRIES_AT_ONCE:
        if weights not in _EXACT:
            _EXACT[weights] = _exact_product(tall)
        return Factored(arb_poly([arb(term) for term in _EXACT[weights]]), count, mass, alpha)
    if weights not in _TURNED:
        with working_precision(2 * _MATRIX_BITS):
            _TURNED[weights] = _turned(tall)
    turned = _TURNED[weights]
    law = Factored(_product(turned.diagonal), count, mass, alpha, turned.rest)
    law.trace = turned.trace * constant(mass)
    return law


def ball_law(spectrum: Spectrum, method: str, digits: int) -> Law:
    """`digits` are those wanted of the results. Every s must be exact but for the rounding of balls."""
    if spectrum.weights is None:
        return MarchenkoPastur(constant(spectrum.alpha))
    if method == "float":
        assert isinstance(spectrum.floats, Listed)
        return Rounded(spectrum.floats)
    if spectrum.weights.kind == "matrix":
        return _matrix_law(spectrum.weights, spectrum.alpha, digits)
    values, mass = spectrum.exact_eigenvalues()
    return Factored(_product([from_fraction(Fraction(value)) for value in values]), len(values), mass, spectrum.alpha)
