"""What each layer holds: H(X^ℓ), I(X⁰;X^ℓ) and I(X^ℓ;Y), as differences of the costs of shorter chains."""

import math
from collections.abc import Callable
from typing import NamedTuple

import sympy as sp
from flint import arb

from symglm.analysis.lowering import lower
from symglm.errors import AccuracyError
from symglm.formula.compiler import constant
from symglm.formula.precision import working_precision
from symglm.methods.choice import bits_for, carrying
from symglm.proof.value import Grade, Value
from symglm.solving.ball_chain import INFINITY, BallChain
from symglm.solving.chain import Chain, is_discrete
from symglm.solving.landscape import Branches, find_branches
from symglm.solving.report import Solver, _solver_of

QUANTITIES = ("entropy", "input_information", "output_information")
Layers = list[dict[str, Value]]

_WHY_INFINITE = (
    "without read-out noise the layer lies in a set of volume zero",
    "without read-out noise the layer holds continuous functions of the signal",
    "without noise Y holds continuous functions of the layer",
)
_UNSURE = "the output was taken to be continuous, without a proof"
_EXTRA_DIGITS = (0, 4, 12)
# A signal-to-noise ratio, in units of 1/E X², that tells any two outcomes of a unit apart.
_SHARP = 1e24


class _Amount(NamedTuple):
    """A ball, and why it is unproved if it is."""

    ball: arb
    doubt: str | None = None


class _Meter:
    """Measures chains by one method. A later, finer reading goes on from the work of an earlier one."""

    def __init__(self, method: str, digits: int, branches: dict[Chain, Branches]) -> None:
        self._method, self._digits, self._branches = method, digits, branches
        self._solvers: dict[Chain, Solver] = {}

    def _solver(self, chain: Chain) -> Solver:
        if chain not in self._solvers:
            balls = BallChain(chain, self._method, 2 * self._digits + 16)
            if chain not in self._branches:
                self._branches[chain] = find_branches(balls.floats)
            self._solvers[chain] = _solver_of(balls, self._branches[chain])
        return self._solvers[chain]

    def _value(self, amount: _Amount, why_infinite: str) -> Value:
        grade: Grade = "certified" if self._method == "certified" and amount.doubt is None else "estimated"
        if amount.ball in (INFINITY, -INFINITY):
            reason = "; ".join(filter(None, (why_infinite, amount.doubt)))
            return Value._infinite(1 if amount.ball > 0 else -1, grade, self._digits, reason)
        return Value._from_ball(amount.ball, grade, self._digits, reason=amount.doubt)

    def read(self, chain: Chain, readout: sp.Expr, extra_digits: int, tolerance: arb) -> Layers:
        costs: dict[Chain, _Amount] = {}

        def cost(part: Chain) -> _Amount:
            if part not in costs:
                claim = self._solver(part).best(self._digits + extra_digits, tolerance)
                costs[part] = _Amount(claim.cost, claim.doubt)
            return costs[part]

        layers = []
        for layer, source in enumerate(chain.sources):
            seen = chain.cut(layer, readout if lower(source).poisson_rate is None else sp.S.Zero)
            amounts = _entropy(cost, seen), _information(cost, seen, 0), _information(cost, chain, layer)
            layers.append(dict(zip(QUANTITIES, map(self._value, amounts, _WHY_INFINITE), strict=True)))
        return layers


Cost = Callable[[Chain], _Amount]
"""H(Y) of a chain, less the entropy of its noise if it has any."""


def _entropy(cost: Cost, chain: Chain) -> _Amount:
    ball, doubt = cost(chain)
    if chain.noise != 0:
        ball += constant(chain.widths[-1] * sp.log(2 * sp.pi * sp.E * chain.noise) / 2)
    return _Amount(ball, doubt)


def _information(cost: Cost, chain: Chain, known: int) -> _Amount:
    """I(X^known; Y)."""
    whole = cost(chain)
    if known == chain.links:
        return whole if chain.noise != 0 or is_discrete(chain.sources[-1]) else _self_information(cost, chain)
    if whole.ball == -INFINITY:
        # Y reveals the last hidden layer, so it tells as much as that layer does.
        below = _information(cost, chain.without_output(), known)
        return _Amount(below.ball, whole.doubt or below.doubt)
    given = cost(chain.given_signal(known))
    return _Amount(whole.ball - given.ball, whole.doubt or given.doubt or (None if given.ball.is_finite() else _UNSURE))


def _self_information(cost: Cost, chain: Chain) -> _Amount:
    """I(Y;Y) for units with a continuous range. It is finite if the layer below leaves countably many outcomes."""
    whole, output = cost(chain), lower(chain.sources[-1])
    is_spread = output.noise_before != 0 or output.noise_after != 0 or any(b.variables for b in output.branches)
    if not chain.links or is_spread or whole.ball.is_finite():
        # A prior's continuous variables are never flattened by a formula, as those of a layer may be.
        is_plain = not chain.links and any(branch.variables and branch.weight.is_positive for branch in output.branches)
        return _Amount(INFINITY, whole.doubt or (None if is_plain or output.noise_after.is_positive else _UNSURE))
    below = _information(cost, chain, chain.links - 1)
    if output.is_deterministic or below.ball == INFINITY:
        return below
    last = BallChain(chain.given_signal(chain.links - 1), "float", 15)
    own = last.information(0, None, (_SHARP / last.moments[-1]).mid(), arb(1e-15))
    return _Amount(below.ball + last.widths[0] * own, below.doubt or "the outcomes of a unit are counted in floats")


def _tolerance(rough: Layers, digits: int) -> arb:
    sizes = [abs(float(value)) for layer in rough for value in layer.values() if value.mid]
    finite = [size for size in sizes if math.isfinite(size)] or [1.0]
    # Floats cannot tell a difference that cancels from zero.
    unit, size = arb(10) ** -digits, min(finite) if min(finite) > 1e-13 * max(finite) else 0
    return (unit * arb(size).max(unit) / 8).lower()


def layer_informations(chain: Chain, readout: sp.Expr, digits: int, method: str) -> Layers:
    """For the layers 0 … L, in nats per entry of the signal. An AccuracyError holds the best result."""
    branches: dict[Chain, Branches] = {}
    with working_precision(2 * bits_for(digits)):
        rough = _Meter("float", digits, branches).read(chain, readout, 0, arb(10) ** -digits)
        if method == "float":
            return rough
        best = [{name: value._estimated("only floats got this far") for name, value in row.items()} for row in rough]
        meter, tolerance = _Meter(method, digits, branches), _tolerance(rough, digits)
        try:
            for extra in _EXTRA_DIGITS:
                best = meter.read(chain, readout, extra, tolerance / 10**extra)
                if all(value._is_accurate for layer in best for value in layer.values()):
                    return best
        except AccuracyError as error:
            raise carrying(error, best) from None
    raise AccuracyError(f"{digits} digits were not reached.", best)
