"""One analytic part of the measure on the plane."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy as sp
from flint import acb, arb

from symglm.algebra.core import core_form
from symglm.algebra.functions import Sigmoid, Softplus
from symglm.formula.boxes import BOXES
from symglm.formula.compiler import POINTS, Algebra, compile_formula
from symglm.formula.intervals import INTERVALS, Interval
from symglm.formula.series import SERIES
from symglm.proof.integrals.cubature import Box
from symglm.proof.integrals.means import as_intervals

Formula = sp.Expr
_BALLS = tuple(sp.Dummy(name, real=True) for name in ("scale0", "scale1", "factor", "damping"))


@dataclass(eq=False)
class Sheet:
    """The image of the measure factor·weight(θ)·exp(−damping·z(θ)²)·dθ under θ → (scale0·z(θ), scale1·x(θ)).

    Everything is analytic on `box`, and the formulas stay right on `domain`. With no variables it is an atom.
    """

    variables: tuple[sp.Symbol, ...]
    box: Box
    domain: tuple[Interval, ...]
    z: sp.Expr
    x: sp.Expr
    weight: sp.Expr
    scales: tuple[arb, arb]
    factor: arb
    damping: arb
    _compiled: dict[tuple[sp.Expr, Algebra], Callable[..., Any]] = field(default_factory=dict)

    @cached_property
    def coordinates(self) -> tuple[sp.Expr, sp.Expr]:
        return _BALLS[0] * self.z, _BALLS[1] * self.x

    @cached_property
    def _exponent(self) -> sp.Expr:
        return sp.S.Zero if self.damping.is_zero() else -_BALLS[3] * self.z**2

    @cached_property
    def density(self) -> sp.Expr:
        return _BALLS[2] * self.weight * sp.exp(self._exponent)

    @cached_property
    def log_weight(self) -> sp.Expr:
        """The logarithm of the density without `factor`, taken apart so that it stays analytic far out."""
        middle = [(low + high) / 2 for low, high in self.box]
        total = self._exponent
        for part in sp.Mul.make_args(core_form(self.weight)):
            base, power = part.args if part.is_Pow else (part, sp.S.One)
            if base.func is sp.exp:
                total += power * base.args[0]
            elif base.func is Sigmoid:
                total -= power * Softplus(-base.args[0])
            else:
                total += power * sp.log(-base if self.evaluator(base, POINTS)(*middle) < 0 else base)
        return total

    @cached_property
    def slopes(self) -> list[sp.Expr]:
        return [core_form(coordinate).diff(*self.variables) for coordinate in self.coordinates]

    def is_straight(self, axis: int) -> bool:
        return not self.slopes[axis].has(*self.variables)

    def evaluator(self, formula: sp.Expr, algebra: Algebra) -> Callable[..., Any]:
        """One of the sheet's formulas as a function of θ."""
        if (formula, algebra) not in self._compiled:
            function = compile_formula(formula, (*self.variables, *_BALLS), algebra)
            balls = [algebra.constant(ball) for ball in (*self.scales, self.factor, self.damping)]
            self._compiled[formula, algebra] = lambda *theta: function(*theta, *balls)
        return self._compiled[formula, algebra]

    def at(self, theta: Sequence[Any], algebra: Algebra) -> list[Any]:
        """Both coordinates and the density."""
        return [self.evaluator(formula, algebra)(*theta) for formula in (*self.coordinates, self.density)]

    def slope(self, axis: int, theta: arb) -> arb:
        return self.evaluator(self.slopes[axis], POINTS)(theta)

    def extent(self, box: Box, axis: int) -> Interval:
        """The range of one coordinate over a box; on a curve it is sharp to second order."""
        sides, formula = as_intervals(box), self.coordinates[axis]
        values = self.evaluator(formula, INTERVALS)(*sides)
        if len(box) != 1 or not self.slopes[axis].has(*self.variables):
            return values
        slope, point = self.evaluator(self.slopes[axis], INTERVALS)(*sides), self.evaluator(formula, POINTS)
        low, high = box[0]
        if not slope.is_bounded:
            return values
        if slope.sign:
            return values.meet(Interval.around(point(low)).hull(Interval.around(point(high))))
        middle = (low + high) / 2
        return values.meet(Interval.around(point(middle)) + slope * Interval.between(low - middle, high - middle))

    def series(self, formula: sp.Expr, theta: Any) -> Any:
        return self.evaluator(formula, SERIES)(theta)

    def on_box(self, formula: sp.Expr, theta: acb) -> acb:
        return self.evaluator(formula, BOXES)(theta)
