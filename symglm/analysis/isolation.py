"""Finds by bisection the zeros that have no closed form."""

from contextlib import suppress
from fractions import Fraction

from symglm.errors import NoProofError
from symglm.formula.calculus import derivative
from symglm.formula.exact import is_zero, rational_between
from symglm.formula.intervals import span, tight_values
from symglm.formula.points import constant
from symglm.formula.precision import working_precision
from symglm.formula.signs import MOST_BOXES, bits_to_resolve, clear_of
from symglm.formula.tape import PI, Node, node, replaced
from symglm.runtime import checkpoint

# A bracket is narrow enough for Newton's method, and a wider box may hold several round numbers.
_BRACKET, _ROUND_BOX, _NARROWEST = Fraction(1, 2**20), Fraction(1, 16), Fraction(1, 2**200)


def _round_zero(formula: Node, low: Fraction, high: Fraction) -> Node | None:
    """A simple fraction, or such a multiple of π, at which the formula is exactly zero, to whatever order."""
    middle = (low + high) / 2
    guesses = (
        node(middle.limit_denominator(20)),
        PI * Fraction(float(middle / Fraction(355, 113))).limit_denominator(12),
    )
    for guess in guesses:
        if constant(node(low)) <= constant(guess) <= constant(node(high)) and is_zero(replaced(formula, {"z": guess})):
            return guess
    return None


def isolated_zeros(formula: Node, low: Node, high: Node) -> list[Node]:
    """On an open interval on which a formula in z is analytic."""
    if is_zero(formula):
        return []
    middle = rational_between(low, high)
    start, stop = (clear_of(formula, "z", end, middle)[0] for end in (low, high))
    found: list[Node] = []
    pending, slope = [(start.data, stop.data)], derivative(formula, "z")
    with working_precision(bits_to_resolve(start, stop)):
        for _ in range(MOST_BOXES):
            if not pending:
                return found
            checkpoint()
            a, b = pending.pop()
            if tight_values(formula, "z", span(node(a), node(b)), order=2).sign:
                continue
            with suppress(OverflowError):
                if b - a < _ROUND_BOX and (zero := _round_zero(formula, a, b)) is not None:
                    return [*isolated_zeros(formula, low, zero), zero, *isolated_zeros(formula, zero, high)]
            is_narrow = b - a < _BRACKET * max(1, abs(a)) and tight_values(slope, "z", span(node(a), node(b))).sign
            if is_narrow and constant(root := Node("root", (formula,), (a, b))).is_finite():
                found.append(root)
            elif b - a < _NARROWEST:
                break
            else:
                # Off centre, so that a root at a round number stays inside one half.
                cut = a + (b - a) * Fraction(65, 128)
                pending += [(a, cut), (cut, b)]
    raise NoProofError(f"Cannot separate the roots of {formula}.")
