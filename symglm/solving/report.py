"""Puts the reported quantities together, from proofs where they succeed and from estimates elsewhere."""

import math
from dataclasses import dataclass, field
from functools import reduce

from flint import arb

from symglm.formula.compiler import constant
from symglm.formula.precision import widened
from symglm.proof.protocol import Tolerances
from symglm.proof.value import Value
from symglm.solving.ball_chain import INFINITY, BallChain, State
from symglm.solving.chain import Chain, is_discrete, steps_of
from symglm.solving.estimates import Located, estimate
from symglm.solving.fronts import Box
from symglm.solving.landscape import Branch, Branches, find_branches, is_unbounded
from symglm.solving.moves import Pace, UndecidedError
from symglm.solving.results import FixedPoint, Solution
from symglm.solving.search import Search, uninformed_box
from symglm.solving.theorems import coverage

_NOISELESS = "with no noise and a continuous output the optimum is not proved global"


@dataclass(frozen=True)
class Claim:
    """Fixed points with their enclosures, a ball around their cost, and why that is unproved, if it is."""

    points: dict[Branch, Located]
    cost: arb
    doubt: str | None = None
    is_enclosed: bool = False
    """True if the points are proved to be fixed points, whatever else is in doubt."""

    def hull(self, index: int) -> arb:
        return reduce(arb.union, (point.state[index] for point in self.points.values()))

    def errors(self, chain: BallChain, digits: int) -> State:
        each = (chain.layer_errors(point.state, branch.r, digits) for branch, point in self.points.items())
        return [reduce(arb.union, errors) for errors in zip(*each, strict=True)]


def _located(box: Box, cost: arb) -> Located:
    return Located([box.enclosure(index) for index in range(2 * box.chain.links)], cost)


def _joined(one: Located, other: Located) -> Located:
    return Located([a.union(b) for a, b in zip(one.state, other.state, strict=True)], one.cost)


@dataclass
class Solver:
    """The best and the uninformed fixed point of one chain. A proof that has failed is not tried again."""

    chain: BallChain
    found: Branches
    doubts: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._search = Search(self.chain, self.found.branches)
        self._estimates: dict[tuple[Branch, int], Located] = {}
        if self.chain.method == "certified" and self.chain.links and is_unbounded(self.chain.floats):
            self.doubts["best"] = _NOISELESS

    def _pace(self, digits: int) -> Pace:
        return Pace.of(digits)

    def _estimate(self, branch: Branch, digits: int, tolerance: arb | None) -> Located:
        if (branch, digits) not in self._estimates:
            self._estimates[branch, digits] = estimate(self.chain, branch, digits, tolerance)
        return self._estimates[branch, digits]

    def _is_provable(self, part: str) -> bool:
        return self.chain.method == "certified" and part not in self.doubts

    def best(self, digits: int, tolerance: arb) -> Claim:
        chain = self.chain
        if not chain.links:
            information = chain.information(0, None, None, (tolerance / chain.widths[0]).lower())
            return Claim({}, chain.widths[0] * information)
        if self._is_provable("best"):
            try:
                pace = self._pace(digits)
                self._search.narrow(pace, tolerance)
                cost, points = self._search.least_cost(tolerance), dict[Branch, Located]()
                for branch, box in self._search.winners(pace):
                    here = _located(box, cost)
                    points[branch] = _joined(points.get(branch, here), here)
                return Claim(points, cost)
            except UndecidedError as error:
                self.doubts["best"] = f"not proved global: {error}"
        least = self.found.best.cost
        rivals = [b for b in self.found.branches if b.stable and abs(b.cost - least) < 1e-9 * (1 + abs(least))]
        points = {branch: self._estimate(branch, digits, tolerance) for branch in rivals or [self.found.best]}
        if len(points) > 1:
            points = {b: p for b, p in points.items() if not any(other.cost < p.cost for other in points.values())}
        costs = [point.cost for point in points.values()]
        return Claim(points, reduce(arb.min, costs), self.doubts.get("best"))

    def uninformed(self, digits: int, best: Claim) -> Claim:
        branch, search = self.found.uninformed, self._search
        if self._is_provable("uninformed") and self.doubts.get("best") != _NOISELESS:
            try:
                box = uninformed_box(search.outer, branch, self._pace(digits))
                return Claim({branch: _located(box, arb.nan())}, arb.nan())
            except UndecidedError as error:
                self.doubts["uninformed"] = f"not proved: {error}"
        doubt = self.doubts.get("uninformed", self.doubts.get("best"))
        return Claim({branch: self._estimate(branch, digits, None)}, arb.nan(), doubt)


