"""The certified method: it proposes breakpoints, regions and nodes, and `symglm.proof` checks them."""

import sympy as sp
from flint import arb

from symglm.algebra.taping import taped
from symglm.analysis.lowering import on_tape
from symglm.formula.tape import Node
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution
from symglm.methods.certified.advisers import advised
from symglm.methods.protocol import Point
from symglm.proof.channels import engine
from symglm.proof.protocol import Observation, Tolerances

__all__ = ["advised", "expectation", "observe", "second_moment"]


def _exact(number: sp.Expr | arb) -> Node | arb:
    return number if isinstance(number, arb) else taped(number)


@advised()
def observe(source: Channel | Distribution, point: Point, tolerances: Tolerances) -> Observation:
    return engine.observe(on_tape(source), _exact(point.q), _exact(point.v), _exact(point.noise), tolerances)


@advised()
def second_moment(source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
    return engine.moment(on_tape(source), _exact(rho), 2, tolerance)


@advised()
def expectation(source: Channel | Distribution, rho: sp.Expr | arb, tolerance: arb) -> arb:
    return engine.moment(on_tape(source), _exact(rho), 1, tolerance)
