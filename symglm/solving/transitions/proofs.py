"""Proves that a threshold lies between two values of the parameter. Part of the trusted code of the certificate.

The numbered statements are those of docs/global-optimum.md. The event only guides the work: each proof either
succeeds or raises UndecidedError.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from flint import arb

from symglm.solving.ball_chain import INFINITY, BallChain, State, exactly
from symglm.solving.bends import same
from symglm.solving.bottleneck import thread
from symglm.solving.cost_bounds import cost_ceiling
from symglm.solving.fronts import LOWER, UPPER, Box, Front, foothold, holds_back, is_beyond, rises_from
from symglm.solving.landscape import find_branches
from symglm.solving.linearisation import Course
from symglm.solving.moves import Pace, UndecidedError, advance, edge_foothold, step_off_edge
from symglm.solving.search import Search, barrier
from symglm.solving.transitions.events import Crossing, Event, Loss
from symglm.solving.transitions.family import Anywhere
from symglm.solving.transitions.polish import Polished, Polisher, carried
from symglm.solving.transitions.stepping import blind_links
from symglm.solving.transitions.symmetry import stays_blind


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise UndecidedError(failure)


def _is_past(chain: BallChain, side: int, state: State, other: State) -> bool:
    """Whether `state` is further than `other`, for this side, in at least one unknown."""
    return any(is_beyond(chain, side, k, *pair) for k, pair in enumerate(zip(state, other, strict=True)))


def _shared(state: State, origin: BallChain, chain: BallChain) -> State:
    """The very same numbers as a state of another chain; only ρ itself stands for that chain's ρ."""
    errors = [new if v is old else v for v, old, new in zip(state, origin.rho, chain.rho, strict=False)]
    fits = (v is rho or v <= top for v, rho, top in zip(errors, chain.rho, chain.top, strict=True))
    _require(all(fits), "the second moments vary too much over the enclosure")
    return errors + state[chain.links :]


