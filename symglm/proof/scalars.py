"""The three scalar free entropies and their slopes, as combinations of what a method computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from flint import arb

from symglm.formula.exact import sign
from symglm.formula.meaning import meaning
from symglm.formula.points import constant
from symglm.formula.tape import ENDLESS, ONE
from symglm.formula.terms import Term, call, term
from symglm.model.lowering import Lowered
from symglm.proof.certify import _certified
from symglm.proof.channels import engine
from symglm.proof.channels.closed_forms import TWO_PI_E
from symglm.proof.protocol import Observation, Tolerances
from symglm.proof.value import Value, infinite_side

Balls = Mapping[str, arb]
Combination = Mapping[str, Term]
"""A reported number, by its coefficient of "one", of "rho_out", and of each entry of an observation."""

_ZERO, _ONE, _HALF = term(0), term(1), term(Fraction(1, 2))


def _settled(number: Term) -> Term:
    return number if sign(meaning(number)) else _ZERO


def _through_noise(r: Term) -> tuple[Term, dict[str, Combination]]:
    return _ONE / r if sign(meaning(r)) else term(ENDLESS), {
        "psi": {"information": -_ONE, **({"rho_out": r / 2} if sign(meaning(r)) else {})},
        "dpsi_dr": {"rho_out": _HALF, "mmse": -_HALF},
        "rho_out": {"rho_out": _ONE},
        "mmse": {"mmse": _ONE},
        "mutual_information": {"information": _ONE},
    }


@dataclass(frozen=True)
class ScalarProblem:
    """A channel on the tape at one point, and the numbers that are reported of it."""

    lowered: Lowered
    q: Term
    v: Term
    noise: Term
    reported: Mapping[str, Combination]

    @staticmethod
    def prior(lowered: Lowered, r: Term) -> "ScalarProblem":
        return ScalarProblem(lowered, _ZERO, _ZERO, *_through_noise(r))

    @staticmethod
    def hidden(lowered: Lowered, q: Term, rho: Term, r: Term) -> "ScalarProblem":
        noise, reported = _through_noise(r)
        return ScalarProblem(lowered, _settled(q), _settled(rho - q), noise, reported | {"dpsi_dq": {"fisher": _HALF}})

    @staticmethod
    def output(lowered: Lowered, q: Term, rho: Term, noise: Term) -> "ScalarProblem":
        reported = {"psi": {"information": -_ONE}, "dpsi_dq": {"fisher": _HALF}, "rho_out": {"rho_out": _ONE}}
        if sign(meaning(noise)):
            reported["psi"]["one"] = -call("log", TWO_PI_E * noise) / 2
            reported |= {"mmse": {"mmse": _ONE}, "mutual_information": {"information": _ONE}}
        return ScalarProblem(lowered, _settled(q), _settled(rho - q), _settled(noise), reported)

    def balls(
        self, second_moment: Callable[..., arb], observe: Callable[[Tolerances], Observation], tolerances: Balls
    ) -> Balls:
        """By any method, with a tolerance for each reported number."""
        allowed: dict[str, arb] = {}
        for name, combination in self.reported.items():
            for entry, coefficient in combination.items():
                # The second moment is cheap, so it takes the smaller share of an error.
                share = (0.1 if entry == "rho_out" else 0.9) * tolerances[name]
                tolerance = (share / abs(constant(meaning(coefficient)))).lower()
                allowed[entry] = tolerance.min(allowed.get(entry, tolerance))
        entries = {"one": arb(1), "rho_out": second_moment(tolerance=allowed["rho_out"])}
        entries |= vars(observe(Tolerances(*map(allowed.get, ("information", "mmse", "fisher")))))
        return {name: _combined(combination, entries) for name, combination in self.reported.items()}

    def certified(self, tolerances: Balls, digits: int) -> dict[str, Value]:
        q, v, noise = map(meaning, (self.q, self.v, self.noise))
        moment = partial(engine.moment, self.lowered, q + v, 2)
        observe = partial(engine.observe, self.lowered, q, v, noise)
        return {name: _certified(ball, digits) for name, ball in self.balls(moment, observe, tolerances).items()}


def _combined(combination: Combination, entries: Balls) -> arb:
    for name, coefficient in combination.items():
        if side := infinite_side(entries[name]):
            return arb.pos_inf() if side == sign(meaning(coefficient)) else arb.neg_inf()
    return sum((constant(meaning(coefficient)) * entries[name] for name, coefficient in combination.items()), arb(0))


def certified_mean(lowered: Lowered, tolerance: arb, digits: int) -> Value:
    """E X for a standard Gaussian z."""
    return _certified(engine.moment(lowered, ONE, 1, tolerance), digits)
