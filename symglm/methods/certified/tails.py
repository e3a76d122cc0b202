"""Chooses how much probability the integrals on the plane may leave out."""

import math
from collections.abc import Sequence

from flint import arb

from symglm.proof.integrals.gauss import log_above

_USUAL_DISTANCE = 100
"""Kept sheets are seldom farther than this from a point."""


def plan_tails(tolerances: Sequence[arb | None], fourth_moments: Sequence[arb | None]) -> tuple[arb, float]:
    """A probability whose loss costs a small part of each tolerance, and a reach that loses a quarter of it."""
    entropy, *variances = tolerances
    options = [arb(1e-8)] if entropy is None else [arb(1e-8), entropy / (40 * (30 - min(0, log_above(entropy))))]
    for tolerance, moment in zip(variances, fourth_moments, strict=True):
        if tolerance is not None:
            options.append(tolerance / (16 * _USUAL_DISTANCE**2))
            if moment is not None:
                options.append((tolerance / 100) ** 2 / (moment + tolerance * tolerance))
    probability = min(option.lower() for option in options)
    return probability, math.ceil(8 * math.sqrt(-2 * log_above(probability / 4))) / 8
