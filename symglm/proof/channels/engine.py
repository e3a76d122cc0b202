"""The entry points of the certified method: exact cases, the reduction of Gaussian noise, and the precision."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

import sympy as sp
from flint import arb

from symglm.algebra.order import sign
from symglm.analysis.lowering import Branch, Lowered, lower
from symglm.errors import NoProofError
from symglm.formula.compiler import POINTS, compile_formula, constant
from symglm.formula.precision import working_precision
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution
from symglm.methods.exact import exact_entries
from symglm.methods.protocol import Point
from symglm.proof.channels.additive import observe_noise_alone, split_off_input
from symglm.proof.channels.counts import observe_counts
from symglm.proof.channels.latent import with_steps_averaged
from symglm.proof.channels.noiseless import observe_noiseless
from symglm.proof.channels.noisy import moment, moment_bound, observe_noisy, scaled, unobserved_variance
from symglm.proof.channels.plane import Input
from symglm.proof.integrals.gauss import log_above
from symglm.proof.integrals.means import bits_of
from symglm.proof.protocol import Observation, Tolerances

_GUARD_BITS = 64
_V, _NOISE = sp.Dummy("v", positive=True), sp.Dummy("noise", positive=True)


def _ball(number: sp.Expr | arb) -> arb:
    """Exactly zero, or a narrow positive ball."""
    if not isinstance(number, arb):
        return constant(number) if sign(number) else arb(0)
    if not (number.is_zero() or (number > 0 and number.rel_accuracy_bits() >= 40)):
        raise NoProofError(f"The input {number} is neither zero nor a narrow positive ball.")
    return number


def _law(lowered: Lowered, q: sp.Expr | arb, v: sp.Expr | arb) -> Input:
    if not lowered.depends_on_z:
        return Input(arb(0), arb(0))
    law = Input(_ball(q), _ball(v) + _ball(lowered.noise_before))
    if law.normal is None:
        raise NoProofError("The input of the channel has no variance.")
    return law


def _branches(lowered: Lowered) -> tuple[Branch, ...]:
    return with_steps_averaged(lowered.branches)


def _mean_power(source: Channel | Distribution, rho: sp.Expr | arb, power: int, tolerance: arb) -> arb:
    lowered = lower(source)
    with working_precision(2 * bits_of(tolerance) + 4 * _GUARD_BITS):
        law = _law(lowered, sp.S.Zero, rho)
        if (rate := lowered.poisson_rate) is not None:
            return moment([Branch(sp.S.One, rate + (power - 1) * rate**2)], law, 1, tolerance)
        return moment(_branches(lowered), law, power, tolerance) + (power - 1) * _ball(lowered.noise_after)


def second_moment(source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
    return _mean_power(source, rho, 2, tolerance)


def expectation(source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
    """E X when z has variance `rho`."""
    return _mean_power(source, rho, 1, tolerance)


def _exact(lowered: Lowered, point: Point) -> dict[str, arb]:
    v, noise = _ball(point.v), arb(1) if point.noise is sp.oo else _ball(point.noise)
    symbolic_noise = sp.oo if point.noise is sp.oo else sp.S.Zero if noise.is_zero() else _NOISE
    infinities = {sp.oo: arb.pos_inf(), -sp.oo: arb.neg_inf()}
    return {
        name: infinities[formula] if formula in infinities else compile_formula(formula, (_V, _NOISE), POINTS)(v, noise)
        for name, formula in exact_entries(lowered, sp.S.Zero if v.is_zero() else _V, symbolic_noise).items()
    }


def observe(source: Channel | Distribution, point: Point, tolerances: Tolerances) -> Observation:
    lowered = lower(source)
    asked = {field.name: getattr(tolerances, field.name) for field in fields(tolerances)}
    places = max((bits_of(tolerance) for tolerance in asked.values() if tolerance is not None), default=0)
    with working_precision(2 * places + 4 * _GUARD_BITS):
        exact = _exact(lowered, point)
        left = Tolerances(**{name: None if name in exact else tolerance for name, tolerance in asked.items()})
        if all(name in exact or tolerance is None for name, tolerance in asked.items()):
            return replace(Observation(arb.nan(), arb.nan(), arb.nan()), **exact)
        law, noise = _law(lowered, point.q, point.v), None if point.noise is sp.oo else _ball(point.noise)
        if lowered.poisson_rate is not None:
            seen = _counted(lowered.poisson_rate, law, noise, left)
        elif (split := split_off_input(lowered.branches)) is not None:
            seen = _added_to_input(*split, law, noise, _ball(lowered.noise_after), left)
        else:
            seen = _with_noise_after(_branches(lowered), law, noise, _ball(lowered.noise_after), left)
        return replace(seen, **exact)


def _bits_needed(branches: Sequence[Branch], law: Input, noise: arb | None, tolerances: Tolerances) -> int:
    """The places that the integrals need on the plane, plus the size of its coordinates."""
    noisy = noise is not None and not noise.is_zero()
    output_unit = noise if noisy else arb(1)
    units = arb(1), output_unit, law.scale**2 if law.normal else arb(1)
    pairs = zip((tolerances.information, tolerances.mmse, tolerances.fisher), units, strict=True)
    places = max(bits_of(tolerance / unit) for tolerance, unit in pairs if tolerance is not None)
    size = (law.q + law.v) * law.scale**2 + 1
    if noise is None or noisy:
        size += (1 + moment_bound(branches, law, 2)) / output_unit
    coordinates = math.ceil(log_above(size) / math.log(2))
    # Near a critical point, a sharp output resolves z only to the square root of its own precision.
    return (places + _GUARD_BITS) * (1 if noisy else 2) + (coordinates if noise is None else coordinates // 2)


def _counted(rate: sp.Expr, law: Input, noise: arb | None, tolerances: Tolerances) -> Observation:
    if noise is not None and not noise.is_zero():
        raise NoProofError("Poisson counts cannot have noise added.")
    with working_precision(_bits_needed((), law, noise, tolerances)):
        if noise is not None:
            return observe_counts(rate, law, tolerances)
        # A count's variance is its rate.
        branches, share = [Branch(sp.S.One, rate)], scaled(tolerances.mmse, arb(0.5))
        spread = arb(0) if law.v.is_zero() else unobserved_variance(branches, law, share)
        return Observation(arb(0), spread + moment(branches, law, 1, share), arb(0))


def _with_noise_after(
    branches: tuple[Branch, ...], law: Input, noise: arb | None, after: arb, tolerances: Tolerances
) -> Observation:
    """Gaussian noise after the activation joins the channel's; lemma 12 gives the entries for X itself."""
    if noise is None:
        with working_precision(_bits_needed(branches, law, None, tolerances)):
            return Observation(arb(0), after + unobserved_variance(branches, law, tolerances.mmse), arb(0))
    total = noise + after
    if total.is_zero():
        with working_precision(_bits_needed(branches, law, total, tolerances)):
            return observe_noiseless(branches, law, tolerances)
    kept = noise / total
    inner = replace(tolerances, mmse=scaled(tolerances.mmse, kept**-2))
    with working_precision(_bits_needed(branches, law, total, inner)):
        seen = observe_noisy(branches, law, total, inner)
    return _for_whole_output(seen, noise, after)


