"""One stage of a chain: all that the checker asks of a channel or a prior."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp
from flint import arb, ctx

from symglm.algebra.taping import ball_of as constant
from symglm.analysis.lowering import lower
from symglm.errors import InputError, NoProofError
from symglm.inputs.channel import Channel
from symglm.inputs.validity import check_channel
from symglm.methods import certified as engine
from symglm.methods.protocol import Point
from symglm.proof.protocol import Observation, Tolerances
from symglm.runtime import checkpoint, reporting_to
from symglm.solving import chain as facts
from symglm.solving.transitions import symmetry

Node = Any


def _key(number: arb | Node) -> object:
    if not isinstance(number, arb):
        return number
    return (number.mid().man_exp(), number.rad().man_exp()) if number.is_finite() else None


@lru_cache(maxsize=8192)
def _notebook(stage: "Stage", *point: object) -> dict[str, arb]:
    """The latest ball of each entry at one point. Neighbouring boxes share their corners."""
    return {}


@dataclass(frozen=True)
class Stage:
    """Each `is_` is True only if that is shown."""

    lowered: Any

    def _observe(self, q: arb, v: arb, noise: arb | Node, tolerances: Tolerances) -> Observation:
        noise = sp.oo if isinstance(noise, arb) and not noise.is_finite() else noise
        return engine.observe(self.lowered, Point(q, v, noise), tolerances)

    def _moment(self, rho: arb, power: int, tolerance: arb) -> arb:
        if power == 2:
            return engine.second_moment(self.lowered, rho, tolerance)
        channel = Channel(self.lowered)
        try:
            raised = Channel(channel.formula ** (power // 2), dict(channel.random))
            check_channel(raised, sp.Rational(float(rho.upper())) if rho > 0 else sp.S.One)
        except InputError as error:
            raise NoProofError(str(error)) from None
        return engine.second_moment(raised, rho, tolerance)

    def observe(self, q: arb, v: arb, noise: arb | Node, tolerances: Tolerances) -> Observation:
        """An entry that is not wanted is NaN."""
        checkpoint()
        wanted = {name: tolerance for name, tolerance in vars(tolerances).items() if tolerance is not None}
        known = _notebook(self, _key(q), _key(v), _key(noise)) if wanted else {}
        if missing := {name: t for name, t in wanted.items() if not (name in known and known[name].rad() <= t)}:
            with reporting_to(None):
                seen = self._observe(q, v, noise, Tolerances(*map(missing.get, vars(tolerances))))
            known |= {name: getattr(seen, name) for name in missing}
        return Observation(*(known[name] if name in wanted else arb.nan() for name in vars(tolerances)))

    def moment(self, rho: arb, power: int, tolerance: arb) -> arb:
        """An even moment of X, when z has the variance `rho`."""
        known = _notebook(self, _key(rho), _key(tolerance), power, ctx.prec)
        if not known:
            known["moment"] = self._moment(rho, power, tolerance)
        return known["moment"]

    @property
    def is_deterministic(self) -> bool:
        return lower(self.lowered).is_deterministic

    @property
    def is_discrete(self) -> bool:
        return facts.is_discrete(self.lowered)

    @property
    def has_density_part(self) -> bool:
        """Whether some of the output has a density, whatever z is."""
        lowered = lower(self.lowered)
        is_plain = not lowered.depends_on_z and any(b.variables and b.weight.is_positive for b in lowered.branches)
        return is_plain or bool(constant(lowered.noise_after) > 0)

    @property
    def is_blurred(self) -> bool:
        """Whether it adds Gaussian noise to its input or to its output."""
        return bool(constant(lower(self.lowered).noise_before) + constant(lower(self.lowered).noise_after) > 0)

    @property
    def is_even(self) -> bool:
        return symmetry.is_even(self.lowered)

    @property
    def is_centred(self) -> bool:
        return symmetry.is_centred(self.lowered)

    def levels(self) -> list[list[arb]]:
        """The value on each step of each branch, if the output is shown to have finitely many."""
        return [list(map(constant, levels)) for levels in facts.steps_of(self.lowered)]

    def affine_parts(self) -> tuple[arb, arb] | None:
        """The squared slope and the variance that is added, if the output is affine in z with Gaussian noise."""
        parts = facts.affine_parts(self.lowered)
        return parts and (constant(parts[0]), constant(parts[1]))
