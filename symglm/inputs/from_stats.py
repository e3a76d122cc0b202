"""Reads a `sympy.stats` random variable."""

import sympy as sp
from sympy.stats.crv import SingleContinuousPSpace
from sympy.stats.frv import SingleFinitePSpace
from sympy.stats.rv import RandomSymbol

from symglm import limits
from symglm.algebra.functions import x
from symglm.algebra.taping import term_of
from symglm.errors import InputError
from symglm.formula.terms import Term, term
from symglm.inputs.reading import as_formula, as_term
from symglm.model.components import Atom, Components, Density, Shape
from symglm.model.families import FAMILIES

_FAMILY_OF = {
    "NormalDistribution": lambda mean, std: FAMILIES["normal"](mean, std=std),
    "UniformDistribution": FAMILIES["uniform"],
    "LaplaceDistribution": lambda mean, scale: FAMILIES["laplace"](scale, mean=mean),
    "LogisticDistribution": lambda mean, scale: FAMILIES["logistic"](scale, mean=mean),
    "ExponentialDistribution": FAMILIES["exponential"],
    "PoissonDistribution": FAMILIES["poisson"],
}
# SymPy gives each of these the support (0, ∞).
_SUPPORT_OF = {
    "FrechetDistribution": lambda shape, scale, location: (location, sp.oo),
    "DavisDistribution": lambda scale, shape, location: (location, sp.oo),
    "KumaraswamyDistribution": lambda *_: (sp.S.Zero, sp.S.One),
}


def _probability(weight: sp.Expr) -> Term:
    """A ratio of beta functions is rational, once it is written with gamma functions."""
    return as_term(sp.gammasimp(weight.rewrite(sp.gamma)) if weight.has(sp.beta, sp.catalan) else weight)


def components_of(variable: sp.Expr) -> Components:
    if not isinstance(variable, RandomSymbol):
        raise InputError(f"Expected one sympy.stats random variable, not the expression {variable}.")
    space = variable.pspace
    if (law := getattr(space, "distribution", None)) is None:
        raise InputError(f"The law of {variable} is conditioned or joint. Give its density instead.")
    # SymPy would round the probabilities that it computes from a float, and they would no longer sum to 1.
    law = law.xreplace({number: as_formula(number) for number in law.atoms(sp.Float)})
    if family := _FAMILY_OF.get(type(law).__name__):
        return family(*map(as_term, law.args))
    if isinstance(space, SingleFinitePSpace):
        if getattr(law, "is_symbolic", False) or (hasattr(law, "high") and law.high - law.low >= limits.BRANCHES):
            raise InputError(f"The number of values of {variable} must be given, and is limited to {limits.BRANCHES}.")
        return tuple(Atom(_probability(sp.S(weight)), as_term(sp.S(value))) for value, weight in law.dict.items())
    if isinstance(space, SingleContinuousPSpace) and isinstance(law.set, sp.Interval):
        support = _SUPPORT_OF.get(type(law).__name__, lambda *_: law.set.args[:2])(*law.args)
        low, high = (term_of(end) if end.is_infinite else as_term(end) for end in support)
        # The constant factor often holds special functions, and normalising makes it unnecessary.
        density = as_term(law.pdf(x).as_independent(x, as_Add=False)[1])
        if any(part.has("z") for part in (density, low, high)):
            raise InputError(f"The density of {variable} cannot depend on z.")
        return (Density(term(1), Shape(density, low, high)),)
    raise InputError(f"The law of {variable} is neither finite nor given by a density on an interval.")
