"""A chain with given spectra, in balls. Part of the trusted code of the certificate."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from flint import arb

from symglm.formula.precision import widened
from symglm.solving.ball_chain import INFINITY, BallChain, State
from symglm.solving.chain import Chain, inputs
from symglm.solving.spectral.ball_spectrum import ball_law
from symglm.solving.spectral.stage import Message, Range, Stage
from symglm.solving.spectral_floats import SpectralFloatChain
from symglm.solving.spectrum import answer, link_cost


class SpectralBallChain(BallChain):
    floats: SpectralFloatChain

    def __init__(self, chain: Chain, method: str, digits: int) -> None:
        # The second moments are asked for to twice the digits of the results, and 16 more.
        self._digits = max((digits - 16) // 2, 1) if method != "float" else 15
        self._all_laws = [ball_law(spectrum, method, self._digits) for spectrum in chain.spectra]
        self.laws = self._all_laws[len(chain.below) :]
        super().__init__(chain, method, digits)

    def _gains(self) -> State:
        return [law.means(arb(0)).passed / law.alpha for law in self._all_laws]

    @cached_property
    def unseen(self) -> list[float]:
        """For each link, the share of an error's natural size below which no result can show it."""
        sizes = np.maximum(np.maximum(self.floats.rho, self.floats.powers), 1)
        return list(np.minimum(max(10.0 ** (-2 * self._digits), 1e-280) / sizes, self.floats.floor / self.floats.rho))

    @cached_property
    def stages(self) -> list[Stage]:
        unseen = [*(self.unseen * self.floats.powers), 0.0]
        return [Stage(self, index, float(size)) for index, size in enumerate(unseen)]

    def message(self, stage: int, state: State, accuracy: float) -> Message:
        return self.stages[stage].message(*inputs(state, stage), accuracy)

    def _messages(self, link: int, state: State, accuracy: float) -> tuple[Range, Range]:
        """For estimates. Like the floats, it gives a noiseless output a very small noise."""
        variance, precision = self.message(link, state, accuracy)[0], self.message(link + 1, state, accuracy)[1]
        cap = arb(self.floats.most_precise[link])
        if self.noise == 0 and precision.high > cap:
            precision = Range(cap, cap)
        if self.noise == 0 and state[self.links + link] > cap / 1e8 and variance.high >= self.powers[link]:
            variance = Range(variance.high, variance.high)
        return variance, Range(precision.low.min(cap), cap if precision.high > cap else precision.high)

    def _answer(self, link: int, state: State, accuracy: float) -> tuple[arb, arb]:
        law, cap = self.laws[link], self.floats.most_precise[link]
        variance, precision = self._messages(link, state, accuracy)
        least, most = answer(law, variance.high, precision.low), answer(law, variance.low, precision.high)
        v, r = (one.union(other) for one, other in zip(least, most, strict=True))
        if precision.low >= cap:
            if state[link] < self.floats.floor[link] / 2:
                v = arb(0)
            exact_v, exact_r = answer(law, variance.low, (precision.high * 1e20).mid())
            return widened(v, (v - exact_v) * (v > 0)), r if r > cap / 1e8 else widened(r, r - exact_r)
        return v, r

    def step(self, state: State, tolerances: Sequence[arb | None]) -> State:
        sizes = np.abs(self.floats.scales(self.in_floats(state)))
        asked = [
            float((allowed / size).mid())
            for allowed, size in zip(tolerances, sizes, strict=True)
            if allowed is not None
        ]
        stepped, accuracy = list(state), max(min(asked, default=1.0) / 4, 1e-300)
        for link in range(self.links):
            if state[self.links + link].is_finite():
                stepped[link], stepped[self.links + link] = self._answer(link, state, accuracy)
        return stepped

    def cost(self, informations: State, state: State) -> arb:
        """For estimates: the cost is stationary in u and γ, so their errors count in squares."""
        total = sum(width * information for width, information in zip(self.widths, informations, strict=True))
        for link, law in enumerate(self.laws):
            v, r = state[link], state[self.links + link]
            if r.is_finite():
                variance, precision = self._messages(link, state, 10.0 ** -min(self._digits // 2 + 8, 300))
                costs = [link_cost(law, v, r, u, g) for u in variance for g in precision]
                middle = link_cost(law, v, r, *(((ends.low + ends.high) / 2).mid() for ends in (variance, precision)))
                spread = max((middle - cost).mid().abs_upper() for cost in costs)
                unmodelled = (
                    10 * law.alpha / (1 + v * precision.low) * (precision.low >= self.floats.most_precise[link])
                )
                total += self.widths[link] * widened(middle, spread + unmodelled)
        return total

    def corners(self, balls: State) -> tuple[State, State]:
        """The least and the most informed state within the balls."""
        errors, signals = balls[: self.links], balls[self.links :]
        least = [
            v.upper().max(0) if v.upper() <= top else rho
            for v, top, rho in zip(errors, self.top, self.rho, strict=True)
        ]
        most = [v.lower().max(0).min(top) for v, top in zip(errors, self.top, strict=True)]
        least += [r.lower().max(0) if r.is_finite() else INFINITY for r in signals]
        return least, most + [r.upper().max(0) if r.is_finite() else INFINITY for r in signals]

    def layer_errors(self, balls: State, signals: Sequence[float], digits: int) -> State:
        least, most = self.corners(balls)
        errors, accuracy = [], max(10.0 ** -(digits + 1), 1e-300)
        for link, signal in enumerate(signals):
            if signal == math.inf:
                errors.append(arb(0))
                continue
            high, low = (
                self.message(link, least, accuracy).variance.high,
                self.message(link, most, accuracy).variance.low,
            )
            errors.append(
                (high / (1 + least[self.links + link] * high)).union(low / (1 + most[self.links + link] * low))
            )
        return errors
