"""A model as a chain of stages, in balls. docs/global-optimum.md has the notation.

A state is the list v_0 … v_(L−1), r_0 … r_(L−1). Each r is exact or +∞. Each v is exact and at most `top`, or is the
ball `rho` itself.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from flint import arb, ctx

from symglm.errors import AccuracyError, NoProofError
from symglm.formula.intervals import INFINITY
from symglm.formula.points import constant
from symglm.formula.tape import Node
from symglm.proof.protocol import Observation, Tolerances
from symglm.proof.solve.spectra import ExactEigenvalues, ExactMatrix, ExactSpectrum, MarchenkoPastur
from symglm.proof.solve.stages import Stage
from symglm.runtime import checkpoint

State = list[arb]
# A lower front moves towards more knowledge, and an upper one towards less.
LOWER, UPPER = 1, -1
# An integral needs q = ρ − v to 40 bits, so an exact v keeps this many radii of ρ away from it.
_CLEARANCE = 2**42


class UndecidedError(AccuracyError):
    """The proof did not go through; the message says where it stopped."""


def require(condition: object, failure: str) -> None:
    if not condition:
        raise UndecidedError(failure)


def same(one: arb, other: arb) -> bool:
    """A ball ρ is only ever equal to itself."""
    return one is other or bool(one == other)


def inputs(state: Sequence[Any] | Any, stage: int) -> tuple[Any, Any]:
    """The (v, r) that a stage reads. The first stage has no v, and the last no r: they are None."""
    links = len(state) // 2
    return state[stage - 1] if stage else None, state[links + stage] if stage < links else None


@dataclass(frozen=True)
class ExactModel:
    """The stages from the prior on, with their widths α̃. `spectra` is empty if all the weights are Gaussian."""

    stages: tuple[Stage, ...]
    widths: tuple[Node, ...]
    noise: Node
    spectra: tuple[ExactSpectrum | None, ...]


class BallChain:
    """The stages of a model from `first` on. Those below are known exactly, and only set its second moment.

    Use it inside `working_precision`. The second moments aim at `digits` digits of the guesses in `sizes`.
    """

    def __init__(self, model: ExactModel, first: int, sizes: Sequence[float], digits: int) -> None:
        self.model, self.first, self.stages = model, first, model.stages[first:]
        self.links, self.is_gaussian, self.noise = len(self.stages) - 1, not model.spectra, constant(model.noise)
        widths = tuple(map(constant, model.widths))
        ratios = tuple(above / below for below, above in pairwise(widths))
        pairs = zip(model.spectra or [None] * len(ratios), ratios, strict=True)
        laws = tuple(MarchenkoPastur(alpha) if each is None else each.law(alpha, digits) for each, alpha in pairs)
        self.widths, self.ratios, self.laws = widths[first:], ratios[first:], laws[first:]
        moments, variances = [], [arb(0)]
        for number, (stage, size) in enumerate(zip(model.stages, sizes, strict=True)):
            checkpoint("Second moments")
            moments.append(stage.moment(variances[-1], 2, (arb(size or 1) * arb(10) ** -digits).lower()))
            if not (moments[-1] > 0 or (moments[-1].is_finite() and number == len(laws))):
                raise NoProofError(f"The second moment of layer {number} was not shown to be positive and finite.")
            if number < len(laws):
                is_plain = isinstance(laws[number], MarchenkoPastur)
                gain = 1 if is_plain else laws[number].means(arb(0)).passed / ratios[number]
                variances.append(moments[-1] if is_plain else moments[-1] * gain)
        # E X² of each stage, and the variance of the z above each link.
        self.moments, self.rho = tuple(moments[first:]), tuple(variances[first + 1 :])
        self._variances = tuple(variances[first:])
        gap = _CLEARANCE if self.is_proved else 0
        self.top = tuple((rho * (1 - arb(2) ** (64 - ctx.prec)) - gap * rho.rad()).lower() for rho in self.rho)
        if not all(top > 0 for top in self.top):
            raise NoProofError("The second moments are not known accurately enough.")
        self._higher_moments: dict[tuple[int, int], arb] = {}

    @property
    def is_proved(self) -> bool:
        """False if an estimate stands in for any part. Only a chain of proved enclosures can have fronts."""
        exact = (BallChain, Stage, ExactEigenvalues, ExactMatrix, type(None))
        return all(type(part) in exact for part in (self, *self.model.stages, *self.model.spectra))

    @cached_property
    def is_bounded(self) -> bool:
        """True only if I_L is shown to be finite at v = 0, as it is not for a noiseless continuous output."""
        if self.noise > 0 or self.stages[-1].is_discrete or self.stages[-1].is_blurred:
            return True
        with suppress(NoProofError):
            return bool(self.information(self.links, arb(0), None, arb(1)).is_finite())
        return False

    def state_near(self, numbers: Iterable[Any]) -> State:
        """The nearest state. Every proposal goes through here, and a state stays as it is."""
        points = [arb(number).mid() for number in numbers]
        points = [point if point > 0 else arb(0) for point in points]
        errors = [v if v <= top else rho for v, top, rho in zip(points, self.top, self.rho, strict=False)]
        return errors + points[self.links :]

    def edge(self, side: int) -> State:
        """No knowledge for a lower front, and full knowledge for an upper one."""
        zeros = [arb(0)] * self.links
        return [*self.rho, *zeros] if side == LOWER else zeros + [INFINITY] * self.links

    def is_beyond(self, side: int, index: int, value: arb, other: arb) -> bool:
        """Whether `value` is certainly further than `other` in the direction in which a front of this side moves."""
        return bool(value > other if (index >= self.links) == (side == LOWER) else value < other)

    def is_past(self, side: int, state: Sequence[arb], other: Sequence[arb]) -> bool:
        """Whether `state` is beyond `other` in at least one unknown."""
        return any(self.is_beyond(side, k, *pair) for k, pair in enumerate(zip(state, other, strict=True)))

    def covers(self, side: int, state: Sequence[arb], other: Sequence[arb]) -> bool:
        """Whether `state` is at `other` or beyond it, in every unknown."""
        pairs = enumerate(zip(state, other, strict=True))
        return all(same(*pair) or self.is_beyond(side, k, *pair) for k, pair in pairs)

    def share(self, stage: int, tolerance: arb) -> arb:
        """The error allowed in the I of one stage, if this is allowed in the cost."""
        return (tolerance / (self.widths[stage] * 2 * (self.links + 1))).lower()

    def observe(self, stage: int, v: arb | None, r: arb | None, tolerances: Tolerances) -> Observation:
        """With r = ∞ or no output noise, `information` is an entropy."""
        rho, v = self._variances[stage], arb(0) if v is None else v
        noise = self.model.noise if r is None else arb(0) if r == INFINITY else INFINITY if r == 0 else 1 / r
        return self.stages[stage].observe(arb(0) if v is rho else rho - v, v, noise, tolerances)

    def information(self, stage: int, v: arb | None, r: arb | None, tolerance: arb) -> arb:
        """I_ℓ, or H(Y|V) for a noiseless output. An infinity means that no bound on that side is known."""
        channel = self.stages[stage]
        if (v is None or v == 0) and self._variances[stage] > 0 and channel.is_deterministic:
            return arb(0) if r is not None or self.noise > 0 or channel.is_discrete else -INFINITY
        if r is not None and r == INFINITY and not channel.is_discrete:
            return INFINITY
        return self.observe(stage, v, r, Tolerances(tolerance, None, None)).information

    def moment(self, stage: int, power: int) -> arb:
        """An upper bound on an even moment of X, which may be +∞."""
        if (stage, power) not in self._higher_moments:
            moment, tolerance = INFINITY, (self.moments[stage] ** (power // 2) / 100).lower()
            with suppress(NoProofError):
                moment = self.stages[stage].moment(self._variances[stage], power, tolerance)
            self._higher_moments[stage, power] = moment.upper() if moment.is_finite() else INFINITY
        return self._higher_moments[stage, power]
