"""The Fisher information about z when z is known exactly (v = 0), for channels with discrete variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import sympy as sp
from flint import arb

from symglm.algebra.core import core_form
from symglm.algebra.functions import z
from symglm.algebra.order import compare, increasing, sign
from symglm.analysis.lowering import Branch
from symglm.analysis.pieces import Piece, pieces
from symglm.analysis.roots import EndlessError, RootFinder
from symglm.errors import NoProofError
from symglm.proof.integrals.means import CentredNormal, mean, norm
from symglm.proof.integrals.trimming import Bundle, diverges_at, vanishing_parts

_JUMPING = (sp.sign, sp.Heaviside, sp.Piecewise, sp.floor, sp.ceiling)
_WINDOW = sp.Integer(16)


class InfiniteScoreError(NoProofError):
    """The mean square score is infinite. So is the Fisher information, if the output tells the branch."""


def joined_pieces(parts: Sequence[Piece]) -> sp.Expr:
    """The formula that equals each of the pieces, which cover the line."""
    return sp.Piecewise(*((part.formula, z < part.high) for part in parts[:-1]), (parts[-1].formula, True))


def _where_positive(weight: sp.Expr, function: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    def on_piece(w: sp.Expr) -> sp.Expr:
        # Over one denominator, a weight such as 1 − z²/(1 + z²) does not cancel in the tail.
        is_fraction = w.is_rational_function(z) and not w.is_polynomial(z)
        return w if w == 0 else function(sp.cancel(w) if is_fraction else w)

    return joined_pieces([replace(part, formula=on_piece(core_form(part.formula))) for part in pieces(weight)])


def entropy_term(weight: sp.Expr) -> sp.Expr:
    """−weight·ln weight, and zero where the weight is."""
    return _where_positive(weight, lambda w: -w * sp.log(w))


def slope_of(formula: sp.Expr) -> sp.Expr:
    """The derivative away from the breakpoints."""
    try:
        parts = pieces(formula)
    except EndlessError:
        if formula.has(*_JUMPING):
            raise NoProofError("The activation has endless pieces, and it may jump between them.") from None
        return formula.diff(z)
    return joined_pieces([Piece(part.low, part.high, core_form(part.formula).diff(z)) for part in parts])


def _law_at(bundle: sp.Expr, point: sp.Expr, side: int) -> list[tuple[sp.Expr, sp.Expr]]:
    # Inner parts come first, so each is finite at the point by the time its sign is asked for.
    for node in sp.postorder_traversal(core_form(bundle)):
        is_unbounded_at_zero = node.func is sp.log or (node.is_Pow and sign(node.exp) < 0)
        if is_unbounded_at_zero and not sign(node.args[0].xreplace({z: point})):
            raise NoProofError(f"The limit of the channel at z = {point} is not known.")
    limits = [formula.xreplace({z: point}) for formula in bundle.args]
    return [(value, side * weight) for value, weight in zip(limits[::2], limits[1::2], strict=True)]


def _differ(masses: list[tuple[sp.Expr, sp.Expr]]) -> bool:
    """Whether signed masses at exact values fail to cancel."""
    total = sp.S.Zero
    ordered = sorted(masses, key=lambda pair: increasing(pair[0]))
    for index, (value, weight) in enumerate(ordered):
        total += weight
        if (index + 1 == len(ordered) or compare(value, ordered[index + 1][0])) and sign(total):
            return True
    return False


@lru_cache(maxsize=256)
def law_jumps(branches: tuple[Branch, ...]) -> bool:
    """Whether the law of the output jumps at some z. Then the Fisher information at v = 0 is infinite."""
    bundle = Bundle(*(part for branch in branches for part in (branch.formula, branch.weight)))
    if not bundle.has(*_JUMPING, sp.atan) and not vanishing_parts(bundle, z):
        return False
    try:
        parts, complete = pieces(bundle), True
    except EndlessError:
        parts, complete = pieces(bundle, z, -_WINDOW, _WINDOW), False
    for left, right in pairwise(parts):
        if _differ(_law_at(left.formula, left.high, 1) + _law_at(right.formula, right.low, -1)):
            return True
    if not complete or any(_has_singular_point(part) for part in parts):
        raise NoProofError("It is not known whether the channel is continuous in z.")
    return False


def _has_singular_point(part: Piece) -> bool:
    finder = RootFinder(z)
    suspects = [
        formula for formula in vanishing_parts(part.formula, z) if not finder.values(formula, part.low, part.high).sign
    ]
    return any(finder.roots(formula, part.low, part.high) for formula in suspects)


def weighted_power(weight: sp.Expr, power: int) -> sp.Expr:
    """weight·(weight′/weight)^power, and zero where the weight is."""
    return _where_positive(weight, lambda w: w.diff(z) ** power / w ** (power - 1))


def mean_square_score(branches: Sequence[Branch], normal: CentredNormal, precision: arb, tolerance: arb) -> arb:
    """The Fisher information if the branch were observed too; `precision` is 1/noise, or 0 for a discrete output."""
    share = (tolerance / (2 * len(branches))).lower()
    total = arb(0)
    for branch in branches:
        if branch.formula.has(z):
            square = branch.weight * slope_of(branch.formula) ** 2
            total += precision * _mean_or_infinity(square, normal, (share / precision).lower())
        if branch.weight.has(z):
            total += _mean_or_infinity(weighted_power(branch.weight, 2), normal, share)
    return total


def _mean_or_infinity(formula: sp.Expr, normal: CentredNormal, tolerance: arb) -> arb:
    try:
        return mean(formula, normal, (), tolerance)
    except NoProofError:
        ends = [(part.formula, end, side) for part in pieces(formula) for end, side in ((part.low, 1), (part.high, -1))]
        if any(end.is_finite and diverges_at(size, z, end, side) for size, end, side in ends):
            raise InfiniteScoreError("The slope of the channel has no second moment.") from None
        raise


def fourth_moment_of_score(branches: Sequence[Branch], normal: CentredNormal, precision: arb) -> arb:
    """Bounds the fourth moment of the derivative in z of the log-likelihood of the branch and the output."""
    total = arb(0)
    for branch in branches:
        total += 3 * precision**2 * norm(slope_of(branch.formula), 4, normal, ()) ** 4
        if branch.weight.has(z):
            total += mean(weighted_power(branch.weight, 4), normal, (), arb(1)).abs_upper()
    return 8 * total
