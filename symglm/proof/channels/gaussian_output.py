"""At v = 0, an output that is affine in Gaussian variables is Gaussian, so each entry is a plain mean over z."""

from collections.abc import Sequence

import sympy as sp
from flint import arb

from symglm.analysis.laws import NORMAL
from symglm.analysis.lowering import Branch
from symglm.formula.compiler import constant
from symglm.formula.precision import to_fraction, widened
from symglm.proof.channels.scores import law_jumps, slope_of
from symglm.proof.integrals.means import CentredNormal, mean
from symglm.proof.protocol import Observation, Tolerances


def mean_and_variance(branches: Sequence[Branch]) -> tuple[sp.Expr, sp.Expr] | None:
    """Of the output given z, if it is Gaussian."""
    formula, shapes = branches[0].formula, dict(branches[0].variables)
    if len(branches) > 1 or set(shapes.values()) != {NORMAL} or not formula.is_polynomial(*shapes):
        return None
    factors = [formula.diff(name) for name in shapes]
    if any(factor.has(*shapes) for factor in factors):
        return None
    return formula.xreplace(dict.fromkeys(shapes, sp.S.Zero)), sp.Add(*(factor**2 for factor in factors))


def observe_gaussian(
    centre: sp.Expr, variance: sp.Expr, normal: CentredNormal, noise: arb, tolerances: Tolerances
) -> Observation:
    # The formulas take an exact noise. No entry changes faster than its bound below as the noise moves in its ball.
    exact = sp.Rational(to_fraction(noise))
    drift = abs(noise - constant(exact)) / noise.lower()
    total = variance + exact

    def average(formula: sp.Expr, tolerance: arb | None) -> arb:
        return arb.nan() if tolerance is None else mean(formula, normal, (), tolerance / 2)

    information = widened(average(sp.log(total / exact) / 2, tolerances.information), drift)
    mmse = widened(average(variance * exact / total, tolerances.mmse), drift * noise)
    if tolerances.fisher is None:
        return Observation(information, mmse, arb.nan())
    if any(law_jumps((Branch(sp.S.One, part),)) for part in (centre, variance)):
        return Observation(information, mmse, arb.pos_inf())
    fisher = average(slope_of(centre) ** 2 / total + slope_of(variance) ** 2 / (2 * total**2), tolerances.fisher)
    return Observation(information, mmse, widened(fisher, 3 * drift * fisher))
