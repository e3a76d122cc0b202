"""What samples would miss: narrow features, far mass and lost digits. The enclosures of the tape find them."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction

import numpy as np
import sympy as sp
from flint import arb

from symglm.algebra.arrays import number
from symglm.algebra.functions import z
from symglm.algebra.taping import taped
from symglm.analysis.pieces import SymbolicPiece
from symglm.errors import AccuracyError, NoProofError
from symglm.formula import points
from symglm.formula.intervals import INFINITY, Interval, is_analytic_on, tight_values, values_on
from symglm.formula.precision import working_precision
from symglm.formula.tape import Node, node
from symglm.methods.floats.formulas import FloatFormula, compiled
from symglm.methods.floats.quadrature import EPSILON, MOST_PANELS, RESOLVED, Array, FloatPanels, is_rough
from symglm.proof.integrals.trimming import tail_bound
from symglm.runtime import checkpoint

LEAST_LOG = -1500.0
"""No factor within the range of floats brings a number with a smaller logarithm back into it."""
_BITS = 128
_MOST_HIDDEN = 200
# An enclosure may exceed the samples by this many times their range, plus this share of the part's peak.
_SLACK, _UNSEEN = 4.0, 1e-13


def float_ends(piece: SymbolicPiece) -> tuple[float, float]:
    if not (low := number(piece.low)) < (high := number(piece.high)) and math.isfinite(low):
        raise AccuracyError(f"A piece of the formula lies between two floats, at {low:g}.")
    return low, high


def _nonlinear_parts(formula: sp.Expr) -> list[sp.Expr]:
    parts = formula.atoms(sp.Function, sp.Pow)
    found = (part for part in parts if part.has(z) and not (part.is_Pow and part.exp.is_Integer and part.exp > 0))
    return sorted(found, key=sp.default_sort_key)


def _hides(formula: Node, low: float, high: float, samples: Array, top: float) -> bool:
    """Whether the formula may leave the range of its samples, which are in units of exp(top), by far."""
    least, most, unit = samples.min(), samples.max(), arb(top).exp()
    margin, side = _SLACK * (most - least) + _UNSEEN, Interval(arb(low), arb(high))
    enclosures = (tight_values(formula, "z", side, order) for order in (0, 2))
    return all(each.low < (least - margin) * unit or each.high > (most + margin) * unit for each in enclosures)


def _resolving(part: FloatFormula, knots: Array, least: float) -> Array:
    """More knots, between which samples resolve a part and show all that it does.

    `least` is 0 if the part is analytic. If not, its enclosures may never become tight.
    """
    found, panels, top = [knots], FloatPanels.between(knots[:-1], knots[1:]), LEAST_LOG
    formula, is_enclosed = taped(part.expression), True
    while len(panels.row):
        checkpoint()
        t, (_, lows, highs) = panels.nodes(20)[0], panels
        top = (logs := part.log(t)).max(initial=top, where=np.isfinite(logs))
        samples = np.nan_to_num(part.sign(t) * np.exp(logs - top), posinf=0, neginf=0)
        rough = is_rough(panels, samples, RESOLVED)
        hidden = [
            k for k in np.flatnonzero(~rough & is_enclosed) if _hides(formula, lows[k], highs[k], samples[k], top)
        ]
        is_enclosed &= len(hidden) <= _MOST_HIDDEN
        rough[hidden] = is_enclosed
        is_narrow = highs - lows < 1000 * EPSILON * abs(lows) + least + 1e-290
        if rough.sum() > MOST_PANELS / 2 or not (least or (is_enclosed and not np.any(rough & is_narrow))):
            raise AccuracyError(
                f"{part.expression!s:.80} varies too fast for floats, or loses too many digits in them."
            )
        panels = panels.where(rough & ~is_narrow).divided(2)
        found.append(panels.low)
    return np.unique(np.concatenate(found))


@working_precision(_BITS)
def feature_knots(formulas: Iterable[FloatFormula], knots: Array, least: float) -> Array:
    """More knots, which resolve each part of the formulas, however narrow or low. They stop `least` from a pole."""
    margin = least + 1e-14 * abs(knots).max()
    around = Interval(arb(knots[0] - margin), arb(knots[-1] + margin))
    for part in (part for formula in formulas for part in _nonlinear_parts(formula.expression)):
        knots = _resolving(compiled(part), knots, 0.0 if is_analytic_on(taped(part), z=around) else least)
    return knots


@working_precision(_BITS)
def largest(formula: Node, low: float, high: float) -> arb:
    """A bound on its absolute value."""
    return abs(values_on(formula, z=Interval(arb(low), arb(high)))).high


@working_precision(_BITS)
def tail(size: Node, start: float) -> arb:
    """A bound on the integral of |size| from `start`, away from 0. It is infinite if none is found."""
    checkpoint()
    with suppress(NoProofError):
        return tail_bound(size, "z", int(math.copysign(1, start)), node(Fraction(abs(start))))
    return INFINITY


def far_enough(lost: Callable[[float], arb], log_allowed: float, start: float, limit: float) -> float | None:
    """A distance at which little enough is `lost`. None if the tail has no bound at all."""
    distance, allowed = start, arb(log_allowed).exp()
    while not lost(distance) <= allowed:
        if not lost(limit).is_finite():
            return None
        if (distance := 1.5 * distance) > limit:
            raise AccuracyError("A tail falls off too slowly for floats, or its mass lies too far out.")
    return distance


def in_balls(formula: Node, t: Array, logs: Array) -> Array:
    """formula(t)·exp(logs) to the last digit, whatever cancels in it. It is slow."""
    function, found = points.compiled(formula, ("z",), points.POINTS), np.full(t.shape, np.nan)
    for bits in (_BITS, 4 * _BITS, 32 * _BITS):
        with working_precision(bits):
            for place in map(tuple, np.argwhere(np.isnan(found))):
                ball = function(arb(t[place])) * arb(logs[place]).exp() if logs[place] > -np.inf else arb(0)
                if ball.rel_accuracy_bits() > 56 or abs(ball) < 1e-305:
                    found[place] = float(ball)
    return found


def misplacement(t: Array, values: Array) -> float:
    """How much an integral may change because its increasing nodes and its ends are rounded."""
    heights = np.concatenate([[0], np.where(np.isfinite(values), values, 0).ravel(), [0]])
    return float(EPSILON * abs(np.diff(heights)) @ abs(np.append(t, t.flat[-1])))
