"""A linear model of the margins, from which slides are planned."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from symglm.proof.solve.bends import bends, twists
from symglm.proof.solve.chain import LOWER, State
from symglm.proof.solve.responses import Probe
from symglm.solving.float_chain import Vector
from symglm.solving.guided import GuidedChain


class Linearisation:
    """A linear model of the margins near a state, over the unknowns that are free to move."""

    def __init__(self, chain: GuidedChain, side: int, state: State, free: Vector | None = None) -> None:
        floats, near = chain.floats, chain.in_floats(state)
        v, r = np.split(near, 2)
        scales = floats.scales(near)
        self.weights = np.ones(len(near))
        if free is None:
            # A link that is all but recovered converges at once, and its margins are too small to slide on.
            free = np.tile((v > 1e-5 * floats.rho) | ((v * r > 1e-5) & (v > floats.floor)), 2)
            free &= np.array([entry.is_finite() and entry > 0 for entry in state]) | (side != LOWER)
            free &= np.array([entry.is_finite() for entry in state])
            if side == LOWER:
                known = [float((rho - error).mid()) for rho, error in zip(chain.rho, state, strict=False)]
                self.weights = np.minimum(np.concatenate([known, r]) / np.abs(scales), 1)
                free &= self.weights > 0
        self.chain, self.side, self.origin = chain, side, near
        self.free = np.flatnonzero(free)
        self.scales = scales[self.free]
        self.weights = self.weights[self.free] / np.max(self.weights[self.free], initial=1e-300)
        slopes = floats.jacobian(near, fine=True) * (floats.scales(floats.step(near)) / scales)[:, None]
        self.slopes = slopes[np.ix_(self.free, self.free)] - np.eye(len(self.free))

    def moved(self, state: State, move: Vector) -> State:
        moved = list(state)
        for index, scale, length in zip(self.free, self.scales, move, strict=True):
            moved[index] = state[index] + arb(self.side * scale) * float(length)
        return self.chain.state_near(moved)

    def measure(self, state: State, accuracy: float, informations: Sequence[arb] = ()) -> tuple[Probe, Vector]:
        tolerances: list[arb | None] = [None] * len(state)
        for index, scale, weight in zip(self.free, self.scales, self.weights, strict=True):
            tolerances[index] = arb(abs(scale) * weight) * accuracy
        probe = self.chain.probe(self.side, state, [*tolerances, *informations])
        return probe, self.margins(probe)

    def margins(self, probe: Probe) -> Vector:
        margins = np.array([float(probe.margins[index].mid()) for index in self.free]) / np.abs(self.scales)
        if not np.all(np.isfinite(margins)):
            raise np.linalg.LinAlgError("the equations could not be evaluated")
        return np.asarray(margins)

    def guess(self, state: State) -> Vector:
        """The margins in floats, good to about 1e-12."""
        near = self.chain.in_floats(state)
        return self.side * (self.chain.floats.step(near) - near)[self.free] / self.scales

    def placed(self, state: State, other: State) -> State:
        """`state`, with the free unknowns of `other`."""
        return [other[index] if index in self.free else entry for index, entry in enumerate(state)]

    def balance(self, margins: Vector) -> tuple[Vector, float, Vector, float]:
        """Moves a + h·b, of mean h, after which the margins should be (g + h·s)·weights: returns a, g, b, s."""
        size = len(self.free)
        system = np.block([[self.slopes, -self.weights[:, None]], [np.full(size, 1 / size), 0]])
        sides = np.zeros((size + 1, 2))
        sides[:size, 0], sides[size, 1] = -margins, 1
        level, onward = np.linalg.solve(system, sides).T
        return level[:-1], float(level[-1]), onward[:-1], float(onward[-1])

    def balanced(self, state: State, accuracy: float) -> tuple[Probe, float]:
        """A state of the same mean whose margins are in proportion to the weights, and their common factor."""
        for _ in range(8):
            probe, margins = self.measure(state, accuracy)
            move, margin, _, _ = self.balance(margins)
            if np.max(np.abs(margins / self.weights - margin)) < max(0.1 * abs(margin), 4 * accuracy):
                break
            state = self.moved(state, move)
        return probe, margin

    def _worst(self, state: State, bounds: State, unit: arb) -> float:
        links = self.chain.links
        scaled = [bounds[k] / (state[k - links] ** 2 if k >= links else 1) / unit for k in self.free]
        worst = np.max(np.array([float(bound.mid()) for bound in scaled]) / np.abs(self.scales) / self.weights)
        return float(worst) if worst < math.inf else math.inf

    def stiffness(self, state: State, direction: Vector, length: float) -> float:
        """k such that a straight slide of length h needs √(first margin) + √(last margin) > k·h."""
        bounds = bends(self.chain.balls, state, self.moved(state, length * direction))
        return math.sqrt(self._worst(state, bounds, arb(length) ** 2) / 2)

    def twist(self, state: State, direction: Vector, length: float) -> float:
        """τ such that a curved slide of two steps of length h loses τ·h³ to the unknown third derivative."""
        bounds = twists(self.chain.balls, state, *(self.moved(state, step * length * direction) for step in (1, 2)))
        return math.inf if bounds is None else self._worst(state, bounds, arb(length) ** 3) / 3
