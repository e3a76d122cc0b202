"""At v = 0, an output that is affine in Gaussian variables is Gaussian, so each entry is a plain mean over z."""

from collections.abc import Sequence

from flint import arb

from symglm.formula.calculus import derivative
from symglm.formula.exact import affine_form
from symglm.formula.points import constant
from symglm.formula.precision import to_fraction, widened
from symglm.formula.tape import ONE, Node, add, apply, node
from symglm.model.lowering import Branch
from symglm.proof.channels.scores import law_jumps
from symglm.proof.integrals.means import CentredNormal, mean
from symglm.proof.protocol import Observation, Tolerances


def mean_and_variance(branches: Sequence[Branch]) -> tuple[Node, Node] | None:
    """Of the output given z, if it is Gaussian."""
    shapes = dict(branches[0].variables)
    is_normal = len(branches) == 1 and {shape.family for shape in shapes.values()} == {"normal"}
    line = affine_form(branches[0].formula, *shapes) if is_normal else None
    return line and (line[0], add(factor**2 for factor in line[1]))


def observe_gaussian(
    centre: Node, variance: Node, normal: CentredNormal, noise: arb, tolerances: Tolerances
) -> Observation:
    # The formulas take an exact noise. No entry changes faster than its bound below as the noise moves in its ball.
    exact = node(to_fraction(noise))
    drift = abs(noise - constant(exact)) / noise.lower()
    total = variance + exact

    def average(formula: Node, tolerance: arb | None) -> arb:
        return arb.nan() if tolerance is None else mean(formula, normal, (), tolerance / 2)

    information = widened(average(apply("log", total / exact) / 2, tolerances.information), drift)
    mmse = widened(average(variance * exact / total, tolerances.mmse), drift * noise)
    if tolerances.fisher is None:
        return Observation(information, mmse, arb.nan())
    if any(law_jumps((Branch(ONE, part),)) for part in (centre, variance)):
        return Observation(information, mmse, arb.pos_inf())
    shift, spread = derivative(centre, "z"), derivative(variance, "z")
    fisher = average(shift**2 / total + spread**2 / (2 * total**2), tolerances.fisher)
    return Observation(information, mmse, widened(fisher, 3 * drift * fisher))
