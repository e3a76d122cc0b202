"""A guided chain with given spectra. It saves evaluations by tangents, and estimates what no proof covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from symglm.errors import AccuracyError, NoProofError
from symglm.formula.precision import to_fraction, widened
from symglm.proof.protocol import Tolerances
from symglm.proof.solve.chain import INFINITY, LOWER, UPPER, State, inputs
from symglm.proof.solve.responses import Ends, Response, Tangent, axes, place_of, remainders
from symglm.proof.solve.spectra import answer
from symglm.solving.chain import Chain
from symglm.solving.guided import NOTHING, GuidedChain
from symglm.solving.spectral_floats import SpectralFloatChain
from symglm.solving.spectrum import link_cost

# Slopes come from steps of this relative length, between evaluations of this relative accuracy.
_STEP, _FINE = 1e-7, 1e-11
# Beyond this relative distance the bound on the curvature makes a tangent useless.
_NEAR = 1e-3


@dataclass
class _Anchor:
    """An accurate evaluation, and the responses that give the slopes near it, once they are needed."""

    response: Response
    sizes: State
    accuracy: float
    slopes: tuple[Response, tuple[Response, ...]] | None = None

    @property
    def lengths(self) -> State:
        response = self.response
        return [response.place[0], response.place[1] + 0.01 / response.chain.moments[response.stage]]

    def distance(self, place: State) -> float:
        origin, lengths = self.response.place, self.lengths
        present = axes(self.response.chain, self.response.stage)
        return max(float((abs(place[axis] - origin[axis]) / lengths[axis]).mid()) for axis in present)


class _Responder:
    """Evaluates one stage or, near an earlier evaluation, continues it along a tangent."""

    def __init__(self, chain: "SpectralGuidedChain", stage: int, unseen: float) -> None:
        """An error of X below `unseen` needs no relative accuracy."""
        self._chain, self._stage, self._unseen, self._axes = chain, stage, unseen, axes(chain.balls, stage)
        self._anchors: list[_Anchor] = []
        self._latest: dict[tuple[object, ...], tuple[float, Response]] = {}
        self.evaluations = 0

    def respond(self, state: Sequence[arb], accuracy: float) -> Response:
        """`accuracy` is the relative width that the messages aim at."""
        if self._chain.balls.stages[self._stage].affine_parts() is not None:
            return Response(self._chain.balls, self._stage, state, NOTHING)
        return self._continued(state, accuracy) or self._evaluated(state, accuracy)

    def _sizes(self, v: arb | None, r: arb | None) -> State:
        """The changes in J and in M that change γ and u by about their own size. NaN if one is not worth asking for."""
        if self._chain.method == "float":
            return [arb.nan() if x is None or not x.is_finite() else arb(1) for x in (v, r)]  # It has one accuracy.
        floats, near = self._chain.floats, [None if x is None else float(x.mid()) for x in (v, r)]
        seen, sizes = floats.observe(self._stage, *near), [math.nan, math.nan]
        if near[0] is not None:
            faint = floats.faint_signal(self._stage - 1) / floats.laws[self._stage - 1].means(0.0).passed
            sizes[0] = (seen.fisher + faint) * max(1 - near[0] * seen.fisher, 1e-8)
        if near[1] is not None and near[1] < math.inf:
            sizes[1] = seen.mmse * max(1 - near[1] * seen.mmse, 1e-8) + self._unseen
        return [arb(size) if math.isfinite(size) else arb.nan() for size in sizes]

    def _observed(self, state: Sequence[arb], sizes: State, accuracy: float) -> Response:
        fisher, mmse = ((size * accuracy).lower() if size.is_finite() else None for size in sizes)
        self.evaluations += fisher is not None or mmse is not None
        return Response(self._chain.balls, self._stage, state, Tolerances(None, mmse, fisher))

    def _evaluated(self, state: Sequence[arb], accuracy: float) -> Response:
        v, r = inputs(state, self._stage)
        key = tuple(None if x is None or not x.is_finite() else (to_fraction(x), x.is_exact()) for x in (v, r))
        if key in self._latest and (self._latest[key][0] <= accuracy or self._chain.method == "float"):
            return self._latest[key][1]
        is_inside = all(entry.is_finite() for entry in place_of(v, r))
        try:
            sizes = self._sizes(v, r)
            response = self._observed(state, sizes, accuracy)
        except AccuracyError as error:
            is_on_edge = not is_inside or (v is not None and v < self._chain.floats.floor[self._stage - 1])
            if not (is_on_edge and (isinstance(error, NoProofError) or type(error) is AccuracyError)):
                raise
            # On the edge of perfect recovery a missing bound only slows the search.
            return Response(self._chain.balls, self._stage, state, NOTHING)
        self._latest[key] = accuracy, response
        if is_inside and accuracy <= _FINE and self._chain.method != "float":
            nearest = self._nearest(response.place)
            slopes = nearest.slopes if nearest and nearest.distance(response.place) < 10 * _STEP else None
            self._anchors.append(_Anchor(response, sizes, accuracy, slopes))
        return response

    def _nearest(self, place: State) -> _Anchor | None:
        return min(self._anchors, key=lambda anchor: anchor.distance(place) * 1e-4 + anchor.accuracy, default=None)

    def _stepped(self, anchor: _Anchor, axis: int) -> Response:
        chain, stage, place = self._chain, self._stage, anchor.response.place
        place[axis] += _STEP * anchor.lengths[axis]
        state = chain.balls.edge(LOWER)
        if stage:
            state[stage - 1] = anchor.response.v if axis else min((1 / place[0]).mid(), chain.top[stage - 1])
        if stage < chain.links:
            state[chain.links + stage] = place[1]
        return self._observed(state, anchor.sizes, _FINE)

    def _continued(self, state: Sequence[arb], accuracy: float) -> Response | None:
        place = place_of(*inputs(state, self._stage))
        if not all(entry.is_finite() for entry in place) or (anchor := self._nearest(place)) is None:
            return None
        if anchor.accuracy > accuracy or anchor.distance(place) > _NEAR:
            return None
        allowed = [2 * accuracy * anchor.sizes[0] / place[0] ** 2, 2 * accuracy * anchor.sizes[1]]
        if anchor.slopes is None:
            stepped = [x + _STEP * length for x, length in zip(anchor.response.place, anchor.lengths, strict=True)]
            expected = remainders(anchor.response, place, [stepped])
            if not all(expected[row] < allowed[row] for row in self._axes):
                return None
            anchor.slopes = anchor.response, tuple(self._stepped(anchor, axis) for axis in self._axes)
        response = Response(self._chain.balls, self._stage, state, Tangent(anchor.response, *anchor.slopes))
        return response if all(response.errors[row].rad() < allowed[row] for row in self._axes) else None


class SpectralGuidedChain(GuidedChain):
    """`unseen` is, for each link, the share of an error's natural size below which no result can show it."""

    floats: SpectralFloatChain

    def __init__(self, chain: Chain, method: str, digits: int) -> None:
        super().__init__(chain, method, digits)
        # The second moments are asked for to twice the digits of the results, and 16 more.
        self._digits, floats = max((digits - 16) // 2, 1) if method != "float" else 15, self.floats
        sizes = np.maximum(np.maximum(floats.rho, floats.powers), 1)
        self.unseen = np.minimum(max(10.0 ** (-2 * self._digits), 1e-280) / sizes, floats.floor / floats.rho)
        self.responders = [_Responder(self, k, float(size)) for k, size in enumerate([*self.unseen * floats.powers, 0])]

    def _messages(self, link: int, state: State, accuracy: float) -> tuple[Ends, Ends]:
        """Like the floats, it gives a noiseless output a very small noise."""
        variance, precision = (self.responders[link + k].respond(state, accuracy).messages[k] for k in (0, 1))
        cap, is_noiseless = arb(self.floats.most_precise[link]), self.chain.noise == 0
        if is_noiseless and precision.high > cap:
            precision = Ends(cap, cap)
        if is_noiseless and state[self.links + link] > cap / 1e8 and variance.high >= self.balls.moments[link]:
            variance = Ends(variance.high, variance.high)
        return variance, Ends(precision.low.min(cap), cap if precision.high > cap else precision.high)

    def _answer(self, link: int, state: State, accuracy: float) -> tuple[arb, arb]:
        law, cap = self.balls.laws[link], self.floats.most_precise[link]
        variance, precision = self._messages(link, state, accuracy)
        least, most = answer(law, variance.high, precision.low), answer(law, variance.low, precision.high)
        v, r = (one.union(other) for one, other in zip(least, most, strict=True))
        if precision.low >= cap:
            if state[link] < self.floats.floor[link] / 2:
                v = arb(0)
            exact_v, exact_r = answer(law, variance.low, (precision.high * 1e20).mid())
            return widened(v, (v - exact_v) * (v > 0)), r if r > cap / 1e8 else widened(r, r - exact_r)
        return v, r

    def step(self, state: State, tolerances: Sequence[arb | None]) -> State:
        pairs = zip(tolerances, np.abs(self.floats.scales(self.in_floats(state))), strict=True)
        asked = [float((allowed / size).mid()) for allowed, size in pairs if allowed is not None]
        stepped, accuracy = list(state), max(min(asked, default=1.0) / 4, 1e-300)
        for link in range(self.links):
            if state[self.links + link].is_finite():
                stepped[link], stepped[self.links + link] = self._answer(link, state, accuracy)
        return stepped

    def cost(self, informations: State, state: State) -> arb:
        """The cost is stationary in u and γ, so their errors count in squares."""
        total = sum(width * information for width, information in zip(self.widths, informations, strict=True))
        for link, law in enumerate(self.balls.laws):
            v, r = state[link], state[self.links + link]
            if r.is_finite():
                variance, precision = self._messages(link, state, 10.0 ** -min(self._digits // 2 + 8, 300))
                costs = [link_cost(law, v, r, u, g) for u in variance for g in precision]
                middle = link_cost(law, v, r, *(((ends.low + ends.high) / 2).mid() for ends in (variance, precision)))
                spread = max((middle - cost).mid().abs_upper() for cost in costs)
                is_capped = precision.low >= self.floats.most_precise[link]
                unmodelled = 10 * law.alpha / (1 + v * precision.low) * is_capped
                total += self.widths[link] * widened(middle, spread + unmodelled)
        return total

    def corner(self, side: int, balls: State) -> State:
        """The least informed state within the balls for LOWER, and the most informed for UPPER."""
        errors, signals = balls[: self.links], balls[self.links :]
        ends = [v.upper() if side == LOWER else min(v.lower(), top) for v, top in zip(errors, self.top, strict=True)]
        ends += [(r.lower() if side == LOWER else r.upper()) if r.is_finite() else INFINITY for r in signals]
        return self.state_near(ends)

    def layer_errors(self, balls: State, signals: Sequence[float], digits: int) -> State:
        least, most, accuracy = self.corner(LOWER, balls), self.corner(UPPER, balls), max(0.1 ** (digits + 1), 1e-300)

        def error(link: int) -> arb:
            low, high = (self.responders[link].respond(x, accuracy).messages[0][k] for k, x in enumerate((most, least)))
            return (high / (1 + least[self.links + link] * high)).union(low / (1 + most[self.links + link] * low))

        return [error(link) if signal < math.inf else arb(0) for link, signal in enumerate(signals)]


def guided(chain: Chain, method: str, digits: int) -> GuidedChain:
    """`digits` is the relative accuracy of the second moments."""
    return (SpectralGuidedChain if chain.spectra else GuidedChain)(chain, method, digits)
