"""The mean entropy of a Poisson count whose rate is known: λ − λ·ln λ + G(λ), with G(λ) = E ln K!."""

import math
from collections.abc import Sequence

from flint import acb, arb, ctx

from symglm.errors import AccuracyError
from symglm.formula.boxes import BOXES
from symglm.formula.intervals import INTERVALS
from symglm.formula.points import POINTS, compiled
from symglm.formula.precision import float_above, widened, working_precision
from symglm.formula.tape import Node
from symglm.proof.channels.scores import entropy_term, where_positive
from symglm.proof.integrals.covers import Covered, Variable, cover
from symglm.proof.integrals.cubature import Cubature
from symglm.proof.integrals.gauss import log_above
from symglm.proof.integrals.means import CentredNormal, as_box, as_intervals
from symglm.runtime import checkpoint

_HIGHEST_RATE = 1e10


def beyond(count: int, rate: arb) -> arb:
    """Chernoff's bound on the probability of `count` or anything farther from the rate, on the same side."""
    return (count - rate + (count * (rate / count).log() if count else 0)).exp()


def _mean_log_factorial(rate: arb, tolerance: arb) -> arb:
    if rate.is_zero():
        return rate
    if not abs(rate) < _HIGHEST_RATE:
        raise AccuracyError(f"Counts above {_HIGHEST_RATE:g} matter at this accuracy. Ask for fewer digits.")
    # As ln k! ≤ k(k − 1)/2, the counts left out give at most rate²/2 times the probability of two fewer.
    highest, size = rate.abs_upper(), rate.abs_upper() ** 2 / 2
    low, high = math.floor(float_above(highest)) - 1, math.ceil(float_above(highest)) + 3
    step = 1 + math.isqrt(high)
    while low > 0 and not (low < rate and size * beyond(low, rate) < tolerance):
        low -= step
    while not size * beyond(high - 2, highest) < tolerance:
        high += step
    low = max(low, 0)
    logarithm, total = arb(low + 1).lgamma(), arb(0)
    probability = (-rate - logarithm).exp() * (rate**low if low else 1)
    for count in range(low + 1, high + 1):
        total += probability * logarithm
        probability, logarithm = probability * rate / count, logarithm + arb(count).log()
    return widened(total, 2 * tolerance)


def _over_cell(cell: Covered, normal: CentredNormal, tolerance: arb) -> arb:
    points, boxes, intervals = (compiled(cell.formulas[0], ("z",), kind) for kind in (POINTS, BOXES, INTERVALS))

    def gaussian(square: arb) -> arb:
        return normal.scale * (-square / (2 * normal.variance)).exp()

    def complex_size(point: Sequence[acb]) -> arb:
        rate, (place,) = acb(boxes(*point)), point
        square = place.real.abs_lower() ** 2 - place.imag.abs_upper() ** 2
        growth = (-rate.real.lower()).max(arb(0)).exp()
        return rate.abs_upper() ** 2 * growth * gaussian(square) if rate.is_finite() else arb.nan()

    def real_size(box: Sequence[tuple[arb, arb]]) -> arb:
        (side,) = as_intervals(tuple(box))
        return abs(intervals(side)).high ** 2 * gaussian(abs(side).low ** 2)

    rule = Cubature(complex_size, real_size, log_above(tolerance / 64), most_nodes=100_000)
    rule.cover(as_box(cell.box))
    total = arb(0)
    for node, weight in (pair for block in rule.blocks for pair in zip(*block.nodes, block.weights, strict=True)):
        checkpoint()
        weight *= gaussian(node * node)
        total += weight * _mean_log_factorial(points(node), (tolerance / (8 * rule.count * weight)).lower())
    return widened(total, rule.error)


def mean_count_entropy(rate: Node, normal: CentredNormal, tolerance: arb) -> arb:
    elementary = where_positive(lambda own: own + entropy_term(own), rate, normal, tolerance / 4)
    with working_precision(ctx.prec + 64):
        envelope = Variable("z", rate**2 * normal.envelope.density, unit=normal.envelope.unit)
        found, (lost,) = cover([rate], [envelope], (tolerance / (32 * normal.scale)).lower())
        total = sum((_over_cell(cell, normal, tolerance / (4 * len(found))) for cell in found), elementary)
        return widened(total, lost * normal.scale)
