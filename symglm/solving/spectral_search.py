"""Steers the search for given spectra. A fixed point is enclosed first: it gives the ceiling, and the fronts an aim."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import copy

import numpy as np
from flint import arb

from symglm.proof.solve.chain import LOWER, UPPER, State, UndecidedError, require, same
from symglm.proof.solve.fronts import Front, StateBox
from symglm.proof.solve.optimum import Enclosure
from symglm.proof.solve.responses import Probe, image
from symglm.runtime import checkpoint
from symglm.solving.estimates import refined_state
from symglm.solving.landscape import SolutionBranch
from symglm.solving.moves import Goal
from symglm.solving.search import Search, cut_between
from symglm.solving.spectral_guided import SpectralGuidedChain

# The tries at a wall, and the sweeps and the evaluations of each stage that one search may use.
_INFLATIONS, _SWEEPS, _EVALUATIONS = 12, 6000, 600


class SpectralSearch(Search):
    """`_aim` holds the two walls around the fixed point that the fronts are to reach."""

    chain: SpectralGuidedChain

    def __init__(self, chain: SpectralGuidedChain, branches: Sequence[SolutionBranch], best: SolutionBranch) -> None:
        super().__init__(chain, branches)
        self._best, self._walls = best, dict[tuple[SolutionBranch, int], list[Probe]]()
        self._aim: list[State] = []
        self._sweeps, self._evaluations, self._has_changed = 0, 0, False

    def _gaps(self, one: Sequence[arb], other: Sequence[arb]) -> list[float]:
        """Relative differences, unknown by unknown."""
        floats = self.chain.floats
        faint = [*(self.chain.unseen * floats.rho), *map(floats.faint_signal, range(floats.links))]
        return [
            float(abs(a - b) / (a.max(b) + least)) if (a + b).is_finite() else float(a.is_finite() != b.is_finite())
            for a, b, least in zip(one, other, faint, strict=True)
        ]

    def _width(self, box: StateBox) -> float:
        return max(self._gaps(box.lower.corner, box.upper.corner))

    def _outward(self, side: int, state: State, moves: Sequence[float]) -> State:
        """The state, moved against the way of this side's front by these shares of each unknown."""
        chain, links = self.chain, self.chain.links
        errors = [v + side * moves[k] * (v + chain.rho[k] * chain.unseen[k]) for k, v in enumerate(state[:links])]
        faint = map(chain.floats.faint_signal, range(links))
        signals = [r - side * move * (r + least) for r, move, least in zip(state[links:], moves[links:], faint)]  # noqa: B905
        return chain.corner(side, errors + signals)

    def _wall(self, side: int, centre: State, moves: Sequence[float], margin: float) -> Probe:
        state, edge = self._outward(side, centre, moves), self.chain.balls.edge(side)
        for attempt in range(_INFLATIONS):
            checkpoint("Enclosing the fixed point")
            probe = Probe(side, tuple(each.respond(state, margin / 8) for each in self.chain.responders))
            if probe.is_wall():
                return probe
            if not all(entry.is_finite() for entry in probe.margins):
                break
            beyond = self._outward(side, image(probe.responses, side), [2**attempt * margin] * len(state))
            state = [x if probe.margins[k] > 0 or same(x, edge[k]) else beyond[k] for k, x in enumerate(state)]
        raise UndecidedError("the fixed point is too near to losing its stability")

    def _walls_around(self, branch: SolutionBranch, digits: int) -> list[Probe]:
        Goal.of(digits)
        require(math.isfinite(branch.cost) and all(map(math.isfinite, branch.r)), "a layer is recovered exactly")
        chain, floats, links = self.chain, self.chain.floats, self.chain.links
        near = chain.in_floats(start := chain.state_near(branch.state))
        is_blurred = all(floats.precision(link, near) < floats.most_precise[link] for link in range(links))
        require(is_blurred, "the output is noiseless and one-to-one")
        with suppress(np.linalg.LinAlgError):
            # In these proportions the step pulls every unknown back by the same amount.
            shape = np.linalg.solve(np.eye(2 * links) - floats.jacobian(near, fine=True), np.ones(2 * links))
            if shape.min() > 0:
                sizes = np.concatenate([near[:links], near[links:] + [floats.faint_signal(k) for k in range(links)]])
                margin = 10.0 ** -(digits + 1) / (4 * shape.max())
                moves = list(margin * shape * np.abs(floats.scales(near)) / sizes)
                centre = chain.state_near(refined_state(chain, start, math.ceil(-math.log10(margin)) - 1))
                return [self._wall(side, centre, moves, margin) for side in (LOWER, UPPER)]
        raise UndecidedError("the fixed point is marginal")

    def enclosure(self, branch: SolutionBranch, digits: int) -> Enclosure:
        if (branch, digits) not in self._walls:
            self._walls[branch, digits] = self._walls_around(branch, digits)
        return Enclosure(*self._walls[branch, digits])

    def _aim_at(self, branch: SolutionBranch, digits: int) -> Enclosure:
        enclosure = self.enclosure(branch, digits)
        self._aim = [wall.state for wall in self._walls[branch, digits]]
        self._sweeps, self._evaluations = _SWEEPS, self._evaluated() + _EVALUATIONS
        return enclosure

    def _evaluated(self) -> int:
        return max(each.evaluations for each in self.chain.responders)

    def _sweep(self, front: Front, accuracy: float) -> float:
        """Down the chain and up again. Returns how far the corner has moved."""
        checkpoint("Proving bounds on the fixed points")
        self._sweeps, before, links = self._sweeps - 1, front.corner, self.chain.links
        is_affordable = self._sweeps >= 0 and self._evaluated() <= self._evaluations
        require(is_affordable, "the search used up its steps, as it does near a transition")
        for stage in [*range(links, -1, -1), *range(1, links)]:
            front.visit(self.chain.responders[stage].respond(front.corner, accuracy))
        return max(self._gaps(before, front.corner))

    def _is_apart(self, box: StateBox) -> bool:
        is_past = box.chain.is_past
        return is_past(LOWER, box.lower.corner, self._aim[1]) or is_past(UPPER, box.upper.corner, self._aim[0])

    def _contract(self, box: StateBox) -> bool:
        """The fronts stop at the aim, or if they stall, or if they have narrowed down somewhere else."""
        goal, fronts = max(self._gaps(*self._aim)), (box.lower, box.upper)
        first, was_apart = self._width(box), self._is_apart(box)
        moves = [min(first, 1e-2)] * 2
        while not box.is_empty:
            distances = [max(self._gaps(front.corner, aim)) for front, aim in zip(fronts, self._aim, strict=True)]
            if max(distances) <= goal:
                for front in fronts:
                    self._sweep(front, goal / 8)  # The results read u and γ, whose bounds lag behind the corner.
                return True
            span, is_apart = self._width(box), self._is_apart(box)
            least_move = min(span * (0.1 if is_apart else 0.02 if span > 1e-4 else 1e-3), 1e-2)
            active = [k for k in (0, 1) if distances[k] > goal and moves[k] >= least_move]
            if not active or (is_apart and span < first / 8):
                self._has_changed = is_apart and (span < first / 2 or not was_apart)
                break
            for k in active:
                accuracy = max(min(moves[k], distances[k], 1e-2) / 30, goal / 100)
                moves[k] = self._sweep(fronts[k], accuracy)
                if moves[k] < least_move < 5 * accuracy:
                    moves[k] = self._sweep(fronts[k], max(least_move / 10, goal / 100))
        return False

    def _cut(self, box: StateBox) -> tuple[int, arb] | None:
        if self._has_changed:
            return None
        most, least = box.lower.corner, box.upper.corner
        index = int(np.argmax(np.where([end.is_finite() for end in least], self._gaps(most, least), 0)))
        if index < self.chain.links:
            is_visible = most[index] > self.chain.rho[index] * self.chain.unseen[index] ** 2
            require(is_visible, "a better fixed point next to perfect recovery was not excluded")
            return index, cut_between(most[index], least[index], self.chain.rho[index])
        return index, (most[index] * least[index]).sqrt().max(least[index] / 100).mid()

    def _floor_tolerance(self, box: StateBox) -> arb | None:
        if box.is_empty or not self._is_apart(box):
            return None
        if not self.optimum.ceiling.is_finite():
            self.optimum.lower_ceiling(self._known, arb(max(*self._gaps(*self._aim), 1e-11)))
        return arb(min(self._width(box), 0.1) / 1000)

    def best(self, digits: int, tolerance: arb) -> list[SolutionBranch]:
        self._known = self._aim_at(self._best, digits)
        self._reduce()
        self.optimum.enclose_cost_in_boxes(tolerance)
        return [self._best] * len(self.optimum.boxes)

    def uninformed(self, branch: SolutionBranch, digits: int) -> StateBox:
        upper = self._aim_at(branch, digits).box.upper
        require(all(r > 0 for r in self._aim[1][self.chain.links :]), "no barrier above the fixed point was found")
        box = StateBox(copy(self._whole.lower), upper)
        require(self._contract(box), "state evolution from no overlap at all stalls below this fixed point")
        return box
