"""A chain evaluated by one of the three methods, in balls. Part of the trusted code of the certificate."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb, ctx

from symglm.analysis.lowering import lower
from symglm.errors import InputError, NoProofError
from symglm.formula.compiler import constant
from symglm.formula.precision import to_fraction, widened
from symglm.inputs.channel import Channel
from symglm.inputs.validity import check_channel
from symglm.methods.choice import method_named
from symglm.methods.protocol import Point
from symglm.proof.protocol import Observation, Tolerances
from symglm.proof.value import Value
from symglm.runtime import checkpoint, reporting_to
from symglm.solving.chain import Chain, Source, cost, image, inputs, is_discrete
from symglm.solving.float_chain import FloatChain, Vector

State = list[arb]
INFINITY = arb.pos_inf()


def exactly(point: arb) -> sp.Rational:
    return sp.Rational(to_fraction(point))


def _given(ball: arb, method: str) -> sp.Expr | arb:
    """Only the certified method takes balls; for the others the midpoint stands in."""
    return ball if method == "certified" and not ball.is_exact() else exactly(ball)


@lru_cache(maxsize=1024)
def _second_moments(
    sources: tuple[Source, ...], sizes: tuple[float, ...], gains: tuple[Value, ...], method: str, digits: int, bits: int
) -> State:
    moments = [arb(0)]
    for number, (source, size) in enumerate(zip(sources, sizes[1:], strict=True)):
        rho = moments[-1] * gains[number - 1]._ball() if gains and number else moments[-1]
        checkpoint("Second moments")
        tolerance = (arb(size or 1) * arb(10) ** -digits).lower()
        moment = method_named(method).second_moment(source, _given(rho, method), tolerance)
        if rho > 0 and method != "certified":
            moment = widened(moment, moment * rho.rad() / rho.mid())
        if not (moment > 0 or (moment.is_finite() and len(moments) == len(sources))):
            raise NoProofError(f"The second moment of {source} was not shown to be positive and finite.")
        moments.append(moment)
    return moments


@lru_cache(maxsize=4096)
def _notebook(method: str, source: Source, *point: object) -> dict[str, arb]:
    """The latest ball of each entry at one point. Neighbouring boxes share their corners."""
    return {}


def _observe(method: str, source: Source, point: Point, tolerances: Tolerances) -> Observation:
    numbers = (point.q, point.v, point.noise)
    known = _notebook(method, source, *((exactly(x), exactly(x.rad())) if isinstance(x, arb) else x for x in numbers))
    wanted = {name: tolerance for name, tolerance in vars(tolerances).items() if tolerance is not None}
    missing = {
        name: t for name, t in wanted.items() if not (name in known and (method == "float" or known[name].rad() <= t))
    }
    if missing:
        with reporting_to(None):
            seen = method_named(method).observe(source, point, Tolerances(*map(missing.get, vars(tolerances))))
        known |= {name: getattr(seen, name) for name in (vars(tolerances) if method == "float" else missing)}
    return Observation(*(known[name] if name in wanted else arb.nan() for name in vars(tolerances)))


class BallChain:
    """Use it inside `working_precision`.

    In a state, each r is exact or +∞. Each v is exact and at most `top`, or is the ball `rho` itself.
    """

    def __new__(cls, chain: Chain, method: str, digits: int) -> "BallChain":
        if not chain.spectra:
            return object.__new__(cls)
        from symglm.solving.spectral.ball_chain import SpectralBallChain

        return object.__new__(SpectralBallChain)

    def __init__(self, chain: Chain, method: str, digits: int) -> None:
        """`digits` is the relative accuracy of the second moments."""
        self.chain, self.method, self.links = chain, method, chain.links
        self.floats = FloatChain(chain)
        gains = tuple(Value._from_ball(gain, "certified", digits) for gain in self._gains())
        self.moments = _second_moments(
            chain.below + chain.sources, tuple(self.floats.moments), gains, method, digits, ctx.prec
        )
        self._rho_in = list(self.moments)
        for layer, gain in enumerate(gains, 1):
            self._rho_in[layer] *= gain._ball()
        self._rho_in, self.powers = self._rho_in[len(chain.below) :], self.moments[len(chain.below) + 1 : -1]
        self.rho = self._rho_in[1:-1]
        # The certified method needs q = ρ − v to 40 bits.
        gap = 2**42 if method == "certified" else 0
        self.top = [(rho * (1 - arb(2) ** (64 - ctx.prec)) - gap * rho.rad()).lower() for rho in self.rho]
        if not all(top > 0 for top in self.top):
            raise NoProofError("The second moments are not known accurately enough.")
        self.widths = [constant(width) for width in chain.widths]
        self.noise = chain.noise
        self._higher_moments: dict[tuple[int, int], arb] = {}

    def _gains(self) -> State:
        """For each layer of a chain with spectra, the variance of z over the second moment of x."""
        return []

    @property
    def ratios(self) -> State:
        return [self.widths[link + 1] / self.widths[link] for link in range(self.links)]

    def observe(self, stage: int, v: arb | None, r: arb | None, tolerances: Tolerances) -> Observation:
        """With r = ∞ or no output noise, `information` is an entropy."""
        checkpoint()
        rho = self._rho_in[stage]
        v = arb(0) if v is None else v
        q = arb(0) if v is rho else rho - v
        noise = self.noise if r is None else sp.S.Zero if r == INFINITY else sp.oo if r == 0 else 1 / exactly(r)
        point = Point(_given(q, self.method), _given(v, self.method), noise)
        seen = _observe(self.method, self.chain.sources[stage], point, tolerances)
        if self.method == "certified" or rho.is_exact():
            return seen
        entries = (seen.information, seen.mmse, seen.fisher)
        return Observation(*(widened(x, x * rho.rad() / rho.mid()) if x.is_finite() else x for x in entries))

    def information(self, stage: int, v: arb | None, r: arb | None, tolerance: arb) -> arb:
        """I_ℓ, or H(Y|V) for a noiseless output. +∞ stands for 'no upper bound is known' when r = ∞."""
        source = self.chain.sources[stage]
        is_known = v is None or v == 0
        if is_known and self._rho_in[stage] > 0 and lower(source).is_deterministic:
            has_density = r is None and self.noise == 0 and not is_discrete(source)
            return arb.neg_inf() if has_density else arb(0)
        if r is not None and r == INFINITY and not is_discrete(source):
            return INFINITY
        return self.observe(stage, v, r, Tolerances(tolerance, None, None)).information

    def respond(self, stage: int, state: State, tolerances: Sequence[arb | None]) -> Observation:
        """M and J of one stage, given the tolerance of each unknown. NaN means that nothing is known.

        More tolerances, one for each stage, have its I computed in the same pass and kept for later.
        """
        v, r = inputs(state, stage)
        mmse = tolerances[stage] if r is not None and r.is_finite() else None
        fisher = tolerances[self.links + stage - 1] if stage else None
        fisher = None if fisher is None else (fisher / self.ratios[stage - 1]).lower()
        seen = Observation(arb.nan(), arb.nan(), arb.nan())
        on_edge = (v is not None and v == 0) or (r is not None and r == INFINITY)
        if mmse is not None or fisher is not None:
            # On the edge of perfect recovery a missing bound only slows the search down.
            with suppress(*[NoProofError] * (on_edge and self.method == "certified")):
                information = None if on_edge else next(iter(tolerances[2 * self.links + stage :]), None)
                seen = self.observe(stage, v, r, Tolerances(information, mmse, fisher))
        return Observation(
            arb.nan(),
            arb(0) if r is not None and r == INFINITY else arb.nan() if mmse is None else seen.mmse,
            arb.nan() if fisher is None else seen.fisher,
        )

    def step(self, state: State, tolerances: Sequence[arb | None]) -> State:
        return image([self.respond(stage, state, tolerances) for stage in range(self.links + 1)], self.ratios)

    def cost(self, informations: State, state: State) -> arb:
        return cost(informations, state, self.widths)

    def layer_errors(self, balls: State, signals: Sequence[float], digits: int) -> State:
        """The MMSE of each layer at the fixed points in these balls, whose r in floats are `signals`."""
        return balls[: self.links]

    def moment(self, stage: int, power: int) -> arb:
        """An upper bound on an even moment of X, which may be +∞."""
        if (stage, power) not in self._higher_moments:
            channel, rho = Channel(self.chain.sources[stage]), self._rho_in[stage]
            moment = INFINITY
            with suppress(InputError, NoProofError):
                raised = Channel(channel.formula ** (power // 2), dict(channel.random))
                check_channel(raised, exactly(rho.upper()) if rho > 0 else sp.S.One)
                tolerance = (self.rho[stage] ** (power // 2) / 100).lower()
                moment = method_named(self.method).second_moment(raised, _given(rho, self.method), tolerance)
            self._higher_moments[stage, power] = moment.upper() if moment.is_finite() else INFINITY
        return self._higher_moments[stage, power]

    def state_near(self, numbers: Sequence[arb | float] | Vector) -> State:
        """The nearest state of the form that the class requires."""
        points = [arb(number).mid() for number in numbers]
        points = [point if point > 0 else arb(0) for point in points]
        errors = [v if v <= top else rho for v, top, rho in zip(points, self.top, self.rho, strict=False)]
        return errors + points[self.links :]

    def in_floats(self, state: State) -> Vector:
        """A nearby state that floats can evaluate. It only ever guides the work."""
        v, r = np.split(np.array([float(entry.mid()) for entry in state]), 2)
        floats = self.floats
        return np.concatenate([np.clip(v, floats.floor, floats.rho), np.minimum(r, floats.ratios / floats.floor)])
