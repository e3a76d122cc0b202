"""Channels a·z + noise, where the noise does not depend on z (docs/guarantees.md, lemma 12)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import sympy as sp
from flint import arb

from symglm.algebra.functions import x, z
from symglm.algebra.order import sign
from symglm.analysis.lowering import Branch
from symglm.errors import NoProofError
from symglm.proof.channels.scores import entropy_term, law_jumps, weighted_power
from symglm.proof.integrals.means import over_line
from symglm.proof.protocol import Observation, Tolerances


@lru_cache(maxsize=256)
def split_off_input(branches: tuple[Branch, ...]) -> tuple[sp.Expr, tuple[Branch, ...]] | None:
    """a, which is not zero, and the branches of the noise."""
    if not all(branch.formula.is_polynomial(z) and not branch.weight.has(z) for branch in branches):
        return None
    slopes = {sp.expand(branch.formula.diff(z)) for branch in branches}
    if len(slopes) != 1 or (slope := slopes.pop()).free_symbols or not sign(slope):
        return None
    return slope, tuple(replace(branch, formula=branch.formula.xreplace({z: sp.S.Zero})) for branch in branches)


def _density(branch: Branch) -> sp.Expr:
    """Of the noise in one branch, with its weight, as a formula in z."""
    if not branch.variables:
        return sp.S.Zero
    (name, shape), *others = branch.variables
    scale = branch.formula.diff(name)
    if others or not shape.normalized or not branch.formula.is_polynomial(name) or scale.has(name):
        raise NoProofError("At q = ρ and without Gaussian noise, the bounds cover only added noise of a named law.")
    standard = (z - branch.formula.xreplace({name: sp.S.Zero})) / scale
    inside = [test(standard, end) for end, test in ((shape.low, sp.Gt), (shape.high, sp.Lt)) if end.is_finite]
    density = branch.weight * shape.density.xreplace({x: standard}) / abs(scale)
    return sp.Piecewise((density, sp.And(*inside)), (0, True))


def observe_noise_alone(branches: Sequence[Branch], tolerances: Tolerances) -> Observation:
    """The differential entropy of the noise, and its Fisher information about a shift."""
    if any(sign(branch.weight) and not branch.variables for branch in branches):
        return Observation(arb.neg_inf(), arb(0), arb.pos_inf())
    density = sp.Add(*map(_density, branches))
    entropy = fisher = arb.nan()
    if tolerances.information is not None:
        entropy = over_line(entropy_term(density), tolerances.information)
    if tolerances.fisher is not None:
        jumps = law_jumps((Branch(density, sp.S.Zero),))
        fisher = arb.pos_inf() if jumps else over_line(weighted_power(density, 2), tolerances.fisher)
    return Observation(entropy, arb(0), fisher)
