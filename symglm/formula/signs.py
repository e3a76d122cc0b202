"""Checks the sign of a formula in one variable, between proposed zeros (docs/checker.md, lemma 14)."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from flint import arb

from symglm.errors import NoProofError
from symglm.formula.advice import Advice
from symglm.formula.calculus import HIGHEST_ZERO, derivative, guards
from symglm.formula.exact import compare, increasing, is_endless, is_zero, rational_between, shortened, sign
from symglm.formula.growth import growth, growth_beside
from symglm.formula.intervals import Interval, is_analytic_on, span, tight_values, values_on
from symglm.formula.points import POINTS, compiled
from symglm.formula.precision import from_fraction, working_precision
from symglm.formula.tape import ENDLESS, POSITIVE, ZERO, Node, absolute, factors, node, replaced
from symglm.runtime import checkpoint

Ends = tuple[Node, Node]
ZEROS: Advice[Callable[[Node, str, Node, Node], Sequence[Node]]] = Advice("zeros")
"""Proposes the zeros of a formula in one variable, on an open interval on which it is analytic."""

MOST_BOXES = 6_000
_BITS = 256


class EndlessError(NoProofError):
    """The breakpoints go on towards infinity, or may: split the formula on a bounded window instead."""


def plain_sign(formula: Node, /, **sides: Interval) -> int:
    """+1 or −1 if the formula has that sign wherever it has a value on the box; 0 if that is not plain."""
    if formula.op in POSITIVE:
        return 1
    with working_precision(_BITS):
        return values_on(formula, **sides).sign


def bits_to_resolve(*points: Node) -> int:
    """A precision that tells these rationals from their neighbours."""
    return _BITS + 2 * max((p.data.denominator.bit_length() for p in points if p.op == "number"), default=0)


def _sign_next_to(formula: Node, name: str, end: Node, cut: Node, side: int) -> int:
    """The sign from a finite end, left out, to a cut on this side of it; 0 if it is not shown."""
    near = span(*(end, cut)[::side])
    if is_analytic_on(formula, **{name: near}):
        # Taylor's theorem: the derivatives vanish at the end, up to one that vanishes nowhere near.
        for order in range(HIGHEST_ZERO + 1):
            if found := tight_values(formula, name, near).sign:
                return found * side**order
            if not is_zero(replaced(formula, {name: end})):
                return 0
            formula = derivative(formula, name)
        return 0
    # A denominator keeps its sign up to the end, which the ball around that end would blur.
    denominators = [guard.formula for guard in guards(formula) if not guard.is_radicand]
    one_sided = formula
    for part in reversed(denominators):
        one_sided = replaced(one_sided, {part: sign(replaced(part, {name: cut})) * absolute(part)})
    start = (1 / (near.high - near.low)).lower()
    return values_on(one_sided, **{name: near}).sign or growth_beside(formula, name, end, side, start).factor.sign


def clear_of(formula: Node, name: str, end: Node, inner: Node) -> tuple[Node, int]:
    """A rational from `inner` towards an end, and the sign of the formula from there to the end, which is left out.

    The formula is analytic between the two.
    """
    side = compare(inner, end)
    if is_endless(end):
        for power in (0, 2, 4, 6, 10, 20, 60):
            far = -side * (2**power + max(0, int(-side * inner.data)))
            with working_precision(_BITS):
                if found := growth(formula, name, arb(abs(far)), -side).factor.sign:
                    return node(far), found
        raise EndlessError(f"Cannot show that the roots of {formula} come to an end.")
    for power in (1, 2, 3, 5, 8, 12, 18, 30, 50, 100, 200):
        cut = rational_between(end, end + (inner - end) / 2 ** (power - 1))
        with working_precision(bits_to_resolve(cut)):
            if found := _sign_next_to(formula, name, end, cut, side):
                return cut, found
    raise NoProofError(f"The sign of {formula} next to {name} = {end} is not known.")


def _strict_sign(formula: Node, name: str, low: Node, high: Node) -> int:
    """The sign on an open interval on which the formula is analytic. Raises an error unless it has no zero there."""
    middle = rational_between(low, high)
    (start, first), (stop, last) = (clear_of(formula, name, end, middle) for end in (low, high))
    pending: list[tuple[Fraction, Fraction]] = [(start.data, stop.data)]
    with working_precision(bits_to_resolve(start, stop)):
        for _ in range(MOST_BOXES if first == last else 0):
            if not pending:
                return first
            checkpoint()
            a, b = pending.pop()
            found = tight_values(formula, name, span(node(a), node(b)), order=2).sign
            if found == -first or (not found and not compiled(formula, (name,), POINTS)(from_fraction(a)) * first > 0):
                break
            pending += [] if found else [(a, (a + b) / 2), ((a + b) / 2, b)]
    raise NoProofError(f"{formula} was not shown to keep its sign for {low} < {name} < {high}.")


@lru_cache(maxsize=16384)
def _signs(formula: Node, name: str, low: Node, high: Node) -> tuple[tuple[Node, Node, int], ...]:
    """On an open interval on which the formula is analytic."""
    if not formula.has(name):
        return ((low, high, sign(formula)),)
    with working_precision(_BITS):
        side = 1 if formula.op == "power" else plain_sign(formula, **{name: span(low, high)})
    if side or is_zero(formula):
        return ((low, high, side),)
    if is_zero(derivative(formula, name)):
        point = ZERO if compare(low, ZERO) < 0 < compare(high, ZERO) else rational_between(low, high)
        return ((low, high, sign(replaced(formula, {name: point}))),)
    if formula.op == "product" or len(factors(formula)) > 1:
        found = [(low, high, 1)]
        for base, count in factors(formula):
            found = [(a, b, s * own ** abs(count)) for *ends, s in found for a, b, own in _signs(base, name, *ends)]
        return tuple(found)
    if (shorter := shortened(formula)) is not formula:
        return _signs(shorter, name, low, high)
    proposed = [
        point for point in ZEROS.adviser(formula, name, low, high) if compare(low, point) < 0 < compare(high, point)
    ]
    points = [low, *sorted(proposed, key=increasing), high]
    return tuple((a, b, _strict_sign(formula, name, a, b)) for a, b in pairwise(points) if compare(a, b))


def analytic_parts(formula: Node, name: str, low: Node = -ENDLESS, high: Node = ENDLESS) -> list[Ends]:
    """Open intervals on which a formula without switches is real and analytic. Only their ends are left out."""
    parts = [(low, high)]
    for guard in guards(formula):
        found = [part for ends in parts for part in _signs(guard.formula, name, *ends)]
        for a, b, side in found:
            if side == 0 or (side < 0 and guard.is_radicand):
                raise NoProofError(f"{formula} was not shown to be real for {a} < {name} < {b}.")
        parts = [(a, b) for a, b, _ in found]
    return parts


def signs(formula: Node, name: str, low: Node = -ENDLESS, high: Node = ENDLESS) -> Iterator[tuple[Node, Node, int]]:
    """Open intervals from left to right, on each of which a formula without switches is analytic and has one sign."""
    for ends in analytic_parts(formula, name, low, high):
        yield from _signs(formula, name, *ends)
