"""A prior or a layer as a finite choice among arms: the form that an exact posterior needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy as sp

from symglm.algebra.functions import Phi, z
from symglm.analysis.laws import EXPONENTIAL, LAPLACE, LOGISTIC, NORMAL, UNIFORM, Shape
from symglm.analysis.lowering import Branch, lower, shift_of
from symglm.analysis.pieces import pieces
from symglm.errors import InputError, NoProofError
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution

_DISTRIBUTION_FUNCTIONS = {
    NORMAL: Phi(z),
    LOGISTIC: 1 / (1 + sp.exp(-z)),
    LAPLACE: (1 + sp.sign(z) * (1 - sp.exp(-abs(z)))) / 2,
    EXPONENTIAL: 1 - sp.exp(-sp.Max(z, 0)),
    UNIFORM: sp.Min(sp.Max(z, 0), 1),
}


@dataclass(frozen=True)
class Arm:
    """With probability `weight` the output is `centre`, plus a Gaussian of this `variance`, plus the `terms`.

    A term is a variable that is not Gaussian, and its factor. All are formulas in z.
    """

    weight: sp.Expr
    centre: sp.Expr
    variance: sp.Expr = sp.S.Zero
    terms: tuple[tuple[Shape, sp.Expr], ...] = ()

    @cached_property
    def slope(self) -> sp.Expr | None:
        """The slope of the centre, if the arm maps a Gaussian z to a Gaussian."""
        if self.terms or self.weight.has(z) or self.variance.has(z) or not self.centre.is_polynomial(z):
            return None
        slope = sp.expand(self.centre.diff(z))
        return None if slope.has(z) else slope


@dataclass(frozen=True)
class Stage:
    """The arms read z plus a Gaussian of variance `blur`. Poisson counts have a `rate` and no arms."""

    arms: tuple[Arm, ...]
    blur: sp.Expr = sp.S.Zero
    rate: sp.Expr | None = None

    @property
    def is_affine(self) -> bool:
        return self.rate is None and all(arm.slope is not None for arm in self.arms)

    @property
    def adds_gaussians(self) -> bool:
        return any(arm.variance != 0 for arm in self.arms)


def _steps(weight: sp.Expr, formula: sp.Expr, shape: Shape, scale: sp.Expr) -> list[Arm] | None:
    """A step function of z + scale·A as arms, each with the probability that A reaches its step."""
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

    return [Arm(weight * (below(step.high) - below(step.low)), step.formula) for step in steps]


def _arms(branch: Branch) -> list[Arm]:
    names = [name for name, _ in branch.variables]
    centre = branch.formula.xreplace(dict.fromkeys(names, sp.S.Zero))
    if not names:
        return [Arm(branch.weight, centre)]
    if branch.formula.is_polynomial(*names):
        factors = [(shape, sp.expand(branch.formula.diff(name))) for name, shape in branch.variables]
        if not any(factor.has(*names) for _, factor in factors):
            variance = sp.Add(*(factor**2 for shape, factor in factors if shape == NORMAL))
            return [Arm(branch.weight, centre, variance, tuple(term for term in factors if term[0] != NORMAL))]
    shift = shift_of(branch.formula, names[0], set()) if len(names) == 1 else None
    if shift and (steps := _steps(branch.weight, centre, branch.variables[0][1], shift)):
        return steps
    raise InputError(
        f"it is not linear in its continuous variable{'s' * (len(names) > 1)} {', '.join(map(str, names))}, "
        "so its density has no closed form."
    )


def _unblurred(arms: Iterable[Arm], blur: sp.Expr) -> list[Arm] | None:
    """The arms with the noise before them integrated out, where each is affine or a step function."""
    found = []
    for arm in arms:
        if arm.slope is not None:
            found.append(Arm(arm.weight, arm.centre, arm.variance + arm.slope**2 * blur))
            continue
        if arm.terms or arm.variance.has(z) or not (steps := _steps(arm.weight, arm.centre, NORMAL, sp.sqrt(blur))):
            return None
        found += [Arm(step.weight, step.centre, arm.variance) for step in steps]
    return found


def _merged(arms: Iterable[Arm]) -> tuple[Arm, ...]:
    weights: dict[tuple, sp.Expr] = {}
    for arm in arms:
        key = arm.centre, arm.variance, arm.terms
        weights[key] = weights.get(key, sp.S.Zero) + arm.weight
    return tuple(Arm(weight, *key) for key, weight in weights.items())


@lru_cache(maxsize=256)
def blurred(stage: Stage, variance: sp.Expr) -> Stage:
    """The stage behind more Gaussian noise, which is integrated out if that has a closed form."""
    blur = stage.blur + variance
    if blur and not any(arm.weight.has(z) for arm in stage.arms) and (arms := _unblurred(stage.arms, blur)):
        return Stage(_merged(arms))
    return Stage(stage.arms, blur, stage.rate)


@lru_cache(maxsize=1024)
def stage_of(source: Channel | Distribution) -> Stage:
    lowered = lower(source)
    arms = (arm for branch in lowered.branches for arm in _arms(branch))
    noisy = (replace(arm, variance=arm.variance + lowered.noise_after) for arm in arms)
    return blurred(Stage(_merged(noisy), rate=lowered.poisson_rate), lowered.noise_before)
