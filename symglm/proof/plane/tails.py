"""What leaving out an unlikely event can do to the three integrals (docs/guarantees.md, lemma 4)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flint import arb

from symglm.formula.advice import Advice

TAIL_PLANNER: Advice[Callable[[Sequence[arb | None], Sequence[arb | None]], tuple[arb, float]]] = Advice("tails")
"""Given the tolerances and the fourth moments: a probability that may be left out, and the reach."""


@dataclass(frozen=True)
class OutputCode:
    """The output is fixed by one of `choices` cases and by numbers whose second moments are at most `squares`."""

    choices: int = 1
    squares: Sequence[arb] = ()


def entropy_tail(probability: arb, code: OutputCode) -> arb:
    epsilon = probability.abs_upper()
    length = -epsilon.log() + 2 + arb(code.choices).log()
    length += sum((4 * (1 + square / epsilon)).log() for square in code.squares)
    return epsilon * length if epsilon < 0.1 else arb.nan()


def variance_tail(probability: arb, farthest: float, reach: float, fourth_moment: arb | None) -> arb:
    """The statistic is a standard Gaussian, unless a bound on its fourth moment is given."""
    epsilon, limit = probability.abs_upper(), arb(reach)
    if fourth_moment is None:
        square = limit * limit * epsilon + (limit + 1) * (-limit * limit / 2).exp()
    else:
        square = (fourth_moment * epsilon).sqrt()
    # Where one arm lies alone over a sharp output, no distance is noted, but it counts as kept only within reach.
    return 2 * square + 2 * epsilon * (arb(max(farthest, reach)) * 1.001) ** 2


def out_of_reach(reach: float) -> arb:
    """Bounds the probability that the noise exceeds the reach, plus that of the same for m/spread."""
    return 2 * (-(arb(reach) ** 2) / 2).exp()
