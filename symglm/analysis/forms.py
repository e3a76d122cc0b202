"""How the input and the variables enter a branch, as the derivations and the estimating methods read it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sympy as sp

from symglm.algebra.functions import z
from symglm.analysis.questions import affine_form, is_even, is_odd, shift_of
from symglm.model.components import Shape
from symglm.model.lowering import Branch


def moves(branch: Branch) -> bool:
    """Whether the branch depends on z."""
    return bool(branch.weight.has(z) or branch.formula.has(z))


@lru_cache(maxsize=1024)
def added_to_input(branch: Branch) -> tuple[Branch, tuple[tuple[sp.Symbol, Shape, sp.Expr], ...]]:
    """The branch without the variables that are only added to z, and those with their factors."""
    formula, left, shifts = branch.formula, dict(branch.variables), []
    for name in [] if branch.weight.has(z) else list(left):
        if (factor := shift_of(formula, name, set(left) - {name})) is not None:
            formula = formula.xreplace({name: sp.S.Zero})
            shape = left.pop(name)
            shifts += [(name, shape, factor)] * (factor != 0)
    return Branch(branch.weight, formula, tuple(left.items())), tuple(shifts)


def affine(formula: sp.Expr, variable: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """The offset and the slope of `affine_form`, for one variable."""
    return (form := affine_form(formula, variable)) and (form[0], *form[1])


def common_slope(branches: Sequence[Branch]) -> sp.Expr | None:
    """a, if the output is a·z plus something independent of z. Then m only shifts its law."""
    lines = [None if branch.weight.has(z) else affine(branch.formula, z) for branch in branches]
    slopes = {line and line[1] for line in lines}
    slope = slopes.pop() if len(slopes) == 1 else None
    variables = (name for branch in branches for name, _ in branch.variables)
    return None if slope is None or slope.has(*variables) else slope


def is_even_or_odd(source: Any) -> bool:
    """True only if changing the sign of z leaves the law of the output alone, or mirrors it."""
    return bool(is_even(source) or is_odd(source))
