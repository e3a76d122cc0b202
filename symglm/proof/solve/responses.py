"""What stages answer at a state. Each object here computes its own numbers, so none can be made up."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

from flint import arb

from symglm.formula.precision import widened
from symglm.proof.protocol import Tolerances
from symglm.proof.solve.bends import spreads
from symglm.proof.solve.chain import INFINITY, LOWER, BallChain, State, inputs, require, same
from symglm.proof.solve.spectra import answer


class Ends(NamedTuple):
    """Exact ends. `high` may be +∞."""

    low: arb
    high: arb


def _net(number: arb, other: arb, most: arb) -> Ends:
    """number/(1 − other·number), which grows with the number and is known to lie between 0 and `most`."""
    ends = [end.max(0) for end in (number.lower(), number.upper())] if number.is_finite() else [arb.nan()] * 2
    low, high = (end / (1 - other * end) if other * end < 1 else arb.nan() for end in ends)
    return Ends(low.lower() if low > 0 else arb(0), high.upper() if high < most else most)


def place_of(v: arb | None, r: arb | None) -> State:
    """The strengths 1/v and r of a stage's two Gaussian channels. One that is absent is 0."""
    return [arb(0) if v is None else 1 / v, arb(0) if r is None else r]


@dataclass(frozen=True, eq=False)
class Response:
    """M and J of one stage, evaluated to these tolerances or continued along a tangent. NaN if nothing is known."""

    chain: BallChain
    stage: int
    state: InitVar[Sequence[arb]]
    means: InitVar["Tolerances | Tangent"]
    v: arb | None = field(init=False)
    r: arb | None = field(init=False)
    mmse: arb = field(init=False)
    fisher: arb = field(init=False)

    def __post_init__(self, state: Sequence[arb], means: "Tolerances | Tangent") -> None:
        require(0 <= self.stage <= self.chain.links == len(state) / 2, "there is no such stage")
        v, r = inputs(self.chain.state_near(state), self.stage)
        vars(self).update(v=v, r=r)
        if isinstance(means, Tolerances):
            seen = self.chain.observe(self.stage, v, r, means)
            mmse, fisher = arb(0) if r is not None and r == INFINITY else seen.mmse, seen.fisher
        else:
            of_z, mmse = Tangent.errors(means, self)
            fisher = self.place[0] * (1 - self.place[0] * of_z)
        vars(self).update(mmse=mmse, fisher=fisher)

    @property
    def place(self) -> State:
        return place_of(self.v, self.r)

    @property
    def errors(self) -> State:
        """Z and M."""
        return [arb(0) if self.v is None else self.v * (1 - self.v * self.fisher), self.mmse]

    @cached_property
    def messages(self) -> tuple[Ends, Ends]:
        """The variance u for the link above, and the precision γ for the one below: Lemma 1 of docs/weights.md."""
        chain, v, r = self.chain, arb(0) if self.v is None else self.v, self.r
        power = chain.moments[self.stage].upper()
        if (parts := chain.stages[self.stage].affine_parts()) is None:
            return _net(self.mmse, self.place[1], power), _net(self.fisher, v, INFINITY)
        (gain, added), noise = parts, chain.noise if r is None else arb(0) if r == INFINITY else 1 / r
        precision = arb(0) if gain.is_zero() or (r is not None and r == 0) else gain / (added + noise)
        return _net(gain * v + added, arb(0), power), _net(precision, arb(0), INFINITY)


def axes(chain: BallChain, stage: int) -> list[int]:
    """Which of the two entries of a place this stage has."""
    return [0] * (stage > 0) + [1] * (stage < chain.links)


def _spreads_over(chain: BallChain, stage: int, places: Sequence[State]) -> State:
    least = [min(entry.lower() for entry in entries) for entries in zip(*places, strict=True)]
    return spreads(chain, stage, 1 / least[0], least[1], 6)


def remainders(anchor: Response, place: State, others: Sequence[State]) -> State:
    """Lemma 3 of docs/weights.md: the error of Z and M along a tangent whose quotients were taken at `others`."""
    places, present = (anchor.place, place, *others), axes(anchor.chain, anchor.stage)
    bounds = _spreads_over(anchor.chain, anchor.stage, places)
    region = [reduce(arb.union, entries) for entries in zip(*places, strict=True)]
    across = sum(bounds[axis] * 2 * region[axis].rad() for axis in present)
    along = sum(bounds[axis] * abs(place[axis] - anchor.place[axis]) for axis in present)
    return [6 * bound * across * along for bound in bounds]


@dataclass(frozen=True)
class Tangent:
    """Continues a stage from `anchor`, with the difference quotients from `base` to one of `steps` on each axis."""

    anchor: Response
    base: Response
    steps: tuple[Response, ...]

    def errors(self, target: Response) -> State:
        chain, stage, base, errors = target.chain, target.stage, self.base, self.anchor.errors
        parts = (self.anchor, base, *self.steps)
        require(all(part.chain is chain and part.stage == stage for part in parts), "a tangent is of another stage")
        for axis, step in zip(axes(chain, stage), self.steps, strict=True):
            # The other coordinate may have slipped, which moves each error by at most two spreads times as much.
            bounds = _spreads_over(chain, stage, (base.place, step.place))
            slip = bounds[1 - axis] * abs(step.place[1 - axis] - base.place[1 - axis])
            share = (target.place[axis] - self.anchor.place[axis]) / (step.place[axis] - base.place[axis])
            for row, bound in enumerate(bounds):
                errors[row] += share * widened(step.errors[row] - base.errors[row], bound * slip)
        return list(map(widened, errors, remainders(self.anchor, target.place, [part.place for part in parts])))


def image(responses: Sequence[Response], side: int = LOWER) -> State:
    """One step of state evolution. With a spectrum, each ball only holds a bound for a front of this side."""
    chain, below, above = responses[0].chain, responses[:-1], responses[1:]
    if chain.is_gaussian:
        return [each.mmse for each in below] + [a * each.fisher for a, each in zip(chain.ratios, above, strict=True)]
    links = zip(chain.laws, below, above, strict=True)
    answers = [answer(law, u.messages[0][side == LOWER], g.messages[1][side != LOWER]) for law, u, g in links]
    return [v for v, _ in answers] + [r for _, r in answers]


@dataclass(frozen=True)
class Probe:
    """A state at which every stage has responded. A margin is how far one step carries an unknown onward."""

    side: int
    responses: tuple[Response, ...]

    def __post_init__(self) -> None:
        found = [(each.chain, each.stage) for each in self.responses]
        require(found == [(self.chain, k) for k in range(self.chain.links + 1)], "a probe needs each stage once")
        require(self.side in (LOWER, -LOWER), "there is no such side")

    @property
    def chain(self) -> BallChain:
        return self.responses[0].chain

    @property
    def state(self) -> State:
        return [each.v for each in self.responses[1:]] + [each.r for each in self.responses[:-1]]

    @cached_property
    def margins(self) -> tuple[arb, ...]:
        pairs = enumerate(zip(self.state, image(self.responses, self.side), strict=True))
        return tuple(self.side * (old - new if k < self.chain.links else new - old) for k, (old, new) in pairs)

    def is_wall(self, first: int = 0) -> bool:
        """Whether each unknown that is off the edge has a positive margin, in the links from `first` on."""
        unknowns = enumerate(zip(self.state, self.chain.edge(self.side), self.margins, strict=True))
        return all(same(x, end) or margin > 0 for k, (x, end, margin) in unknowns if k % self.chain.links >= first)
