"""How the input and the variables enter a branch, as the derivations and the estimating methods read it."""

from functools import lru_cache

import sympy as sp

from symglm.algebra.functions import z
from symglm.analysis.questions import shift_of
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