def _solver_of(chain: BallChain, found: Branches) -> Solver:
    if not chain.chain.spectra:
        return Solver(chain, found)
    from symglm.solving.spectral.solver import SpectralSolver

    return SpectralSolver(chain, found)


class Reporter:
    """Makes solutions of one chain by one method; a later one goes on from the work of an earlier one."""

    def __init__(self, chain: Chain, found: Branches, method: str, digits: int) -> None:
        self._method, self._digits = method, digits
        self._main = _solver_of(self._ball_chain(chain), found)
        self._solvers = {chain: self._main}

    def _ball_chain(self, chain: Chain) -> BallChain:
        return BallChain(chain, self._method, 2 * self._digits + 16)

    def _solver(self, chain: Chain) -> Solver:
        if chain not in self._solvers:
            balls = self._ball_chain(chain)
            self._solvers[chain] = _solver_of(balls, find_branches(balls.floats))
        return self._solvers[chain]

    def _value(self, ball: arb, doubt: str | None = None, is_proved: bool = True) -> Value:
        is_certified = self._method == "certified" and is_proved and doubt is None
        if ball in (INFINITY, -INFINITY):
            return Value._infinite(
                1 if ball > 0 else -1, "certified" if is_certified else "estimated", self._digits, doubt
            )
        return Value._from_ball(ball, "certified" if is_certified else "estimated", self._digits, reason=doubt)

    def _free_entropy(self, cost: arb) -> arb:
        chain = self._main.chain
        if chain.chain.noise == 0:
            return -cost
        return -cost - chain.widths[-1] * (2 * arb.pi() * arb.const_e() * constant(chain.chain.noise)).log() / 2

    def _information(self, chain: Chain, best: Claim, digits: int, tolerance: arb) -> tuple[arb, str | None]:
        if best.cost == -INFINITY:
            # Y reveals the last hidden layer, so it tells as much about the signal as that layer does.
            shorter = chain.without_output()
            if not (shorter.links or is_discrete(shorter.sources[0])):
                return INFINITY, best.doubt
            below = self._solver(shorter).best(digits, tolerance)
            return self._information(shorter, below, digits, tolerance)[0] if shorter.links else below.cost, best.doubt
        known = self._solver(chain.given_signal()).best(digits, tolerance)
        return best.cost - known.cost, best.doubt or known.doubt

    def _generalization_error(self, best: Claim, digits: int) -> arb:
        """It grows with the last error, so the two ends of that bound it."""
        chain, errors = self._main.chain, best.hull(self._main.chain.links - 1)
        last, top, noise = chain.links, chain.top[-1], constant(chain.chain.noise)
        size = chain.floats.observe(last, max(float(errors.mid()), 0.0), 0.0).mmse if errors > 0 else 0.0
        unit = arb(10) ** -digits
        allowed = Tolerances(None, (unit * (size + noise).max(unit) / 20).lower(), None)
        low, high = errors.lower().max(arb(0)).min(top), errors.upper()
        ends = [low, high if high <= top else chain.rho[-1]]
        if (steps := steps_of(chain.chain.sources[last])) and high < chain.rho[-1] * unit * unit / 1e4:
            # Integrals do not reach so small an error, but it matters only within √v of a step.
            values = reduce(arb.union, (constant(level) for levels in steps for level in levels))
            count = sum(len(levels) - 1 for levels in steps)
            slack = count * (2 * values.rad()) ** 2 * (high / (chain.rho[-1] - high)).sqrt()
            return noise + chain.observe(last, arb(0), arb(0), allowed).mmse + slack.union(arb(0))
        if (self._method != "certified" or best.doubt) and len(best.points) == 1:
            middle = chain.state_near([errors] * last)[-1]
            error = chain.observe(last, middle, arb(0), allowed).mmse
            return noise + (widened(error, 2 * error * errors.rad() / errors) if errors > 0 else error)
        return noise + reduce(arb.union, (chain.observe(last, end, arb(0), allowed).mmse for end in ends))

    def _fixed_point(self, branch: Branch, best: Claim, uninformed: Claim, digits: int, tolerance: arb) -> FixedPoint:
        chain, found = self._main.chain, self._main.found
        claim = best if branch in best.points else uninformed if branch in uninformed.points else None
        point = None if claim is None else claim.points[branch]
        if point is None or claim is not best:
            floats = BallChain(chain.chain, "float", 15)
            rough = estimate(floats, branch, 12, tolerance)
        state: State = rough.state if point is None else point.state
        is_proved = claim is not None and (claim.doubt is None or claim.is_enclosed)
        cost = best.points[branch].cost if claim is best else rough.cost
        balls = (
            floats.layer_errors(state, branch.r, 12) if point is None else chain.layer_errors(state, branch.r, digits)
        )
        errors = tuple(self._value(v, None, is_proved) for v in balls)
        return FixedPoint(
            free_entropy=self._value(
                self._free_entropy(cost), None, is_proved and claim is best and len(best.points) == 1
            ),
            mmse=errors[0],
            layer_mmse=errors,
            q=tuple(self._value(rho - v, None, is_proved) for rho, v in zip(chain.powers, balls, strict=True)),
            r=tuple(
                self._value(r, None, is_proved)
                if r.is_finite() and guess < math.inf
                else self._value(arb(guess), None, False)
                for r, guess in zip(state[chain.links :], branch.r, strict=True)
            ),
            stable=branch.stable,
            best=claim is best,
            reached_from=tuple(name for name in ("uninformed", "informed") if getattr(found, name) == branch),
        )

    def solution(self, digits: int, tolerance: arb) -> Solution:
        """`digits` is the goal of this attempt, and `tolerance` the absolute one for the cost."""
        chain = self._main.chain
        best = self._main.best(digits, tolerance)
        uninformed = self._main.uninformed(digits, best)
        information, doubt = self._information(chain.chain, best, digits, tolerance)
        errors, errors_amp = (
            tuple(self._value(error, claim.doubt) for error in claim.errors(chain, digits))
            for claim in (best, uninformed)
        )
        is_covered, theorem = coverage(chain.chain)
        return Solution(
            free_entropy=self._value(self._free_entropy(best.cost), best.doubt),
            log_partition=None
            if chain.chain.noise == 0
            else self._value(-best.cost - chain.widths[-1] / 2, best.doubt),
            mutual_information=self._value(information, doubt),
            mmse=errors[0],
            mmse_amp=errors_amp[0],
            generalization_error=self._value(self._generalization_error(best, digits), best.doubt),
            rho=tuple(self._value(rho) for rho in chain.moments[1:]),
            layer_mmse=errors,
            layer_mmse_amp=errors_amp,
            fixed_points=tuple(
                self._fixed_point(b, best, uninformed, digits, tolerance) for b in self._main.found.branches
            ),
            covered_by_theorem=is_covered,
            theorem=theorem,
            notes=_notes(best, information),
        )


def _notes(best: Claim, information: arb) -> tuple[str, ...]:
    notes = []
    if len(best.points) > 1:
        notes.append(
            "A tie: these digits do not tell the best fixed points apart. The errors span them all, "
            "and the list gives the MMSE of each."
        )
    if best.cost == -INFINITY:
        notes.append("The free entropy is infinite: Y has no density, and it reveals the last hidden layer exactly.")
    if information == INFINITY:
        notes.append("The mutual information is infinite: Y holds continuous functions of the signal, with no noise.")
    return tuple(notes)
