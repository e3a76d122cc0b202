"""Steps along a curve of fixed points, by pseudo-arclength continuation in floats."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from symglm.errors import ConvergenceError
from symglm.runtime import checkpoint
from symglm.solving.census import growth_rate
from symglm.solving.float_chain import FloatChain, Vector
from symglm.solving.transitions.family import Family

# A wide range counts as much as this many units of ln r.
SPAN = 4
# A curve ends this far above the floor of the errors.
HEADROOM = 1e4


@dataclass(frozen=True, eq=False)
class CurvePoint:
    """A fixed point whose first `blind` links know nothing. `tangent` is in coordinates, with the place last."""

    place: float
    state: Vector
    blind: int
    tangent: Vector
    growth: float = 0.0
    blind_growth: float = 0.0


def blind_links(chain: FloatChain, state: Vector) -> int:
    nothing = chain.coordinates(np.concatenate([chain.rho, np.zeros(chain.links)]))
    offsets = np.max(np.split(chain.coordinates(state) - nothing, 2), axis=0)
    return int(np.argmin(np.append(offsets < 1e-7, False)))


class Stepper:
    """Lengths are measured with the weights in `metric`, in which the whole range is `span` long."""

    def __init__(self, family: Family) -> None:
        self.family, self._links = family, family.floats(0.0).links
        low, high = family.value(0.0), family.value(1.0)
        self.span = SPAN * min(1, 2 * (high - low) / max(abs(low), abs(high)))
        # Errors follow from the r, and may fall exponentially: they take no part in lengths.
        self.metric = np.concatenate([np.zeros(self._links), np.full(self._links, 1 / self._links), [self.span**2]])

    def corrected(self, guess: CurvePoint, tolerance: float, normal: Vector | None = None) -> tuple[CurvePoint, float]:
        """Newton's method across the tangent, or across `normal`. Returns the length of its first step too."""
        links, point, lengths = self._links, guess, []
        blind = np.append(np.tile(np.arange(links) < guess.blind, 2), False)
        free = np.flatnonzero(~blind)
        for _ in range(8):
            checkpoint("Following the fixed points")
            chain, state = self.family.floats(point.place), point.state
            if not chain.chain.spectra:
                state = chain.with_errors_of(np.where(blind[links:-1], 0, state[links:]))
            else:
                state = np.append(chain.step(state)[:links], state[links:])
            if np.any(chain.recovered(point.state) & ~chain.recovered(state)):
                break
            jacobian, size = chain.jacobian(state), 2 * links
            rows = np.column_stack([jacobian - np.eye(size), self.family.push(state, point.place)])
            sides = np.append(-chain.drift(state), 0), np.append(np.zeros(size), 1)
            crossings = self.metric * guess.tangent if normal is None else normal, self.metric * guess.tangent
            move, tangent = np.zeros((2, size + 1))
            for unknown, last, side in zip((move, tangent), crossings, sides, strict=True):
                unknown[free] = np.linalg.solve(np.vstack([rows, last])[np.ix_(free, free)], side[free])
            growths = [growth_rate(jacobian[np.ix_(part, part)]) for part in (free[:-1], np.flatnonzero(blind))]
            lengths.append(math.sqrt(self.metric @ move**2))
            if lengths[-1] > (0.5 if len(lengths) == 1 else lengths[0]):
                break
            point = self.moved(replace(point, state=state), move)
            if lengths[-1] < min(tolerance, max(0.3 * abs(growths[0] - 1), 1e-7)):
                tangent /= math.sqrt(self.metric @ tangent**2)
                return replace(point, tangent=tangent, growth=growths[0], blind_growth=growths[1]), lengths[0]
        raise ConvergenceError(
            f"A fixed point was lost near {self.family.symbol} = {self.family.value(guess.place):g}."
        )

    def moved(self, point: CurvePoint, move: Vector) -> CurvePoint:
        chain, place = self.family.floats(point.place), point.place + float(move[-1])
        place = 0.0 if place < 1e-14 else 1.0 if place > 1 - 1e-14 else place
        state = chain.state_at(chain.coordinates(point.state) + move[:-1])
        return replace(point, place=place, state=self.family.carried(state, point.place, place))

    def _held(self, guess: CurvePoint, tolerance: float) -> tuple[CurvePoint, float]:
        return self.corrected(guess, tolerance, np.append(np.zeros(2 * self._links), 1))

    def start(self, place: float, state: Vector, direction: float) -> CurvePoint:
        blind = blind_links(self.family.floats(place), state)
        return self._held(CurvePoint(place, state, blind, np.append(np.zeros(len(state)), direction)), 0.03)[0]

    def step(self, point: CurvePoint, length: float) -> tuple[CurvePoint, float]:
        slope = float(point.tangent[-1])
        room = ((1 - point.place if slope > 0 else point.place) / abs(slope)) if slope else math.inf
        guess = self.moved(point, min(length, room) * point.tangent)
        after, error = (self._held if length >= room else self.corrected)(guess, 0.03)
        chains = self.family.floats(point.place), self.family.floats(after.place)
        is_alike = chains[0].recovered(point.state).any() == chains[1].recovered(after.state).any()
        is_on_edge = after.place in (0, 1) and length < room
        if error > 0.3 * min(length, 1) or self.metric @ (point.tangent * after.tangent) < 0.8 or not is_alike:
            raise ConvergenceError(
                f"A fixed point was lost near {self.family.symbol} = {self.family.value(after.place):g}."
            )
        return self._held(after, 1e-3) if is_on_edge else (after, error)

    def clearance(self, point: CurvePoint) -> float:
        """A length that takes no r below zero."""
        chain, links = self.family.floats(point.place), self._links
        heights = (chain.coordinates(point.state) - chain.coordinates(point.state * np.repeat([1, 0], links)))[links:]
        falling = point.tangent[links:-1] < -1e-3
        return float(np.min(0.9 * heights[falling] / -point.tangent[links:-1][falling], initial=99))

    def depth(self, point: CurvePoint) -> float:
        """How far the curve can go before an error that falls like 1/r comes near the floor."""
        chain, links = self.family.floats(point.place), self._links
        v, r = np.split(point.state, 2)
        falling = (v * r > 1e-6) & (point.tangent[:links] > 0.1) & (chain.noise == 0) & ~chain.recovered(point.state)
        return float(np.min(np.log(v / chain.floor / HEADROOM)[falling] / point.tangent[:links][falling], initial=99))

    def is_merging(self, point: CurvePoint) -> bool:
        chain, link = self.family.floats(point.place), point.blind
        if link == self._links or abs(point.growth - 1) > 0.01 or point.tangent[self._links + link] > -0.1:
            return False
        return bool(point.state[link] > (1 - 2e-4) * chain.rho[link])

    def turning_point(self, before: CurvePoint, after: CurvePoint, growth: str) -> CurvePoint:
        known = {0.0: before, 1.0: after}

        def excess(share: float) -> float:
            if share not in known:
                near, far = sorted(known, key=lambda other: abs(other - share))[:2]
                one, other = known[near], known[far]
                chain = self.family.floats(one.place)
                there = chain.coordinates(self.family.carried(other.state, other.place, one.place))
                chord = np.append(there - chain.coordinates(one.state), other.place - one.place)
                guess = self.moved(replace(one, tangent=before.tangent), chord * (share - near) / (far - near))
                known[share] = self.corrected(guess, 1e-3)[0]
            return float(getattr(known[share], growth) - 1)

        if excess(0.0) * excess(1.0) < 0:
            brentq(lambda share: gap if abs(gap := excess(share)) > 3e-7 else 0, 0, 1, xtol=1e-7)
        return known[min(known, key=lambda share: abs(excess(share)))]
