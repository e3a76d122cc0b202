"""The symbols and functions that symglm adds to SymPy."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, Self

import mpmath
import sympy as sp

from symglm import limits
from symglm.formula.points import constant
from symglm.formula.precision import to_fraction, working_precision
from symglm.formula.tape import Node

# Enough for the sine of the largest number.
_CANCELLED_BITS = 4 * limits.NUMBER_DIGITS


def symbol(name: str) -> sp.Symbol:
    """The one SymPy symbol that stands for `name` in every formula."""
    return sp.Symbol(name, real=True)


z = symbol("z")
x = symbol("x")


class _PositiveFunction(sp.Function):
    nargs = 1

    def _eval_is_positive(self) -> bool | None:
        return True if self.args[0].is_real else None


class Phi(_PositiveFunction):
    """The standard normal distribution function.

    It is not written through erfc, because SymPy turns erfc(-t) into 2 - erfc(t), which cancels.
    """

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get(argument)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)

    def _eval_rewrite_as_erf(self, argument: sp.Expr, **hints: Any) -> sp.Expr:
        return (1 + sp.erf(argument / sp.sqrt(2))) / 2

    def _eval_mpmath(self) -> tuple[Any, tuple[sp.Expr, ...]]:
        return mpmath.ncdf, self.args


class Sigmoid(_PositiveFunction):
    """1/(1 + exp(-t)), as one node so that evaluators can avoid overflow. Only `core_form` makes it."""

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return sp.S.Half if argument == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * Sigmoid(-self.args[0])

    def _eval_rewrite_as_exp(self, argument: sp.Expr, **hints: Any) -> sp.Expr:
        return 1 / (1 + sp.exp(-argument))

    def _eval_mpmath(self) -> tuple[Any, tuple[sp.Expr, ...]]:
        return mpmath.sigmoid, self.args


class Softplus(_PositiveFunction):
    """log(1 + exp(t)), as one node for the same reason as `Sigmoid`."""

    @classmethod
    def eval(cls, argument: sp.Expr) -> sp.Expr | None:
        return sp.log(2) if argument == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[0])

    def _eval_rewrite_as_exp(self, argument: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.log(1 + sp.exp(argument))

    def _eval_mpmath(self) -> tuple[Any, tuple[sp.Expr, ...]]:
        return (lambda t: mpmath.log1p(mpmath.exp(t))), self.args


class Typed(sp.AtomicExpr):
    """An exact constant that SymPy may not rewrite. It is `node` on the tape, and is printed as `shown`."""

    __slots__ = ("node", "shown")
    is_real = True
    is_number = True
    is_commutative = True

    def __new__(cls, node: Node, shown: sp.Expr) -> Self:
        number = super().__new__(cls)
        number.node, number.shown = node, shown
        return number

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.node, self.shown

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.node.key, self.shown

    def _eval_evalf(self, prec: int) -> sp.Float | None:
        # SymPy asks again and again, at many precisions, when a sum cancels.
        for spare in (0, _CANCELLED_BITS):
            with working_precision((4 << prec.bit_length()) + spare):
                ball = constant(self.node)
            if ball.rel_accuracy_bits() >= prec:
                break
        return sp.Float(sp.Rational(to_fraction(ball)), precision=prec) if ball.is_finite() else None

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.shown)})"


class Root(Typed):
    """A number with no closed form, such as the solution of z = cos(z). It is a zero of `function`, a formula in z."""

    @property
    def function(self) -> sp.Expr:
        return self.shown

    def _sympystr(self, printer: Any) -> str:
        return f"root({printer._print(self.function)}, near {float(self):.6g})"


class Anywhere(Typed):
    """An unknown number between two rationals. In ball arithmetic it is the whole interval."""

    def __new__(cls, low: sp.Rational, high: sp.Rational) -> Self:
        ends = Fraction(low.p, low.q), Fraction(high.p, high.q)
        return super().__new__(cls, Node("anywhere", data=ends), (low + high) / 2)

    def __getnewargs__(self) -> tuple[sp.Expr, ...]:
        return tuple(map(sp.Rational, self.node.data))

    def _sympystr(self, printer: Any) -> str:
        return f"{float(self):.15g}"


def assemble(function: Callable[..., sp.Basic], *arguments: sp.Basic, **keywords: sp.Basic) -> sp.Basic:
    """`function(*arguments)`, without SymPy's slow search for an order among those of max or min."""
    if function not in (sp.Max, sp.Min) or not any(argument.free_symbols for argument in arguments):
        return function(*arguments, **keywords)
    flat = {part for given in arguments for part in (given.args if given.func is function else [given])}
    numbers = {part for part in flat if part.is_Rational}
    parts = flat - numbers | ({(max if function is sp.Max else min)(numbers)} if numbers else set())
    return function(*parts, evaluate=False)
