"""Whether a published theorem says that the replica formula is the limit for this model.

The tests are sufficient, not necessary: a model that fails them may still be covered.
"""

from functools import lru_cache

import sympy as sp

from symglm.algebra.core import SWITCHES, core_form
from symglm.algebra.functions import Phi, Sigmoid, Softplus, z
from symglm.analysis.lowering import lower
from symglm.analysis.roots import RootFinder
from symglm.errors import NoProofError
from symglm.model.components import Shape
from symglm.model.lowering import Branch
from symglm.solving.chain import Chain, Source, is_discrete

_ONE_LAYER = "Barbier, Krzakala, Macris, Miolane and Zdeborová (arXiv:1708.03395)"
_TWO_LAYERS = "Gabrié et al. (arXiv:1805.09785)"
_ANY_DEPTH = "Chen and Xia (arXiv:2108.12615)"

# Bounded with two bounded derivatives, and so of slow growth.
_SATURATING = (sp.sin, sp.cos, sp.atan, Phi, Sigmoid)


def _is_bounded(formula: sp.Expr) -> bool:
    try:
        return formula.free_symbols <= {z} and RootFinder(z).values(formula, -sp.oo, sp.oo).is_bounded
    except NoProofError:
        return False


def _grows_slowly(formula: sp.Expr) -> bool:
    """At most like a polynomial."""
    if formula.is_Atom or isinstance(formula, _SATURATING) or _is_bounded(formula):
        return True
    if isinstance(formula, sp.Piecewise):
        return all(_grows_slowly(case.expr) for case in formula.args)
    if formula.is_Pow:
        return bool(formula.exp.is_positive) and _grows_slowly(formula.base)
    return isinstance(formula, (sp.Add, sp.Mul, Softplus, *SWITCHES)) and all(map(_grows_slowly, formula.args))


def _is_affine(formula: sp.Expr) -> bool:
    """By its form. A derivative would not tell, since that of a step is 0."""
    return bool(formula.is_polynomial(z)) and sp.degree(formula, z) <= 1


def _is_tame(formula: sp.Expr) -> bool:
    """Bounded, with two bounded derivatives in z."""
    if not formula.has(z):
        return True
    if isinstance(formula, _SATURATING):
        return _is_affine(formula.args[0]) or _is_tame(formula.args[0])
    if formula.is_Pow:
        return bool(formula.exp.is_Integer and formula.exp > 0) and _is_tame(formula.base)
    return isinstance(formula, sp.Add | sp.Mul) and all(map(_is_tame, formula.args))


def _has_bounded_support(shape: Shape) -> bool:
    return not (shape.low.is_infinite or shape.high.is_infinite)


def _has_all_moments(branch: Branch) -> bool:
    light = all(shape.normalized or _has_bounded_support(shape) for _, shape in branch.variables)
    return light and _grows_slowly(core_form(branch.formula))


@lru_cache(maxsize=1024)
def _is_bounded_and_smooth(source: Source) -> bool:
    lowered = lower(source)
    return lowered.noise_after == 0 and all(
        not branch.weight.has(z)
        and all(_has_bounded_support(shape) for _, shape in branch.variables)
        and (not branch.variables or branch.formula.is_polynomial(*dict(branch.variables)))
        and _is_tame(core_form(branch.formula))
        for branch in lowered.branches
    )


def coverage(chain: Chain) -> tuple[bool, str]:
    """Whether the hypotheses of a theorem were found to hold, and a sentence that says so."""
    if chain.spectra:
        return False, f"For weights with a given spectrum the replica formula is a conjecture, by {_TWO_LAYERS}."
    if chain.links == 1:
        branches = [branch for source in chain.sources for branch in lower(source).branches]
        output = lower(chain.sources[1])
        rate = output.poisson_rate
        if chain.noise == 0 and output.noise_after == 0 and not is_discrete(chain.sources[1]):
            needs = "noise after the activation or a discrete output"
        elif not all(map(_has_all_moments, branches)) or not (rate is None or _grows_slowly(core_form(rate))):
            needs = "moments above the second, which were not confirmed here"
        else:
            return True, f"The replica formula is a theorem for this model: {_ONE_LAYER}."
        return False, f"No theorem is known to cover this model: that of {_ONE_LAYER} needs {needs}."
    source = _TWO_LAYERS if chain.links == 2 else _ANY_DEPTH
    if chain.noise == 0 or not all(map(_is_bounded_and_smooth, chain.sources)):
        needs = "a bounded prior, bounded smooth activations and noise"
        return False, f"No theorem is known to cover this model: that of {source} needs {needs}."
    if chain.links == 2:
        return True, f"The replica formula is a theorem for this model: {source}."
    return False, f"The limit exists for this model, by {source}, who state it in another variational form."
