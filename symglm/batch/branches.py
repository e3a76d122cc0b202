"""Follows fixed points from one point of a sweep to the next, and numbers the branches that they form."""

from collections.abc import Sequence
from itertools import count, product

from symglm.batch.runner import Record

Pairs = tuple[tuple[int, int], ...]


def continuations(before: Sequence[Record], after: Sequence[Record]) -> Pairs:
    """Fixed points keep their order along a path: pair as many of like stability as can be, then the nearest."""
    nothing: tuple[int, float, Pairs] = (0, 0.0, ())
    best: dict[tuple[int, int], tuple[int, float, Pairs]] = {}
    for i, j in product(range(len(before)), range(len(after))):
        options = [best.get((i - 1, j), nothing), best.get((i, j - 1), nothing)]
        if before[i]["stable"] == after[j]["stable"]:
            paired, nearness, pairs = best.get((i - 1, j - 1), nothing)
            gap = abs(float(before[i]["mmse"]["value"]) - float(after[j]["mmse"]["value"]))
            options.append((paired + 1, nearness - gap, (*pairs, (i, j))))
        best[i, j] = max(options)
    return best.get((len(before) - 1, len(after) - 1), nothing)[2]


def number_branches(records: Sequence[Record], stride: int) -> None:
    """Gives each fixed point a "branch". Rows come in lines of `stride`; a line goes on from the start of the last."""
    fresh = count(1)
    previous: Sequence[Record] = ()
    line_start: Sequence[Record] = ()
    for index, record in enumerate(records):
        if index % stride == 0:
            previous = line_start
        points = record.get("fixed_points", ())
        inherited = {j: previous[i]["branch"] for i, j in continuations(previous, points)}
        for j, point in enumerate(points):
            point["branch"] = inherited.get(j) or next(fresh)
        previous = points or previous
        if index % stride == 0:
            line_start = previous
