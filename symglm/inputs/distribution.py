"""A probability distribution on the real line: a prior, a random variable, or a likelihood in z."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from symglm.algebra.build import substitute
from symglm.algebra.effort import limited_effort
from symglm.algebra.functions import x, z
from symglm.algebra.order import compare, is_identically_zero, sign
from symglm.analysis.domain import check_real, divergence, limited_analysis, negative_point
from symglm.analysis.laws import Component, Density, Gaussian, Poisson, Shape
from symglm.analysis.pieces import pieces
from symglm.errors import InputError, NoProofError
from symglm.formula.parser import Source
from symglm.model.families import read_components


@dataclass(frozen=True, init=False, repr=False)
class Distribution:
    """A distribution, from its text or from a `sympy.stats` random variable.

    >>> Distribution("gauss_bernoulli(p=0.3)")
    Distribution('gauss_bernoulli(p=0.3)')
    """

    components: tuple[Component, ...]
    text: str = field(compare=False)

    def __init__(self, law: Any) -> None:
        if isinstance(law, Distribution):
            self._set(law.components, law.text)
            return
        if isinstance(law, str):
            source = Source(law)
            with limited_effort():
                self._set(read_components(source, source.tree), source.text)
        elif isinstance(law, sp.Expr):
            # sympy.stats takes a second to import, which only its users should pay.
            from symglm.inputs.from_stats import components_of

            with limited_effort():
                self._set(components_of(law), str(law.pspace.distribution))
        else:
            raise InputError(f"Expected a distribution such as 'normal()', not {type(law).__name__} {law!r:.40}.")
        self._check()

    def _set(self, components: tuple[Component, ...], text: str) -> None:
        object.__setattr__(self, "components", components)
        object.__setattr__(self, "text", text)

    def __repr__(self) -> str:
        return f"Distribution({self.text!r})"

    def __str__(self) -> str:
        return self.text

    @property
    def free_symbols(self) -> frozenset[sp.Symbol]:
        """The parameters, and z if this is a likelihood."""
        holders: list[Any] = [formula for part in self.components for formula in part.formulas().values()]
        holders += [part.shape for part in self.components if isinstance(part, Density)]
        return frozenset(symbol for holder in holders for symbol in holder.free_symbols)

    def _bound(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Distribution":
        used = {name: value for name, value in values.items() if name in self.free_symbols}
        if not used:
            return self
        outside_x = {name: value for name, value in used.items() if name != x}
        components = []
        for part in self.components:
            if isinstance(part, Density):
                part = replace(part, shape=part.shape.mapped(lambda formula: substitute(formula, outside_x)))
            components.append(part.mapped(lambda formula: substitute(formula, used)))
        settings = ", ".join(f"{name} = {value}" for name, value in used.items())
        bound = object.__new__(Distribution)
        bound._set(tuple(components), f"{self.text} with {settings}")
        bound._check()
        return bound

    def _check(self) -> None:
        try:
            with limited_analysis():
                for part in self.components:
                    _check_component(part)
                _check_total(sp.Add(*(part.weight for part in self.components)))
        except InputError as error:
            raise InputError(f"In {self.text:.200}: {error}") from None


def _check_not_negative(formula: sp.Expr, name: str) -> None:
    if not formula.free_symbols and sign(formula) < 0:
        raise InputError(f"{name} is negative ({formula}).")
    if formula.free_symbols == {z}:
        check_real(formula, z)
        if (point := negative_point(formula, z, -sp.oo, sp.oo)) is not None:
            raise InputError(f"{name} {formula} is negative at z = {float(point):.4g}.")


def _check_component(part: Component) -> None:
    _check_not_negative(part.weight, "a probability")
    if isinstance(part, Gaussian):
        _check_not_negative(part.variance, "the variance")
    if isinstance(part, Poisson):
        _check_not_negative(part.rate, "the rate")
    if isinstance(part, Density):
        _check_not_negative(part.scale, "the width, scale or rate")
        if not part.shape.normalized and not part.shape.free_symbols:
            _check_shape(part.shape)


def _check_shape(shape: Shape) -> None:
    if compare(shape.low, shape.high) >= 0:
        raise InputError("low must be less than high.")
    support = (x, shape.low, shape.high)
    check_real(shape.density, *support)
    if (point := negative_point(shape.density, *support)) is not None:
        raise InputError(f"the density is negative at x = {float(point):.4g}.")
    if place := divergence(shape.density, *support):
        raise InputError(f"the density has no finite integral: it diverges {place}.")
    if place := divergence(x**2 * shape.density, *support):
        raise InputError(f"the distribution has no second moment: it diverges {place}.")
    if _vanishes(shape.density, *support):
        raise InputError("the density is zero everywhere.")


def _vanishes(formula: sp.Expr, variable: sp.Symbol, low: sp.Expr, high: sp.Expr) -> bool:
    if is_identically_zero(formula):
        return True
    try:
        return all(is_identically_zero(piece.formula) for piece in pieces(formula, variable, low, high))
    except NoProofError:
        return False


def _check_total(total: sp.Expr) -> None:
    if not total.free_symbols and sign(total - 1):
        shown = total if total.is_Integer else float(total) if float(total) != 1 else f"1 + {float(total - 1):.1e}"
        raise InputError(f"the probabilities sum to {shown}, not 1. Numbers are exact: write 1/3 for a third.")
    if total.free_symbols == {z} and not _vanishes(total - 1, z, -sp.oo, sp.oo):
        raise InputError(
            f"the probabilities sum to {total}, which was not shown to be 1 for every z. "
            "If it is, write the last one as 1 minus the others."
        )
