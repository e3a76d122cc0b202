"""Spreads a great many atoms over a lattice, with a part of their own blur (docs/guarantees.md, lemma 13)."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
from flint import arb, arb_mat, arb_series, ctx

from symglm.errors import AccuracyError
from symglm.formula.arrays import Balls, balls
from symglm.formula.precision import working_precision
from symglm.proof.integrals.gauss import ROUNDING
from symglm.proof.plane.arms import coefficients_of
from symglm.proof.plane.atoms import Atoms
from symglm.proof.plane.patch_bounds import Cloud
from symglm.proof.plane.plane import Axis, Tally, require
from symglm.runtime import checkpoint

STRETCH = 1.125
"""The blur that remains is 1/STRETCH wide, so a blurred axis is stretched by this much."""

_STEPS_PER_BIN = 12


class Spreading:
    """Along one axis: each atom becomes a Gaussian, sampled at the multiples of `step`.

    The atoms of one bin share a window, which runs `side` steps beyond the bin at each end. The Gaussian's
    `deviation` is free only on an absent axis.
    """

    def __init__(self, atoms: Atoms, axis: int, deviation: float, step: float, side: int) -> None:
        blurred, (low, high) = axis in atoms.plane.blurred, atoms.rectangle[axis]
        require((blurred or atoms.plane.axes[axis] is Axis.ABSENT) and step > 0, "a lattice suits its axis")
        self.stretch, self.variance = (STRETCH, 1 - arb(STRETCH) ** -2) if blurred else (1.0, arb(deviation) ** 2)
        self.step, self.side, self.length = step, side, _STEPS_PER_BIN + 2 * side + 1
        # Bounds the distance between any two of the atoms, the lattice points and the points of the rectangle.
        self.span = 2 * (max(atoms.radii[axis], (high - low) / 2 if blurred else 0) + arb(step) * (self.length + 1))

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
        first, ratio = (offset * offset * self.variance * -0.5).exp(), (offset * self.step).exp()
        return arb_series([first]) / arb_series([1, -ratio])

    def common(self) -> Balls:
        points = balls([arb(self.step) * index for index in range(self.length)])
        scale = arb(self.step) * self.stretch / (2 * arb.pi() * self.variance).sqrt()
        return np.exp(points * points / (-2 * self.variance)) * scale


def _windows(atoms: Atoms, spreadings: list[Spreading]) -> dict[tuple[int, ...], arb_mat]:
    """The weights by pair of windows. Atoms that share one coordinate are first summed along the other."""
    windows: dict[tuple[int, ...], arb_mat] = {}
    for number, block in enumerate(atoms.blocks):
        checkpoint(f"spreading the atoms: {number / len(atoms.blocks):.0%}")
        shared = int(block.nodes[1].size < block.nodes[0].size)
        outer, inner, places = spreadings[shared], spreadings[1 - shared], block.nodes[shared]
        numbers = np.arange(places.size).reshape(places.shape)
        sums: dict[tuple[int, int], arb_series] = defaultdict(arb_series)
        for index, other, weight in np.broadcast(numbers, block.nodes[1 - shared], block.weights):
            start = inner.start(other)
            sums[index, start] += inner.geometric(other, start) * weight
        starts = [outer.start(place) for place in places.flat]
        rows = [coefficients_of(outer.geometric(*pair), outer.length) for pair in zip(places.flat, starts, strict=True)]
        pairs, order = defaultdict(list), -1 if shared else 1
        for (index, start), series in sums.items():
            pairs[(starts[index], start)[::order]].append((rows[index], coefficients_of(series, inner.length))[::order])
        for key, both in pairs.items():
            left, right = (arb_mat(list(side)) for side in zip(*both, strict=True))
            product = left.transpose() * right
            windows[key] = windows[key] + product if key in windows else product
    return windows


def lattice_error(atoms: Atoms, spreadings: list[Spreading]) -> arb:
    sensitivity = atoms.goals.folded(arb(atoms.entropy_slope), *(4 * each.span**2 for each in spreadings))
    floor = arb(atoms.log_floor + atoms.log_area + ROUNDING).exp()
    return 2 * atoms.mass * sensitivity * sum(each.error() for each in spreadings) + floor


def lattice_cloud(atoms: Atoms, both: list[Spreading]) -> Cloud:
    """The cloud in a stretched plane, whose three integrals `add_stretched` turns into those of the atoms."""
    with working_precision(ctx.prec, max(each.length for each in both)):
        windows = _windows(atoms, both)
    indices = [range(min(key[k] for key in windows), max(key[k] for key in windows) + both[k].length) for k in (0, 1)]
    weights = np.full([len(side) for side in indices], arb(0), dtype=object)
    common = np.multiply.outer(*(each.common() for each in both))
    for key, window in windows.items():
        row, column = (start - side.start for start, side in zip(key, indices, strict=True))
        weights[row : row + window.nrows(), column : column + window.ncols()] += balls(window.tolist()) * common
    coordinates = [[arb(both[k].step) * both[k].stretch * index for index in indices[k]] for k in (0, 1)]
    first, second = ((atoms.rectangle[k][0] * both[k].stretch, atoms.rectangle[k][1] * both[k].stretch) for k in (0, 1))
    plane = replace(atoms.plane, spread=atoms.plane.spread * STRETCH)
    cloud = Cloud(plane, (first, second), [atoms.origin[k] * both[k].stretch for k in (0, 1)], coordinates, weights)
    cloud.added = [each.variance for each in both]
    return cloud


def add_stretched(tally: Tally, stretched: Tally, spreadings: list[Spreading]) -> None:
    gains = 1, *(each.stretch**2 for each in spreadings)
    for index, gain in enumerate(gains):
        tally.sums[index] += stretched.sums[index] * gain / spreadings[1].stretch
    tally.error += stretched.error * max(gains)
