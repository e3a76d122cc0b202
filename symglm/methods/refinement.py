"""Turns a request for digits into absolute tolerances, and repeats the work until they are met."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import TypeVar

from flint import arb

from symglm.algebra.effort import OPTIONAL, limited_effort
from symglm.errors import AccuracyError, OutOfTimeError
from symglm.methods.choice import carrying
from symglm.methods.plausibility import check_float_radii
from symglm.proof.scalars import Balls
from symglm.proof.value import Value, check_size
from symglm.runtime import seconds_left

Result = TypeVar("Result")
Values = Mapping[str, Value]

_ATTEMPTS = 4
# The rest of the allowed radius is for printing, and for a size that was guessed a little too large.
_SHARE = 0.5


def _tolerance(known: arb | None, digits: int) -> arb:
    unit = arb(10) ** -digits
    if known is None or not known.is_finite():
        size = arb(1)
    elif known.abs_lower() > known.rad():
        check_size(size := known.abs_lower())
    else:
        # The sign is still open: either the number is zero, or the first look was too coarse.
        size = known.abs_upper() / 1000 if known.abs_upper() > 1e-7 else arb(0)
    # A power of two, so that the last bits of a guess, which differ between machines, rarely change the result.
    mantissa, exponent = (_SHARE * unit * size.max(unit)).lower().man_exp()
    return arb(2) ** int(exponent + mantissa.bit_length() - 1)


def refine(
    compute: Callable[[Balls], Values],
    package: Callable[[Values], Result],
    guesses: Mapping[str, arb | None],
    digits: int,
    method: str = "certified",
) -> Result:
    """Call `compute` with a tolerance for each name in `guesses` until every value has `digits` digits.

    If that fails, the AccuracyError carries the best result so far.
    """
    known, best = dict(guesses), None
    # Under a time budget, coarse passes come first, so that there is something to show when it ends.
    coarse = [step for step in (2, 8, 24, 72) if 2 * step <= digits] if isfinite(seconds_left()) else []
    short: list[str] = []
    for attempt, goal in enumerate([*coarse, *[digits] * _ATTEMPTS]):
        slack = arb(100) ** -max(0, attempt - len(coarse) - 1)
        try:
            values = compute({name: _tolerance(ball, goal) * slack for name, ball in known.items()})
        except AccuracyError as error:
            raise carrying(error, best, method) from None
        best = package(values)
        short = [name for name, value in values.items() if not value._is_accurate]
        if not short:
            return best
        for name, value in values.items():
            ball, guess = value._ball(), known[name]
            if goal == digits or guess is None or ball.rad() < guess.rad() or not ball.overlaps(guess):
                known[name] = ball
    raise AccuracyError(f"{digits} digits were not reached for {', '.join(short)}.", best)


def in_floats(
    compute: Callable[[Balls], Values],
    package: Callable[[Values], Result],
    scales: Callable[[Values], Balls],
    names: Iterable[str],
    digits: int,
) -> Result:
    """As `refine`, in the one pass that floats have. `scales` gives the natural size of each value."""
    try:
        result = package(values := compute(dict.fromkeys(names, arb(10) ** -digits)))
        check_float_radii(values, scales(values), digits, result)
    except AccuracyError as error:
        raise carrying(error, error.result, "float") from None
    return result


def rough_sizes(estimate: Callable[[], Values], names: Iterable[str]) -> Mapping[str, arb | None]:
    """From floats. They only set the tolerances, so they need no proof, and are missing where the numerics fail."""
    try:
        with limited_effort(OPTIONAL):
            return {name: value._ball() for name, value in estimate().items()}
    except OutOfTimeError:
        raise
    except (ArithmeticError, ValueError):
        return dict.fromkeys(names)
