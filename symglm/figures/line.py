"""Fills in a line of a sweep between its points, so that a curve steps where its branch changes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from symglm.batch.branches import continuations
from symglm.batch.runner import Record

Curve = tuple[np.ndarray, np.ndarray]
Points = Sequence[Record]


def _number(point: Record, name: str) -> float:
    return float(point[name]["value"])


def _best(points: Points) -> int | None:
    return next((index for index, point in enumerate(points) if point["best"]), None)


def _uninformed(points: Points) -> int | None:
    return next((index for index, point in enumerate(points) if "uninformed" in point["reached_from"]), None)


def _lead(points: Points) -> float:
    """By how much the most informed stable point beats the uninformed one. It crosses 0 where the best changes."""
    first = _uninformed(points)
    rivals = [] if first is None else [point for point in points[first + 1 :] if point["stable"]]
    if first is None or not rivals:
        return math.nan
    return _number(rivals[-1], "free_entropy") - _number(points[first], "free_entropy")


def _squared_gap(points: Points) -> float:
    """The uninformed point ends by meeting an unstable one, and their squared distance then falls linearly."""
    first = _uninformed(points)
    if first is None or first + 1 == len(points):
        return math.nan
    return (_number(points[first], "mmse") - _number(points[first + 1], "mmse")) ** 2


def _zero(x: np.ndarray, margins: Sequence[float], gap: int) -> float:
    """Where the margins reach 0 between points `gap` and `gap` + 1, or halfway if they do not tell."""
    low, width = x[gap], x[gap + 1] - x[gap]
    for k in (gap, gap - 1, gap + 1):
        if 0 <= k < len(x) - 1 and math.isfinite(rise := margins[k + 1] - margins[k]) and rise:
            share = (x[k] - margins[k] * (x[k + 1] - x[k]) / rise - low) / width
            if -0.5 < share < 1.5:
                return float(low + width * min(max(share, 0.01), 0.99))
    return float(low + width / 2)


def _jumps(
    x: np.ndarray, lists: Sequence[Points], chosen: Callable[[Points], int | None], margin: Callable[[Points], float]
) -> dict[int, float]:
    margins, indices = [margin(points) for points in lists], [chosen(points) for points in lists]
    return {
        gap: _zero(x, margins, gap)
        for gap, pair in enumerate(pairwise(indices))
        if None not in pair and pair not in continuations(lists[gap], lists[gap + 1])
    }


@dataclass(frozen=True)
class SweepLine:
    """`x` increases. `optimal` and `algorithmic` map each gap in which that error jumps to the place of the jump."""

    x: np.ndarray
    optimal: dict[int, float]
    algorithmic: dict[int, float]

    @staticmethod
    def through(x: np.ndarray, rows: Sequence[Record]) -> "SweepLine":
        lists = [row.get("fixed_points", ()) for row in rows]
        return SweepLine(x, _jumps(x, lists, _best, _lead), _jumps(x, lists, _uninformed, _squared_gap))

    def stepped(self, y: np.ndarray, jumps: dict[int, float]) -> Curve:
        """The curve through the points. Each side of a jump keeps its slope up to it."""
        x = self.x

        def carried(near: int, far: int, gap: int) -> float:
            is_smooth = 0 <= far < len(x) and min(near, far) not in jumps and np.isfinite(y[far])
            slope = (y[near] - y[far]) / (x[near] - x[far]) if is_smooth else 0.0
            height = y[near] + slope * (jumps[gap] - x[near])
            return float(np.clip(height, y[near] / 2, 2 * y[near]))

        gaps = np.repeat(np.array(list(jumps), dtype=int) + 1, 2)
        heights = [carried(*ends, gap) for gap in jumps for ends in ((gap, gap - 1), (gap + 1, gap + 2))]
        return np.insert(x, gaps, np.repeat(list(jumps.values()), 2)), np.insert(y, gaps, heights)

    def hard_ends(self, hard: np.ndarray) -> np.ndarray:
        """Where the hard phase starts and ends, in turn. It may lie wholly between two points."""
        ends = [self.x[0]] * bool(hard[0])
        for gap, (before, after) in enumerate(pairwise(hard)):
            jumps = sorted(found[gap] for found in (self.optimal, self.algorithmic) if gap in found)
            if before != after:
                ends += jumps[:1] or [(self.x[gap] + self.x[gap + 1]) / 2]
            elif len(jumps) == 2:
                ends += jumps
        return np.array(ends + [self.x[-1]] * bool(hard[-1]))
