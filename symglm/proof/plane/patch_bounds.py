"""Bounds the integrands of a cloud on complex tiles, by its posterior variances (docs/guarantees.md, lemma 6)."""

import math

import numpy as np
from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.precision import float_above
from symglm.proof.integrals.gauss import ROUNDING, Floats, log_above
from symglm.proof.plane.cloud import Cloud
from symglm.proof.plane.nearby import Rectangle
from symglm.proof.plane.panels import Direction, Planner
from symglm.proof.plane.rulers import CountRuler, GaussianRuler, Ruler
from symglm.proof.plane.scene import Axis, Goals, Scene

_WIDEST = 4000.0
_LARGEST_RADIUS = 1e-9
_MOST_ATOMS = 150_000
_MOST_TILES = 2_500_000
_MOST_LATTICE_POINTS = 4_000_000
_CHUNK = 4000
_IMPRECISE = "The inputs are not precise enough for this accuracy."


def _is_precise_rate(rate: arb) -> bool:
    return bool(rate.is_zero() or (0 < rate < 1e7 and rate.rel_accuracy_bits() >= 45))


class PatchBounds:
    """On each real tile: an upper bound on ln p, and on the posterior standard deviation along each axis.

    The tiles resolve the posterior wherever the integrand is above exp(−care) times the tolerance.
    """

    def __init__(
        self, scene: Scene, goals: Goals, rectangle: Rectangle, cloud: Cloud, steps: list[float], care: float
    ) -> None:
        self.log_threshold = goals.log_unit - care
        self.scene, self.goals, self.rectangle, self.origin = scene, goals, rectangle, cloud.origin
        if cloud.weights.size > (_MOST_ATOMS if cloud.weights.ndim == 1 else _MOST_LATTICE_POINTS):
            raise AccuracyError("The quadrature needs too many nodes. Ask for fewer digits.")
        self.coordinates, self.added = cloud.coordinates, [float_above(variance) for variance in cloud.added]
        # Smaller factors would make subnormal products, which are slow; `underflow` stands for all that is dropped.
        self.tiny = 1e-145 if cloud.weights.ndim == 1 else 1e-98
        self.underflow = 1e7 * self.tiny
        self.atoms = [np.array([float(ball) for ball in balls]) for balls in cloud.coordinates]
        self.radii = [max(float(ball.rad()) for ball in balls) for balls in cloud.coordinates]
        self.log_weights = np.vectorize(log_above, otypes=[float])(cloud.weights)
        blurred = [axis for axis in (0, 1) if scene.axes[axis] is Axis.BLURRED]
        if any(np.abs(self.atoms[k]).max() > _WIDEST or self.radii[k] > _LARGEST_RADIUS for k in blurred) or any(
            (weight.rel_accuracy_bits() < 30 or log <= -1e6) and not weight.is_zero()
            for weight, log in zip(cloud.weights.flat, self.log_weights.flat, strict=True)
        ):
            raise AccuracyError(_IMPRECISE)
        if scene.axes[1] is Axis.COUNTED and not all(map(_is_precise_rate, cloud.coordinates[1])):
            raise AccuracyError(_IMPRECISE)
        for _ in range(2):
            self._measure(steps)
            matters = self._log_real() > self.log_threshold
            widest = [np.max(deviation, where=matters, initial=0.5) for deviation in self._seen]
            finer = [
                step * 2.0 ** min(0, max(-5, math.floor(math.log2(0.45 / (w * step)))))
                for step, w in zip(steps, widest, strict=True)
            ]
            if all(finer[axis] == steps[axis] for axis in blurred):
                break
            steps = finer

    def _tallest(self, axis: int) -> float:
        return self.scene.unit(axis) * max(4.0, self.scene.reach / 2.5)

    def _ruler(self, axis: int, step: float) -> Ruler:
        if self.scene.axes[axis] is Axis.ABSENT:
            return Ruler()
        if self.scene.axes[axis] is Axis.COUNTED:
            return CountRuler(self.scene.counts.start, count=len(self.scene.counts))
        low, high = self.rectangle[axis]
        count = round((high - low) / step)
        assert count * step == high - low
        return GaussianRuler(low - self.origin[axis], step, count, math.ceil(self._tallest(axis) / step))

    def _moments(self) -> tuple[Floats, Floats]:
        """A scale by grid point, and in its units the sums of 1, a, a², b and b² over the atoms."""
        places = [ruler.places(balls) for ruler, balls in zip(self.rulers, self.coordinates, strict=True)]
        return (self._moments_of_pairs if self.log_weights.ndim == 1 else self._moments_on_lattice)(places)

    def _scaled(self, logs: Floats, top: Floats) -> Floats:
        values = np.exp(logs - top)
        values[values < self.tiny] = 0
        return values

    def _moments_on_lattice(self, places: list[Floats]) -> tuple[Floats, Floats]:
        logs = [ruler.log_kernel(points) for ruler, points in zip(self.rulers, places, strict=True)]
        tops, heaviest = [kernel.max(axis=1, keepdims=True) for kernel in logs], self.log_weights.max()
        rows, columns = map(self._scaled, logs, tops)
        weights = self._scaled(self.log_weights, heaviest)
        first, second = (atoms / size for atoms, size in zip(self.atoms, self._sizes, strict=True))
        left = [(rows * first**power) @ weights for power in range(3)]
        sums = [part @ columns.T for part in left] + [left[0] @ (columns * second**power).T for power in (1, 2)]
        return tops[0] + tops[1].T + heaviest, np.array(sums)

    def _moments_of_pairs(self, places: list[Floats]) -> tuple[Floats, Floats]:
        weighted = 0 if self.rulers[0].blurred else 1
        parts = [slice(k, k + _CHUNK) for k in range(0, len(self.log_weights), _CHUNK)]

        def logs(axis: int, part: slice) -> Floats:
            return self.rulers[axis].log_kernel(places[axis][part]) + (axis == weighted) * self.log_weights[part]

        tops = [np.max([logs(axis, part).max(axis=1) for part in parts], axis=0) for axis in (0, 1)]
        sums = np.zeros((5, len(tops[0]), len(tops[1])))
        for part in parts:
            rows, columns = (self._scaled(logs(axis, part), tops[axis][:, None]) for axis in (0, 1))
            first, second = (atoms[part] / size for atoms, size in zip(self.atoms, self._sizes, strict=True))
            for index, statistic in enumerate((1.0, first, first**2, second, second**2)):
                sums[index] += (rows * statistic) @ columns.T
        return tops[0][:, None] + tops[1], sums

    def _measure(self, steps: list[float]) -> None:
        self.rulers = [self._ruler(axis, step) for axis, step in enumerate(steps)]
        if math.prod(ruler.count + 2 * ruler.margin for ruler in self.rulers) > _MOST_TILES:
            raise AccuracyError("The bounds need too many tiles. Ask for fewer digits.")
        self._sizes = [max(np.abs(atoms).max(), 1e-100) for atoms in self.atoms]
        log_scale, sums = self._moments()
        log_above_p = np.log(sums[0] + self.underflow) + log_scale
        rows, columns = self.rulers
        centre = sums[:, rows.centres, columns.centres]
        known = centre[0] > 1e18 * self.underflow
        mass = np.where(known, centre[0], 1.0)
        log_centre = np.log(mass) + log_scale[rows.centres, columns.centres]
        curvature = sum(ruler.half**2 for ruler in self.rulers)
        corners = [((i, j), (k, m)) for i, k in rows.corners for j, m in columns.corners]
        self.log_p = np.max([log_above_p[corner] for corner, _ in corners], axis=0) + curvature / 2 + ROUNDING
        self.deviations, self._seen = [], []
        for axis, size in enumerate(self._sizes):
            first, second = sums[1 + 2 * axis], sums[2 + 2 * axis]
            mean = np.clip(centre[1 + 2 * axis] / mass, -1, 1)
            logs = []
            for corner, opposite in corners:
                square = second[corner] - 2 * mean * first[corner] + (mean * mean + 1e-9) * sums[0][corner]
                logs.append(np.log(square + 4 * self.underflow) + log_scale[corner] + log_above_p[opposite])
            log_variance = np.minimum(np.max(logs, axis=0) - 2 * log_centre + curvature + ROUNDING, 0)
            deviation = size * np.exp(np.where(known, log_variance, 0) / 2)
            self.deviations.append(deviation + 2 * self.radii[axis] + 1e-15 * size)
            self._seen.append(size * np.sqrt(np.abs(centre[2 + 2 * axis] / mass - mean * mean)) * known)

    def _log_weight(self, height: float | Floats) -> Floats:
        ruler = self.rulers[0]
        if not ruler.blurred:
            return np.zeros((1, 1))
        distance = np.abs(self.origin[0] + ruler.points[ruler.centres]) * (1 - 1e-12) - ruler.half
        return self.scene.log_weight_above(np.maximum(distance, 0)[:, None], height)

    def _log_size(self, logarithm: float | Floats, inverse: float | Floats) -> Floats:
        """With |ln p| ≤ |ln of the real p| + logarithm, and the squared mean at most `inverse` variances."""
        entropy, *ratios = self.goals.ratios
        variances = sum(ratio * deviation**2 for ratio, deviation in zip(ratios, self.deviations, strict=True))
        added = sum(ratio * variance for ratio, variance in zip(ratios, self.added, strict=True))
        folded = entropy * (1 + np.abs(self.log_p) + logarithm) + variances * (1 + inverse) + added
        return self.log_p + np.log(folded + 1e-300) + ROUNDING

    def _log_real(self) -> Floats:
        return self._log_size(0.0, 0.0) + self._log_weight(0.0)

    def _direction(self, axis: int) -> Direction | None:
        ruler, deviation = self.rulers[axis], self.deviations[axis]
        if not ruler.blurred:
            return None
        widest = np.max(deviation, where=self._log_real() > self.log_threshold, initial=1.0)
        lowest = min(0.25 * self.scene.unit(axis), 0.5 / widest)
        count = math.ceil(math.log(self._tallest(axis) / lowest) / math.log(1.3)) + 1
        heights = self._tallest(axis) / 1.3 ** np.arange(min(count, 30))
        farthest = np.abs(ruler.points).max() + self._sizes[axis] + 1
        sizes = np.empty((len(heights), *np.moveaxis(deviation, axis, 0).shape))
        for level, height in enumerate(heights):
            slack = 1 - (height * deviation) ** 2 / 2
            free = slack > 0.02
            logarithm = height**2 / 2 + height * farthest + 4 + math.pi / 2
            size = self._log_size(logarithm, 1 / np.where(free, slack, 1))
            size += height**2 / 2 + self._log_weight(height * (axis == 0))
            sizes[level] = np.moveaxis(np.where(free, size, np.inf), axis, 0)
        return Direction(sizes[:, :, self.rulers[1 - axis].inside], heights, ruler.step, ruler.margin)

    def planner(self) -> Planner:
        log_real = self._log_real()[self.rulers[0].inside, self.rulers[1].inside]
        directions = [self._direction(axis) for axis in (0, 1)]
        return Planner(log_real, [ruler.step for ruler in self.rulers], directions, self.goals.log_unit)
