"""Proved bounds on the fixed points and on their cost. Part of the trusted code: lemmas 2 and 5 of docs/weights.md."""

from dataclasses import dataclass

from flint import arb

from symglm.solving.ball_chain import INFINITY, State
from symglm.solving.chain import inputs
from symglm.solving.spectral.ball_chain import SpectralBallChain
from symglm.solving.spectrum import Law, answer


@dataclass
class Corner:
    """A bound on a set of fixed points: each knows at most as much if `is_informed`, and else at least as much.

    `variances` and `precisions` bound their u and γ in the same sense.
    """

    chain: SpectralBallChain
    is_informed: bool
    state: State
    variances: State
    precisions: State

    @staticmethod
    def at(chain: SpectralBallChain, is_informed: bool, state: State | None = None) -> "Corner":
        """By default the edge, which bounds every fixed point."""
        zeros, infinities = [arb(0)] * chain.links, [INFINITY] * chain.links
        if is_informed:
            return Corner(chain, True, list(state or zeros + infinities), zeros, infinities)
        return Corner(chain, False, list(state or chain.rho + zeros), [rho.upper() for rho in chain.powers], zeros)

    def copy(self) -> "Corner":
        return Corner(self.chain, self.is_informed, list(self.state), list(self.variances), list(self.precisions))

    def is_inside(self, index: int, value: arb, other: arb) -> bool:
        """Whether `value` is certainly a tighter bound on this unknown than `other`."""
        return bool(value > other if (index < self.chain.links) == self.is_informed else value < other)

    def _listen(self, stage: int, accuracy: float) -> None:
        variance, precision = self.chain.message(stage, self.state, accuracy)
        if stage < self.chain.links:
            known = self.variances[stage]
            self.variances[stage] = max(known, variance.low) if self.is_informed else min(known, variance.high)
        if stage:
            known = self.precisions[stage - 1]
            self.precisions[stage - 1] = min(known, precision.high) if self.is_informed else max(known, precision.low)

    def _answer(self, link: int) -> tuple[arb, arb]:
        """Bounds in the form that a state takes."""
        chain, precision = self.chain, self.precisions[link]
        v, r = answer(chain.laws[link], self.variances[link], precision) if precision.is_finite() else [arb.nan()] * 2
        if self.is_informed:
            return min(v.lower(), chain.top[link]) if v > 0 else arb(0), r.upper() if r.is_finite() else INFINITY
        return v.abs_upper() if v.abs_upper() <= chain.top[link] else chain.rho[link], r.lower() if r > 0 else arb(0)

    def tighten(self, index: int, bound: arb) -> None:
        if self.is_inside(index, bound, self.state[index]):
            self.state[index] = bound

    def sweep(self, accuracy: float) -> None:
        """Down the chain and up again."""
        links = self.chain.links
        for stage in [*range(links, -1, -1), *range(1, links)]:
            self._listen(stage, accuracy)
            for link in range(max(stage - 1, 0), min(stage + 1, links)):
                for index, bound in zip((link, links + link), self._answer(link), strict=True):
                    self.tighten(index, bound)

    def image(self, accuracy: float) -> State:
        """A bound on one step of state evolution from the state of a corner that `at` has just made."""
        for stage in range(self.chain.links + 1):
            self._listen(stage, accuracy)
        errors, signals = zip(*map(self._answer, range(self.chain.links)), strict=True)
        return [*errors, *signals]

    def escapes(self, image: State) -> list[int]:
        """The unknowns in which this state may lie outside the corner."""
        pairs = enumerate(zip(image, self.state, strict=True))
        return [k for k, (new, old) in pairs if not (new is old or new == old or self.is_inside(k, new, old))]


def _link_terms(law: Law, s: arb, other: arb) -> tuple[arb, arb, arb]:
    """The three terms of G. The first two fall with s, and the last, taken at `other`, grows."""
    means = law.means(s)
    return means.inputs.log(), law.alpha * means.outputs.log(), law.log_det(other)


@dataclass
class Box:
    """The fixed points between two corners."""

    least: Corner
    most: Corner

    @staticmethod
    def whole(chain: SpectralBallChain) -> "Box":
        return Box(Corner.at(chain, False), Corner.at(chain, True))

    @property
    def is_empty(self) -> bool:
        return any(
            self.least.is_inside(k, *ends) for k, ends in enumerate(zip(self.least.state, self.most.state, strict=True))
        )

    @property
    def is_ordered(self) -> bool:
        """Certainly not empty."""
        return not self.least.escapes(self.most.state)

    def balls(self) -> State:
        return [one.union(other) for one, other in zip(self.least.state, self.most.state, strict=True)]

    def split(self, index: int, cut: arb) -> list["Box"]:
        """The parts in which this unknown knows at most and at least as much as `cut`."""
        chain = self.least.chain
        poorer, richer = (Box(self.least.copy(), self.most.copy()) for _ in range(2))
        cut = min(cut.mid(), chain.top[index]) if index < chain.links else cut.mid()
        poorer.most.tighten(index, cut)
        richer.least.tighten(index, cut)
        return [poorer, richer]

    def _products(self, link: int) -> tuple[arb, arb]:
        """The least and the largest s = u·γ. The second is NaN if there is no bound."""
        least, most = self.least, self.most
        largest = least.variances[link] * most.precisions[link]
        return most.variances[link] * least.precisions[link], largest if largest.is_finite() else arb.nan()

    def _informations(self, state: State, tolerance: arb) -> arb:
        chain = self.least.chain
        shares = ((tolerance / (width * 2 * len(chain.widths))).lower() for width in chain.widths)
        informations = (chain.information(k, *inputs(state, k), share) for k, share in enumerate(shares))
        return sum(width * information for width, information in zip(chain.widths, informations, strict=True))

    def cost_floor(self, tolerance: arb) -> arb:
        """No fixed point in the box costs less."""
        chain, links = self.least.chain, self.least.chain.links
        signals = self.least.state[links:]
        total = self._informations(self.most.state[:links] + signals, tolerance)
        for link, law in enumerate(chain.laws):
            smallest, largest = self._products(link)
            floors = [-(signals[link] * self.least.variances[link]).log1p()]
            if largest.is_finite():
                terms = _link_terms(law, largest, smallest)
                floors += [sum(terms), *terms[:2]]
            else:
                floors += [(1 - law.alpha).log(), law.alpha * (1 - 1 / law.alpha).log()]
            total += chain.widths[link] * max(floor.lower() for floor in floors if floor.is_finite()) / 2
        return total.lower() if total.is_finite() else -INFINITY

    def cost(self, tolerance: arb) -> arb:
        """A ball around the cost of every fixed point in a narrow box."""
        chain, links, least, most = self.least.chain, self.least.chain.links, self.least, self.most
        total = self._informations(least.state, tolerance)
        for link, law in enumerate(chain.laws):
            (smallest, largest), place = self._products(link), links + link
            if not largest.is_finite():
                return arb.nan()
            mmse = least.variances[link] / (1 + least.state[place] * least.variances[link])
            fisher = most.precisions[link] / (1 + most.state[link] * most.precisions[link])
            low = sum(_link_terms(law, largest, smallest)) - law.alpha * fisher * (least.state[link] - most.state[link])
            high = sum(_link_terms(law, smallest, largest)) + mmse * (most.state[place] - least.state[place])
            total += chain.widths[link] * low.union(high) / 2
        return total
