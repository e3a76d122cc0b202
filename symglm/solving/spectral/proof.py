"""Encloses a fixed point, and searches for every other. Whatever is chosen here, the bounds stay true."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np
from flint import arb

from symglm.runtime import checkpoint
from symglm.solving.ball_chain import State
from symglm.solving.estimates import refined_state, start_of
from symglm.solving.landscape import Branch
from symglm.solving.moves import UndecidedError
from symglm.solving.spectral.ball_chain import SpectralBallChain
from symglm.solving.spectral.bounds import Box, Corner

_INFLATIONS, _SWEEPS, _BOXES = 12, 6000, 300
_EVALUATIONS = 600
"""For each stage, and for one search."""


def _gaps(chain: SpectralBallChain, one: State, other: State) -> list[float]:
    """Relative differences, unknown by unknown."""
    floats = chain.floats
    faint = [*(chain.unseen * floats.rho), *(floats.faint_signal(link) for link in range(chain.links))]
    gaps = []
    for a, b, least in zip(one, other, faint, strict=True):
        is_finite = a.is_finite() and b.is_finite()
        gaps.append(
            float((abs(a - b) / (a.max(b) + least)).mid()) if is_finite else float(a.is_finite() != b.is_finite())
        )
    return gaps


def width(box: Box) -> float:
    return max(_gaps(box.least.chain, box.least.state, box.most.state))


def _outward(corner: Corner, state: State, moves: list[float]) -> State:
    """The state, moved away from the inside of the box by these shares of each unknown."""
    chain, links = corner.chain, corner.chain.links
    sense = 1 if corner.is_informed else -1
    errors = [v - sense * moves[k] * (v + chain.rho[k] * chain.unseen[k]) for k, v in enumerate(state[:links])]
    signals = [r + sense * moves[links + k] * (r + chain.floats.faint_signal(k)) for k, r in enumerate(state[links:])]
    return chain.corners(errors + signals)[corner.is_informed]


def enclose(chain: SpectralBallChain, branch: Branch, digits: int) -> Box:
    """A narrow box that state evolution maps into itself, so that it holds a fixed point."""
    if not (math.isfinite(branch.cost) and all(map(math.isfinite, branch.r))):
        raise UndecidedError("a layer is recovered exactly")
    floats, links = chain.floats, chain.links
    start = start_of(chain, branch)
    near = chain.in_floats(start)
    if any(floats.precision(link, near) >= floats.most_precise[link] for link in range(links)):
        raise UndecidedError("the output is noiseless and one-to-one")
    with suppress(np.linalg.LinAlgError):
        # In these proportions the step pulls every unknown back by the same amount.
        shape = np.linalg.solve(np.eye(2 * links) - floats.jacobian(near, fine=True), np.ones(2 * links))
        if shape.min() > 0:
            sizes = np.concatenate([near[:links], near[links:] + [floats.faint_signal(k) for k in range(links)]])
            margin = 10.0 ** -(digits + 1) / (4 * shape.max())
            moves = list(margin * shape * np.abs(floats.scales(near)) / sizes)
            centre = chain.state_near(refined_state(chain, start, math.ceil(-math.log10(margin)) - 1))
            box = Box(*(_barrier(chain, is_informed, centre, moves, margin) for is_informed in (False, True)))
            if box.is_ordered:
                return box
    raise UndecidedError("the fixed point is marginal")


def _barrier(chain: SpectralBallChain, is_informed: bool, centre: State, moves: list[float], margin: float) -> Corner:
    """A corner that one step does not carry outward."""
    state = _outward(Corner.at(chain, is_informed), centre, moves)
    for attempt in range(_INFLATIONS):
        checkpoint("Enclosing the fixed point")
        corner = Corner.at(chain, is_informed, state)
        image = corner.image(margin / 8)
        if not (escaped := corner.escapes(image)):
            return corner
        if not all(entry.is_finite() for entry in image):
            break
        beyond = _outward(corner, image, [2**attempt * margin] * len(state))
        state = [beyond[index] if index in escaped else entry for index, entry in enumerate(state)]
    raise UndecidedError("the fixed point is too near to losing its stability")


def _is_apart(box: Box, other: Box) -> bool:
    return Box(box.least, other.most).is_empty or Box(other.least, box.most).is_empty


def _around(boxes: list[Box]) -> Box:
    if len(boxes) < 2:
        raise UndecidedError("the bounds contradict each other, which is a fault in symglm: please report it")
    chain = boxes[0].least.chain
    least, most = chain.corners([reduce(arb.union, balls) for balls in zip(*map(Box.balls, boxes), strict=True)])
    around = Box(Corner.at(chain, False, least), Corner.at(chain, True, most))
    for corner in (around.least, around.most):
        corner.image(width(around) / 8)
    return around


@dataclass
class Search:
    """Invariant: every fixed point of least cost lies in one of `boxes`, and every fixed point is above `lowest`."""

    chain: SpectralBallChain
    boxes: list[Box] = field(init=False)
    lowest: Corner = field(init=False)

    def __post_init__(self) -> None:
        self.boxes = [Box.whole(self.chain)]
        self.lowest = self.boxes[0].least
        self._sweeps, self._evaluations = 0, 0

    def _renew_budget(self) -> None:
        self._sweeps, self._evaluations = _SWEEPS, self._evaluated() + _EVALUATIONS

    def _evaluated(self) -> int:
        return max(stage.evaluations for stage in self.chain.stages)

    def _advance(self, corner: Corner, accuracy: float) -> float:
        checkpoint("Proving bounds on the fixed points")
        self._sweeps -= 1
        if self._sweeps < 0 or self._evaluated() > self._evaluations:
            raise UndecidedError("the search used up its steps, as it does near a transition")
        before = list(corner.state)
        corner.sweep(accuracy)
        return max(_gaps(self.chain, before, corner.state))

    def _contract(self, box: Box, known: Box) -> bool:
        """Whether both corners reach the known box. They stop if they stall, or have narrowed down somewhere else."""
        goal, pairs = width(known), [(box.least, known.least), (box.most, known.most)]
        first = width(box)
        moves = [min(first, 1e-2)] * 2
        while not box.is_empty:
            distances = [max(_gaps(self.chain, mine.state, theirs.state)) for mine, theirs in pairs]
            if max(distances) <= goal:
                return True
            span, is_apart = width(box), _is_apart(box, known)
            least_move = min(span * (0.1 if is_apart else 0.02 if span > 1e-4 else 1e-3), 1e-2)
            active = [k for k in (0, 1) if distances[k] > goal and moves[k] >= least_move]
            if not active or (is_apart and span < first / 8):
                return False
            for k in active:
                accuracy = max(min(moves[k], distances[k], 1e-2) / 30, goal / 100)
                moves[k] = self._advance(pairs[k][0], accuracy)
                if moves[k] < least_move < 5 * accuracy:
                    moves[k] = self._advance(pairs[k][0], max(least_move / 10, goal / 100))
        return False

    def _halves(self, box: Box) -> list[Box]:
        chain, most, least = self.chain, box.least.state, box.most.state
        link = int(np.argmax(np.where([end.is_finite() for end in least], _gaps(chain, most, least), 0)))
        if link >= chain.links:
            return box.split(link, (most[link] * least[link]).sqrt().max(least[link] / 100))
        # Towards perfect recovery the cuts get bolder, because evaluations there cost more.
        bold = most[link] * (most[link] / chain.rho[link]).sqrt() / 8
        return box.split(link, (most[link] * least[link]).sqrt().max(bold))

    def best(self, known: Box) -> Box:
        """A narrow box around every fixed point of least cost, if that is the known one."""
        self._renew_budget()
        ceiling = cache(lambda: known.cost(arb(max(width(known), 1e-11))))
        pending, kept = list(self.boxes), list[Box]()
        for _ in range(_BOXES):
            if not pending:
                self.boxes = kept
                return _around([known, *kept])
            box = pending.pop()
            span = width(box)
            if box.is_empty or (_is_apart(box, known) and box.cost_floor(arb(min(span, 0.1) / 1000)) > ceiling()):
                continue
            was_apart = _is_apart(box, known)
            if self._contract(box, known):
                kept.append(box)
            elif not box.is_empty:
                is_changed = _is_apart(box, known) and (width(box) < span / 2 or not was_apart)
                pending += [box] if is_changed else self._halves(box)
        raise UndecidedError("too many regions may hold a better fixed point")

    def uninformed(self, known: Box) -> State:
        """Balls around the limit of state evolution from an infinitesimal overlap, if that is the known point."""
        self._renew_budget()
        if not all(r > 0 for r in known.most.state[self.chain.links :]):
            raise UndecidedError("no barrier above the fixed point was found")
        box = Box(self.lowest.copy(), known.most.copy())
        if not self._contract(box, known):
            raise UndecidedError("state evolution from no overlap at all stalls below this fixed point")
        return box.balls()
