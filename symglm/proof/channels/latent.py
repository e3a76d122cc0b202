"""Turns the branches of a channel into sheets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from flint import arb

from symglm.algebra.functions import Phi, z
from symglm.algebra.order import sign
from symglm.analysis.laws import EXPONENTIAL, LAPLACE, LOGISTIC, NORMAL, UNIFORM, Shape
from symglm.analysis.lowering import Branch, shift_of
from symglm.analysis.pieces import pieces
from symglm.analysis.roots import EndlessError
from symglm.formula.compiler import constant
from symglm.formula.intervals import Interval, span
from symglm.proof.integrals.cells import Cell, cells
from symglm.proof.integrals.means import CentredNormal, as_box, normaliser, shape_factor
from symglm.proof.plane.sheet import Sheet

_DISTRIBUTION_FUNCTIONS: dict[Shape, Callable[[sp.Expr], sp.Expr]] = {
    NORMAL: Phi,
    LOGISTIC: lambda u: 1 / (1 + sp.exp(-u)),
    UNIFORM: lambda u: sp.Min(sp.Max(u, 0), 1),
    EXPONENTIAL: lambda u: sp.Piecewise((1 - sp.exp(-u), u > 0), (0, True)),
    LAPLACE: lambda u: sp.Piecewise((1 - sp.exp(-u) / 2, u > 0), (sp.exp(u) / 2, True)),
}
_SYMMETRIC = (NORMAL, LOGISTIC, LAPLACE)


@lru_cache(maxsize=256)
def with_steps_averaged(branches: tuple[Branch, ...]) -> tuple[Branch, ...]:
    """A step function of z + s·A takes each value with a probability that is a formula in z, which removes A."""
    merged: dict[tuple[sp.Expr, object], Branch] = {}
    for branch in (part for original in branches for part in _averaged(original)):
        key = branch.formula, branch.variables
        merged[key] = (
            Branch(branch.weight + merged[key].weight, branch.formula, branch.variables) if key in merged else branch
        )
    return tuple(merged.values())


def _averaged(branch: Branch) -> list[Branch]:
    if len(branch.variables) != 1 or branch.variables[0][1] not in _DISTRIBUTION_FUNCTIONS:
        return [branch]
    ((name, shape),) = branch.variables
    if (shift := shift_of(branch.formula, name, set())) is None or not sign(shift):
        return [branch]
    try:
        steps = pieces(branch.formula.xreplace({name: sp.S.Zero}))
    except EndlessError:
        return [branch]
    if any(step.formula.has(z) for step in steps):
        return [branch]

    def below(level: sp.Expr) -> sp.Expr:
        return _DISTRIBUTION_FUNCTIONS[shape](level) if not level.is_infinite else sp.Integer(level == sp.oo)

    def between(low: sp.Expr, high: sp.Expr) -> sp.Expr:
        return below(-low) if high == sp.oo and shape in _SYMMETRIC else below(high) - below(low)

    def level(end: sp.Expr) -> sp.Expr:
        return end * sign(shift) if end.is_infinite else (end - z) / shift

    order = sign(shift)
    return [Branch(branch.weight * between(*[level(s.low), level(s.high)][::order]), s.formula) for s in steps]


@dataclass(frozen=True)
class Latent:
    """The cells of a channel, each with the constant that its density still lacks.

    `lost` bounds the probability of all that they leave out.
    """

    cells: list[tuple[Cell, arb]]
    lost: arb


def latent_cells(branches: Sequence[Branch], normal: CentredNormal | None, probability: arb) -> Latent:
    """A cell's formulas are z, the output, and the weight, which does not include the law of z."""
    found, lost = [], arb(0)
    for branch in branches:
        factors = [*([normal.factor] if normal else []), *(shape_factor(*pair) for pair in branch.variables)]
        normalisers = [normaliser(shape) for _, shape in branch.variables]
        scales = [*([normal.scale] if normal else []), *normalisers]
        if not factors:
            found.append((Cell((), (), (), (sp.S.Zero, branch.formula, branch.weight), sp.S.One), arb(1)))
            continue
        # A weight is a probability, so at most 1.
        weight = arb(1) if branch.weight.has(z) else constant(branch.weight)
        tolerance = (probability / (16 * len(branches) * sum(scales) * weight.max(arb(2) ** -200))).lower()
        parts, masses = cells([z if normal else sp.S.Zero, branch.formula, branch.weight], factors, tolerance)
        lost += weight * sum(mass * scale for mass, scale in zip(masses, scales, strict=True))
        envelope = normal.factor.density if normal else sp.S.One
        found += [(cell, math.prod(normalisers, start=arb(1))) for cell in _reweighted(parts, envelope)]
    return Latent(found, lost)


def _reweighted(parts: Sequence[Cell], envelope: sp.Expr) -> Iterator[Cell]:
    for cell in parts:
        position, output, weight = cell.formulas
        weight = sp.powsimp(weight * cell.density / envelope.xreplace({z: position}), combine="exp")
        if weight != 0:
            yield Cell(cell.variables, cell.box, cell.domain, (position, output, weight), sp.S.One)


def as_sheet(cell: Cell, scales: tuple[arb, arb], factor: arb, damping: arb) -> Sheet:
    domain = tuple(_inner_span(*ends) for ends in cell.domain)
    position, output, weight = cell.formulas
    return Sheet(cell.variables, as_box(cell.box), domain, position, output, weight, scales, factor, damping)


def _inner_span(low: sp.Expr, high: sp.Expr) -> Interval:
    outer = span(low, high)
    return Interval(
        outer.low if low.is_infinite else constant(low).upper(),
        outer.high if high.is_infinite else constant(high).lower(),
    )
