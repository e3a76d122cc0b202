"""What leaving out an unlikely event can do to the three integrals (docs/guarantees.md, lemma 4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from flint import arb

from symglm.proof.integrals.gauss import log_above

_USUAL_DISTANCE = 100


@dataclass(frozen=True)
class Code:
    """The output is fixed by one of `choices` cases and by numbers whose second moments are at most `squares`."""

    choices: int = 1
    squares: Sequence[arb] = ()


def entropy_tail(probability: arb, code: Code) -> arb:
    epsilon = probability.abs_upper()
    length = -epsilon.log() + 2 + arb(code.choices).log()
    length += sum((4 * (1 + square / epsilon)).log() for square in code.squares)
    return epsilon * length if epsilon < 0.1 else arb.nan()


def variance_tail(probability: arb, farthest: float, reach: float, fourth_moment: arb | None) -> arb:
    """The statistic is a standard Gaussian, unless a bound on its fourth moment is given."""
    epsilon, limit = probability.abs_upper(), arb(reach)
    if fourth_moment is None:
        square = limit * limit * epsilon + (limit + 1) * (-limit * limit / 2).exp()
    else:
        square = (fourth_moment * epsilon).sqrt()
    # Where one arm lies alone over a sharp output, no distance is noted, but it counts as kept only within reach.
    return 2 * square + 2 * epsilon * (arb(max(farthest, reach)) * 1.001) ** 2


def affordable_probability(tolerances: Sequence[arb | None], fourth_moments: Sequence[arb | None]) -> arb:
    """A probability whose loss costs a small part of each tolerance. This is a choice, not a bound."""
    entropy, *variances = tolerances
    options = [arb(1e-8)] if entropy is None else [arb(1e-8), entropy / (40 * (30 - min(0, log_above(entropy))))]
    for tolerance, moment in zip(variances, fourth_moments, strict=True):
        if tolerance is not None:
            options.append(tolerance / (16 * _USUAL_DISTANCE**2))
            if moment is not None:
                options.append((tolerance / 100) ** 2 / (moment + tolerance * tolerance))
    return min(option.lower() for option in options)


def reach_for(probability: arb) -> float:
    """A distance that a two-dimensional standard Gaussian exceeds with less than this probability."""
    return math.ceil(8 * math.sqrt(-2 * log_above(probability))) / 8


def out_of_reach(reach: float) -> arb:
    """Bounds the probability that the noise exceeds the reach, plus that of the same for m/spread."""
    return 2 * (-(arb(reach) ** 2) / 2).exp()
