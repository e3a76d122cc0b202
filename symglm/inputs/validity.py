"""Refuses a channel that is not real everywhere or has no second moment."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symglm.algebra.core import ANALYTIC, SWITCHES
from symglm.algebra.functions import x, z
from symglm.algebra.order import rational_between
from symglm.analysis.domain import check_real, divergence, limited_analysis
from symglm.analysis.laws import Shape
from symglm.analysis.lowering import Branch, lower
from symglm.errors import InputError
from symglm.inputs.channel import Channel

# Where the other variables stand while one is checked: not round, so that nothing cancels by chance.
_PROBES = (sp.Rational(2, 7), sp.Rational(9, 11))


def _sections(branch: Branch, z_shape: Shape) -> Iterator[tuple[sp.Expr, sp.Expr, sp.Symbol, Shape]]:
    """The branch's formula and weight as functions of each variable in turn, with the others held."""
    shapes = {z: z_shape} | dict(branch.variables)
    for name, shape in reversed(shapes.items()):
        for probe in _PROBES if len(shapes) > 1 else _PROBES[:1]:
            held = {key: rational_between(s.low, s.high, probe) for key, s in shapes.items() if key != name}
            yield branch.formula.xreplace(held), branch.weight.xreplace(held), name, shape


@lru_cache(maxsize=1024)
def check_channel(channel: Channel, rho: sp.Expr = sp.S.One, power: int = 2) -> None:
    """Raise an InputError unless the channel, its parameters set, is real and has this moment at variance `rho`."""
    lowered = lower(channel)
    z_shape = Shape(sp.exp(-(x**2) / (2 * (rho + lowered.noise_before))) if rho != 0 else sp.S.Zero)
    rate = lowered.poisson_rate
    for branch in lowered.branches or (Branch(sp.S.One, rate),):
        if not all(isinstance(node, ANALYTIC + SWITCHES) for node in branch.formula.atoms(sp.Function)):
            continue  # Only the mpmath method knows this function, and it checks the values it meets.
        for formula, weight, name, shape in _sections(branch, z_shape):
            with limited_analysis():
                check_real(formula, name, shape.low, shape.high)
                integrand = weight * formula**power * shape.density.xreplace({x: name})
                place = divergence(integrand, name, shape.low, shape.high)
            if place:
                moment, size = ("second moment", "square") if power == 2 else ("mean", "absolute value")
                raise InputError(f"{channel} has no {moment}: the integral of its {size} diverges {place}.")
