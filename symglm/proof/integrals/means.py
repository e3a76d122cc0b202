"""Certified means of a formula over independent variables (docs/guarantees.md, "Plain means")."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp
from flint import acb, arb, ctx

from symglm.algebra.core import core_form
from symglm.algebra.functions import Softplus, x, z
from symglm.analysis.laws import NORMAL, Shape
from symglm.analysis.lowering import Variables
from symglm.errors import NoProofError
from symglm.formula.arrays import ARRAYS
from symglm.formula.boxes import BOXES
from symglm.formula.compiler import compile_formula, constant
from symglm.formula.intervals import INTERVALS, Interval, span
from symglm.formula.precision import widened, working_precision
from symglm.proof.integrals.cells import Ends, Factor, cells
from symglm.proof.integrals.cubature import Box, Cubature
from symglm.proof.integrals.gauss import log_above
from symglm.proof.integrals.trimming import Trimmer, rational_above

_MOST_NODES = 3_000_000
_GUARD_BITS = 64


def over_line(formula: sp.Expr, tolerance: arb) -> arb:
    """The integral of a formula over all z."""
    return _line_integral(formula, Factor(z, sp.S.One), arb(0), tolerance)


def bits_of(tolerance: arb) -> int:
    return max(0, math.ceil(-log_above(tolerance) / math.log(2)))


def as_box(sides: Sequence[Ends]) -> Box:
    return tuple((constant(low), constant(high)) for low, high in sides)


def as_intervals(box: Box) -> list[Interval]:
    return [Interval.between(low, high) for low, high in box]


@dataclass(frozen=True)
class CentredNormal:
    """The law of z, whose variance may be a ball. It is below `scale` times the exact density of `factor`."""

    variance: arb

    @property
    def scale(self) -> arb:
        return 1 / (2 * arb.pi() * self.variance).sqrt()

    @property
    def factor(self) -> Factor:
        return _normal_factor(rational_above(self.variance))


def _normal_factor(variance: sp.Rational) -> Factor:
    return Factor(z, sp.exp(-(z**2) / (2 * variance)), unit=4 * rational_above(constant(variance).sqrt(), bits=3))


def shape_factor(name: sp.Symbol, shape: Shape) -> Factor:
    return Factor(
        name, shape.density.xreplace({x: name}), shape.low, shape.high, sp.Integer(4 if shape == NORMAL else 1)
    )


def normaliser(shape: Shape) -> arb:
    """One over the integral of the shape, to nearly the working precision."""
    return arb(1) if shape.normalized else _normaliser(shape, -(-ctx.prec // 32) * 32)


@lru_cache(maxsize=256)
def _normaliser(shape: Shape, bits: int) -> arb:
    tolerance = arb(2) ** -20
    with working_precision(bits):
        for _ in range(12):
            mass = _line_integral(sp.S.One, shape_factor(x, shape), arb(0), tolerance)
            if mass.rel_accuracy_bits() >= bits - 24:
                return 1 / mass
            tolerance = (mass.lower() * arb(2) ** (16 - bits) if mass > 0 else tolerance * tolerance).min(
                tolerance / 16
            )
    raise NoProofError(f"The integral of the density {shape.density} is too close to zero.")


def _box_integral(integrand: sp.Expr, variables: tuple[sp.Symbol, ...], box: Box, scale: arb, tolerance: arb) -> arb:
    """The integral of a formula in the variables and in `_DAMPING`, which has the value `scale`."""
    names = (*variables, _DAMPING)
    points, boxes, intervals = (compile_formula(integrand, names, algebra) for algebra in (ARRAYS, BOXES, INTERVALS))
    rule = Cubature(
        complex_size=lambda point: abs(boxes(*point, acb(scale))),
        real_size=lambda part: abs(intervals(*as_intervals(part), Interval.around(scale))).high,
        log_tolerance=log_above(tolerance / 16 ** len(variables)),
        most_nodes=_MOST_NODES,
    )
    rule.cover(box)
    total = sum(((block.weights * points(*block.nodes, scale)).sum() for block in rule.blocks), arb(0))
    return widened(total, rule.error)


# The inexact part of the Gaussian's exponent, which an exact formula cannot hold.
_DAMPING = sp.Dummy("damping", real=True)


def _damping(normal: CentredNormal) -> arb:
    return (1 / normal.variance - 1 / constant(rational_above(normal.variance))) / 2


def _damped(density: sp.Expr, position: sp.Expr, damping: arb) -> sp.Expr:
    return density if damping.is_zero() else density * sp.exp(-_DAMPING * position**2)


def _line_integral(formula: sp.Expr, factor: Factor, damping: arb, tolerance: arb) -> arb:
    """The integral of formula·density·exp(−damping·t²); the true damping is not negative."""
    variable = factor.variable
    trimmer = Trimmer(variable, lambda integrand: integrand, tolerance / 8, factor.unit)
    parts = trimmer.trim(formula * factor.density, factor.low, factor.high)
    total = arb(0)
    for part in parts:
        integrand = _damped(part.piece.formula, variable, damping)
        with working_precision(ctx.prec + _bits_to_resolve(part.low, part.piece.low, part.high, part.piece.high)):
            box = as_box([(part.low, part.high)])
            total += _box_integral(integrand, (variable,), box, damping, tolerance / (2 * len(parts)))
    return widened(total, trimmer.lost)


def _bits_to_resolve(*points: sp.Expr) -> int:
    """Extra precision for a cut that lies very close to a singular end."""
    return max((point.q.bit_length() for point in points if point.is_Rational), default=0)


def mean(
    formula: sp.Expr, normal: CentredNormal | None, variables: Variables, tolerance: arb, between: Ends | None = None
) -> arb:
    """The mean over z (if its law is given) and over the variables, aiming at the absolute `tolerance`.

    A formula in z alone may be given the ends `between` which it counts.
    """
    variables = tuple(pair for pair in variables if formula.has(pair[0]))
    normal = normal if formula.has(z) or between else None
    result = arb.nan()
    bits = bits_of(tolerance) + _GUARD_BITS
    # Large values and cancellation show only in the result, as a radius that is too large.
    for _ in range(3):
        with working_precision(bits):
            previous, result = result, _mean(formula, normal, variables, tolerance, between)
        if result.rad() <= tolerance or result.rad() > previous.rad() / 2:
            break
        bits += _GUARD_BITS + (bits_of(tolerance / result.rad()) if result.is_finite() else 2 * bits)
    return result


def _mean(
    formula: sp.Expr, normal: CentredNormal | None, variables: Variables, tolerance: arb, between: Ends | None
) -> arb:
    factors = [*([normal.factor] if normal else []), *(shape_factor(*pair) for pair in variables)]
    scales = [*([normal.scale] if normal else []), *(normaliser(shape) for _, shape in variables)]
    scale, damping = math.prod(scales, start=arb(1)), _damping(normal) if normal else arb(0)
    if not factors:
        return constant(formula)
    if len(factors) == 1:
        factor = replace(factors[0], low=between[0], high=between[1]) if between else factors[0]
        return scale * _line_integral(formula, factor, damping, (tolerance / scale).lower())
    if (separated := _separated_mean(formula, normal, variables, tolerance)) is not None:
        return separated
    # By Cauchy–Schwarz, a set of probability ε holds at most ‖f‖₂·√ε of the mean.
    size = norm(formula, 2, normal, variables) + tolerance
    allowed = (tolerance / (8 * size)) ** 2 / sum(scales)
    found, lost = cells([formula, z if normal else sp.S.Zero], factors, allowed.lower() / 8)
    total = arb(0)
    for cell in found:
        integrand = cell.formulas[0] * _damped(cell.density, cell.formulas[1], damping)
        share = (tolerance / (2 * scale * len(found))).lower()
        total += _box_integral(integrand, cell.variables, as_box(cell.box), damping, share)
    outside = sum((mass * each for mass, each in zip(lost, scales, strict=True)), arb(0))
    return widened(scale * total, size * outside.abs_upper().sqrt())


def _separated_mean(formula: sp.Expr, normal: CentredNormal | None, variables: Variables, tolerance: arb) -> arb | None:
    """The mean from the moments of one variable, if the formula is a polynomial of low degree in it."""
    for name, _ in variables:
        if formula.is_polynomial(name) and sp.count_ops(formula) < 200:
            terms = sp.Poly(formula.as_poly(name, domain="EX")).terms() if _degree(formula, name) <= 8 else []
            total = arb(0)
            for (power,), coefficient in terms:
                parts = name**power, coefficient
                sizes = [abs(mean(part, normal, variables, arb(1))) + 1 for part in parts]
                share = (tolerance / (2 * len(terms) * sum(sizes))).lower()
                total += math.prod(mean(part, normal, variables, share) for part in parts)
            if terms:
                return total
    return None


def _degree(polynomial: sp.Expr, name: sp.Symbol) -> int:
    if not polynomial.has(name):
        return 0
    if polynomial.is_Pow:
        return int(polynomial.exp) * _degree(polynomial.base, name)
    degrees = [_degree(argument, name) for argument in polynomial.args]
    return sum(degrees) if polynomial.is_Mul else max(degrees, default=1)


def norm(formula: sp.Expr, power: int, normal: CentredNormal | None, variables: Variables) -> arb:
    """An upper bound on (E|f|^power)^(1/power), for an even power. It may be far from sharp."""
    variance = rational_above(normal.variance) if normal else None
    # The true density of z is at most this multiple of the one with the rounded variance.
    inflation = (constant(variance) / normal.variance).sqrt() if normal else arb(1)
    return (inflation * _norm(core_form(formula), power, variance, variables)).upper()


@lru_cache(maxsize=4096)
def _norm(formula: sp.Expr, power: int, variance: sp.Rational | None, variables: Variables) -> arb:
    supports = {z: NORMAL} | dict(variables)
    ranges = [span(shape.low, shape.high) for shape in supports.values()]
    values = abs(compile_formula(formula, tuple(supports), INTERVALS)(*ranges))
    if values.is_bounded:
        return values.high

    def of(part: sp.Expr, multiple: int = 1) -> arb:
        return _norm(part, power * multiple, variance, variables)

    if len(formula.free_symbols) == 1:
        normal = CentredNormal(constant(variance)) if variance else None
        moment = mean(formula**power, normal, variables, arb(1))
        return (moment.abs_upper() + 1).root(power).upper()
    if formula.is_Add or isinstance(formula, sp.Max | sp.Min | sp.Abs):
        return sum(map(of, formula.args), arb(0)).upper()
    if isinstance(formula, sp.Piecewise):
        return sum((of(case.expr) for case in formula.args), arb(0)).upper()
    if isinstance(formula, sp.floor | sp.asinh | Softplus):
        return (of(formula.args[0]) + 1).upper()
    if formula.is_Pow and formula.exp.is_positive:
        multiple = int(sp.ceiling(formula.exp))
        return ((of(formula.base, multiple) + 1) ** multiple).upper()
    parts = [sp.exp(term) for term in formula.args[0].args] if formula.func is sp.exp and formula.args[0].is_Add else []
    if parts := parts or (formula.args if formula.is_Mul else []):
        # Independent factors multiply; the others need Hölder's inequality.
        shared = [sum(bool(part.free_symbols & other.free_symbols) for other in parts) for part in parts]
        multiple = len(parts) if max(shared) > 1 else 1
        return math.prod((of(part, multiple) for part in parts), start=arb(1)).upper()
    raise NoProofError(f"The moments of {formula} have no bound.")
