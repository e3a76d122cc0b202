"""Lowers a channel or a prior to the one form that every derivation and every method reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import sympy as sp

from symglm import limits
from symglm.algebra.build import substitute
from symglm.algebra.functions import z
from symglm.analysis.laws import NORMAL, Atom, Component, Density, Gaussian, Poisson, Shape
from symglm.errors import InputError
from symglm.inputs.channel import Channel
from symglm.inputs.distribution import Distribution

Variables = tuple[tuple[sp.Symbol, Shape], ...]


@dataclass(frozen=True)
class Branch:
    """With probability `weight`, which may depend on z, the output is `formula`.

    The formula is in z and in the continuous `variables`, each independent and of a standard shape.
    """

    weight: sp.Expr
    formula: sp.Expr
    variables: Variables = ()


@dataclass(frozen=True)
class Lowered:
    """The output is X = branch(z + √noise_before·B) + √noise_after·B′, with B and B′ standard Gaussians.

    For Poisson counts there are no branches, and `poisson_rate` is the mean count as a formula in z.
    """

    branches: tuple[Branch, ...]
    noise_before: sp.Expr = sp.S.Zero
    noise_after: sp.Expr = sp.S.Zero
    poisson_rate: sp.Expr | None = None

    @property
    def is_deterministic(self) -> bool:
        """Whether z alone fixes the output."""
        single = len(self.branches) == 1 and not self.branches[0].variables
        return single and self.noise_before == 0 and self.noise_after == 0

    @property
    def depends_on_z(self) -> bool:
        parts = [part for branch in self.branches for part in (branch.weight, branch.formula)]
        return any(part is not None and part.has(z) for part in (*parts, self.poisson_rate))


@lru_cache(maxsize=1024)
def lower(source: Channel | Distribution) -> Lowered:
    """A prior becomes a channel that ignores z. Parameters may stay symbolic."""
    channel = Channel(source) if isinstance(source, Distribution) else source
    if (rate := _poisson_rate(channel)) is not None:
        return Lowered((), poisson_rate=rate)
    return _take_out_noise_after(_take_out_noise_before(Lowered(_merged(_branches(channel)))))


def _poisson_rate(channel: Channel) -> sp.Expr | None:
    for name, law in channel.random:
        for part in law.components:
            if isinstance(part, Poisson):
                if channel.formula != name or len(law.components) > 1 or not part.rate.has(z):
                    raise InputError("Poisson counts can only be an output, as in poisson(rate=exp(z)).")
                return part.rate
    return None


def _outcome(name: sp.Symbol, part: Component) -> tuple[sp.Expr, Variables]:
    """What the variable equals in one component of its law, in terms of a standardised variable."""
    if isinstance(part, Gaussian):
        return part.mean + sp.sqrt(part.variance) * name, ((name, NORMAL),)
    if isinstance(part, Density):
        return part.location + part.scale * name, ((name, part.shape),)
    assert isinstance(part, Atom)
    return part.value, ()


def _branches(channel: Channel) -> Iterator[Branch]:
    names = [name for name, _ in channel.random]
    choices = [[part for part in law.components if part.weight != 0] for _, law in channel.random]
    if math.prod(map(len, choices)) > limits.BRANCHES:
        raise InputError(f"The random variables of a channel are limited to {limits.BRANCHES} joint values.")
    for parts in product(*choices):
        outcomes = {name: _outcome(name, part) for name, part in zip(names, parts, strict=True)}
        values = {name: value for name, (value, _) in outcomes.items()}
        try:
            formula = substitute(channel.formula, values)
        except InputError as error:
            settings = ", ".join(f"{name} = {value}" for name, value in values.items())
            raise InputError(f"In {channel.formula} with {settings}: {error}") from None
        variables = tuple(pair for _, pairs in outcomes.values() for pair in pairs if formula.has(pair[0]))
        yield Branch(sp.Mul(*(part.weight for part in parts)), formula, variables)


def _merged(branches: Iterator[Branch]) -> tuple[Branch, ...]:
    weights: dict[tuple[sp.Expr, Variables], sp.Expr] = {}
    for branch in branches:
        key = branch.formula, branch.variables
        weights[key] = weights.get(key, sp.S.Zero) + branch.weight
    return tuple(Branch(weight, *key) for key, weight in weights.items())


def _without(branch: Branch, name: sp.Symbol, formula: sp.Expr) -> Branch:
    return Branch(branch.weight, formula, tuple(pair for pair in branch.variables if pair[0] != name))


def shift_of(formula: sp.Expr, name: sp.Symbol, others: set[sp.Symbol]) -> sp.Expr | None:
    """The constant s, if the formula depends on z and `name` only through z + s·name."""

    def linear_parts(node: sp.Basic) -> Iterator[sp.Basic]:
        if isinstance(node, sp.core.relational.Relational):
            node = node.lhs - node.rhs
        if isinstance(node, sp.Expr) and node.is_polynomial(z, name) and node.has(z) and node.has(name):
            yield node
        elif node in (z, name):
            yield sp.nan
        else:
            for argument in node.args:
                yield from linear_parts(argument)

    shifts = {
        sp.nan if part is sp.nan or part.diff(z) == 0 else sp.cancel(part.diff(name) / part.diff(z))
        for part in linear_parts(formula)
    }
    if len(shifts) != 1 or (shift := shifts.pop()) is sp.nan or shift.has(z, name, *others):
        return None
    return shift


def _take_out_noise_before(lowered: Lowered) -> Lowered:
    """Move out each Gaussian variable that every branch only adds to z, with one and the same variance."""
    if any(branch.weight.has(z) for branch in lowered.branches):
        return lowered
    sensitive = [branch for branch in lowered.branches if branch.formula.has(z)]
    for name in [name for branch in sensitive[:1] for name, shape in branch.variables if shape == NORMAL]:
        holders = [branch for branch in lowered.branches if branch.formula.has(z, name)]
        shifts = [
            shift_of(branch.formula, name, set(dict(branch.variables)) - {name})
            if (name, NORMAL) in branch.variables
            else None
            for branch in holders
        ]
        if None in shifts or len(variances := {shift**2 for shift in shifts if shift is not None}) != 1:
            continue
        branches = _merged(_without(b, name, b.formula.xreplace({name: sp.S.Zero})) for b in lowered.branches)
        lowered = replace(lowered, branches=branches, noise_before=lowered.noise_before + variances.pop())
    return lowered


def _take_out_noise_after(lowered: Lowered) -> Lowered:
    """Move out each Gaussian variable that every branch only adds to its output, with the same variance."""
    for name in [name for name, shape in lowered.branches[0].variables if shape == NORMAL]:
        if not all((name, NORMAL) in b.variables and b.formula.is_polynomial(name) for b in lowered.branches):
            continue
        variances = {sp.expand(branch.formula.diff(name) ** 2) for branch in lowered.branches}
        random = {z}.union(*(dict(branch.variables) for branch in lowered.branches))
        if len(variances) == 1 and not (variance := variances.pop()).has(*random):
            branches = _merged(_without(b, name, b.formula.xreplace({name: sp.S.Zero})) for b in lowered.branches)
            lowered = replace(lowered, branches=branches, noise_after=lowered.noise_after + variance)
    return lowered
