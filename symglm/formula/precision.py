"""python-flint's working precision, and exact conversions to and from its balls."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from flint import arb, ctx, fmpq

# The precision is one global for all threads. A change in mid-flight would cost accuracy and
# would be left behind for the caller, so only one thread at a time may hold it.
_LOCK = threading.RLock()


@contextmanager
def working_precision(bits: int, series_terms: int | None = None) -> Iterator[None]:
    with _LOCK:
        saved = ctx.prec, ctx.cap
        ctx.prec, ctx.cap = bits, series_terms or ctx.cap
        try:
            yield
        finally:
            ctx.prec, ctx.cap = saved


def from_fraction(number: Fraction) -> arb:
    return arb(fmpq(number.numerator, number.denominator))


def to_fraction(point: arb) -> Fraction:
    """The midpoint of a ball, exactly."""
    mantissa, exponent = point.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


def float_above(ball: arb) -> float:
    """A float that no point of the ball exceeds."""
    return math.nextafter(float(ball.upper()), math.inf) if ball.is_finite() else math.inf


def float_below(ball: arb) -> float:
    return -float_above(-ball)


def widened(ball: arb, error: arb) -> arb:
    """The ball with `error` added to its radius."""
    return ball + arb(0, error.abs_upper()) if error.is_finite() else arb.nan()


def rational_above(ball: arb, bits: int = 8) -> Fraction:
    """A short rational at or just above a positive ball."""
    mantissa, exponent = map(int, ball.upper().man_exp())
    spare = max(0, mantissa.bit_length() - bits)
    return -(-mantissa >> spare) * Fraction(2) ** (exponent + spare)
