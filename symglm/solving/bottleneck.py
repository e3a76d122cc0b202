"""Takes a front through a stretch where state evolution nearly stops.

Straight slides shrink with the square root of the margin there, and curved ones only with its cube root.
"""

import math
from collections.abc import Callable

import numpy as np
from flint import arb

from symglm.proof.solve.chain import State
from symglm.proof.solve.fronts import Front
from symglm.proof.solve.responses import Probe
from symglm.solving.float_chain import Vector
from symglm.solving.linearisation import Linearisation

# An extrapolation is trusted while the margin changes by less than this factor.
_TRUSTED = 30
# A linearisation is used this far from where it was made.
_REACH = 0.3


class _Valley:
    """The curve on which all margins are alike, extrapolated from three of its points."""

    def __init__(self, linear: Linearisation, onward: Vector) -> None:
        leader = int(np.argmax(onward))
        self._linear, self._index = linear, linear.free[leader]
        self._unit = arb(linear.side * linear.scales[leader] * onward[leader])
        self.points: list[tuple[State, float]] = []

    def add(self, state: State, margins: Vector) -> None:
        move, margin, _, _ = self._linear.balance(margins)
        self.points = [*self.points[-2:], (self._linear.moved(state, move), margin)]

    def _shares(self, start: State, length: float) -> list[arb]:
        places = [(state[self._index] - start[self._index]) / self._unit for state, _ in self.points]
        return [
            math.prod(((length - other) / (place - other) for other in places if other is not place), start=arb(1))
            for place in places
        ]

    def margin(self, start: State, length: float) -> float:
        shares = self._shares(start, length)
        return float(sum((share * margin for share, (_, margin) in zip(shares, self.points, strict=True)), arb(0)))

    def state(self, start: State, length: float) -> State:
        shares, state = self._shares(start, length), list(start)
        for index in self._linear.free:
            state[index] = sum((w * point[index] for w, (point, _) in zip(shares, self.points, strict=True)), arb(0))
        return self._linear.chain.state_near(state)


def _is_promising(margins: list[float], twist: float) -> bool:
    """Lemma 5, for the margins expected at five even steps along a curved slide."""
    first, middle, last = margins[::2]
    if not (first < _TRUSTED * min(margins) and last < _TRUSTED**2 * first):
        return False
    sag = (first - 2 * middle + last) / 2 + twist + min(margins) / 2
    return bool((math.sqrt(middle) + math.sqrt(min(first, last))) ** 2 > sag)


def is_worthwhile(linear: Linearisation, state: State, onward: Vector, margin: float, straight: float) -> bool:
    """Whether curved slides go much further, for each evaluation, than a straight one of this length."""
    return linear.twist(state, onward, straight) * (1.3 * straight) ** 3 < 4 * margin


def thread(
    front: Front,
    linear: Linearisation,
    probe: Probe,
    margins: Vector,
    is_done: Callable[[], bool],
    behind: State | None = None,
) -> None:
    """Slide on from `probe`, until straight slides serve as well or a fixed point is near.

    `behind` is a fixed point that the front has just left.
    """
    _, margin, onward, _ = linear.balance(margins)
    stiffness = linear.stiffness(probe.state, onward, math.sqrt(margin) / 100)
    valley, length = _Valley(linear, onward), 1.4 * math.sqrt(margin) / stiffness
    if behind is not None:
        valley.points.append(([entry.mid() for entry in behind], 0.0))
    valley.add(probe.state, margins)
    while len(valley.points) < 3:
        last = valley.points[-1][0]
        target = valley.state(last, length) if len(valley.points) > 1 else linear.moved(last, length * onward)
        arrival, margins = linear.measure(target, margin / 3000)
        if not front.slide(probe, arrival):
            return
        probe = arrival
        valley.add(probe.state, margins)
    caution, floats = 1.1, linear.chain.floats
    while caution < 30 and not is_done():
        start = probe.state
        margin, twist = valley.margin(start, 0.0), caution * linear.twist(start, onward, length)
        slope = (valley.margin(start, length / 100) - margin) * 100 / length
        if not margin > 0 or abs(slope) > stiffness * math.sqrt(margin) * (1.2 if slope < 0 else 30):
            return
        for trial in length * 20 * 0.93 ** np.arange(120):
            expected = [valley.margin(start, float(trial) * step / 2) for step in range(5)]
            if _is_promising(expected, twist * trial**3):
                break
        length = float(trial)
        is_far = floats.distance(linear.chain.in_floats(start), linear.origin) > _REACH
        if is_far or not min(expected) > 0 or (slope > 0 and length * stiffness < 1.5 * math.sqrt(margin)):
            return
        finer = 100 if max(expected) < 2 * min(expected) else 3000
        ahead = [linear.measure(valley.state(start, k * length), min(expected[k + 1 :]) / finer) for k in (1, 2)]
        for arrival, margins in ahead:
            valley.add(arrival.state, margins)
        if front.slide(probe, ahead[0][0], ahead[1][0]):
            probe, caution = ahead[1][0], max(1.1, caution * 0.8)
        else:
            caution *= 1.6
