"""I(X^ℓ; Y), from the least costs of a chain and of shorter ones. It serves floats, estimates and proofs alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from flint import arb

from symglm.analysis.lowering import on_tape
from symglm.analysis.questions import is_discrete
from symglm.proof.solve import optimum
from symglm.proof.solve.chain import INFINITY, UndecidedError
from symglm.proof.solve.optimum import Optimum
from symglm.proof.solve.stages import Stage
from symglm.proof.value import Value, estimated, infinite_side
from symglm.solving.chain import Chain
from symglm.solving.spectral_guided import guided

_UNSURE = "the output was taken to be continuous, without a proof"
# A signal-to-noise ratio, in units of 1/E X², that tells any two outcomes of a unit apart.
_SHARP = 1e24


class LeastCost(NamedTuple):
    """H(Y) of a chain, less the entropy of its noise if it has any. Either `optimum` proves it, or it is in doubt."""

    ball: arb
    doubt: str | None = None
    optimum: Optimum | None = None


class Amount(NamedTuple):
    """A ball, why it is unproved if it is, and a call that asks the checker to certify it to some digits."""

    ball: arb
    doubt: str | None = None
    certify: Callable[[int], Value] | None = None

    def value(self, method: str, digits: int, why_infinite: str | None = None) -> Value:
        doubt = self.doubt
        if method == "certified" and doubt is None and self.certify:
            try:
                value = self.certify(digits)
                return replace(value, reason=why_infinite) if infinite_side(self.ball) else value
            except UndecidedError as error:
                doubt = str(error)
        reasons = (why_infinite if infinite_side(self.ball) else None, doubt)
        return estimated(self.ball, digits, reason="; ".join(filter(None, reasons)) or None)


def information(cost: Callable[[Chain], LeastCost], chain: Chain, known: int = 0) -> Amount:
    """I(X^known; Y)."""
    if known == chain.links and chain.noise == 0 and not is_discrete(chain.sources[-1]):
        return _self_information(cost, chain)
    whole = cost(chain)
    if known == chain.links:
        certify = partial(optimum.information, whole.optimum, None, known) if whole.optimum else None
        return Amount(whole.ball, whole.doubt, certify)
    if whole.ball == -INFINITY:
        # Y reveals the last hidden layer, so it tells as much as that layer does.
        below = information(cost, chain.without_output(), known)
        return Amount(below.ball, whole.doubt or below.doubt)
    given = cost(chain.given_signal(known))
    doubt = whole.doubt or given.doubt or (None if given.ball.is_finite() else _UNSURE)
    certify = partial(optimum.information, whole.optimum, given.optimum, known) if whole.optimum else None
    return Amount(whole.ball - given.ball, doubt, certify)


def _self_information(cost: Callable[[Chain], LeastCost], chain: Chain) -> Amount:
    """I(Y;Y) for units with a continuous range. It is finite if the layer below leaves countably many outcomes."""
    stage = Stage(output := on_tape(chain.sources[-1]))
    is_spread = stage.is_blurred or any(branch.variables for branch in output.branches)
    if not chain.links or is_spread or cost(chain).ball.is_finite():
        doubt = None if stage.has_density_part else _UNSURE
        return Amount(INFINITY, doubt, partial(optimum.infinite_information, stage))
    below = information(cost, chain, chain.links - 1)
    if output.is_deterministic or below.ball == INFINITY:
        return Amount(below.ball, below.doubt)
    last = guided(chain.given_signal(chain.links - 1), "float", 15).balls
    own = last.information(0, None, (_SHARP / last.moments[-1]).mid(), arb(1e-15))
    return Amount(below.ball + last.widths[0] * own, below.doubt or "the outcomes of a unit are counted in floats")
