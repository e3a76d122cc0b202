"""The complete search of docs/global-optimum.md. Part of the trusted code of the certificate."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from flint import arb

from symglm.solving.ball_chain import INFINITY, BallChain, State
from symglm.solving.cost_bounds import cost_ceiling, cost_floor, cost_inside, share_of
from symglm.solving.estimates import start_of
from symglm.solving.fronts import UPPER, Box, Front
from symglm.solving.landscape import Branch
from symglm.solving.linearisation import Course
from symglm.solving.moves import Pace, UndecidedError, advance, contract, gap, step_off_edge, width

_BOXES = 40


def _halves(box: Box, pace: Pace) -> tuple[Box, Box]:
    chain, most, least = box.chain, box.lower.corner, box.upper.corner
    link = max(
        range(chain.links),
        key=lambda k: float((1 - least[k] / (most[k] + pace.negligible * chain.rho[k] / pace.goal)).mid()),
    )
    # Towards perfect recovery the cuts get bolder, because evaluations there cost more.
    bold = most[link] * (most[link] / chain.rho[link]).sqrt() / 8
    return box.split(link, (most[link] * least[link]).sqrt().max(bold).mid())


class Search:
    """Invariant: every fixed point of least cost lies in one of `boxes`, and that cost is at most `ceiling`."""

    def __init__(
        self, chain: BallChain, branches: Sequence[Branch], is_settled: Callable[[Box], bool] | None = None
    ) -> None:
        """`branches` only guide the search: it is complete whatever they are.

        A box that `is_settled` is kept as it is. The caller then supplies the `ceiling`.
        """
        self._is_settled = is_settled or (lambda box: False)
        self._has_ceiling = is_settled is not None
        self.chain, self.branches = chain, [branch for branch in branches if branch.stable]
        self.boxes = [Box.whole(chain)]
        self.outer = Box.whole(chain)
        self.ceiling = INFINITY
        self._goal = math.inf

    def _lower_ceiling(self, signals: State, tolerance: arb) -> None:
        ceiling = cost_ceiling(self.chain, signals, tolerance)
        self.ceiling = ceiling if ceiling < self.ceiling else self.ceiling

    def _signals(self, box: Box) -> State:
        links, (low, high) = self.chain.links, (box.lower.corner, box.upper.corner)
        is_recovered = [high[k] == 0 and low[k] < 1e-6 * self.chain.rho[k] for k in range(links)]
        return [INFINITY if is_recovered[k] and high[links + k] == INFINITY else low[links + k] for k in range(links)]

    def _is_excluded(self, box: Box, tolerance: arb) -> bool:
        return box.is_empty or bool(self.ceiling.is_finite() and cost_floor(box, tolerance) > self.ceiling)

    def _reduce(self, pace: Pace, tolerance: arb) -> None:
        """Contract, split and drop boxes until all that are left are as narrow as the goal."""
        pending, narrow, count = list(self.boxes), list[Box](), 0
        while pending:
            box = pending.pop()
            is_alone = not pending and not narrow
            if not (is_alone or self._is_settled(box)) and self._is_excluded(box, tolerance):
                continue
            contract(box, pace, self._is_settled)
            if self._goal == math.inf and not count:
                self.outer = box.copy()
            if box.is_empty:
                continue
            if width(box, pace) <= pace.goal or self._is_settled(box):
                narrow.append(box)
                continue
            if not self.ceiling.is_finite():
                best = min(self.branches, key=lambda branch: branch.cost)
                self._lower_ceiling(start_of(self.chain, best)[self.chain.links :], tolerance)
            if is_alone or not self._is_excluded(box, tolerance):
                pending += _halves(box, pace)
                if (count := count + 1) > _BOXES * (1 + self.chain.links):
                    raise UndecidedError("too many regions may hold a better fixed point")
        if len(narrow) > 1:
            for box in () if self._has_ceiling else narrow:
                self._lower_ceiling(self._signals(box), tolerance)
            narrow = [box for box in narrow if self._is_settled(box) or not self._is_excluded(box, tolerance)]
        if not narrow:
            raise UndecidedError("the bounds contradict each other, which is a fault in symglm: please report it")
        self.boxes = narrow

    def narrow(self, pace: Pace, tolerance: arb) -> None:
        """Reach the goal in stages, so that no digits are spent on a branch that a rough look can drop."""
        is_alone = len(self.branches) == 1
        if is_alone:
            pace.informations = [share_of(self.chain, stage, tolerance) for stage in range(self.chain.links + 1)]
        goals = (1e-2,) if self._has_ceiling else (1e-2, 1e-4, 1e-7, 1e-11)
        stages = [goal for goal in goals if pace.goal < goal < self._goal and not is_alone]
        for goal in [*stages, pace.goal]:
            if goal == pace.goal or len(self.boxes) > 1 or self._goal == math.inf:
                rough = replace(pace, goal=goal, negligible=max(pace.negligible, goal**4)) if goal > pace.goal else pace
                self._reduce(rough, tolerance.max(arb(goal) ** 2 / 100))
                self._goal, pace.steps_left = goal, rough.steps_left

    def least_cost(self, tolerance: arb) -> arb:
        if len(self.boxes) == 1 and (inside := cost_inside(self.boxes[0], tolerance)) is not None:
            return inside
        for box in self.boxes:
            self._lower_ceiling(self._signals(box), tolerance / 4)
        floors = [cost_floor(box, tolerance / 4) for box in self.boxes]
        self.boxes = [box for box, floor in zip(self.boxes, floors, strict=True) if not floor > self.ceiling]
        if not (self.boxes and self.ceiling.is_finite() and all(floor.is_finite() for floor in floors)):
            raise UndecidedError("the free entropy could not be bounded at the best fixed point")
        return min(floors).union(self.ceiling)

    def winners(self, pace: Pace) -> list[tuple[Branch, Box]]:
        """The branch that each remaining box holds. A box that holds none refuses the certificate."""
        pairs = []
        for box in self.boxes:
            near = replace(pace, goal=1.0, negligible=1e-9)
            distances = [gap(self.chain, start_of(self.chain, b), box.lower.corner, near) for b in self.branches]
            if min(distances) > max(1e-3, 3 * pace.goal):
                error = float(box.lower.corner[0].mid())
                raise UndecidedError(f"a fixed point with an MMSE near {error:.3g} was not found, and may be better")
            pairs.append((self.branches[int(np.argmin(distances))], box))
        return pairs


def barrier(chain: BallChain, state: State, margin: float, blind: int = 0) -> Front | None:
    """An UPPER front at a wall just above a stable fixed point, with every r positive, if one is found.

    The first `blind` links are left as they are, and nothing is claimed of them.
    """
    links = chain.links
    is_open = np.tile(np.arange(links) >= blind, 2)
    state = [arb(0) if v < floor else v for v, floor in zip(state, chain.floats.floor, strict=False)] + state[links:]
    free = np.array([not v == 0 for v in state[:links]] + [r.is_finite() for r in state[links:]]) & is_open  # noqa: SIM201
    if not free.any():
        return Front(chain, UPPER, state)
    with suppress(np.linalg.LinAlgError):
        course, margins = Course(chain, UPPER, state, free), np.zeros(np.sum(free))
        for _ in range(3 - int(math.log10(margin)) // 7):
            state = course.moved(state, np.linalg.solve(course.slopes, margin * course.weights - margins))
            hold, margins = course.measure(state, margin / 100)
            if all(hold.margins[k] > 0 for k in course.free) and all(r > 0 for r in state[links + blind :]):
                return Front(chain, UPPER, state)
    return None


def uninformed_box(outer: Box, branch: Branch, pace: Pace) -> Box:
    """A narrow box around the fixed point of `mmse_amp`, from a box around all the fixed points."""
    chain, box = outer.chain, outer.copy()
    start = start_of(chain, branch)
    if gap(chain, start, box.upper.corner, pace) > 1e-2:
        for margin in (1e-6, 1e-9, 1e-12):
            if (stop := barrier(chain, start, margin)) is not None:
                box.upper = stop
                break
    if branch.r[0] > 0 and box.lower.corner[chain.links] == 0 and gap(chain, start, box.lower.corner, pace) > 1e-7:
        advance(box.lower, replace(pace, goal=1e-5))
        step_off_edge(box.lower)
    contract(box, pace)
    if not width(box, pace) <= pace.goal:
        raise UndecidedError("the fixed point that state evolution reaches could not be enclosed")
    return box
