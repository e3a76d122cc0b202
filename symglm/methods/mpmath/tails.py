"""Where a moment has mass beyond the bulk of a variable, because the output grows as fast as its density falls."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import prod

import sympy as sp

from symglm.algebra.functions import x, z
from symglm.analysis.slopes import TYPICAL, slope_of
from symglm.errors import AccuracyError
from symglm.methods.mpmath.arithmetic import INFINITY, ONE, exactly, mpfr
from symglm.methods.mpmath.landmarks import halfway
from symglm.methods.mpmath.panels import Window
from symglm.methods.mpmath.quadrature import Ends, Quadrature, RoundingError
from symglm.methods.mpmath.supports import Support, support
from symglm.methods.mpmath.terms import Sight
from symglm.model.components import Shape
from symglm.model.lowering import Branch
from symglm.runtime import checkpoint

_OCTAVES, _JOINT_REACH = 20, 1000
# About how many times its scale the bulk of a variable is wide.
_UNITS_ACROSS = 16
# In deviations of z. Every few of them take a panel.
_FARTHEST = 20_000
_UNREACHED = "The mpmath method does not reach that far."
# Bounds that are still too wide after so many stretches are given up for values at points.
_MOST_STRETCHES = 1500
# A stretch shorter than this share of its distance is judged by one point, if it has no bound.
_SAMPLED = 0.04
# One panel resolves a stretch on which the integrand varies by less than this factor.
_GENTLE = 3000


def _check_digits(size: sp.Expr, variable: sp.Symbol, point: mpfr, quad: Quadrature) -> None:
    """Two passes cannot tell that a difference has cancelled to exactly 0 in both, but an enclosure can."""
    least, most = quad.bounds(size, variable)((point, point))
    value = quad.function(size, variable)(point)
    if most.is_finite() and max(most - value, value - least) > max(quad.goal, most * 1e-6):
        raise RoundingError(f"The formula loses its digits near {float(point):.6g}.")


def _heavy_windows(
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
        width, middle, (least, most), count = high - low, (low + high) / 2, bounds((low, high)), count + 1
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
            raise AccuracyError(f"A moment has mass beyond {float(ends[-1]):.3g}. {_UNREACHED}")
        else:
            _check_digits(size, variable, middle, quad)
            yield Window(low, high, max(width, 4 * abs(unit)))


def _check_joint_tails(size: sp.Expr, whole: Mapping[sp.Symbol, Ends], kept: Sequence[Ends], quad: Quadrature) -> None:
    """Refuses if `size` has mass outside the `kept` box, where several variables are far out at once."""
    at, bounds = quad.program([size], tuple(whole)), quad.bounds(size, *whole)
    units = [(high - low) / _UNITS_ACROSS for low, high in kept]
    sides = zip(whole.values(), kept, (_JOINT_REACH * unit for unit in units), strict=True)
    pending = deque([[(max(low, start - far), min(high, stop + far)) for (low, high), (start, stop), far in sides]])
    for _ in range(_MOST_STRETCHES):
        if not pending:
            return
        checkpoint()
        box = pending.popleft()
        widths = [(high - low) / unit for (low, high), unit in zip(box, units, strict=True)]
        if _is_within(box, kept) or bounds(*box)[1] * prod(widths) * prod(units) < 100 * quad.goal:
            continue
        middle = [unit * halfway(low / unit, high / unit) for (low, high), unit in zip(box, units, strict=True)]
        if (
            not _is_within(list(zip(middle, middle, strict=True)), kept)
            and at(*middle)[0] * prod(units) > 100 * quad.goal
        ):
            raise AccuracyError(f"A moment has mass where several variables are far out at once. {_UNREACHED}")
        if widths[side := widths.index(max(widths))] > 1:
            halves = (box[side][0], middle[side]), (middle[side], box[side][1])
            pending += [[*box[:side], half, *box[side + 1 :]] for half in halves]


def _is_within(box: Sequence[Ends], other: Sequence[Ends]) -> bool:
    return all(start <= low and high <= stop for (low, high), (start, stop) in zip(box, other, strict=True))


def _size(branch: Branch, sight: Sight) -> sp.Expr:
    """What may grow: a moment, or else the squared slopes."""
    parts = [branch.formula] if sight.is_blind else [slope_of(part, z) for part in (branch.formula, branch.weight)]
    return branch.weight * sum(sp.Abs(part, evaluate=False) if sight is Sight.MEAN else part**2 for part in parts)


def _along(variable: sp.Symbol, size: sp.Expr) -> sp.Expr:
    return size.xreplace(dict.fromkeys(size.free_symbols - {variable}, TYPICAL))


def _in_deviations(size: sp.Expr, deviation: mpfr) -> sp.Expr:
    """Times the density of z, which is then a standard Gaussian."""
    return size.xreplace({z: sp.Rational(f"{deviation:.30g}") * z}) * sp.exp(-(z**2) / 2)


def _density(name: sp.Symbol, shape: Shape, found: Support) -> sp.Expr:
    return shape.density.xreplace({x: name}) / exactly(found.total)


def reach_of(branches: Sequence[Branch], sight: Sight, deviation: mpfr, quad: Quadrature) -> mpfr:
    """How many deviations of z matter."""
    size = sp.Add(*(_in_deviations(_along(z, _size(branch, sight)), deviation) for branch in branches))
    _check_digits(size, z, quad.numbers.number(TYPICAL), quad)
    windows = (
        w for side in (-ONE, ONE) for w in _heavy_windows(size, z, side * quad.reach, side, side * INFINITY, quad)
    )
    if (reach := max([quad.reach, *(abs(end) for window in windows for end in window[:2])])) > _FARTHEST:
        raise AccuracyError(f"A moment has mass {float(reach):.3g} deviations out. {_UNREACHED}")
    return mpfr(f"{reach:.3g}")


def supports_of(
    branches: Sequence[Branch], sight: Sight, deviation: mpfr, reach: mpfr, quad: Quadrature
) -> dict[Shape, Support]:
    """Of every variable, widened to where a moment of the output has mass."""
    shapes, number = {shape for branch in branches for _, shape in branch.variables}, quad.numbers.number
    found = {shape: support(shape, quad, quad.goal / 1000) for shape in shapes}
    for branch in branches if sight.is_blind else ():
        size, whole, kept = _size(branch, sight), {z: (-INFINITY, INFINITY)}, [(-reach, reach)]
        for name, shape in branch.variables:
            (low, high), far = found[shape].ends, list[Window]()
            weighted, unit = _along(name, size) * _density(name, shape, found[shape]), (high - low) / _UNITS_ACROSS
            whole[name] = number(shape.low), number(shape.high)
            for start, step, end in zip((low, high), (-unit, unit), whole[name], strict=True):
                far += _heavy_windows(weighted, name, start, step, end, quad)
            found[shape] = Support((*found[shape].windows, *far), found[shape].total)
            kept.append(found[shape].ends)
        if len(size.free_symbols) > 1:
            densities = (_density(name, shape, found[shape]) for name, shape in branch.variables)
            _check_joint_tails(sp.Mul(_in_deviations(size, deviation), *densities), whole, kept, quad)
    return found
