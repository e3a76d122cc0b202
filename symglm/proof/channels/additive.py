"""Channels a·z + noise, where the noise does not depend on z (docs/guarantees.md, lemma 12)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from flint import arb

from symglm.errors import NoProofError
from symglm.formula.exact import affine_form, is_endless, is_zero, sign
from symglm.formula.tape import ZERO, Node, Z, add, replaced, select
from symglm.model.lowering import Branch
from symglm.proof.channels.scores import entropy_term, law_jumps, score_term, where_positive
from symglm.proof.protocol import Observation, Tolerances


@lru_cache(maxsize=256)
def split_off_input(branches: tuple[Branch, ...]) -> tuple[Node, tuple[Branch, ...]] | None:
    """a, which is not zero, and the branches of the noise."""
    lines = [line for b in branches if not b.weight.has("z") and (line := affine_form(b.formula, "z"))]
    if len(lines) < len(branches) or (slope := lines[0][1][0]).free_symbols or not sign(slope):
        return None
    if not all(is_zero(own - slope) for _, (own,) in lines):
        return None
    return slope, tuple(replace(branch, formula=line[0]) for branch, line in zip(branches, lines, strict=True))


def _density(branch: Branch) -> Node:
    """Of the noise in one branch, with its weight, as a formula in z."""
    (name, shape), *others = branch.variables
    line = affine_form(branch.formula, name)
    if others or not shape.normalized or line is None or not (side := sign(scale := line[1][0])):
        raise NoProofError("At q = ρ and without Gaussian noise, the bounds cover only added noise of a named law.")
    standard = (Z - line[0]) / scale
    density = branch.weight * replaced(shape.density, {"x": standard}) / (side * scale)
    density = density if is_endless(shape.low) else select(standard - shape.low, ZERO, ZERO, density)
    return density if is_endless(shape.high) else select(shape.high - standard, ZERO, ZERO, density)


def observe_noise_alone(branches: Sequence[Branch], tolerances: Tolerances) -> Observation:
    """The differential entropy of the noise, and its Fisher information about a shift."""
    if any(sign(branch.weight) and not branch.variables for branch in branches):
        return Observation(arb.neg_inf(), arb(0), arb.pos_inf())
    density = add(_density(branch) for branch in branches if branch.variables)
    entropy = fisher = arb.nan()
    if tolerances.information is not None:
        entropy = where_positive(entropy_term, density, None, tolerances.information)
    if tolerances.fisher is not None:
        jumps = law_jumps([Branch(density, ZERO)])
        fisher = arb.pos_inf() if jumps else where_positive(score_term, density, None, tolerances.fisher)
    return Observation(entropy, arb(0), fisher)
