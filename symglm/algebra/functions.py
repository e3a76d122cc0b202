"""The symbols and functions that symglm adds to SymPy."""

from functools import lru_cache
from typing import Any

import mpmath
import sympy as sp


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


class Root(sp.AtomicExpr):
    """The only zero of `function` (a formula in z) between two rationals at which its signs differ.

    It is an exact real number that has no closed form, such as the solution of z = cos(z).
    """

    __slots__ = ("function", "high", "low")
    is_real = True
    is_number = True
    is_commutative = True

    def __new__(cls, function: sp.Expr, low: sp.Rational, high: sp.Rational) -> "Root":
        root = super().__new__(cls)
        root.function, root.low, root.high = function, low, high
        return root

    def __getnewargs__(self) -> tuple[sp.Expr, ...]:
        return self.function, self.low, self.high

    _hashable_content = __getnewargs__

    def _eval_evalf(self, prec: int) -> sp.Float:
        # SymPy asks again and again, at many precisions, when a sum cancels.
        return sp.Float(_approximation(self, 1 << prec.bit_length()), precision=prec)

    def _sympystr(self, printer: Any) -> str:
        return f"root({printer._print(self.function)}, near {float(self):.6g})"


@lru_cache(maxsize=1024)
def _approximation(root: Root, bits: int) -> sp.Rational:
    """Bisection, which also tries to close in on the secant's zero from both sides."""
    digits = mpmath.libmp.prec_to_dps(bits) + 10

    def value(point: sp.Rational) -> sp.Expr:
        return root.function.evalf(digits, subs={z: point})

    low, high = root.low, root.high
    below, above = value(low), value(high)
    while (width := high - low) > (enough := max(abs(low), abs(high), sp.Rational(1, 2**bits)) / 2 ** (bits + 2)):
        guess = low + sp.Rational(width * below / (below - above))
        reach = max(width * min(1, sp.Rational(sp.sqrt(sp.Float(width)))), enough / 4)
        for point in (guess - reach, guess + reach, (low + high) / 2):
            if low < point < high:
                found = value(point)
                if (found > 0) == (above > 0):
                    high, above = point, found
                else:
                    low, below = point, found
    return low
