"""Reads a `sympy.stats` random variable."""

import sympy as sp
from sympy.stats.crv import SingleContinuousPSpace
from sympy.stats.frv import SingleFinitePSpace
from sympy.stats.rv import RandomSymbol

from symglm.algebra.build import adopt
from symglm.algebra.functions import x
from symglm.analysis.laws import Atom, Density, Shape
from symglm.errors import InputError
from symglm.model.families import FAMILIES, Components

_FAMILY_OF = {
    "NormalDistribution": lambda mean, std: FAMILIES["normal"](mean, std=std),
    "UniformDistribution": FAMILIES["uniform"],
    "LaplaceDistribution": lambda mean, scale: FAMILIES["laplace"](scale, mean=mean),
    "LogisticDistribution": lambda mean, scale: FAMILIES["logistic"](scale, mean=mean),
    "ExponentialDistribution": FAMILIES["exponential"],
    "PoissonDistribution": FAMILIES["poisson"],
}


def components_of(variable: sp.Expr) -> Components:
    if not isinstance(variable, RandomSymbol):
        raise InputError(f"Expected one sympy.stats random variable, not the expression {variable}.")
    space = variable.pspace
    law = space.distribution
    if family := _FAMILY_OF.get(type(law).__name__):
        return family(*map(adopt, law.args))
    if isinstance(space, SingleFinitePSpace):
        return tuple(Atom(adopt(sp.S(weight)), adopt(sp.S(value))) for value, weight in law.dict.items())
    if isinstance(space, SingleContinuousPSpace) and isinstance(law.set, sp.Interval):
        low, high = (end if end.is_infinite else adopt(end) for end in (law.set.start, law.set.end))
        # The constant factor often holds special functions, and normalising makes it unnecessary.
        density = adopt(law.pdf(x).as_independent(x, as_Add=False)[1])
        return (Density(sp.S.One, Shape(density, low, high, normalized=False)),)
    raise InputError(f"The law of {variable} is neither finite nor given by a density on an interval.")
