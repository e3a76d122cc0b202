"""Spreads a great many atoms over a lattice, with a part of their own blur (docs/guarantees.md, lemma 13)."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from flint import arb, arb_mat, arb_series, ctx

from symglm.errors import AccuracyError
from symglm.formula.arrays import Balls, balls
from symglm.formula.precision import working_precision
from symglm.proof.integrals.gauss import log_above
from symglm.proof.plane.cloud import Atoms, Cloud
from symglm.proof.plane.nearby import Rectangle
from symglm.proof.plane.scene import ENTROPY, Axis, Goals, Scene, Tally, entropy_slope
from symglm.runtime import checkpoint

STRETCH = 1.125
"""The blur that remains is 1/STRETCH wide, so a blurred axis is stretched by this much."""

_STEPS_PER_BIN = 12


@dataclass(frozen=True)
class _Spreading:
    """Along one axis: each atom becomes a Gaussian of this `variance`, sampled at the multiples of `step`.

    The atoms of one bin share a window, which runs `side` steps beyond the bin at each end.
    """

    variance: arb
    stretch: float
    step: float
    side: int
    radius: float

    @staticmethod
    def along(axis: Axis, radius: float, depth: float) -> "_Spreading":
        """Aims at a relative error of exp(−depth)."""
        stretch = STRETCH if axis is Axis.BLURRED else 1.0
        variance = 1 - arb(stretch) ** -2 if axis is Axis.BLURRED else arb(max(radius, 1e-50)) ** 2
        step = math.pi * math.sqrt(2 * float(variance) / depth) / stretch
        return _Spreading(variance, stretch, step, math.ceil(math.sqrt(2 * float(variance) * depth) / step), radius)

    @property
    def length(self) -> int:
        return _STEPS_PER_BIN + 2 * self.side + 1

    @property
    def span(self) -> arb:
        """Bounds the distance between any two of the atoms, the lattice points and the points of the rectangle."""
        return 2 * (self.radius + arb(self.step) * (self.length + 1))

    def error(self) -> arb:
        """Of the mass; for a squared distance from any point it is in units of span²."""
        x = (2 * arb.pi() / (self.step * arb(self.stretch))) ** 2 * self.variance
        cut = arb(self.step) * (self.side - 1) / self.variance.sqrt()
        if not (x > 20 and cut > 4):
            return arb.nan()
        return 5 * (1 + x) * (-x / 2).exp() + 4 * (-cut * cut / 2).exp()

    def start(self, place: arb) -> int:
        """The first lattice index in the window of an atom."""
        index = math.floor(float(place) / self.step / _STEPS_PER_BIN) * _STEPS_PER_BIN
        if not (place.rad() < self.step / 2 and abs(index) < 2**40):
            raise AccuracyError("The inputs are not precise enough for this accuracy.")
        return index - self.side

    def geometric(self, place: arb, start: int) -> arb_series:
        """The Gaussian at the points of the window, but for the factors of `common`."""
        offset = (place - arb(self.step) * start) / self.variance
        return arb_series([(offset * offset * self.variance * -0.5).exp()]) / arb_series(
            [1, -(offset * self.step).exp()]
        )

    def common(self) -> Balls:
        points = balls([arb(self.step) * index for index in range(self.length)])
        scale = arb(self.step) * self.stretch / (2 * arb.pi() * self.variance).sqrt()
        return np.exp(points * points / (-2 * self.variance)) * scale

    def row(self, series: arb_series) -> list[arb]:
        assert series.prec >= self.length
        return (series.coeffs() + [arb(0)] * self.length)[: self.length]


def _windows(atoms: Atoms, spreadings: list[_Spreading]) -> dict[tuple[int, ...], arb_mat]:
    """The weights by pair of windows. Atoms that share one coordinate are first summed along the other."""
    windows: dict[tuple[int, ...], arb_mat] = {}
    for number, batch in enumerate(atoms.batches):
        checkpoint(f"spreading {atoms.count} atoms: {number / len(atoms.batches):.0%}")
        shared = int(batch.coordinates[1].size < batch.coordinates[0].size)
        outer, inner = spreadings[shared], spreadings[1 - shared]
        places = batch.coordinates[shared]
        numbers = np.arange(places.size).reshape(places.shape)
        sums: dict[tuple[int, int], arb_series] = defaultdict(arb_series)
        for index, other, weight in np.broadcast(numbers, batch.coordinates[1 - shared], batch.weights):
            start = inner.start(other)
            sums[index, start] += inner.geometric(other, start) * weight
        starts = [outer.start(place) for place in places.flat]
        rows = [outer.row(outer.geometric(place, start)) for place, start in zip(places.flat, starts, strict=True)]
        pairs = defaultdict(list)
        for (index, start), series in sums.items():
            order = -1 if shared else 1
            pairs[(starts[index], start)[::order]].append((rows[index], inner.row(series))[::order])
        for key, both in pairs.items():
            left, right = (arb_mat(list(side)) for side in zip(*both, strict=True))
            product = left.transpose() * right
            windows[key] = windows[key] + product if key in windows else product
    return windows


def _as_cloud(atoms: Atoms, spreadings: list[_Spreading]) -> Cloud:
    with working_precision(ctx.prec, max(spreading.length for spreading in spreadings)):
        windows = _windows(atoms, spreadings)
    indices = [
        range(min(key[axis] for key in windows), max(key[axis] for key in windows) + spreading.length)
        for axis, spreading in enumerate(spreadings)
    ]
    weights = np.full([len(side) for side in indices], arb(0), dtype=object)
    common = np.multiply.outer(*(spreading.common() for spreading in spreadings))
    for key, window in windows.items():
        row, column = (start - side.start for start, side in zip(key, indices, strict=True))
        weights[row : row + window.nrows(), column : column + window.ncols()] += balls(window.tolist()) * common
    first, second = ([arb(s.step) * s.stretch * k for k in side] for s, side in zip(spreadings, indices, strict=True))
    origin = atoms.origin[0] * spreadings[0].stretch, atoms.origin[1] * spreadings[1].stretch
    return Cloud(origin, (first, second), weights, (spreadings[0].variance, spreadings[1].variance))


class Lattice:
    """A stretched scene, rectangle and cloud, whose three integrals `add_to` turns into those of the atoms."""

    def __init__(self, scene: Scene, goals: Goals, rectangle: Rectangle, atoms: Atoms) -> None:
        halves = [
            (high - low) / 2 if axis is Axis.BLURRED else 0
            for axis, (low, high) in zip(scene.axes, rectangle, strict=True)
        ]
        radii = [max(pair) for pair in zip(atoms.radii, halves, strict=True)]
        area = math.prod(max(1.0, 2 * half) for half in halves)
        log_floor = goals.log_unit - 10 - math.log(area)
        mass = sum((batch.weights.sum() for batch in atoms.batches), arb(0))

        def spread(depth: float) -> tuple[list[_Spreading], arb]:
            both = [_Spreading.along(axis, radius, depth) for axis, radius in zip(scene.axes, radii, strict=True)]
            sensitivity = arb(goals.ratios[ENTROPY]) * entropy_slope(log_floor)
            sensitivity += sum(4 * ratio * each.span**2 for ratio, each in zip(goals.ratios[1:], both, strict=True))
            return both, 2 * mass * sensitivity * (both[0].error() + both[1].error())

        depth = max(30.0, -goals.log_unit)
        self.spreadings, self.error = spread(depth + max(0, log_above(spread(depth)[1]) - goals.log_unit) + 4)
        self.error += arb(log_floor).exp() * area
        self.cloud = _as_cloud(atoms, self.spreadings)
        first, second = (
            (low * each.stretch, high * each.stretch)
            for (low, high), each in zip(rectangle, self.spreadings, strict=True)
        )
        self.rectangle = first, second
        self.scene = replace(scene, spread=scene.spread * STRETCH)

    def add_to(self, tally: Tally, stretched: Tally) -> None:
        gains = 1, *(each.stretch**2 for each in self.spreadings)
        for index, gain in enumerate(gains):
            tally.sums[index] += stretched.sums[index] * gain / self.spreadings[1].stretch
        tally.error += self.error + stretched.error * max(gains)
