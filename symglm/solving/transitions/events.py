"""Reads the thresholds off the curves of fixed points, in floats."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from symglm.errors import ConvergenceError
from symglm.solving.census import held, level_of, settle
from symglm.solving.float_chain import Vector
from symglm.solving.transitions.curves import Arc, Diagram, End
from symglm.solving.transitions.family import Family
from symglm.solving.transitions.stepping import CurvePoint

KINDS = ("information", "algorithmic", "spinodal", "weak_recovery")
# Rates of divergence of the free entropy that differ by less than this are equal.
_SAME_RATE = 1e-7


@dataclass(frozen=True)
class Loss:
    """A stable fixed point ends here. `cause` is the kind of its `End`."""

    kinds: tuple[str, ...]
    cause: str
    point: CurvePoint
    is_stable_below: bool


@dataclass(frozen=True, eq=False)
class Crossing:
    """Two stable fixed points cost the same here. `slope` is that of cost(poorer) − cost(richer) in the parameter."""

    place: float
    poorer: Vector
    richer: Vector
    slope: float
    kinds = ("information",)


Event = Loss | Crossing


def _stable_states(diagram: Diagram, place: float, but: tuple[Arc, ...]) -> list[Vector]:
    arcs = (arc for arc in diagram.arcs if arc.stable and arc not in but)
    return [state for arc in arcs for state in list(diagram.states_at(arc, place))[:1]]


def _advantage(family: Family, place: float, one: Vector, other: Vector) -> float:
    """Positive if `other` is the better state."""
    chain = family.floats(place)
    rate = chain.divergence(other) - chain.divergence(one)
    return 1e6 * rate if abs(rate) > _SAME_RATE else chain.cost(one) - chain.cost(other)


def _is_best(diagram: Diagram, place: float, state: Vector, others: list[Vector]) -> bool:
    chain = diagram.family.floats(place)
    rivals = (settle(chain, other, sweeps=0).state for other in others)
    return all(_advantage(diagram.family, place, state, rival) < 1e-9 for rival in rivals)


def _kinds(diagram: Diagram, end: End) -> Iterator[str]:
    point, chain = end.point, diagram.family.floats(end.point.place)
    others, level = _stable_states(diagram, point.place, (end.arc,)), level_of(chain, point.state)
    is_least = all(level_of(chain, other) > level for other in others)
    is_greatest = all(level_of(chain, other) < level for other in others)
    if end.kind == "fold":
        yield from ["algorithmic"] * is_least + ["spinodal"] * is_greatest
    elif end.kind == "onset":
        yield "weak_recovery"
        index = chain.links + point.blind - 1
        # If the drift turns back a little way out, the overlap grows from zero with no jump.
        if is_least and held(chain, point.state, index, chain.coordinates(point.state)[index] + 0.5)[1] > 0:
            yield "algorithmic"
    elif end.kind == "floor":
        is_perfect = bool(point.state[0] < 1e-12 * chain.rho[0])
        if all(chain.divergence(other) < chain.divergence(point.state) + 1e-3 for other in others) and (
            is_perfect or not end.arc.stable or not _is_best(diagram, point.place, point.state, others)
        ):
            yield "information"
        if end.arc.stable:
            yield from ["algorithmic"] * (is_least and is_perfect)
        elif is_greatest:
            yield "spinodal"


def _crossing(family: Family, ends: tuple[float, float], signs: tuple[float, float], states: list[Vector]) -> Crossing:
    """Newton's method, kept inside a bracket. `states` are rough, at the first end."""
    (low, high), before = ends, ends[0]
    place = low + (high - low) * signs[0] / (signs[0] - signs[1])
    for _ in range(60):
        chain = family.floats(place)
        states = [settle(chain, family.carried(state, before, place), sweeps=0).state for state in states]
        advantage, other = _advantage(family, place, *states), family.beside(place, 1e-6)
        # The cost is stationary in the state, which therefore need not follow the parameter.
        slope = _advantage(family, other, *(family.carried(state, place, other) for state in states)) - advantage
        slope /= other - place
        low, high = (place, high) if (advantage > 0) == (signs[0] > 0) else (low, place)
        step = -advantage / slope if slope else 1.0
        if abs(step) < 1e-3 * abs(other - place) or high - low < 1e-14:
            poorer, richer = sorted(states, key=lambda state: level_of(chain, state))
            return Crossing(place, poorer, richer, slope / family.rate(place) * (1 if poorer is states[0] else -1))
        before, place = place, place + step if low < place + step < high else (low + high) / 2
    raise ConvergenceError("The free entropies of two branches did not meet.")


def _crossings(diagram: Diagram, pair: tuple[Arc, Arc]) -> Iterator[Crossing]:
    family = diagram.family
    low, high = max(arc.extent[0] for arc in pair), min(arc.extent[1] for arc in pair)
    if not low < high:
        return
    samples = []
    for place in map(float, np.linspace(low, high, 9 if family.is_in_channels else 3)):
        chain = family.floats(place)
        states = [next(diagram.states_at(arc, place)) for arc in pair]
        states = [state if chain.chain.spectra else chain.with_errors_of(state[chain.links :]) for state in states]
        is_rough = low < place < high or abs(_advantage(family, place, *states)) < 1e-3
        if is_rough:
            folds = [end.arc for end in diagram.ends if end.point.place == place]
            pairs = zip(pair, states, strict=True)
            states = [state if arc in folds else settle(chain, state, sweeps=0).state for arc, state in pairs]
        if chain.distance(*states) > 0.01:
            samples.append((place, _advantage(family, place, *states), states))
    for (left, before, states), (right, after, later) in pairwise(samples):
        if (before > 0) != (after > 0):
            # A state at a fold is a poor start, so the search sets out from the inner sample.
            start = states if left > low or right == high else [family.carried(s, right, left) for s in later]
            found = _crossing(family, (left, right), (before, after), start)
            if _is_best(diagram, found.place, found.poorer, _stable_states(diagram, found.place, pair)):
                yield found


def events(family: Family, kinds: tuple[str, ...]) -> list[Event]:
    """Those of the wanted kinds."""
    diagram = Diagram(family)
    found: list[Event] = []
    for end in diagram.ends:
        wanted = tuple(kind for kind in _kinds(diagram, end) if kind in kinds)
        alike = (old.point.place for old in found if isinstance(old, Loss) and old.kinds == wanted)
        if wanted and all(abs(place - end.point.place) > 1e-5 for place in alike):
            found.append(Loss(wanted, end.kind, end.point, sum(end.arc.extent) / 2 < end.point.place))
    if "information" in kinds:
        for pair in combinations([arc for arc in diagram.arcs if arc.stable], 2):
            for crossing in _crossings(diagram, pair):
                if all(abs(old.place - crossing.place) > 1e-7 for old in found if isinstance(old, Crossing)):
                    found.append(crossing)
    return found
