"""What one stage tells the matrices beside it. Part of the trusted code: lemmas 1 and 3 of docs/weights.md."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from flint import arb

from symglm.errors import AccuracyError, NoProofError
from symglm.formula.compiler import constant
from symglm.formula.precision import to_fraction, widened
from symglm.proof.protocol import Tolerances
from symglm.solving.ball_chain import INFINITY
from symglm.solving.spectral_floats import affine_parts

if TYPE_CHECKING:
    from symglm.solving.spectral.ball_chain import SpectralBallChain

# Slopes come from steps of this relative length, between evaluations of this relative accuracy.
_STEP, _FINE = 1e-7, 1e-11
# Beyond this relative distance the bound on the curvature makes a tangent useless.
_NEAR = 1e-3


class Range(NamedTuple):
    """Exact ends. `high` may be +∞."""

    low: arb
    high: arb


class Message(NamedTuple):
    """The variance u for the matrix above, and the precision γ for the one below."""

    variance: Range
    precision: Range


def _quotient(number: arb, other: arb, most: arb) -> Range:
    """number/(1 − other·number), which grows with the number and is known to lie between 0 and `most`."""
    if not number.is_finite():
        return Range(arb(0), most)
    ends = []
    for end in (number.lower().max(0), number.upper().max(0)):
        rest = 1 - other * end
        ends.append(end / rest if rest > 0 else arb.nan())
    low, high = ends[0].lower(), ends[1].upper()
    return Range(low if low > 0 else arb(0), high if high < most else most)


@dataclass(frozen=True)
class _Tangent:
    """Difference quotients of the errors of z and of X, along 1/v and along r, and the region they were taken in."""

    slopes: list[list[arb]]
    region: list[arb]


@dataclass
class _Anchor:
    """An accurate evaluation: the errors of z and of X at the place (1/v, r). An absent one is zero."""

    place: list[arb]
    errors: list[arb]
    sizes: list[arb]
    accuracy: float
    tangent: _Tangent | None = None


class Stage:
    """Evaluates a stage, or near an earlier evaluation continues it along a tangent with a proved remainder."""

    def __init__(self, chain: "SpectralBallChain", index: int, unseen: float) -> None:
        """An error of X below `unseen` needs no relative accuracy."""
        self._chain, self._index, self._unseen = chain, index, unseen
        self._axes = [0] * (index > 0) + [1] * (index < chain.links)
        self._affine = affine_parts(chain.chain.sources[index])
        self._power = chain.powers[index].upper() if index < chain.links else INFINITY
        self._anchors: list[_Anchor] = []
        self._latest: dict[tuple[object, ...], tuple[float, arb, arb]] = {}
        self.evaluations = 0

    def message(self, v: arb | None, r: arb | None, accuracy: float) -> Message:
        """Both ranges are always true. `accuracy` is the relative width that is aimed at."""
        if self._affine is not None:
            return self._affine_message(v, r)
        fisher, mmse = self._continued(v, r, accuracy) or self._evaluated(v, r, accuracy)
        return Message(
            _quotient(mmse, arb(0) if r is None else r, self._power),
            _quotient(fisher, arb(0) if v is None else v, INFINITY),
        )

    def _affine_message(self, v: arb | None, r: arb | None) -> Message:
        gain, added = map(constant, self._affine or ())
        noise = constant(self._chain.noise) if r is None else arb(0) if r == INFINITY else 1 / r
        precision = arb(0) if gain.is_zero() or (r is not None and r == 0) else gain / (added + noise)
        variance = added if v is None else gain * v + added
        return Message(_quotient(variance, arb(0), self._power), _quotient(precision, arb(0), INFINITY))

    def _sizes(self, v: arb | None, r: arb | None) -> list[arb]:
        """The changes in J and in M that change γ and u by about their own size. NaN if one is not worth asking for."""
        if self._chain.method == "float":
            return [arb.nan() if x is None or not x.is_finite() else arb(1) for x in (v, r)]  # It has one accuracy.
        floats, near = self._chain.floats, [None if x is None else float(x.mid()) for x in (v, r)]
        seen = floats.observe(self._index, *near)
        sizes = [math.nan, math.nan]
        if near[0] is not None:
            faint = floats.faint_signal(self._index - 1) / floats.laws[self._index - 1].means(0.0).passed
            sizes[0] = (seen.fisher + faint) * max(1 - near[0] * seen.fisher, 1e-8)
        if near[1] is not None and near[1] < math.inf:
            sizes[1] = seen.mmse * max(1 - near[1] * seen.mmse, 1e-8) + self._unseen
        return [arb(size) if math.isfinite(size) else arb.nan() for size in sizes]

    def _observed(self, v: arb | None, r: arb | None, sizes: list[arb], accuracy: float) -> tuple[arb, arb]:
        fisher, mmse = ((size * accuracy).lower() if size.is_finite() else None for size in sizes)
        if fisher is None and mmse is None:
            return arb.nan(), arb.nan()
        self.evaluations += 1
        seen = self._chain.observe(self._index, v, r, Tolerances(None, mmse, fisher))
        return arb.nan() if fisher is None else seen.fisher, arb.nan() if mmse is None else seen.mmse

    def _evaluated(self, v: arb | None, r: arb | None, accuracy: float) -> tuple[arb, arb]:
        key = tuple(None if x is None or not x.is_finite() else (to_fraction(x), x.is_exact()) for x in (v, r))
        if key in self._latest and (self._latest[key][0] <= accuracy or self._chain.method == "float"):
            return self._latest[key][1:]
        place = _place(v, r)
        try:
            sizes = self._sizes(v, r)
            fisher, mmse = self._observed(v, r, sizes, accuracy)
        except AccuracyError as error:
            if place is not None or not (isinstance(error, NoProofError) or type(error) is AccuracyError):
                raise
            return arb.nan(), arb.nan()  # On the edge of perfect recovery a missing bound only slows the search.
        self._latest[key] = accuracy, fisher, mmse
        if place is not None and accuracy <= _FINE and self._chain.method != "float":
            nearest = self._nearest(place)
            anchor = _Anchor(place, _errors(v, r, fisher, mmse), sizes, accuracy)
            is_near = nearest is not None and self._distance(nearest, place) < 10 * _STEP
            self._anchors.append(replace(anchor, tangent=nearest.tangent) if nearest and is_near else anchor)
        return fisher, mmse

    def _lengths(self, anchor: _Anchor) -> list[arb]:
        return [anchor.place[0], anchor.place[1] + 0.01 / self._power]

    def _distance(self, anchor: _Anchor, place: list[arb]) -> float:
        lengths = self._lengths(anchor)
        return max(float((abs(place[axis] - anchor.place[axis]) / lengths[axis]).mid()) for axis in self._axes)

    def _nearest(self, place: list[arb]) -> _Anchor | None:
        return min(self._anchors, key=lambda a: self._distance(a, place) * 1e-4 + a.accuracy, default=None)

    def _spreads(self, region: list[arb]) -> list[arb]:
        """Bounds on the cube roots of E(ξ − c)⁶ over the region, for ξ = z and ξ = X and some known c."""
        gaussian, spreads = arb(15).root(3), [arb(0), arb(0)]
        for axis in self._axes:
            least = region[axis].lower()
            spreads[axis] = (gaussian / least).upper() if least > 0 else INFINITY
        if 1 in self._axes and not region[1] * self._power > 0.1:
            by_moment = self._chain.moment(self._index, 6).root(3).upper()
            spreads[1] = by_moment if by_moment < spreads[1] else spreads[1]
        return spreads

    def _remainders(self, anchor: _Anchor, region: list[arb], place: list[arb]) -> list[arb]:
        region = [part.union(one).union(other) for part, one, other in zip(region, anchor.place, place, strict=True)]
        spreads = self._spreads(region)
        across = sum(spreads[axis] * 2 * region[axis].rad() for axis in self._axes)
        along = sum(spreads[axis] * abs(place[axis] - anchor.place[axis]) for axis in self._axes)
        return [6 * spread * across * along for spread in spreads]

    def _tangent(self, anchor: _Anchor) -> _Tangent:
        slopes, region = [[arb(0), arb(0)], [arb(0), arb(0)]], list(anchor.place)
        for axis in self._axes:
            moved = list(anchor.place)
            moved[axis] = moved[axis] + _STEP * self._lengths(anchor)[axis]
            v = (1 / moved[0]).mid() if 0 in self._axes else None
            if v is not None and not v <= self._chain.top[self._index - 1]:
                v = self._chain.rho[self._index - 1] if axis else self._chain.top[self._index - 1]
            r = moved[1].mid() if 1 in self._axes else None
            place, errors = _place(v, r) or [], _errors(v, r, *self._observed(v, r, anchor.sizes, _FINE))
            region = [part.union(end) for part, end in zip(region, place, strict=True)]
            # The other coordinate was rounded, which moves each error by at most the product of two spreads as much.
            spreads, slip = self._spreads(region), abs(place[1 - axis] - anchor.place[1 - axis])
            for row in self._axes:
                rise = widened(errors[row] - anchor.errors[row], spreads[row] * spreads[1 - axis] * slip)
                slopes[row][axis] = rise / (place[axis] - anchor.place[axis])
        return _Tangent(slopes, region)

    def _continued(self, v: arb | None, r: arb | None, accuracy: float) -> tuple[arb, arb] | None:
        place = _place(v, r)
        if place is None or (anchor := self._nearest(place)) is None:
            return None
        if anchor.accuracy > accuracy or self._distance(anchor, place) > _NEAR:
            return None
        allowed = [2 * accuracy * anchor.sizes[0] / place[0] ** 2, 2 * accuracy * anchor.sizes[1]]
        if anchor.tangent is None:
            stepped = [x + _STEP * length for x, length in zip(anchor.place, self._lengths(anchor), strict=True)]
            remainders = self._remainders(anchor, stepped, place)
            if not all(remainders[row] < allowed[row] for row in self._axes):
                return None
            anchor.tangent = self._tangent(anchor)
        errors = list(anchor.errors)
        for row, remainder in enumerate(self._remainders(anchor, anchor.tangent.region, place)):
            moves = (anchor.tangent.slopes[row][axis] * (place[axis] - anchor.place[axis]) for axis in self._axes)
            errors[row] = widened(errors[row] + sum(moves), remainder)
        if not all(errors[row].rad() < allowed[row] for row in self._axes):
            return None
        return place[0] * (1 - place[0] * errors[0]), errors[1]


def _place(v: arb | None, r: arb | None) -> list[arb] | None:
    """The two signal-to-noise ratios, unless one is infinite."""
    place = [arb(0) if v is None else 1 / v, arb(0) if r is None else r]
    return place if all(entry.is_finite() for entry in place) else None


def _errors(v: arb | None, r: arb | None, fisher: arb, mmse: arb) -> list[arb]:
    return [arb(0) if v is None else v * (1 - v * fisher), arb(0) if r is None else mmse]
