"""What each layer holds: H(X^ℓ), I(X⁰;X^ℓ) and I(X^ℓ;Y), as differences of the costs of shorter chains."""

import math
from functools import partial

import sympy as sp
from flint import arb

from symglm.analysis.lowering import lower
from symglm.errors import AccuracyError
from symglm.formula.precision import working_precision
from symglm.methods.certified import advised
from symglm.methods.choice import bits_for, carrying
from symglm.proof.solve.quantities import entropy
from symglm.proof.value import Value
from symglm.solving.chain import Chain
from symglm.solving.landscape import Branches
from symglm.solving.mutual import Amount, information
from symglm.solving.solver import EXTRA_DIGITS, Solvers, cost_tolerance

QUANTITIES = ("entropy", "input_information", "output_information")
Layers = list[dict[str, Value]]

_WHY_INFINITE = (
    "without read-out noise the layer lies in a set of volume zero",
    "without read-out noise the layer holds continuous functions of the signal",
    "without noise Y holds continuous functions of the layer",
)


def _read(solvers: Solvers, chain: Chain, readout: sp.Expr, extra_digits: int, tolerance: arb) -> Layers:
    cost, layers = partial(solvers.least_cost, solvers.digits + extra_digits, tolerance), []
    for layer, source in enumerate(chain.sources):
        seen = chain.cut(layer, readout if lower(source).poisson_rate is None else sp.S.Zero)
        ball, doubt, optimum = cost(seen)
        own = Amount(entropy(solvers[seen].chain.balls, ball), doubt, optimum.entropy if optimum else None)
        amounts = zip(QUANTITIES, (own, information(cost, seen), information(cost, chain, layer)), strict=True)
        layers.append(
            {
                name: amount.value(solvers.method, solvers.digits, why)
                for (name, amount), why in zip(amounts, _WHY_INFINITE, strict=True)
            }
        )
    return layers


def layer_informations(chain: Chain, readout: sp.Expr, digits: int, method: str) -> Layers:
    """For the layers 0 … L, in nats per entry of the signal. An AccuracyError holds the best result."""
    branches: dict[Chain, Branches] = {}
    with working_precision(2 * bits_for(digits)), advised():
        rough = _read(Solvers("float", digits, branches), chain, readout, 0, arb(10) ** -digits)
        if method == "float":
            return rough
        best = [{name: value._estimated("only floats got this far") for name, value in row.items()} for row in rough]
        sizes = [abs(float(value)) for row in rough for value in row.values() if value.mid]
        solvers = Solvers(method, digits, branches)
        tolerance = cost_tolerance(sizes, max(filter(math.isfinite, sizes), default=0), digits)
        try:
            for extra in EXTRA_DIGITS:
                best = _read(solvers, chain, readout, extra, tolerance / 10**extra)
                if all(value._is_accurate for layer in best for value in layer.values()):
                    return best
        except AccuracyError as error:
            raise carrying(error, best, method) from None
    raise AccuracyError(f"{digits} digits were not reached.", best)
