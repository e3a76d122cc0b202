"""Groups the arms of a strip into bands, each in coordinates that follow its arms (docs/guarantees.md, "Strips")."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
from flint import arb
from numpy.polynomial import polynomial

from symglm.formula.precision import float_above
from symglm.proof.plane.arms import Arm, Rough
from symglm.proof.plane.nearby import Range
from symglm.proof.plane.scene import Axis, Scene

_STEEPEST = 3.5
_WIDEST = 8.0


@dataclass(frozen=True)
class Strip:
    """The points whose coordinate on axis `base` is within `half` of `centre`; both are very narrow balls."""

    scene: Scene
    base: int
    centre: arb
    half: arb

    @property
    def is_sharp(self) -> bool:
        return self.scene.axes[self.base] is Axis.SHARP

    @property
    def is_flat(self) -> bool:
        """Whether the other axis is absent."""
        return self.scene.axes[1 - self.base] is Axis.ABSENT

    @property
    def half_above(self) -> float:
        return float_above(self.half)

    @property
    def window(self) -> float:
        """How far along the base axis the sheets count. Past the reach, a short Hermite rule becomes good enough."""
        return 0.0 if self.is_sharp else self.scene.reach + 1.25

    @property
    def needed(self) -> float:
        return (self.half_above + self.window) * (1 + 1e-9)


@dataclass(frozen=True)
class Band:
    """The points whose other coordinate is level + guide(offset) + t, with t in `across`.

    `heights` are the arms' other coordinates minus `level`.
    """

    strip: Strip
    arms: list[Arm]
    heights: list[Rough]
    log_densities: list[Rough]
    level: arb
    guide: Rough
    across: Range

    def offsets(self, radius: float) -> float:
        """Bounds |height − guide| at the same base point, over the real segment of this radius."""
        return max(abs(end) for height in self.heights for end in (height - self.guide).range(radius))


def _band(strip: Strip, arms: list[Arm], scale: float, fixed: Range | None) -> Band | None:
    """A band that follows its arms, or one over the `fixed` range of the other coordinate."""
    total = sum((arm.height.coefficients[0] for arm in arms), arb(0))
    level = (total / len(arms)).mid() if fixed is None else arb(fixed[0])
    heights = [arm.height.rough(strip.centre, scale, level) for arm in arms]
    log_densities = [arm.log_density.rough(strip.centre, scale, arb(0)) for arm in arms]
    if not all(np.isfinite(rough.coefficients).all() and rough.error < math.inf for rough in heights + log_densities):
        return None
    guide = Rough(np.zeros(1), scale)
    if strip.is_flat:
        return Band(strip, arms, heights, log_densities, level, guide, (0.0, 0.0))
    if fixed is None:
        guide = Rough(reduce(polynomial.polyadd, [height.coefficients for height in heights]) / len(arms), scale)
    ends = []
    for height in heights:
        slope = 0.0 if strip.is_sharp else height.true_slope(strip.needed)
        if slope > _STEEPEST:
            return None
        # By the Lipschitz bound, a point farther across than this is out of reach of the whole arm.
        width = strip.scene.reach * math.hypot(1, slope) * (1 + 1e-9)
        low, high = (height - guide).range(strip.half_above)
        if high - low > _WIDEST:
            return None
        ends += [low - width, high + width]
    low, high = float(math.floor(min(ends))), float(math.ceil(max(ends)))
    if fixed is not None:
        low, high = max(low, 0.0), min(high, fixed[1] - fixed[0])
    return Band(strip, arms, heights, log_densities, level, guide, (low, high)) if high - low < 2000 else None


def _extent(band: Band) -> tuple[arb, arb]:
    low, high = band.guide.range(band.strip.half_above)
    return band.level + low + band.across[0], band.level + high + band.across[1]


def _lies_below(lower: Band, upper: Band) -> bool:
    least = (upper.guide - lower.guide).range(lower.strip.half_above)[0]
    return bool(upper.level - lower.level + least + upper.across[0] > lower.across[1])


def _following(strip: Strip, arms: Sequence[Arm], scale: float, owned: Range) -> list[Band] | None:
    """Disjoint bands inside the owned range: neighbours are merged until none overlap."""
    groups = [[arm] for arm in sorted(arms, key=lambda arm: arm.height.coefficients[0].mid())]
    bands = [_band(strip, group, scale, None) for group in groups]
    while all(bands):
        found = [band for band in bands if band is not None]
        clash = next((k for k, pair in enumerate(pairwise(found)) if not _lies_below(*pair)), None)
        if clash is None:
            inside = _extent(found[0])[0] > owned[0] and _extent(found[-1])[1] < owned[1]
            return found if inside else None
        bands[clash : clash + 2] = [_band(strip, found[clash].arms + found[clash + 1].arms, scale, None)]
    return None


def bands_of(strip: Strip, arms: Sequence[Arm], owned: Range, side: Range) -> list[Band] | None:
    """Bands that hold every point of `side` within reach of an arm, and stay inside `owned`; None if it bends too much.

    `side` and `owned` are ranges of the other coordinate.
    """
    farthest = min(function.farthest(strip.centre) for arm in arms for function in (arm.height, arm.log_density))
    scale = min(farthest, 6 * strip.half_above + 100 * strip.window)
    if not scale > 1.15 * strip.needed or not 1e-90 < scale < 1e90:
        return None
    if strip.is_flat:
        band = _band(strip, list(arms), scale, None)
        return None if band is None else [band]
    if strip.scene.unit(1 - strip.base) >= 0.5 and (bands := _following(strip, arms, scale, owned)):
        return bands
    if not side[1] - side[0] < 2.0**50:
        return None
    band = _band(strip, list(arms), scale, side)
    return None if band is None else [band] if band.across[0] < band.across[1] else []
