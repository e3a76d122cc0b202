"""The parts of which every distribution is a finite mixture."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import sympy as sp

from symglm.algebra.functions import x


@dataclass(frozen=True)
class _Weighted:
    weight: sp.Expr

    def formulas(self) -> dict[str, sp.Expr]:
        """The fields that may hold parameters, or z in a likelihood."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, sp.Expr)}

    def mapped(self, function: Callable[[sp.Expr], sp.Expr]) -> Self:
        return replace(self, **{name: function(value) for name, value in self.formulas().items()})


@dataclass(frozen=True)
class Atom(_Weighted):
    value: sp.Expr


@dataclass(frozen=True)
class Gaussian(_Weighted):
    mean: sp.Expr
    variance: sp.Expr


@dataclass(frozen=True)
class Shape:
    """A density in x on (low, high). Unless `normalized`, it still has to be divided by its integral."""

    density: sp.Expr
    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    normalized: bool = True

    def mapped(self, function: Callable[[sp.Expr], sp.Expr]) -> "Shape":
        low, high = (end if end.is_infinite else function(end) for end in (self.low, self.high))
        return Shape(function(self.density), low, high, self.normalized)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return (self.density.free_symbols - {x}) | self.low.free_symbols | self.high.free_symbols


NORMAL = Shape(sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi))
UNIFORM = Shape(sp.S.One, sp.S.Zero, sp.S.One)
LAPLACE = Shape(sp.exp(-sp.Abs(x)) / 2)
EXPONENTIAL = Shape(sp.exp(-x), sp.S.Zero)
LOGISTIC = Shape(1 / ((1 + sp.exp(-x)) * (1 + sp.exp(x))))


@dataclass(frozen=True)
class Density(_Weighted):
    """location + scale·X, where X has the given shape."""

    shape: Shape
    location: sp.Expr = sp.S.Zero
    scale: sp.Expr = sp.S.One


@dataclass(frozen=True)
class Poisson(_Weighted):
    rate: sp.Expr


Component = Atom | Gaussian | Density | Poisson
