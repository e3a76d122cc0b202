"""Where a moment has mass beyond the bulk of a variable, because the output grows as fast as its density falls."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import sympy as sp

from symglm.errors import AccuracyError
from symglm.methods.mpmath.arithmetic import INFINITY, mpfr
from symglm.methods.mpmath.panels import Window
from symglm.methods.mpmath.quadrature import Quadrature, RoundingError
from symglm.runtime import checkpoint

_OCTAVES = 20
# Bounds that are still too wide after so many stretches are given up for values at points.
_MOST_STRETCHES = 1500
# A stretch shorter than this share of its distance is judged by one point, if it has no bound.
_SAMPLED = 0.04
# One panel resolves a stretch on which the integrand varies by less than this factor.
_GENTLE = 3000


def check_digits(size: sp.Expr, variable: sp.Symbol, point: mpfr, quad: Quadrature) -> None:
    """Two passes cannot tell that a difference has cancelled to exactly 0 in both, but an enclosure can."""
    least, most = quad.bounds(size, variable)(point, point)
    value = quad.function(size, variable)(point)
    if most.is_finite() and not max(most - value, value - least) <= max(quad.goal, most * 1e-6):
        raise RoundingError(f"The formula loses its digits near {float(point):.6g}.")


def heavy_windows(
    size: sp.Expr, variable: sp.Symbol, start: mpfr, unit: mpfr, end: mpfr, quad: Quadrature
) -> Iterator[Window]:
    """The stretches from `start` towards `end` that may add to the integral of `size`, which is not negative.

    `unit` is the scale of the variable, with the sign of that direction.
    """
    at, bounds = quad.function(size, variable), quad.bounds(size, variable)
    ends = [(min if unit > 0 else max)(start + unit * (2**octave - 1), end) for octave in range(_OCTAVES)]
    pending, count = deque(pair for pair in pairwise(ends) if pair[0] != pair[1]), 0
    while pending:
        checkpoint()
        low, high = sorted(pending.popleft())
        width, middle, (least, most), count = high - low, (low + high) / 2, bounds(low, high), count + 1
        is_resolved = width <= abs(unit) or most < _GENTLE * least
        if most * width < quad.goal / 100:
            continue
        if not most.is_finite() or count > _MOST_STRETCHES:
            is_resolved = width <= max(abs(unit), _SAMPLED * abs(middle - start))
            if is_resolved and not quad.goal / 100 < at(middle) * width < INFINITY:
                continue
        if not is_resolved:
            pending += [(low, middle), (middle, high)]
        elif ends[-1] in (low, high) and ends[-1] != end and at(middle) * width > quad.goal:
            raise AccuracyError(
                f"A moment has mass beyond {float(ends[-1]):.3g}, which the mpmath method does not reach."
            )
        else:
            check_digits(size, variable, middle, quad)
            yield Window(low, high, max(width, 4 * abs(unit)))
