"""The lines of `entropies` when the output is seen exactly: it has atoms, a density, or both."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from symglm.methods.mpmath.arithmetic import ZERO, mpfr
from symglm.methods.mpmath.entropies import INNER_SHARE, Entropies
from symglm.methods.mpmath.panels import Array, Panel, cut, sharpened
from symglm.methods.mpmath.parts import Part, Slice
from symglm.methods.mpmath.scene import Scene
from symglm.methods.mpmath.tracks import Arm


class Noiseless(Entropies):
    def __init__(self, scene: Scene, scales: Array) -> None:
        super().__init__(scene, scales)
        self._marks = sorted({mark for part in scene.parts if part.constant is None for mark in part.output_marks()})
        self._short = scene.run.numbers.context(-8)

    def __call__(self, slices: list[Slice], tolerance: mpfr) -> Array:
        continuous = [found for found in slices if found.part.constant is None]
        total = self._atoms([found for found in slices if found.part.constant is not None])
        for found in continuous:
            for (arm,) in found.part.track.arms if found.part.is_curve else ():
                panels = found.given.panels(self.run.cached(self._panels_on, found.part, arm))
                total = total + self.run.integral(panels, partial(self._along, found, arm, continuous), tolerance)
        if windows := [window for found in continuous if not found.part.is_curve for window in found.windows]:
            total = total + self.run.integral(
                self.mesh(self._marks, windows), partial(self._in_y, continuous), tolerance
            )
        return total

    def _atoms(self, slices: Sequence[Slice]) -> Array:
        chances: dict[mpfr, Array] = {}
        for found in slices:
            value = self._short.plus(found.part.constant or ZERO)
            chances[value] = chances.get(value, ZERO) + found.totals
        if not chances:
            return self.nothing
        lines = np.array(list(chances.values())).T
        return self.means(lines).dot(lines[1])

    def _panels_on(self, part: Part, arm: Arm) -> list[Panel]:
        """Cut where the output passes a feature of the density, such as the end of another arm."""
        points = [arm.inverse(value, ZERO) for value, _ in self._marks if arm.least < value < arm.greatest]
        near = 10**6 * self.run.numbers.resolution * (arm.high - arm.low)
        points = [point for point in points if arm.low + near < point < arm.high - near]
        steepness = (arm.greatest - arm.least) / (arm.high - arm.low)
        turns = [end for end in (arm.low, arm.high) if not 1e-6 < abs(part.track.slope(end)) / steepness < 1e6]
        panels = cut([panel for panel in part.track.panels if arm.low <= panel.low < arm.high], points)
        return sharpened(panels, {*points, *turns})

    def _along(self, curve: Slice, arm: Arm, slices: Sequence[Slice], points: Array, weights: Array) -> Array:
        """The share of a monotone arm is integrated in its input, where an output that saturates is still resolved."""
        outputs, slopes = self.run.cached(_on_arm, curve.part, arm, tuple(points))
        tolerances = INNER_SHARE * self.run.goal / abs(slopes * weights.sum())
        own = curve.given.at_roots(points, slopes, tolerances)
        lines = own.copy()
        for found in slices:
            if not found.part.is_curve:
                lines += found.lines(outputs, tolerances)
                continue
            for columns, roots, steepness in self.run.cached(_others, found.part, arm, tuple(outputs)):
                lines[:, columns] += found.given.at_roots(roots, steepness, tolerances[columns])
        return own[1] * slopes * self.means(lines)

    def _in_y(self, slices: Sequence[Slice], observations: Array, weights: Array) -> Array:
        """The share of the parts that are no curves."""
        lines = [found.lines(observations, self.tolerances(weights)) for found in slices]
        density = sum(own[1] for own, found in zip(lines, slices, strict=True) if not found.part.is_curve)
        return density * self.means(np.sum(lines, axis=0))


def _on_arm(part: Part, arm: Arm, points: tuple[mpfr, ...]) -> tuple[Array, Array]:
    """The outputs at these points, and the absolute slopes."""
    slope = part.track.slope
    return np.array([arm.at(point) for point in points]), np.array([abs(slope(point)) for point in points])


def _others(part: Part, skipped: Arm, outputs: tuple[mpfr, ...]) -> list[tuple[list[int], Array, Array]]:
    """For each other arm of a curve: which of the outputs it takes, where, and with what absolute slopes."""
    track, found = part.track, []
    for (arm,) in track.arms:
        if arm is not skipped and (columns := [k for k, y in enumerate(outputs) if arm.least < y < arm.greatest]):
            roots = [arm.inverse(outputs[column], ZERO) for column in columns]
            found.append((columns, np.array(roots), np.array([abs(track.slope(root)) for root in roots])))
    return found
