"""Chooses where the fronts go and how accurately to evaluate. Nothing here can make a bound wrong."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from symglm.errors import AccuracyError, ConvergenceError
from symglm.runtime import checkpoint
from symglm.solving.ball_chain import BallChain, State
from symglm.solving.bends import same
from symglm.solving.bottleneck import is_worthwhile, thread
from symglm.solving.census import settle
from symglm.solving.chain import inputs
from symglm.solving.cost_bounds import sufficient_signal
from symglm.solving.fronts import LOWER, Box, Foothold, Front
from symglm.solving.linearisation import Course

_STEPS = 1500
# Proofs are steered by floats, which cannot hold a width below about 1e-300.
_PROVED_DIGITS = 130


class UndecidedError(AccuracyError):
    """The proof did not go through; the message says where it stopped."""


@dataclass
class Pace:
    """`goal` is the relative width wanted of every error, which below `negligible`·ρ counts as zero."""

    goal: float
    negligible: float
    steps_left: int
    landing: State | None = None
    informations: Sequence[arb] = ()

    @staticmethod
    def of(digits: int) -> "Pace":
        if digits > _PROVED_DIGITS:
            raise UndecidedError(f"the global proof is limited to {_PROVED_DIGITS} digits")
        # A step in the output turns an error v into a generalization error √v.
        return Pace(10.0**-digits, max(10.0 ** (-4 * digits - 4), 1e-290), _STEPS + 10 * digits)

    def spend(self) -> None:
        checkpoint("Proving bounds on the fixed points")
        self.steps_left -= 1
        if self.steps_left < 0:
            raise UndecidedError("the model is so near a transition that the search used up its steps")


def gap(chain: BallChain, one: State, other: State, pace: Pace) -> float:
    """The largest relative difference between the errors of two states."""
    return max(
        float((abs(a - b) / a.max(b).max(rho * arb(pace.negligible) / pace.goal)).mid())
        for a, b, rho in zip(one, other, chain.rho, strict=False)
    )


def width(box: Box, pace: Pace) -> float:
    return gap(box.chain, box.lower.corner, box.upper.corner, pace)


def _sufficient_error(chain: BallChain, stage: int, state: State, pace: Pace) -> arb:
    """An input error of this stage that floats say is small enough to leave a negligible one after a step."""
    floats, link, near = chain.floats, stage - 1, chain.in_floats(state)
    for trial in floats.rho[link] * np.array([1e-6, 1e-12, 1e-18]):
        if near[link] < trial:
            r = floats.ratios[link] * floats.observe(stage, trial, inputs(near, stage)[1]).fisher
            if floats.observe(link, inputs(near, link)[0], r / 2).mmse < pace.negligible * floats.rho[link] / 1000:
                return arb(trial)
    return (chain.rho[link] * pace.negligible / 1000).mid()


def _tame(front: Front, stage: int, pace: Pace) -> State:
    """The corner, or for a LOWER front near perfect recovery a state behind it that serves as well and costs less."""
    chain, state = front.chain, list(front.corner)
    if front.side == LOWER:
        if stage and state[stage - 1] < (least := _sufficient_error(chain, stage, state, pace)):
            state[stage - 1] = least
        if stage < chain.links:
            enough = pace.negligible * chain.floats.rho[stage] / 1000
            v, r = inputs(state, stage)
            state[chain.links + stage] = sufficient_signal(chain, stage, v, r, lambda r, mmse: mmse < enough)
    return state


def _sweep(front: Front, accuracy: float, pace: Pace) -> None:
    chain, links = front.chain, front.chain.links
    floats = chain.floats
    for stage in [*range(links, 0, -1), *range(links)]:
        state = _tame(front, stage, pace)
        near = chain.in_floats(state)
        seen = floats.observe(stage, *inputs(near, stage))
        tolerances: list[arb | None] = [None] * (2 * links)
        if stage < links:
            v, r = inputs(state, stage)
            # Beyond the range of the floats their guess is too large, by no more than these factors.
            guess = seen.mmse * (1 if v is None else min(float(v.mid()) / near[stage - 1], 1))
            guess *= near[links + stage] / float(r) if r > near[links + stage] else 1
            tolerances[stage] = arb(max(accuracy * guess, 0.01 * pace.negligible * floats.rho[stage]))
        if stage:
            near[links + stage - 1] = floats.ratios[stage - 1] * seen.fisher
            size = arb(floats.scales(near)[links + stage - 1])
            if 0 < state[stage - 1] < floats.floor[stage - 1] and seen.fisher * floats.rho[stage - 1] > 1e9:
                size *= (floats.floor[stage - 1] / state[stage - 1]).sqrt()
            tolerances[links + stage - 1] = (accuracy * size).lower()
        front.visit(stage, state, tolerances)


def _land(front: Front, course: Course, hold: Foothold, state: State, aim: float, pace: Pace) -> bool:
    """One slide to just short of the fixed point near `state`, where the margins are `aim`."""
    chain, error = front.chain, 1e-9
    if np.max(np.abs(course.guess(hold.state))) > 1e-9:
        found = settle(chain.floats, chain.in_floats(state), sweeps=0).state
        is_known = pace.landing is not None and chain.floats.distance(found, chain.in_floats(pace.landing)) < 1e-10
        state = course.placed(state, pace.landing if pace.landing and is_known else chain.state_near(found))
        course = Course(chain, front.side, state, np.isin(np.arange(len(state)), course.free))
        error = 0 if is_known else 1e-13
    margins = np.zeros(len(course.free))
    for _ in range(4 - int(math.log10(aim)) // 4):
        pace.spend()
        state = course.moved(state, np.linalg.solve(course.slopes, aim * course.weights - margins))
        # The cost is read at the lower corner, and comes almost free with the evaluation that settles it.
        informations = pace.informations if front.side == LOWER and error < aim / 4 else ()
        arrival, margins = course.measure(state, max(aim / 4, 1e-8 * error), informations)
        error = 1e-8 * float(np.max(np.abs(margins)))
        if np.all(np.abs(margins / course.weights - aim) < 0.5 * aim):
            pace.landing = course.moved(state, np.linalg.solve(course.slopes, -margins))
            return front.slide(hold, arrival)
    return False


def _walk(front: Front, gain: float, pace: Pace, is_done: Callable[[], bool]) -> bool:
    """Slide for as long as that beats sweeping. Returns whether the front has arrived."""
    chain = front.chain
    course = Course(chain, front.side, front.corner)
    if not len(course.free):
        return False
    _, _, onward, slope = course.balance(np.zeros(len(course.free)))
    stiffness = course.stiffness(front.corner, onward, gain)
    if not (np.all(onward > 0) and stiffness * math.sqrt(gain) < 1):
        return False
    margins = course.guess(front.corner) if gain > 1e-8 else course.measure(list(front.corner), gain / 300)[1]
    move, margin, onward, slope = course.balance(margins)
    back = np.min(-move / onward) - abs(margin) / 20
    margin += slope * back
    if not (margin > 0 and stiffness * math.sqrt(margin) < max(0.5, -0.9 * slope)):
        return False
    hold, margins = course.measure(course.moved(front.corner, move + back * onward), margin / 50)

    def is_over() -> bool:
        pace.spend()
        return is_done()

    caution = 1.02
    while caution < 10 and not is_over():
        least = float(np.min(margins / course.weights))
        if least > 1e-8 and chain.floats.distance(chain.in_floats(hold.state), course.origin) > 0.02:
            before, course = course, Course(chain, front.side, hold.state)
            if not np.array_equal(before.free, course.free):
                return False
            margins *= before.scales / course.scales
        move, margin, onward, slope = course.balance(margins)
        if not (least > 0 and margin > 0):
            return False
        stiffness = caution * course.stiffness(hold.state, onward, min(math.sqrt(least) / stiffness, 0.1))
        reach = stiffness * math.sqrt(least)
        if reach < -0.95 * slope * least / margin:
            target = course.moved(hold.state, move - margin / slope * onward)
            if _land(front, course, hold, target, pace.goal * -slope / 3.2 / np.max(onward), pace):
                return True
            caution *= 2
            continue
        length = min((2 * reach + slope) / stiffness**2, 0.95 * margin / -slope if slope < 0 else 1)
        length = max(length, min(reach / stiffness**2, 0.95 * margin / abs(slope)))
        if not length > 2 * margin:
            return False
        if slope > -reach / 4 and least > 0.7 * margin and is_worthwhile(course, hold.state, onward, margin, length):
            before_thread = list(front.corner)
            thread(front, course, hold, margins, is_over)
            if not all(map(same, before_thread, front.corner)):
                return is_done()
        move += length * onward
        arrival, found = course.measure(course.moved(hold.state, move), (margin + slope * length) / 100)
        course.slopes += np.outer(found - margins - course.slopes @ move, move) / (move @ move)
        if front.slide(hold, arrival):
            hold, margins, caution = arrival, found, max(1.02, caution * 0.9)
        else:
            caution *= 1.2
    return is_done()


def advance(front: Front, pace: Pace, is_done: Callable[[], bool] = lambda: False) -> None:
    """Move a front until it stops, within the goal, at the first fixed point in its way."""
    gain, ratio, wait = 1.0, 1.0, 0
    while not is_done():
        pace.spend()
        accuracy = min(max(0.01 * gain * min(ratio, 1), pace.goal / 1000), 1e-3)
        before = list(front.corner)
        _sweep(front, accuracy, pace)
        previous, gain = gain, gap(front.chain, before, front.corner, pace)
        ratio = gain / previous
        if gain < 3 * accuracy:
            if accuracy <= pace.goal / 1000:
                return
            gain, ratio = accuracy, 0.01
            continue
        if previous < 1 and ratio < 1 and gain * max(ratio, 0.1) / (1 - ratio) < pace.goal / 5:
            return
        wait -= 1
        if gain < 0.03 and wait < 0 and gain * ratio**3 > pace.goal / 5:
            before = list(front.corner)
            try:
                if _walk(front, gain, pace, is_done):
                    return
            except (np.linalg.LinAlgError, ConvergenceError):
                pass
            wait = 0 if before == front.corner else 2


def contract(box: Box, pace: Pace, is_settled: Callable[[Box], bool] = lambda box: False) -> None:
    def is_done() -> bool:
        return box.is_empty or width(box, pace) <= pace.goal or is_settled(box)

    for front in (box.lower, box.upper):
        advance(front, pace, is_done)


def edge_foothold(front: Front, side: int, excess: float = 0.0) -> Foothold | None:
    """A state just off the edge where the first links know nothing, from which one slide should reach the edge.

    `excess` is a guess at how far the growth rate there is from 1, for when floats cannot tell.
    """
    chain, corner = front.chain, front.corner
    blind = np.tile([corner[k] is chain.rho[k] and corner[chain.links + k] == 0 for k in range(chain.links)], 2)
    if not blind.any():
        return None
    try:
        course = Course(chain, side, corner, blind)
        _, _, onward, slope = course.balance(np.zeros(len(course.free)))
        slope = abs(slope) if abs(slope) > 1e-6 else max(excess, 1e-30)
        for _ in range(4):
            length = slope / (1.5 * course.stiffness(corner, side * onward, 1e-9) ** 2)
            if not length > 0:
                return None
            hold, margin = course.balanced(course.moved(corner, side * length * onward), length * slope / 100)
            if margin > 0.8 * slope * length:
                return hold
            slope = margin / length if margin > 0 else slope / 100
    except np.linalg.LinAlgError:
        pass
    return None


def step_off_edge(front: Front, excess: float = 0.0) -> bool:
    hold = edge_foothold(front, LOWER, excess)
    return hold is not None and front.leave_edge(hold)
