"""Follows a lone, smooth branch between the points of a sweep at which all fixed points were searched for."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.polynomial.polynomial import polyfit

from symglm.batch.runner import Record
from symglm.inputs.axes import Place

STATE = "lone_state"
"""The key under which a row holds the coordinates of its fixed point, if it has no other."""

_LEAST_SEARCHES, _LONGEST_STRIDE, _NEIGHBOURS = 12, 8, 3
# A transition between the neighbours would put the result about half their distance from the guess.
_SMOOTHNESS = 0.02


@dataclass(frozen=True)
class Guess:
    coordinates: tuple[float, ...]
    tolerance: float

    def is_confirmed_by(self, coordinates: Sequence[float]) -> bool:
        return bool(np.max(np.abs(np.subtract(coordinates, self.coordinates))) <= self.tolerance)


def _guess(index: int, solved: Sequence[int], record_at: Callable[[int], Record]) -> Guess | None:
    """By interpolation among the `solved` points of its line, as far on each side as they have one fixed point."""
    middle = bisect(solved, index)
    before, after = (
        list(takewhile(lambda k: STATE in record_at(k), side))
        for side in (solved[max(middle - _NEIGHBOURS, 0) : middle][::-1], solved[middle : middle + _NEIGHBOURS])
    )
    if not (before and after):
        return None
    states = np.array([record_at(k)[STATE] for k in before + after])
    distance = np.max(np.abs(states[0] - states[len(before)]))
    coordinates = polyfit(np.subtract(before + after, index), states, len(states) - 1)[0]
    return Guess(tuple(coordinates.tolist()), float(_SMOOTHNESS * distance + 1e-9))


def rounds(
    places: Sequence[Place], length: int, record_at: Callable[[int], Record]
) -> Iterator[dict[int, tuple[Place, Guess | None]]]:
    """The tasks for lines of `length` points. Each round halves the gaps that the rounds before it left."""
    stride = _LONGEST_STRIDE
    while stride > 1 and length < stride * _LEAST_SEARCHES:
        stride //= 2
    solved: list[int] = []
    while stride:
        fresh = sorted({*range(0, length, stride), length - 1}.difference(solved))
        tasks: dict[int, tuple[Place, Guess | None]] = {}
        for start in range(0, len(places), length):
            line = [start + position for position in solved]
            tasks |= {start + k: (places[start + k], _guess(start + k, line, record_at)) for k in fresh}
        yield tasks
        solved, stride = sorted(solved + fresh), stride // 2
