"""The picture in which every channel is integrated (docs/guarantees.md, "The plane").

Axis 0 is m and axis 1 is the output, each in units of its own Gaussian noise. The density p(y|m) is then
a measure on that plane, made of sheets, blurred by a standard Gaussian.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from flint import arb

from symglm.formula.precision import float_above, widened
from symglm.proof.integrals.gauss import log_above

ENTROPY, ACROSS_M, ACROSS_Y = range(3)
"""The three integrals: of −p·ln p, and of p times the posterior variance along each axis."""


class Axis(Enum):
    BLURRED = "has a standard Gaussian noise"
    SHARP = "has no noise"
    ABSENT = "is not observed"
    COUNTED = "is the rate of a Poisson count"


@dataclass(frozen=True)
class Goals:
    """The tolerances of the three integrals, folded into one.

    Every error bound is for the sum of the three errors times `ratios`, and aims at exp(log_unit).
    """

    ratios: tuple[float, ...]
    log_unit: float

    @staticmethod
    def of(tolerances: Sequence[arb | None]) -> "Goals":
        logs = [None if tolerance is None else min(log_above(tolerance), -5.0) for tolerance in tolerances]
        log_unit = min(log for log in logs if log is not None)
        return Goals(tuple(0.0 if log is None else math.exp(max(log_unit - log, -400)) for log in logs), log_unit)

    def shared_by(self, count: float) -> "Goals":
        return Goals(self.ratios, self.log_unit - math.log(count))


@dataclass(frozen=True)
class Scene:
    """`spread` is the standard deviation of m on axis 0. Sheets farther than `reach` from a point are left out.

    On a counted axis, the sum runs over `counts`. If `halved`, only m ≥ 0 is integrated.
    """

    axes: tuple[Axis, Axis]
    spread: arb
    reach: float
    counts: range = range(1)
    halved: bool = False

    def unit(self, axis: int) -> float:
        """A power of two: the shortest length on which the integrands vary along an axis, apart from p."""
        narrow = axis == 0 and self.axes[0] is not Axis.ABSENT
        return min(1.0, 2.0 ** math.floor(math.log2(float(self.spread)))) if narrow else 1.0

    def is_weighted(self, axis: int) -> bool:
        return axis == 0 and self.axes[0] is not Axis.ABSENT

    def weight(self, m: arb) -> arb:
        ratio = m / self.spread
        return (-ratio * ratio / 2).exp() / (self.spread * (2 * arb.pi()).sqrt())

    def log_weight_above(self, distance: Any, height: Any) -> Any:
        """Bounds ln|N(m; 0, spread²)| where |Re m| ≥ distance and |Im m| ≤ height."""
        wide, narrow = float_above(self.spread), -float_above(-self.spread)
        return ((height / narrow) ** 2 - (distance / wide) ** 2 * (1 - 1e-9)) / 2 - math.log(2.5 * narrow)


@dataclass
class Tally:
    """The three integrals so far, their folded error, and how far a kept sheet has been from its point."""

    sums: list[arb] = field(default_factory=lambda: [arb(0)] * 3)
    error: arb = field(default_factory=lambda: arb(0))
    farthest: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def add_error(self, log_error: float) -> None:
        self.error += arb(max(log_error, -1e6)).exp() if log_error < math.inf else arb.nan()

    def note_distance(self, axis: int, distance: float) -> None:
        self.farthest[axis] = max(self.farthest[axis], distance)

    def totals(self, goals: Goals) -> list[arb]:
        pairs = zip(self.sums, goals.ratios, strict=True)
        return [widened(total, self.error / ratio) if ratio else arb.nan() for total, ratio in pairs]


def entropy_slope(log_floor: float) -> float:
    """|η(a) − η(b)| ≤ slope·|a − b| + exp(log_floor) for η(p) = −p·ln p and 0 ≤ a, b ≤ exp(LOG_DENSITY_LIMIT)."""
    return 2 + LOG_DENSITY_LIMIT + abs(log_floor)


LOG_DENSITY_LIMIT = 40.0
