"""What each of the three methods computes for one scalar channel.

A method is a module with the functions of `Method`. Everything that users see is put together from
their results by `symglm.methods.scalars`, and by the solver.

The scalar channel is X = φ(m + √v·U, A) with m = √q·V, observed as V and Y = X + √noise·Z. It is given by
v = ρ − q and not by ρ, because a small v would cancel.
"""

from dataclasses import dataclass
from typing import Protocol

import sympy as sp
from flint import arb

from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution
from symglm.proof.protocol import Observation, Tolerances


@dataclass(frozen=True)
class Point:
    """Exact non-negative constants. `noise` is Δ = 1/r, so `sp.oo` stands for r = 0.

    A prior has q = v = 0. The certified method also takes narrow positive balls, and its results
    then hold for every point of them.
    """

    q: sp.Expr | arb
    v: sp.Expr | arb
    noise: sp.Expr | arb


class Method(Protocol):
    """Each function takes a source whose parameters have values, and runs inside `working_precision`."""

    def observe(self, source: Channel | Distribution, point: Point, tolerances: Tolerances) -> Observation: ...

    def second_moment(self, source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
        """E X² when z has variance `rho`, within the absolute `tolerance`."""
        ...

    def expectation(self, source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
        """E X, likewise."""
        ...