def _for_whole_output(seen: Observation, noise: arb, after: arb) -> Observation:
    kept = noise / (noise + after)
    extra = (2 * arb.pi() * arb.const_e() * after if noise.is_zero() else 1 + after / noise).log() / 2
    return Observation(seen.information + extra, after * kept + kept * kept * seen.mmse, seen.fisher)


def _added_to_input(
    slope: sp.Expr, branches: tuple[Branch, ...], law: Input, noise: arb | None, after: arb, tolerances: Tolerances
) -> Observation:
    """What is unknown of a·z is more Gaussian noise, and what remains is a prior."""
    square, no_input = constant(slope**2), Input(arb(0), arb(0))
    after += square * law.v
    if noise is None:
        return _with_noise_after(branches, no_input, noise, after, tolerances)
    total = noise + after
    if total.is_zero():
        seen = observe_noise_alone(branches, replace(tolerances, fisher=scaled(tolerances.fisher, 1 / square)))
        return replace(seen, fisher=seen.fisher if seen.fisher == arb.pos_inf() else square * seen.fisher)
    wanted = scaled(tolerances.mmse, (total / noise) ** 2), scaled(tolerances.fisher, total**2 / square)
    mmse = min((tolerance for tolerance in wanted if tolerance is not None), default=None)
    seen = _with_noise_after(branches, no_input, total, arb(0), Tolerances(tolerances.information, mmse, None))
    return _for_whole_output(replace(seen, fisher=square * (1 - seen.mmse / total) / total), noise, after)
