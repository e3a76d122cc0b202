"""The tiles along one axis of a patch, and the kernel between their points and the atoms, in floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from flint import arb

from symglm.proof.integrals.gauss import Floats, log_above

_ALL = slice(None)


@dataclass(frozen=True)
class Ruler:
    """`count` tiles inside the rectangle and `margin` more at each end. As it stands, the one tile of an absent axis.

    `centres` picks the tiles' centres out of `points`, and `corners` each end with its opposite.
    """

    start: float = 0.0
    step: float = 1.0
    count: int = 1
    margin: int = 0

    blurred: ClassVar[bool] = False
    centres: ClassVar[slice] = _ALL
    corners: ClassVar[list[tuple[slice, slice]]] = [(_ALL, _ALL)]

    @property
    def half(self) -> float:
        return self.step / 2 if self.blurred else 0.0

    @property
    def points(self) -> Floats:
        return self.start + np.arange(float(self.count))

    @property
    def inside(self) -> slice:
        return slice(self.margin, self.margin + self.count)

    def places(self, atoms: Sequence[arb]) -> Floats:
        """What `log_kernel` needs to know of each atom."""
        return np.array([float(ball) for ball in atoms])

    def log_kernel(self, places: Floats) -> Floats:
        return np.zeros((1, len(places)))


class GaussianRuler(Ruler):
    blurred = True
    centres = slice(1, None, 2)
    corners: ClassVar = [(slice(0, -2, 2), slice(2, None, 2)), (slice(2, None, 2), slice(0, -2, 2))]

    @property
    def points(self) -> Floats:
        """Ends and centres of the tiles, in turn."""
        return self.start + self.half * (np.arange(2 * (self.count + 2 * self.margin) + 1) - 2 * self.margin)

    def log_kernel(self, places: Floats) -> Floats:
        return -((self.points[:, None] - places) ** 2) / 2 - math.log(2 * math.pi) / 2


class CountRuler(Ruler):
    """Each tile is one count. A rate of zero stands as e^(−10⁶), which no tolerance can tell from it."""

    def places(self, atoms: Sequence[arb]) -> Floats:
        return np.array([float(rate.log()) if log_above(rate) > -1e6 else -1e6 for rate in atoms])

    def log_kernel(self, places: Floats) -> Floats:
        factorials = np.array([float(arb(count + 1).lgamma()) for count in self.points])
        return self.points[:, None] * places - np.exp(places) - factorials[:, None]
