"""Repeats an integral at rising accuracy. The radius is the difference between the last two passes."""

from collections.abc import Callable
from decimal import Decimal, localcontext

from flint import arb

from symglm.errors import AccuracyError
from symglm.methods.mpmath.panels import Array
from symglm.methods.mpmath.run import Run, UnsettledError

_MOST_PASSES = 5
_STEP = 3
_GUARD_PLACES = 18

Pass = Callable[[Run], tuple[Array, Array]]
"""One pass gives the values, and their errors as far as it can tell by itself."""


def settled(one_pass: Pass, tolerances: list[Decimal], digits: int, lost: int) -> list[arb]:
    """`lost` is how many places are expected to cancel. Passes differ in rule, panels, cut-offs and precision."""
    before, balls, failure = None, None, None
    for _ in range(_MOST_PASSES):
        run = Run(digits, digits + lost + _GUARD_PLACES)
        with localcontext(run.numbers.context):
            try:
                values, errors = one_pass(run)
            except UnsettledError as error:
                if failure is not None:
                    break
                failure, lost = error, 2 * lost + digits
                continue
            digits += _STEP
            if before is not None:
                radii = abs(values - before) + errors
                balls = [arb(str(value)) + arb(0, str(radius)) for value, radius in zip(values, radii, strict=True)]
                if (excess := max(radius / allowed for radius, allowed in zip(radii, tolerances, strict=True))) <= 1:
                    break
                digits, lost = digits + min(excess.adjusted(), digits // 2), lost + 2 * min(excess.adjusted(), digits)
            before = values
    if balls is None:
        raise AccuracyError(f"The mpmath method fails. {failure}")
    return balls
