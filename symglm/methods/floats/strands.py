"""Sorts the continuous variables of each branch by the way in which they enter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symglm.algebra.functions import z
from symglm.analysis.forms import added_to_input, moves
from symglm.analysis.laws import NORMAL
from symglm.analysis.lowering import Branch
from symglm.errors import AccuracyError
from symglm.methods.floats.formulas import number
from symglm.methods.floats.laws import Terms, law_of
from symglm.methods.floats.quadrature import Panels

SPREAD = sp.Dummy("A", real=True)
_MOST_NODES = 4000


@dataclass(frozen=True)
class Strand:
    """With probability `weight` the output is `formula`, which is affine in SPREAD, the sum of `after`.

    In both, z stands for the sum of `before` and, if the strand `moves`, of the channel's input.
    """

    weight: sp.Expr
    formula: sp.Expr
    before: Terms = ()
    after: Terms = ()
    moves: bool = True


def _is_affine(formula: sp.Expr, names: set[sp.Symbol]) -> bool:
    if not formula.has(*names) or formula in names:
        return True
    if isinstance(formula, sp.Piecewise):
        return all(_is_affine(value, names) and not case.has(*names) for value, case in formula.args)
    holders = [part for part in formula.args if part.has(*names)]
    linear = formula.is_Add or (formula.is_Mul and len(holders) == 1)
    return bool(linear and all(_is_affine(part, names) for part in holders))


def _strand(branch: Branch) -> Strand | None:
    """The branch as one strand, if every variable is added to the input or enters the output affinely."""
    if not moves(branch) and branch.variables:
        (name, shape), *others = branch.variables
        inner = _strand(Branch(branch.weight, branch.formula.xreplace({name: z}), tuple(others)))
        return inner and Strand(inner.weight, inner.formula, ((shape, 1.0), *inner.before), inner.after, False)
    branch, added = added_to_input(branch)
    before = tuple((shape, number(factor)) for _, shape, factor in added)
    shapes, formula = dict(branch.variables), branch.formula
    if not shapes:
        return Strand(branch.weight, formula, before, (), moves(branch))
    if not _is_affine(formula, set(shapes)):
        return None
    rest = formula.xreplace(dict.fromkeys(shapes, sp.S.Zero))
    factors = [formula.diff(name) for name in shapes]
    ratios = [sp.S.One, *(sp.cancel(factor / factors[0]) for factor in factors[1:])]
    if not any(ratio.has(z) for ratio in ratios):
        after = tuple(zip(shapes.values(), map(number, ratios), strict=True))
        return Strand(branch.weight, rest + factors[0] * SPREAD, before, after)
    if all(shape == NORMAL for shape in shapes.values()):
        spread = sp.sqrt(sum(factor**2 for factor in factors))
        return Strand(branch.weight, rest + spread * SPREAD, before, ((NORMAL, 1.0),))
    return None


def _held(branch: Branch, name: sp.Symbol, value: float, weight: float) -> Branch:
    return Branch(
        branch.weight * sp.Rational(weight),
        branch.formula.xreplace({name: sp.Rational(value)}),
        tuple(pair for pair in branch.variables if pair[0] != name),
    )


def _strands(branch: Branch, order: int) -> Iterator[Strand]:
    if (strand := _strand(branch)) is not None:
        yield strand
        return
    name, shape = min(branch.variables, key=lambda pair: _strand(_held(branch, pair[0], 0.37, 1)) is None)
    law = law_of(((shape, 1.0),))
    nodes, weights = Panels.between(law.low, law.high).cut(np.union1d(law.knots, [0])).nodes(order)
    weights = weights * np.exp(law.log_density(nodes))
    for value, weight in zip(nodes.ravel(), weights.ravel() / weights.sum(), strict=True):
        if weight > 1e-17:
            yield from _strands(_held(branch, name, value, weight), order)


@lru_cache(maxsize=256)
def strands_of(branches: tuple[Branch, ...], order: int) -> tuple[Strand, ...]:
    """A variable that enters in any other way is replaced by quadrature nodes, `order` to a panel."""
    found: list[Strand] = []
    for strand in (strand for branch in branches for strand in _strands(branch, order)):
        found.append(strand)
        if len(found) > _MOST_NODES:
            raise AccuracyError("The channel has too many entangled random variables for the float method.")
    return tuple(found)


def is_entangled(branches: tuple[Branch, ...]) -> bool:
    """Whether some variable has to be replaced by nodes."""
    return any(_strand(branch) is None for branch in branches)