class Proof:
    """`ends` are the chains at the two ends of `enclosure`, and `throughout` stands for every chain between."""

    def __init__(self, polisher: Polisher, event: Event, found: Polished, digits: int) -> None:
        self._polisher, self._event, self._found = polisher, event, found
        reach = 7 * replace(polisher, digits=digits + 1).tolerance(found.value.mid())
        self._values = [polisher.shortened(found.value.mid() + side * reach) for side in (-1, 1)]
        self.enclosure = self._values[0].union(self._values[1])
        self.ends = [polisher.chain(value) for value in self._values]
        self._share = 10.0**-digits
        self._pace = Pace.of(digits + 2)

    @cached_property
    def throughout(self) -> BallChain:
        chain = self._polisher.family.chain(Anywhere(*map(exactly, self._values)))
        # A second moment that depends on the parameter is no narrower than the enclosure.
        digits = self._polisher.digits
        return BallChain(chain, "certified", digits - 2 if self._polisher.family.is_in_channels else 2 * digits + 16)

    def prove(self, kind: str) -> None:
        event = self._event
        if isinstance(event, Crossing):
            self._information(event)
        elif kind == "weak_recovery":
            self._weak_recovery(event)
        else:
            _require(event.cause != "floor" and kind != "information", "the errors fall below the range of floats")
            self._jump(LOWER if kind == "algorithmic" else UPPER, event)

    def _state(self, chain: BallChain, number: int = 0) -> State:
        return carried(self._found.states[number], self._found.chain, chain)

    def _information(self, event: Crossing) -> None:
        """Theorem 3."""
        walls = (barrier(self.throughout, self._state(self.throughout), margin) for margin in (1e-2, 1e-4, 1e-6))
        wall = next((front.corner for front in walls if front is not None), [])
        _require(wall, "no wall between the two fixed points was found")
        tolerance = (self.enclosure.rad() * abs(event.slope) / 8).lower()
        starts_richer = bool(event.slope < 0)
        for chain, is_richer in zip(self.ends, (starts_richer, not starts_richer), strict=True):
            state = _shared(wall, self.throughout, chain)

            def is_settled(box: Box, state: State = state, is_richer: bool = is_richer) -> bool:
                return _is_past(box.chain, LOWER, box.lower.corner, state) if is_richer else box.upper.covers(state)

            search = Search(chain, find_branches(chain.floats, between=False).branches, is_settled)
            search.ceiling = cost_ceiling(chain, self._state(chain, is_richer)[chain.links :], tolerance)
            search.narrow(Pace.of(self._polisher.digits // 2 + 1), tolerance)
            _require(all(map(is_settled, search.boxes)), "the best fixed point was not shown to change")

    def _course(self, chain: BallChain, side: int) -> tuple[Course, State]:
        """The state of the event as a front of this side can hold it, and a course along its curve."""
        state, floats, links = self._state(chain), chain.floats, chain.links
        near, edge = chain.in_floats(state), Front.at_edge(chain, side).corner
        free = np.ones(2 * links, dtype=bool)
        for link in range(links):
            if not state[link] > floats.floor[link]:
                free[link], state[link] = False, arb(floats.floor[link] if side == LOWER else 0)
            if state[links + link] == INFINITY and side == LOWER:
                state[links + link] = arb(floats.with_ratios_of(near[:links])[links + link])
            elif state[links + link] == edge[links + link]:
                free[[link, links + link]] = False
        return Course(chain, side, state, free), state

    def _is_wall(self, chain: BallChain, course: Course, state: State, accuracy: float) -> bool:
        tolerances = [
            (v / 10).lower() if v > 0 and v is not rho else None for v, rho in zip(state, chain.rho, strict=False)
        ]
        tolerances += [None] * chain.links
        for index, scale in zip(course.free, course.scales, strict=True):
            tolerances[index] = arb(abs(scale)) * accuracy
        return holds_back(chain, course.side, foothold(chain, course.side, state, tolerances))

    def _wall(self, chain: BallChain, side: int, event: Loss) -> State:
        """A wall for every parameter in the enclosure, a little beyond the fixed point that is lost."""
        if event.cause == "fold":
            (course, state), lengths = self._course(chain, side), (1e-4, 2e-3, 3e-2)
        else:
            state, lengths = self._state(chain), (0.05, 0.2, 1.0)
            course = Course(chain, side, state, np.ones(len(state), dtype=bool))
        onward = course.balance(np.zeros(len(course.free)))[2]
        for length in lengths:
            accuracy = length**2 * (1e-4 if event.cause == "fold" else 1e-7)
            hold, margin = course.balanced(course.moved(state, length * onward), accuracy)
            wall = _shared(hold.state, chain, self.throughout)
            if margin > 0 and self._is_wall(self.throughout, course, wall, margin / 10):
                return hold.state
        raise UndecidedError("no wall beyond the fixed point was found")

    def _stop(self, chain: BallChain, side: int, event: Loss) -> State:
        """A wall that keeps the fixed point back, at the end of the enclosure where it still exists."""
        if event.cause == "onset":
            hold = edge_foothold(self._blind_barrier(chain, event), UPPER, self._share)
            if hold is not None and self._is_stop(chain, hold.state):
                return hold.state
        else:
            course, state = self._course(chain, -side)
            for accuracy in (self._share / 100, self._share / 1e5):
                hold, margin = course.balanced(state, accuracy)
                state = hold.state
                if holds_back(chain, -side, hold) or (margin > 0 and self._is_wall(chain, course, state, margin / 10)):
                    return state
        raise UndecidedError("the fixed point was not shown to exist just before the threshold")

    def _is_stop(self, chain: BallChain, state: State) -> bool:
        course = Course(chain, UPPER, state, np.tile([r.is_finite() for r in state[chain.links :]], 2))
        return self._is_wall(
            chain, course, state, self._share * float(state[chain.links] / course.scales[chain.links]) / 100
        )

    def _sides(self, event: Loss) -> tuple[BallChain, BallChain]:
        """The end at which the stable fixed point is expected to exist, and the other."""
        return (self.ends[0], self.ends[1]) if event.is_stable_below else (self.ends[1], self.ends[0])

    def _jump(self, side: int, event: Loss) -> None:
        """Theorem 2."""
        held, passing = self._sides(event)
        wall, stop = self._wall(passing, side, event), self._stop(held, side, event)
        _require(side == UPPER or all(r > 0 for r in stop[held.links :]), "no barrier with positive r was found")
        _require(_is_past(held, side, _shared(wall, passing, held), stop), "the wall is not beyond the fixed point")
        front, pace, floats = Front.at_edge(passing, side), self._pace, passing.floats

        def is_through() -> bool:
            return front.covers(wall)

        if event.cause == "onset":
            self._settle_above(front, event)
            hold = edge_foothold(front, LOWER, self._share)
            edge = list(front.corner)
            if hold is not None and front.leave_edge(hold):
                course = Course(passing, LOWER, edge, np.tile(np.arange(passing.links) < event.point.blind, 2))
                thread(front, course, hold, course.margins(hold), lambda: bool(front.corner[0] < wall[0]), edge)
        elif side == LOWER and blind_links(floats, floats.sweep(floats.with_ratios_of(floats.rho))) > event.point.blind:
            advance(front, replace(pace, goal=1e-5), is_through)
            step_off_edge(front)
        advance(front, pace, is_through)
        _require(is_through(), "state evolution was not shown to get through just beyond the threshold")

    def _settle_above(self, front: Front, event: Loss) -> None:
        if event.point.blind < front.chain.links:
            advance(front, self._pace)

    def _blind_barrier(self, chain: BallChain, event: Loss) -> Front:
        """A state above the least fixed point, whose blind links are at the edge."""
        state, blind = self._state(chain), event.point.blind
        front = barrier(chain, state, self._share / 100, blind)
        if front is None:
            raise UndecidedError("the fixed point with no information could not be enclosed")
        return front

    def _weak_recovery(self, event: Loss) -> None:
        """Theorem 4."""
        blind = event.point.blind
        _require(stays_blind(self.throughout.chain, blind), "the symmetry that hides the signal was not shown exactly")
        stable, unstable = self._sides(event)
        below = Front.at_edge(unstable, LOWER)
        self._settle_above(below, event)
        for front, side in ((self._blind_barrier(stable, event), UPPER), (below, LOWER)):
            chain, corner = front.chain, front.corner
            hold = edge_foothold(front, side, self._share)
            _require(
                hold is not None
                and all(_moves_first(chain, corner, hold.state, blind))
                and rises_from(chain, corner, hold),
                "the growth rate was not shown to pass 1",
            )


def _moves_first(chain: BallChain, corner: State, state: State, blind: int) -> list[bool]:
    """For each link, whether it leaves the edge if it is among the first `blind`, and stays put otherwise."""
    links, checks = chain.links, []
    for v, r in enumerate(range(links, 2 * links)):
        if v < blind:
            checks.append(corner[v] is chain.rho[v] and corner[r] == 0 and state[v] < corner[v] and state[r] > 0)
        else:
            checks.append(same(corner[v], state[v]) and same(corner[r], state[r]))
    return checks
