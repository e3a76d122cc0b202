"""Replaces the sheets near a rectangle by finitely many atoms (docs/guarantees.md, lemma 5)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import acb, arb

from symglm.errors import NoProofError
from symglm.formula.arrays import ARRAYS, Balls, balls
from symglm.formula.boxes import BOXES
from symglm.formula.intervals import INTERVALS
from symglm.formula.precision import float_above
from symglm.proof.integrals.cubature import Block, Box, Cubature
from symglm.proof.integrals.means import as_intervals
from symglm.proof.plane.nearby import Rectangle, Stretch, is_beyond, ranges_of
from symglm.proof.plane.scene import ENTROPY, LOG_DENSITY_LIMIT, Axis, Goals, Scene, Tally, entropy_slope
from symglm.proof.plane.sheet import Sheet
from symglm.runtime import checkpoint

_MOST_ATOMS = 2_000_000


@dataclass(frozen=True)
class Cloud:
    """Atoms, with coordinates measured from `origin`.

    `weights` holds one for each pair of coordinates in turn or, as a matrix, for each combination of the two.
    `added` is a known part of each posterior variance, which does not count.
    """

    origin: tuple[float, float]
    coordinates: tuple[list[arb], list[arb]]
    weights: Balls
    added: tuple[arb, arb] = arb(0), arb(0)


@dataclass(frozen=True)
class Batch:
    """The atoms of one product rule, as arrays that broadcast. A weight is zero or a narrow positive ball."""

    coordinates: tuple[Balls, Balls]
    weights: Balls


@dataclass(frozen=True)
class Atoms:
    """The exact coordinates, measured from `origin`, are at most `radii` in size."""

    origin: tuple[float, float]
    radii: list[float]
    batches: list[Batch]

    @property
    def count(self) -> int:
        return sum(batch.weights.size for batch in self.batches)

    def as_cloud(self) -> Cloud:
        rows = [row for b in self.batches for row in np.broadcast(*b.coordinates, b.weights) if not row[2].is_zero()]
        first, second, weights = ([row[column] for row in rows] for column in range(3))
        return Cloud(self.origin, (first, second), balls(weights))


@dataclass(frozen=True)
class _Influence:
    """Bounds how much the folded integrals can move per unit of quadrature error on one sheet."""

    scene: Scene
    goals: Goals
    sheet: Sheet
    rectangle: Rectangle
    origin: tuple[float, float]
    radii: list[float]
    entropy_slope: float

    def of(self, reals: Sequence[arb], heights: Sequence[arb], density: arb) -> arb:
        size, sensitivity = density, arb(self.goals.ratios[ENTROPY]) * self.entropy_slope
        for axis, (real, height) in enumerate(zip(reals, heights, strict=True)):
            if ratio := self.goals.ratios[1 + axis]:
                offset = abs(real - self.origin[axis]).upper() + height + self.radii[axis]
                sensitivity += ratio * offset * offset
            if self.scene.axes[axis] is Axis.BLURRED:
                size *= (height * height / 2).exp() * self._spread_out(axis, real)
            elif self.scene.axes[axis] is Axis.COUNTED:
                # The sum over all counts of |Poisson probability| is exp(|rate| − Re rate).
                size *= 1 if height.is_zero() else (abs(acb(real.lower(), height)) - real.lower()).exp()
        return size * sensitivity

    def _spread_out(self, axis: int, real: arb) -> arb:
        """The integral along an axis of the largest standard Gaussian centred in `real`, with its weight."""
        if axis == 1:
            return 1 + real.rad()
        nearest, spread = real.abs_lower(), self.scene.spread
        wider = 1 + spread * spread
        inside = (-nearest * nearest / (2 * spread * spread)).exp() * (real.rad() / spread).min(arb(1))
        return (-nearest * nearest / (2 * wider)).exp() / wider.sqrt() + inside

    def complex_size(self, theta: Sequence[acb]) -> arb:
        *coordinates, density = self.sheet.at(theta, BOXES)
        if not all(value.is_finite() for value in coordinates):
            return arb.nan()
        return self.of([c.real for c in coordinates], [c.imag.abs_upper() for c in coordinates], abs(density))

    def real_size(self, box: Box) -> arb:
        extents = [self.sheet.extent(box, axis) for axis in (0, 1)]
        if is_beyond(ranges_of(extents), self.rectangle, self.scene):
            return arb(0)
        density = abs(self.sheet.evaluator(self.sheet.density, INTERVALS)(*as_intervals(box))).high
        return self.of([extent.ball() for extent in extents], [arb(0)] * 2, density)

    def batch(self, block: Block, tally: Tally) -> Batch:
        first, second, density = (np.array(v, dtype=object, ndmin=1) for v in self.sheet.at(block.nodes, ARRAYS))
        weights = block.weights * density
        for index, (*place, weight) in enumerate(np.broadcast(first, second, weights)):
            if not (weight > 0 and weight.rel_accuracy_bits() >= 40):
                # Zero, or lost in rounding: leaving the atom out is one more quadrature error.
                if weight < 0:
                    raise NoProofError("A probability or a density is negative.")
                tally.error += self.of(place, [arb(0)] * 2, abs(weight).upper())
                weights.flat[index] = arb(0)
        return Batch((first - self.origin[0], second - self.origin[1]), weights)


def atoms_near(scene: Scene, goals: Goals, rectangle: Rectangle, stretches: Sequence[Stretch], tally: Tally) -> Atoms:
    """The atoms; the tally gets the error of using them in place of the stretches."""
    hull = [(min(s.ranges[k][0] for s in stretches), max(s.ranges[k][1] for s in stretches)) for k in (0, 1)]
    sides: Any = [hull[k] if scene.axes[k] is Axis.ABSENT else rectangle[k] for k in (0, 1)]
    if scene.axes[1] is Axis.COUNTED:
        sides[1] = 0.0, 0.0
    origin = (sides[0][0] + sides[0][1]) / 2, (sides[1][0] + sides[1][1]) / 2
    radii = [
        float_above(abs(arb(low) - o).max(abs(arb(high) - o))) for (low, high), o in zip(hull, origin, strict=True)
    ]
    area = float(len(scene.counts))
    for axis, (low, high) in enumerate(sides):
        tally.note_distance(axis, radii[axis] + (abs(origin[axis]) if scene.axes[axis] is Axis.ABSENT else high - low))
        area *= max(1.0, high - low) if scene.axes[axis] is Axis.BLURRED else 1.0
    log_floor = goals.log_unit - 10 - math.log(area)
    tally.add_error(log_floor + math.log(2 * area))
    atoms = Atoms(origin, radii, [])
    for stretch in stretches:
        sheet = stretch.sheet
        influence = _Influence(scene, goals, sheet, rectangle, origin, radii, entropy_slope(log_floor))
        log_tolerance = goals.log_unit - math.log(len(stretches) * 8 ** len(sheet.variables))
        rule = Cubature(influence.complex_size, influence.real_size, log_tolerance, _MOST_ATOMS - atoms.count)
        rule.cover(stretch.box)
        tally.error += rule.error
        for block in rule.blocks:
            checkpoint()
            atoms.batches.append(influence.batch(block, tally))
    if not sum((batch.weights.sum() for batch in atoms.batches), arb(1)).log() < LOG_DENSITY_LIMIT:
        raise NoProofError("A density is far too large.")
    return atoms
