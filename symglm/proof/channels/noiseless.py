"""A channel observed without noise: its atoms one by one, and its continuous part arm by arm."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise

import sympy as sp
from flint import arb

from symglm.algebra.core import core_form
from symglm.algebra.functions import z
from symglm.algebra.order import compare, increasing, rational_between, sign
from symglm.analysis.lowering import Branch
from symglm.analysis.pieces import Piece, intervals_between, pieces, sign_between
from symglm.analysis.roots import EndlessError, RootFinder
from symglm.errors import NoProofError
from symglm.proof.channels.noisy import check_curves
from symglm.proof.channels.plane import Input, Plane, is_symmetric
from symglm.proof.channels.scores import InfiniteScoreError, entropy_term, law_jumps, mean_square_score
from symglm.proof.integrals.cells import Cell
from symglm.proof.integrals.means import CentredNormal, mean, norm
from symglm.proof.integrals.trimming import Bundle, Trimmed, Trimmer, regular_parts
from symglm.proof.plane.scene import ACROSS_M, ENTROPY, Axis
from symglm.proof.plane.sheet import Sheet
from symglm.proof.plane.tails import Code
from symglm.proof.protocol import Observation, Tolerances
from symglm.runtime import checkpoint

_MIXED = "Without noise, the bounds cover a continuous output only if it has finitely many monotone pieces"


def _steps(formula: sp.Expr) -> tuple[int, list[sp.Expr]] | None:
    """If the formula sees its variables only through steps: how many cases they have, and the arguments of floors."""
    if not formula.free_symbols:
        return 1, []
    if isinstance(formula, sp.sign | sp.Heaviside):
        return 3, []
    if isinstance(formula, sp.floor | sp.ceiling):
        return 1, [formula.args[0]]
    cases = [case.expr for case in formula.args] if isinstance(formula, sp.Piecewise) else formula.args
    found = [steps for steps in map(_steps, cases) if steps is not None]
    if not cases or len(found) < len(cases):
        return None
    choices = math.prod(count for count, _ in found) * (len(cases) if isinstance(formula, sp.Piecewise) else 1)
    return choices, [argument for _, floors in found for argument in floors]


@lru_cache(maxsize=256)
def _monotone_arms(branch: Branch) -> tuple[Piece, ...]:
    """The pieces, over the whole line, on which the output is strictly monotone. Each holds (output, weight)."""
    if _steps(branch.formula) is not None:
        return ()
    if branch.variables:
        raise NoProofError(f"{_MIXED} and no continuous random variable.")
    finder, arms = RootFinder(z), []
    try:
        for piece in pieces(Bundle(branch.formula, branch.weight)):
            output, weight = piece.formula.args
            slope = core_form(output).diff(z)
            for part in regular_parts(Trimmed(piece.low, piece.high, piece), z) if weight != 0 else ():
                for low, high in intervals_between(
                    finder.roots(slope, part.low, part.high), part.low, part.high, finder
                ):
                    if sign_between(slope, low, high, finder):
                        arms.append(Piece(low, high, piece.formula))
                    elif output.has(z):
                        raise NoProofError(f"{output} is constant in disguise: write its value.")
    except EndlessError:
        raise NoProofError(f"{_MIXED}.") from None
    return tuple(arms)


def _has_mass(arm: Piece) -> bool:
    weight = arm.formula.args[1]
    points = (rational_between(arm.low, arm.high, sp.Rational(tenths, 10)) for tenths in (3, 7))
    if any(sign(weight.xreplace({z: point})) for point in points):
        return True
    raise NoProofError(f"The probability {weight} may be zero in disguise: write its value.")


def _code(branches: Sequence[Branch], normal: CentredNormal | None) -> Code:
    choices, squares = 0, []
    for branch in branches:
        count, floors = _steps(branch.formula) or (len(pieces(branch.formula)), [])
        choices += count
        squares += [(norm(argument, 2, normal, branch.variables) + 1) ** 2 for argument in floors]
    return Code(choices, squares)


def _add_atoms(plane: Plane, branches: Sequence[Branch]) -> None:
    flat = [(cell, factor) for cell, factor in plane.cells(branches) if not cell.formulas[1].free_symbols]
    flat.sort(key=lambda pair: increasing(pair[0].formulas[1]))
    groups = [list(group) for _, group in groupby(flat, key=lambda pair: increasing(pair[0].formulas[1]))]
    for number, group in enumerate(groups):
        checkpoint(f"output value {number + 1} of {len(groups)}")
        plane.add([plane.sheet(cell, factor, arb(0)) for cell, factor in group], Axis.ABSENT, among=len(groups))


def _arm_sheets(plane: Plane, arms: Sequence[Piece], normal: CentredNormal) -> Iterator[Sheet]:
    density = normal.factor.density
    tolerance = (plane.probability / (16 * len(arms) * normal.scale)).lower()
    trimmer = Trimmer(z, lambda _: density, tolerance, normal.factor.unit)
    for arm in arms:
        slope = core_form(arm.formula.args[0]).diff(z)
        # The logarithm makes the trimmer cut at a critical point, where the inverse is singular.
        marked = replace(arm, formula=Bundle(arm.formula, sp.log(slope)))
        part = trimmer.without_slivers(Trimmed(*trimmer.window(arm), marked))
        cell = Cell((z,), ((part.low, part.high),), ((arm.low, arm.high),), (z, *arm.formula.args), sp.S.One)
        yield plane.sheet(cell, arb(1), arb(1))
    plane.lost += trimmer.lost * normal.scale


def _straightened(arms: Sequence[Piece]) -> Sequence[Piece]:
    """Two arms that mirror each other about c tell as much as |z − c| does, which has no critical point."""
    if len(arms) == 2 and (centre := arms[0].high).is_finite and centre == arms[1].low:
        left, right = (arm.formula.args for arm in arms)
        if sp.expand(left[0].xreplace({z: 2 * centre - z}) - right[0]) == 0:
            distances = Bundle(centre - z, left[1]), Bundle(z - centre, right[1])
            return [replace(arm, formula=distance) for arm, distance in zip(arms, distances, strict=True)]
    return arms


def _entropy_with_arm_known(arms: Sequence[Piece], law: Input, normal: CentredNormal, tolerance: arb) -> arb:
    """The entropy of (arm, output) given m, by a change of variables; E[U²|z] = q/ρ + v·z²/ρ²."""
    rho, total = normal.variance, arb(0)
    offset, curvature = ((2 * arb.pi() * law.v).log() + law.q / rho) / 2, law.v / (2 * rho * rho)
    for arm in arms:
        output, weight = arm.formula.args
        slope = core_form(output).diff(z)
        side = sign_between(slope, arm.low, arm.high, RootFinder(z))
        logarithms = weight * sp.log(side * slope) - weight * sp.log(weight)
        for coefficient, formula in ((offset, weight), (curvature, weight * z**2), (arb(1), logarithms)):
            share = (tolerance / (3 * len(arms) * (abs(coefficient) + 1))).lower()
            total += coefficient * mean(formula, normal, (), share, between=(arm.low, arm.high))
    return total


def _are_labels(branches: Sequence[Branch]) -> bool:
    """Whether each branch has a constant value of its own."""
    if any(branch.formula.free_symbols for branch in branches):
        return False
    return all(compare(*pair) for pair in pairwise(sorted((branch.formula for branch in branches), key=increasing)))


def _at_full_overlap(branches: tuple[Branch, ...], law: Input, tolerance: arb) -> arb:
    """The Fisher information of a discrete output at v = 0."""
    assert law.normal is not None
    if law_jumps(branches):
        return arb.pos_inf()
    if any(branch.formula.has(z) for branch in branches):
        raise NoProofError("At q = ρ the bounds do not cover steps that cancel each other.")
    if not _are_labels(branches):
        raise NoProofError("Two values of the output are equal but are written differently.")
    try:
        return mean_square_score(branches, law.normal, arb(0), tolerance)
    except InfiniteScoreError:
        return arb.pos_inf()


def observe_noiseless(branches: tuple[Branch, ...], law: Input, tolerances: Tolerances) -> Observation:
    normal, zero = law.normal, arb(0)
    arms = [arm for branch in branches for arm in _monotone_arms(branch)]
    known = law.axis is Axis.SHARP
    if known and any(_has_mass(arm) for arm in arms):
        return Observation(arb.neg_inf(), zero, arb.pos_inf())
    check_curves(branches, law)
    fisher = (
        _at_full_overlap(branches, law, tolerances.fisher) if known and tolerances.fisher is not None else arb.nan()
    )
    across = None if known or tolerances.fisher is None else (tolerances.fisher * law.v).lower()
    if across is None and tolerances.information is None:
        return Observation(arb.nan(), zero, fisher)
    if known and len(branches) == 1:
        return Observation(zero, zero, fisher)
    if known and tolerances.information is not None and _are_labels(branches):
        share = tolerances.information / len(branches)
        return Observation(sum(mean(entropy_term(b.weight), normal, (), share) for b in branches), zero, fisher)
    entropy_share = None if tolerances.information is None else tolerances.information / 2
    plane = Plane(law, [entropy_share, across, None], symmetric=len(arms) < 2 and is_symmetric(branches))
    _add_atoms(plane, branches)
    entropy = zero
    if arms and normal is not None:
        if len(arms) > 1:
            atoms, plane.tally.sums[ENTROPY] = plane.tally.sums[ENTROPY], zero
            plane.add(list(_arm_sheets(plane, _straightened(arms), normal)), Axis.SHARP)
            plane.tally.sums[ENTROPY] = atoms - plane.tally.sums[ENTROPY]
        if tolerances.information is not None:
            entropy = _entropy_with_arm_known(arms, law, normal, tolerances.information / 4)
    totals = plane.totals(_code(branches, normal), Code(len(arms) + 1))
    return Observation(entropy + totals[ENTROPY], zero, fisher if known else (1 - totals[ACROSS_M]) / law.v)
