"""Checks that a formula is real everywhere and has the moments that the theory needs.

These checks refuse only what they can show to be wrong. What they cannot decide passes, and then the
certified method either proves its own bounds or says that it cannot.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sympy as sp
from flint import arb

from symglm.algebra.core import core_form
from symglm.algebra.effort import limited_effort
from symglm.algebra.order import rational_between
from symglm.algebra.settling import replaced
from symglm.analysis.pieces import Piece, intervals_between, pieces, sign_between
from symglm.analysis.roots import EndlessError, RootFinder
from symglm.errors import InputError, NoProofError
from symglm.formula.compiler import POINTS, compile_formula, constant
from symglm.formula.growth import growth
from symglm.formula.precision import working_precision

_WINDOW = sp.Integer(12)


@contextmanager
def limited_analysis() -> Iterator[None]:
    """Bounds the time of the checks. The precision lock comes first, so waiting for it is not counted."""
    with working_precision(512), limited_effort():
        yield


def _pieces_or_window(formula: sp.Expr, variable: sp.Symbol, low: sp.Expr, high: sp.Expr) -> tuple[Piece, ...]:
    try:
        return pieces(formula, variable, low, high)
    except EndlessError:
        return pieces(formula, variable, *_window(low, high))


def _window(low: sp.Expr, high: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    centre = rational_between(low, high)
    return centre - _WINDOW if low.is_infinite else low, centre + _WINDOW if high.is_infinite else high


def _roots(formula: sp.Expr, piece: Piece, finder: RootFinder) -> tuple[list[sp.Expr], sp.Expr, sp.Expr]:
    try:
        return finder.roots(formula, piece.low, piece.high), piece.low, piece.high
    except EndlessError:
        low, high = _window(piece.low, piece.high)
        return finder.roots(formula, low, high), low, high


def negative_point(formula: sp.Expr, variable: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Rational | None:
    """A point where the formula is negative, or None if none was found."""
    finder = RootFinder(variable)
    with suppress(NoProofError):
        if finder.values(formula, low, high).low >= 0:
            return None
        for piece in _pieces_or_window(formula, variable, low, high):
            for start, end in intervals_between(*_roots(piece.formula, piece, finder), finder):
                if sign_between(piece.formula, start, end, finder) < 0:
                    return rational_between(start, end)
    return None


def _requirements(formula: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each part that is real only where some formula is non-negative, with that formula; innermost first."""
    if not formula.free_symbols:
        return
    # Of a Piecewise, only the first condition has to make sense everywhere.
    for part in [formula.args[0].cond] if isinstance(formula, sp.Piecewise) else formula.args:
        yield from _requirements(part)
    if formula.func is sp.log or (formula.is_Pow and not formula.exp.is_integer):
        yield formula, formula.args[0]
    elif formula.func in (sp.asin, sp.acos, sp.atanh):
        yield formula, 1 - formula.args[0]
        yield formula, 1 + formula.args[0]
    elif formula.func is sp.acosh:
        yield formula, formula.args[0] - 1


def check_real(formula: sp.Expr, variable: sp.Symbol, low: sp.Expr = -sp.oo, high: sp.Expr = sp.oo) -> None:
    """Raise an InputError if the formula is undefined or not real on part of the interval."""

    def check_parts(piece: Piece) -> None:
        for part, requirement in _requirements(piece.formula):
            point = negative_point(requirement, variable, piece.low, piece.high)
            if point is not None:
                hint = " For the real cube root, write cbrt." if part.is_Pow and part.exp * 3 == 1 else ""
                raise InputError(
                    f"{formula} is not real everywhere: {part} has no real value at "
                    f"{variable} = {float(point):.4g}.{hint}"
                )

    # Before the split as well: it would hide log(z) in floor(log(z)).
    check_parts(Piece(low, high, formula))
    with suppress(NoProofError):
        for piece in _pieces_or_window(formula, variable, low, high):
            if piece.formula.has(sp.zoo, sp.nan, sp.I, sp.oo, -sp.oo):
                raise InputError(f"{formula} is not a real number for {piece.low} < {variable} < {piece.high}.")
            if piece.formula != formula:
                check_parts(piece)


def divergence(integrand: sp.Expr, variable: sp.Symbol, low: sp.Expr = -sp.oo, high: sp.Expr = sp.oo) -> str | None:
    """Where the integral of |integrand| is infinite, in words; None if no such place was found."""
    with suppress(NoProofError), working_precision(512):
        for direction, end in ((-1, low), (1, high)):
            outward = replaced(integrand, {variable: direction * variable}, variable)
            if end.is_infinite and _diverges_at_infinity(outward, variable):
                return f"as {variable} → {'+' if direction > 0 else '−'}∞"
        if not _denominators(integrand, variable):
            return None
        for piece in _pieces_or_window(integrand, variable, low, high):
            for point, side in _suspects(piece, variable):
                if _blows_up(piece.formula, variable, point, side):
                    return f"at {variable} = {point}"
    return None


def _diverges_at_infinity(integrand: sp.Expr, variable: sp.Symbol) -> bool:
    found = growth(integrand, variable, arb(1024))
    if found.diverges or found.tail_integral().is_finite():
        return found.diverges
    with suppress(NoProofError):
        if (last := pieces(integrand, variable, sp.Integer(1024))[-1].formula) != integrand:
            return _diverges_at_infinity(last, variable)
    # Outside the reach of `growth`, such as exp(exp(z)): look at the size far out.
    evaluate = compile_formula(integrand, (variable,), POINTS)
    sizes = [abs(evaluate(arb(2) ** power / 7)) for power in (4, 6, 8, 10, 14, 20, 30, 50)]
    return any(size > 1e100 for size in sizes) and not any(size < 1e100 for size in sizes[3:])


def _denominators(formula: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    powers = core_form(formula).atoms(sp.Pow)
    return [power.base for power in powers if power.exp.is_negative and power.has(variable)]


def _suspects(piece: Piece, variable: sp.Symbol) -> Iterator[tuple[sp.Expr, int]]:
    """The points, and the sides of them, where the piece may be unbounded."""
    finder = RootFinder(variable)
    for denominator in _denominators(piece.formula, variable):
        if not finder.values(denominator, piece.low, piece.high).sign:
            yield from ((root, side) for root in _roots(denominator, piece, finder)[0] for side in (-1, 1))
            yield from ((end, side) for end, side in ((piece.low, 1), (piece.high, -1)) if end.is_finite)


def _blows_up(formula: sp.Expr, variable: sp.Symbol, point: sp.Expr, side: int) -> bool:
    """Whether |f(point + s)|·|s| fails to shrink as s → 0, which a convergent integral needs."""
    evaluate = compile_formula(formula, (variable,), POINTS)
    near, nearer = (abs(evaluate(constant(point) + side * step)) * step for step in (arb(2) ** -40, arb(2) ** -80))
    return bool(nearer > near * 0.999)
