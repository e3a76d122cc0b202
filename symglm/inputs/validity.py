"""Refuses a channel that is not real everywhere or has no second moment."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

import sympy as sp

from symglm.algebra.build import expression
from symglm.algebra.taping import taped
from symglm.analysis.domain import check_real, divergence, limited_analysis
from symglm.analysis.lowering import lower
from symglm.errors import InputError, NoProofError
from symglm.formula.exact import rational_between
from symglm.formula.meaning import meaning
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.tape import ENDLESS, ZERO, Node, apply, node, replaced
from symglm.formula.terms import Term, term
from symglm.inputs.channel import Channel
from symglm.model.components import Shape
from symglm.model.lowering import Branch, lowered_form

# Where the other variables stand while one is checked: not round, so that nothing cancels by chance.
_PROBES = (Fraction(2, 7), Fraction(9, 11))
_COMPARED_POINTS = 24


def _sections(branch: Branch, z_shape: Shape) -> Iterator[tuple[Term, Term, str, Shape]]:
    """The branch's formula and weight as functions of each variable in turn, with the others held."""
    shapes = {"z": z_shape} | {
        name: shape.mapped(meaning) for name, shape in branch.variables if branch.formula.has(name)
    }
    for name, shape in reversed(shapes.items()):
        for probe in _PROBES if len(shapes) > 1 else _PROBES[:1]:
            held = {key: term(rational_between(s.low, s.high, probe).data) for key, s in shapes.items() if key != name}
            yield branch.formula.with_values(held), branch.weight.with_values(held), name, shape


def _check_rewriting(typed: Term, name: str, low: Node, high: Node) -> None:
    """Derivations and estimates read what SymPy makes of a formula, which has to be the same function."""
    gap = taped(expression(typed)) - meaning(typed)
    with suppress(NoProofError):
        for count in range(_COMPARED_POINTS if gap is not ZERO else 0):
            point = constant(rational_between(low, high, Fraction(7 * count + 3, 7 * _COMPARED_POINTS)))
            if abs(compiled(gap, (name,), POINTS)(point * 5 if low is -ENDLESS and high is ENDLESS else point)) > 0:
                raise InputError(f"SymPy turns a formula into {expression(typed)}, wrongly. Write it another way.")


@lru_cache(maxsize=1024)
def _check(channel: Channel, typed: Term, rho: sp.Expr, power: int) -> None:
    """Equal channels may have been typed differently, so the cache needs `typed` too."""
    lower(channel)
    lowered = lowered_form(*channel._typed)
    variance = taped(rho) + meaning(lowered.noise_before)
    z_shape = Shape(apply("exp", -(node("x") ** 2) / (2 * variance)) if rho != 0 else ZERO, -ENDLESS, ENDLESS)
    with limited_analysis():
        for branch in lowered.branches or (Branch(term(1), lowered.poisson_rate),):
            for formula, weight, name, shape in _sections(branch, z_shape):
                check_real(formula, name, shape.low, shape.high)
                _check_rewriting(formula, name, shape.low, shape.high)
                integrand = meaning(weight * formula**power) * replaced(shape.density, {"x": node(name)})
                if place := divergence(integrand, name, shape.low, shape.high):
                    moment, size = ("second moment", "square") if power == 2 else ("mean", "absolute value")
                    raise InputError(f"{channel} has no {moment}: the integral of its {size} diverges {place}.")


def check_channel(channel: Channel, rho: sp.Expr = sp.S.One, power: int = 2) -> None:
    """Raise an InputError unless the channel, its parameters set, is real and has this moment at variance `rho`."""
    _check(channel, channel._term, rho, power)
