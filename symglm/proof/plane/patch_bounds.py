"""Bounds the integrands of a cloud on complex tiles, by its posterior variances (docs/guarantees.md, lemma 6)."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.arrays import Balls
from symglm.proof.integrals.gauss import ROUNDING, Floats, log_above
from symglm.proof.plane.panels import MOST_TILES, TileBounds, Tiles
from symglm.proof.plane.plane import ENTROPY, Axis, Goals, Plane, Rectangle

# The limits within which lemma 9 holds. Those in pairs are for a list of atoms and for a lattice.
_WIDEST = 4000.0
_LARGEST_RADIUS = 1e-9
_MOST_ATOMS = 150_000, 4_000_000
_TINY = 1e-145, 1e-98

Tiling = tuple[tuple[int, int], ...]
"""For each axis, the count of tiles and their margin. It is ignored on an axis that is not blurred."""

_CHUNK = 4000
_ALL = slice(None)
_ENDS = slice(0, -2, 2), slice(2, None, 2)


class Cloud:
    """Atoms near a rectangle, with coordinates measured from `origin`; checked to be within the limits of lemma 9.

    `weights` holds one for each pair of coordinates in turn or, as a matrix, for each combination of the two.
    `added` is a known part of each posterior variance, which does not count.
    """

    def __init__(
        self, plane: Plane, rectangle: Rectangle, origin: list[float], coordinates: list[list[arb]], weights: Balls
    ) -> None:
        self.plane, self.rectangle, self.origin, self.added = plane, rectangle, origin, [arb(0), arb(0)]
        self.coordinates, self.weights, self.is_list = coordinates, weights, weights.ndim == 1
        if weights.size > _MOST_ATOMS[weights.ndim - 1]:
            raise AccuracyError("The quadrature needs too many nodes. Ask for fewer digits.")
        # Smaller factors would make subnormal products, which are slow; `underflow` stands for all that is dropped.
        self.tiny, self.underflow = _TINY[weights.ndim - 1], 1e7 * _TINY[weights.ndim - 1]
        self.places = [np.array(balls, float) for balls in coordinates]
        self.sizes = [max(float(np.abs(places).max()), 1e-100) for places in self.places]
        self.radii = [max(float(ball.rad()) for ball in balls) for balls in coordinates]
        self.log_weights = np.vectorize(log_above, otypes=[float])(weights)
        rates = coordinates[1] if plane.axes[1] is Axis.COUNTED else []
        pairs = zip(weights.flat, self.log_weights.flat, strict=True)
        if not (
            all(self.sizes[axis] <= _WIDEST and self.radii[axis] <= _LARGEST_RADIUS for axis in plane.blurred)
            and all(weight.is_zero() or (weight.rel_accuracy_bits() >= 30 and log > -1e6) for weight, log in pairs)
            and all(rate.is_zero() or (0 < rate < 1e7 and rate.rel_accuracy_bits() >= 45) for rate in rates)
        ):
            raise AccuracyError("The inputs are not precise enough for this accuracy.")
        # A rate of zero stands as e^(−10⁶), which no tolerance can tell from it.
        self.log_rates = np.array([float(rate.log()) if log_above(rate) > -1e6 else -1e6 for rate in rates])

    def _log_kernel(self, axis: int, tiles: Tiles, part: slice) -> Floats:
        """By point and atom. On a list of atoms, one of the two kernels carries the weights."""
        atoms, points = self.places[axis][part], tiles.points[:, None]
        if self.plane.axes[axis] is Axis.BLURRED:
            logs = -((points - atoms) ** 2) / 2 - math.log(2 * math.pi) / 2
        elif self.plane.axes[axis] is Axis.COUNTED:
            factorials = np.array([[float(arb(count + 1).lgamma())] for count in points[1::2, 0]])
            logs = points[1::2] * self.log_rates[part] - np.exp(self.log_rates[part]) - factorials
        else:
            logs = np.zeros((1, len(atoms)))
        return logs + self.log_weights[part] if self.is_list and axis == (0 not in self.plane.blurred) else logs

    def _scaled(self, logs: Floats, top: Floats | float) -> Floats:
        values = np.exp(logs - top)
        values[values < self.tiny] = 0
        return values

    def moments(self, tiles: Sequence[Tiles]) -> tuple[Floats, Floats]:
        """A scale by grid point, and in its units the sums of 1, a, a², b and b², for coordinates over their sizes."""
        is_list, count = self.is_list, len(self.log_weights)
        parts = [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)] if is_list else [_ALL]
        tops = [np.max([self._log_kernel(k, tiles[k], part).max(axis=1) for part in parts], axis=0) for k in (0, 1)]
        heaviest, sums = 0.0 if is_list else self.log_weights.max(), np.zeros((5, len(tops[0]), len(tops[1])))
        for part in parts:
            rows, columns = (self._scaled(self._log_kernel(k, tiles[k], part), tops[k][:, None]) for k in (0, 1))
            first, second = (self.places[axis][part] / self.sizes[axis] for axis in (0, 1))
            left = np.array([rows, rows * first, rows * first**2])
            left = left if is_list else left @ self._scaled(self.log_weights, heaviest)
            sums[:3] += left @ columns.T
            sums[3:] += np.array([left[0] * second, left[0] * second**2]) @ columns.T
        return tops[0][:, None] + tops[1] + heaviest, sums


class PatchBounds:
    """On each real tile: an upper bound on ln p, and on the posterior standard deviation along each axis.

    `at_centres` has the posterior moments at the tiles' centres, or zeros where they are lost; no bound uses it.
    """

    def __init__(self, goals: Goals, cloud: Cloud, tiling: Tiling) -> None:
        self.goals, self.cloud, blurred, counts = goals, cloud, cloud.plane.blurred, cloud.plane.counts
        self.tiles = tiles = [Tiles(), Tiles(counts.start - 0.5, counts.stop - 0.5, len(counts))]
        for axis in blurred:
            (low, high), origin = cloud.rectangle[axis], cloud.origin[axis]
            tiles[axis] = Tiles(low - origin, high - origin, *tiling[axis])
        self.extents = [float(np.abs(each.points).max()) for each in tiles]
        total = math.prod(each.count + 2 * each.margin for each in tiles)
        if total > MOST_TILES or not all(self.extents[axis] <= _WIDEST for axis in blurred):
            raise AccuracyError("The bounds need too many tiles. Ask for fewer digits.")
        log_scale, sums = cloud.moments(tiles)
        log_above_p = np.log(sums[0] + cloud.underflow) + log_scale
        middle = tuple(slice(1, None, 2) if axis in blurred else _ALL for axis in (0, 1))
        centre = sums[:, *middle]
        known = centre[0] > 1e18 * cloud.underflow
        mass = np.where(known, centre[0], 1.0)
        log_centre, self.at_centres = np.log(mass) + log_scale[middle], centre / mass * known
        curvature = sum(tiles[axis].step ** 2 / 4 for axis in blurred)
        rows, columns = ([_ENDS, _ENDS[::-1]] if axis in blurred else [(_ALL, _ALL)] for axis in (0, 1))
        corners = [((i, j), (k, m)) for i, k in rows for j, m in columns]
        self.log_p = np.max([log_above_p[corner] for corner, _ in corners], axis=0) + curvature / 2 + ROUNDING
        self.deviations = []
        for axis, size in enumerate(cloud.sizes):
            first, second = sums[1 + 2 * axis], sums[2 + 2 * axis]
            mean = np.clip(centre[1 + 2 * axis] / mass, -1, 1)
            logs = []
            for corner, opposite in corners:
                square = second[corner] - 2 * mean * first[corner] + (mean * mean + 1e-9) * sums[0][corner]
                logs.append(np.log(square + 4 * cloud.underflow) + log_scale[corner] + log_above_p[opposite])
            log_variance = np.minimum(np.max(logs, axis=0) - 2 * log_centre + curvature + ROUNDING, 0)
            deviation = size * np.exp(np.where(known, log_variance, 0) / 2)
            self.deviations.append(deviation + 2 * cloud.radii[axis] + 1e-15 * size)
        self._variances = goals.folded(0.0, *(deviation**2 for deviation in self.deviations))
        self._folded = goals.folded(1 + np.abs(self.log_p), *map(float, cloud.added)) + self._variances + 1e-300
        self.log_real = self.log_p + np.log(self._folded) + self._log_weight(0.0)

    def _log_weight(self, height: float) -> Floats | float:
        plane, tiles = self.cloud.plane, self.tiles[0]
        distance = np.abs(self.cloud.origin[0] + tiles.points[1::2, None]) - tiles.step / 2 - 1e-15 * self.extents[0]
        return plane.log_weight_above(np.maximum(distance, 0), height) if 0 in plane.blurred else 0.0

    def _raised(self, axis: int, height: float) -> Floats:
        slack = 1 - height**2 / 2 * self.deviations[axis] ** 2
        logarithm = height**2 / 2 + height * (self.extents[axis] + self.cloud.sizes[axis] + 1) + 4 + math.pi / 2
        folded = np.where(slack > 0.02, self._folded + self._variances / slack, np.inf)
        size = self.log_p + np.log(folded + self.goals.ratios[ENTROPY] * logarithm)
        size += height**2 / 2 + self._log_weight(height * (axis == 0))
        return np.moveaxis(size, axis, 0)[:, self.tiles[1 - axis].inside]

    def raised_to(self, proposed: Sequence[Floats]) -> TileBounds:
        heights = {axis: np.array(proposed[axis], float) for axis in self.cloud.plane.blurred}
        sizes = {axis: np.array([self._raised(axis, height) for height in heights[axis]]) for axis in heights}
        return TileBounds(self.tiles, self.log_real[self.tiles[0].inside, self.tiles[1].inside], heights, sizes)
