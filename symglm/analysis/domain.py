"""Checks that a formula is real everywhere and has the moments that the theory needs.

These checks refuse only what they can show to be wrong. What they cannot decide passes, and then the
certified method either proves its own bounds or says that it cannot.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from flint import arb

from symglm.algebra.build import expression
from symglm.algebra.effort import limited_effort
from symglm.analysis.zeros import proposing_zeros
from symglm.errors import InputError, NoProofError
from symglm.formula.calculus import guards, has_switch
from symglm.formula.exact import is_endless, is_plainly_not_zero, rational_between
from symglm.formula.growth import growth
from symglm.formula.intervals import span, values_on
from symglm.formula.meaning import meaning
from symglm.formula.pieces import Piece, analytic_pieces, pieces
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.precision import working_precision
from symglm.formula.signs import EndlessError
from symglm.formula.tape import ENDLESS, ONE, ZERO, Node, node, replaced, select
from symglm.formula.terms import TRUE, Term, Tree, call

_WINDOW = 12
# Where each operation has no value, given its first argument.
_FAULTS: dict[str, Callable[[Term], Term]] = {
    "log": lambda u: call("le", u, 0),
    "sqrt": lambda u: call("lt", u, 0),
    "acosh": lambda u: call("lt", u, 1),
    "atanh": lambda u: call("or", call("le", u, -1), call("ge", u, 1)),
    **dict.fromkeys(("asin", "acos"), lambda u: call("or", call("lt", u, -1), call("gt", u, 1))),
}
_POLE_AT_ZERO = ("reciprocal", "cot", "csc", "coth", "csch")


@contextmanager
def limited_analysis() -> Iterator[None]:
    """Bounds the time of the checks. The precision lock comes first, so waiting for it is not counted."""
    with working_precision(512), limited_effort(), proposing_zeros():
        yield


def _within_reach(
    cut: Callable[..., Sequence[Piece]], formula: Node, name: str, low: Node, high: Node
) -> Sequence[Piece]:
    """All the pieces or, if they never end, those of a window."""
    try:
        return cut(formula, name, low, high)
    except EndlessError:
        centre = rational_between(low, high)
        return cut(
            formula, name, centre - _WINDOW if is_endless(low) else low, centre + _WINDOW if is_endless(high) else high
        )


def _point_where(indicator: Node, name: str, low: Node, high: Node) -> float | None:
    if values_on(indicator, **{name: span(low, high)}).high > 0:
        for piece in _within_reach(pieces, indicator, name, low, high):
            if piece.formula is ONE:
                return float(constant(rational_between(piece.low, piece.high)))
    return None


def negative_point(formula: Node, name: str, low: Node = -ENDLESS, high: Node = ENDLESS) -> float | None:
    """A point where the formula is negative, or None if none was found."""
    with suppress(NoProofError):
        return _point_where(select(formula, ONE, ZERO, ZERO), name, low, high)
    return None


def _may_vanish(typed: Term) -> bool:
    """On a whole interval."""
    return has_switch(meaning(typed)) or not is_plainly_not_zero(meaning(typed))


def _own_faults(part: Term) -> Iterator[Term]:
    """Conditions under which the outermost operation has no value."""
    first = part.args[0]
    if part.op in _FAULTS:
        yield _FAULTS[part.op](first)
    elif part.op == "piecewise":
        yield call("not", call("or", *part.args[1::2]))
    elif part.op in _POLE_AT_ZERO and _may_vanish(first):
        yield call("eq", first, 0)
    elif part.op == "pow":
        exponent = part.args[1]
        is_whole = (
            call("eq", exponent, call("floor", exponent))
            if has_switch(meaning(exponent)) or not exponent.free_symbols
            else call("or")
        )
        yield call("and", call("not", is_whole), call("lt", first, 0))
        yield call("and", call("lt", exponent, 0), call("eq", first, 0)) if _may_vanish(first) else call("or")


def _faults(typed: Tree, reached: Term, seen: set[tuple[Tree, Term]]) -> Iterator[tuple[Term, Term]]:
    """Each part with a condition under which it is needed and has no value; innermost first."""
    if not isinstance(typed, Term) or not (typed.args and typed.free_symbols) or (typed, reached) in seen:
        return
    seen.add((typed, reached))
    if typed.op == "piecewise":
        for place in range(0, len(typed.args), 2):
            (value, condition), left = (
                typed.args[place : place + 2],
                call("and", reached, call("not", call("or", *typed.args[1:place:2]))),
            )
            yield from _faults(condition, left, seen)
            yield from _faults(value, call("and", left, condition), seen)
    else:
        for argument in typed.args:
            yield from _faults(argument, reached, seen)
    yield from ((typed, call("and", reached, fault)) for fault in _own_faults(typed))


def check_real(typed: Term, name: str, low: Node = -ENDLESS, high: Node = ENDLESS) -> None:
    """Raise an InputError if the formula, as it was typed, is undefined or not real on part of the interval."""
    for part, fault in _faults(typed, TRUE, set()):
        try:
            point = _point_where(meaning(call("piecewise", 1, fault, 0, TRUE)), name, low, high)
        except NoProofError:
            # A part that cancels, as in 0*log(u), is one that no method would look at again.
            if guards(meaning(part)) and not guards(meaning(typed)):
                raise NoProofError(f"{expression(part)} was not shown to be real everywhere.") from None
            continue
        if point is None:
            continue
        if part.op == "piecewise":
            raise InputError(f"No case of Piecewise covers {name} = {point:.4g}. End it with (value, True).")
        hint = " For the real cube root, write cbrt." if part.op == "pow" and meaning(part.args[1] * 3) is ONE else ""
        place = f"{expression(part)} has no real value at {name} = {point:.4g}"
        raise InputError(f"{expression(typed)} is not real everywhere: {place}.{hint}")


def divergence(integrand: Node, name: str, low: Node = -ENDLESS, high: Node = ENDLESS) -> str | None:
    """Where the integral of |integrand| is infinite, in words; None if no such place was found."""
    with suppress(NoProofError):
        for direction, end in ((-1, low), (1, high)):
            if is_endless(end) and _diverges_at_infinity(replaced(integrand, {name: direction * node(name)}), name):
                return f"as {name} → {'+' if direction > 0 else '−'}∞"
        is_bounded = values_on(integrand, **{name: span(low, high)}).is_bounded
        has_pole = not is_bounded and any(not guard.is_mild for guard in guards(integrand))
        for piece in _within_reach(analytic_pieces, integrand, name, low, high) if has_pole else ():
            for point, side in ((piece.low, 1), (piece.high, -1)):
                if not is_endless(point) and _blows_up(piece.formula, name, point, side):
                    return f"at {name} = {expression(point)}"
    return None


def _diverges_at_infinity(integrand: Node, name: str) -> bool:
    found = growth(integrand, name, arb(1024))
    if found.diverges or found.tail_integral().is_finite():
        return found.diverges
    with suppress(NoProofError):
        if (last := pieces(integrand, name, node(1024))[-1].formula) is not integrand:
            return _diverges_at_infinity(last, name)
    # Outside the reach of `growth`, such as exp(exp(z)): look at the size far out.
    sizes = [abs(compiled(integrand, (name,), POINTS)(arb(2) ** power / 7)) for power in (4, 6, 8, 10, 14, 20, 30, 50)]
    return any(size > 1e100 for size in sizes) and not any(size < 1e100 for size in sizes[3:])


def _blows_up(formula: Node, name: str, point: Node, side: int) -> bool:
    """Whether |f(point + s)|·|s| fails to shrink as s → 0, which a convergent integral needs."""
    evaluate = compiled(formula, (name,), POINTS)
    near, nearer = (abs(evaluate(constant(point) + side * step)) * step for step in (arb(2) ** -40, arb(2) ** -80))
    return bool(nearer > near * 0.999)
