"""A prior or a layer as a finite choice among options: the form that an exact posterior needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy as sp

from symglm.algebra.functions import Phi, z
from symglm.analysis.laws import EXPONENTIAL, LAPLACE, LOGISTIC, NORMAL, UNIFORM
from symglm.analysis.lowering import lower
from symglm.analysis.pieces import pieces
from symglm.analysis.questions import shift_of
from symglm.errors import InputError, NoProofError
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution
from symglm.model.components import Shape
from symglm.model.lowering import Branch

_DISTRIBUTION_FUNCTIONS = {
    NORMAL: Phi(z),
    LOGISTIC: 1 / (1 + sp.exp(-z)),
    LAPLACE: (1 + sp.sign(z) * (1 - sp.exp(-abs(z)))) / 2,
    EXPONENTIAL: 1 - sp.exp(-sp.Max(z, 0)),
    UNIFORM: sp.Min(sp.Max(z, 0), 1),
}


@dataclass(frozen=True)
class Option:
    """With probability `weight` the output is `centre`, plus a Gaussian of this `variance`, plus the `terms`.

    A term is a variable that is not Gaussian, and its factor. All are formulas in z.
    """

    weight: sp.Expr
    centre: sp.Expr
    variance: sp.Expr = sp.S.Zero
    terms: tuple[tuple[Shape, sp.Expr], ...] = ()

    @property
    def formulas(self) -> tuple[sp.Expr, ...]:
        return self.weight, self.centre, self.variance, *(factor for _, factor in self.terms)

    @cached_property
    def slope(self) -> sp.Expr | None:
        """The slope of the centre, if the option maps a Gaussian z to a Gaussian."""
        if self.terms or self.weight.has(z) or self.variance.has(z) or not self.centre.is_polynomial(z):
            return None
        slope = sp.expand(self.centre.diff(z))
        return None if slope.has(z) else slope


@dataclass(frozen=True)
class Mixture:
    """The options read z plus a Gaussian of variance `blur`. Poisson counts have a `rate` and no options."""

    options: tuple[Option, ...]
    blur: sp.Expr = sp.S.Zero
    rate: sp.Expr | None = None

    @property
    def is_affine(self) -> bool:
        return self.rate is None and all(option.slope is not None for option in self.options)

    @property
    def adds_gaussians(self) -> bool:
        return any(option.variance != 0 for option in self.options)


def _steps(weight: sp.Expr, formula: sp.Expr, shape: Shape, scale: sp.Expr) -> list[Option] | None:
    """A step function of z + scale·A as options, each with the probability that A reaches its step."""
    try:
        steps = pieces(formula)
    except NoProofError:
        return None
    if shape not in _DISTRIBUTION_FUNCTIONS or any(step.formula.has(z) for step in steps):
        return None

    def below(end: sp.Expr) -> sp.Expr:
        if end.is_infinite:
            return sp.Integer(bool(end > 0))
        share = _DISTRIBUTION_FUNCTIONS[shape].xreplace({z: (end - z) / scale})
        return share if scale > 0 else 1 - share

    return [Option(weight * (below(step.high) - below(step.low)), step.formula) for step in steps]


def _options(branch: Branch) -> list[Option]:
    names = [name for name, _ in branch.variables]
    centre = branch.formula.xreplace(dict.fromkeys(names, sp.S.Zero))
    if not names:
        return [Option(branch.weight, centre)]
    if branch.formula.is_polynomial(*names):
        factors = [(shape, sp.expand(branch.formula.diff(name))) for name, shape in branch.variables]
        if not any(factor.has(*names) for _, factor in factors):
            variance = sp.Add(*(factor**2 for shape, factor in factors if shape == NORMAL))
            return [Option(branch.weight, centre, variance, tuple(term for term in factors if term[0] != NORMAL))]
    shift = shift_of(branch.formula, names[0], set()) if len(names) == 1 else None
    if shift and (steps := _steps(branch.weight, centre, branch.variables[0][1], shift)):
        return steps
    raise InputError(
        f"it is not linear in its continuous variable{'s' * (len(names) > 1)} {', '.join(map(str, names))}, "
        "so its density has no closed form."
    )


def _unblurred(options: Iterable[Option], blur: sp.Expr) -> list[Option] | None:
    """The options with the noise before them integrated out, where each is affine or a step function."""
    found = []
    for option in options:
        if option.slope is not None:
            found.append(Option(option.weight, option.centre, option.variance + option.slope**2 * blur))
            continue
        if (
            option.terms
            or option.variance.has(z)
            or not (steps := _steps(option.weight, option.centre, NORMAL, sp.sqrt(blur)))
        ):
            return None
        found += [Option(step.weight, step.centre, option.variance) for step in steps]
    return found


def _merged(options: Iterable[Option]) -> tuple[Option, ...]:
    weights: dict[tuple, sp.Expr] = {}
    for option in options:
        key = option.centre, option.variance, option.terms
        weights[key] = weights.get(key, sp.S.Zero) + option.weight
    return tuple(Option(weight, *key) for key, weight in weights.items())


@lru_cache(maxsize=256)
def blurred(mixture: Mixture, variance: sp.Expr) -> Mixture:
    """The mixture behind more Gaussian noise, which is integrated out if that has a closed form."""
    blur = mixture.blur + variance
    if (
        blur
        and not any(option.weight.has(z) for option in mixture.options)
        and (options := _unblurred(mixture.options, blur))
    ):
        return Mixture(_merged(options))
    return Mixture(mixture.options, blur, mixture.rate)


@lru_cache(maxsize=1024)
def mixture_of(source: Channel | Distribution) -> Mixture:
    lowered = lower(source)
    options = (option for branch in lowered.branches for option in _options(branch))
    noisy = (replace(option, variance=option.variance + lowered.noise_after) for option in options)
    return blurred(Mixture(_merged(noisy), rate=lowered.poisson_rate), lowered.noise_before)
