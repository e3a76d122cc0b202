"""The parts of which every distribution is a finite mixture.

Their formulas are terms as they are read. `mapped` turns them into nodes of the tape, or into SymPy's expressions.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from symglm.formula.tape import ENDLESS
from symglm.formula.terms import call, term

Formula = Any


@dataclass(frozen=True)
class Shape:
    """A density in x on (low, high). Unless it is of a named `family`, it has to be divided by its integral."""

    density: Formula
    low: Formula
    high: Formula
    family: str | None = None

    @property
    def normalized(self) -> bool:
        return self.family is not None

    def mapped(self, function: Callable[[Formula], Formula]) -> "Shape":
        return Shape(function(self.density), function(self.low), function(self.high), self.family)

    @property
    def free_symbols(self) -> set[Any]:
        own = {name for name in self.density.free_symbols if str(name) != "x"}
        return own | self.low.free_symbols | self.high.free_symbols


_X, _ZERO, _ONE = term("x"), term(0), term(1)
LINE = term(-ENDLESS), term(ENDLESS)
NORMAL = Shape(call("exp", -(_X**2) / 2) / call("sqrt", call("pi") * 2), *LINE, "normal")
UNIFORM = Shape(_ONE, _ZERO, _ONE, "uniform")
LAPLACE = Shape(call("exp", -call("abs", _X)) / 2, *LINE, "laplace")
EXPONENTIAL = Shape(call("exp", -_X), _ZERO, LINE[1], "exponential")
LOGISTIC = Shape(_ONE / ((_ONE + call("exp", -_X)) * (_ONE + call("exp", _X))), *LINE, "logistic")


@dataclass(frozen=True)
class _Weighted:
    weight: Formula

    def formulas(self) -> dict[str, Formula]:
        """The fields that may hold parameters, or z in a likelihood."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "shape"}

    def mapped(
        self, function: Callable[[Formula], Formula], of_shape: Callable[[Formula], Formula] | None = None
    ) -> Self:
        changes = {name: function(value) for name, value in self.formulas().items()}
        return replace(
            self, **changes, **{"shape": self.shape.mapped(of_shape)} if of_shape and isinstance(self, Density) else {}
        )


@dataclass(frozen=True)
class Atom(_Weighted):
    value: Formula


@dataclass(frozen=True)
class Gaussian(_Weighted):
    mean: Formula
    variance: Formula


@dataclass(frozen=True)
class Density(_Weighted):
    """location + scale·X, where X has the given shape."""

    shape: Shape
    location: Formula = _ZERO
    scale: Formula = _ONE


@dataclass(frozen=True)
class Poisson(_Weighted):
    rate: Formula


Component = Atom | Gaussian | Density | Poisson
Components = tuple[Component, ...]
