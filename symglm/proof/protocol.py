"""What is asked of one scalar channel, and what comes back."""

from dataclasses import dataclass

from flint import arb


@dataclass(frozen=True)
class Tolerances:
    """The absolute error allowed in each entry of `Observation`; None if that entry is not wanted."""

    information: arb | None
    mmse: arb | None
    fisher: arb | None


@dataclass(frozen=True)
class Observation:
    """Three numbers, as balls whose radii are proved or estimated according to the method.

    - `information`: I(X;Y|V) if noise > 0, and H(Y|V) if noise = 0.
    - `mmse`: E Var(X|Y,V).
    - `fisher`: E (∂ ln p(Y|m)/∂m)², which is 2·∂Ψ/∂q.

    An infinite number is `arb.pos_inf()` or `arb.neg_inf()`; one that was not wanted may be NaN.
    A radius may exceed its tolerance: accuracy is a goal, and the caller checks it.
    """

    information: arb
    mmse: arb
    fisher: arb
