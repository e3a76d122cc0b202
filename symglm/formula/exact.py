"""Exact facts: signs and order of constants, hidden zeros, affine forms. What the rules do not show is unknown."""

import math
import zlib
from contextlib import suppress
from fractions import Fraction
from functools import cmp_to_key, lru_cache

from flint import arb

from symglm.errors import NoProofError
from symglm.formula.calculus import degree, derivative, has_switch
from symglm.formula.points import POINTS, compiled, constant
from symglm.formula.polynomials import as_node, eliminations, factored, irreducible_factors, numerator, quotient
from symglm.formula.precision import from_fraction, to_fraction, working_precision
from symglm.formula.tape import ENDLESS, ONE, POSITIVE, SWITCHES, ZERO, Node, as_select, factors, node, replaced, terms

_PRECISIONS = (64, 512, 8192)
# Each further sigmoid doubles the length of a common denominator.
_MOST_STEPS = 4


def is_endless(end: Node) -> bool:
    return end is ENDLESS or end.args == (ENDLESS,)


def _ball(number: Node, bits: int) -> arb:
    with working_precision(bits):
        return constant(number)


@lru_cache(maxsize=16384)
def sign(number: Node) -> int:
    """−1, 0 or 1. Balls prove a sign that is not zero; a zero nearly always takes algebra."""
    if number.op == "number":
        return (number.data > 0) - (number.data < 0)
    for bits in _PRECISIONS:
        ball = _ball(number, bits)
        if ball.is_zero() or ball > 0 or ball < 0:
            return (ball > 0) - (ball < 0)
        if ball.is_finite() and is_zero(number):
            return 0
    raise NoProofError(f"Cannot decide whether {number} is zero.")


def is_negative(formula: Node) -> bool:
    """True only for a constant that is shown to be."""
    with suppress(NoProofError):
        return not formula.free_symbols and sign(formula) < 0
    return False


def is_plainly_not_zero(formula: Node) -> bool:
    """Algebra is slow to find that a formula is not zero, so one value is looked at first."""
    names = tuple(sorted(formula.free_symbols))
    with suppress(NoProofError), working_precision(64):
        return bool(abs(compiled(formula, names, POINTS)(*(arb(zlib.crc32(n.encode())) / 2**32 for n in names))) > 0)
    return False


@lru_cache(maxsize=16384)
def is_zero(formula: Node) -> bool:
    """True only if the formula is zero wherever it has a value. False may mean 'not shown'."""
    if formula.op == "number" or is_plainly_not_zero(formula):
        return formula is ZERO
    with suppress(NoProofError):
        roots = [part for part in formula.parts() if part.op == "root" and _ball(part, 64).is_finite()]
        return not numerator(formula) or any(_follows_from(root, formula) for root in roots)
    return False


def _follows_from(root: Node, formula: Node) -> bool:
    """Exact rules 2 to 4 of docs/checker.md."""
    defining = numerator(replaced(root.args[0], {"z": root}))
    vanishing = [base for base, count in irreducible_factors(defining) if count > 0 and not abs(_ball(base, 512)) > 0]
    own = [base for base, count in irreducible_factors(numerator(formula)) if count > 0]
    if len(vanishing) == 1 and any(base in (vanishing[0], -vanishing[0]) for base in own):
        return True
    solved = eliminations(numerator(formula), defining)
    if any(abs(_ball(slope, 512)) > 0 and not numerator(rest) for slope, rest in solved):
        return True
    line = affine_form(replaced(formula, {root: node("root")}), "root")
    if formula.free_symbols or line is None or any(root in part.parts() for part in (line[0], *line[1])):
        return False
    other = -line[0] / line[1][0]
    is_inside = from_fraction(root.data[0]) < _ball(other, 512) < from_fraction(root.data[1])
    return bool(is_inside) and is_zero(replaced(root.args[0], {"z": other}))


def compare(left: Node, right: Node) -> int:
    """The sign of left − right, either of which may be endless."""
    ranks = [(1 if end is ENDLESS else -1) if is_endless(end) else 0 for end in (left, right)]
    return (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]) if any(ranks) else sign(left - right)


increasing = cmp_to_key(compare)


def rational_between(low: Node, high: Node, fraction: Fraction = Fraction(1, 2)) -> Node:
    """A rational strictly between two points, about `fraction` of the way along."""
    if is_endless(low):
        low = -ONE if is_endless(high) else high - 2
    if is_endless(high):
        high = low + 2
    point = low + (high - low) * fraction
    if point.op == "number":
        return point
    for bits in _PRECISIONS:
        middle = _ball(point, bits).mid()
        if any(_ball(a, bits) < middle < _ball(b, bits) for a, b in ((low, high), (high, low))):
            return node(to_fraction(middle))
    raise NoProofError(f"Cannot separate {low} from {high}.")


def floor(number: Node) -> int:
    ball = _ball(number, 256)
    if not ball.rad() < 0.25:
        raise NoProofError(f"Cannot find the floor of {number}.")
    nearest = math.floor(to_fraction(ball) + Fraction(1, 2))
    return nearest - (sign(number - nearest) < 0)


def settled(formula: Node) -> Node:
    """A switch on a constant as its case, and a constant zero in disguise as 0, where that can be decided."""
    with suppress(NoProofError):
        if formula.op == "floor" and not formula.free_symbols:
            return node(floor(formula.args[0]))
        if formula.op in SWITCHES and formula.op != "floor" and not (select := as_select(formula))[0].free_symbols:
            return select[2 + sign(select[0])]
    is_constant = formula.args and not formula.free_symbols
    return ZERO if is_constant and is_zero(formula) and _ball(formula, 512).is_finite() else formula


def shortened(formula: Node) -> Node:
    """Factored, if that is shorter because terms cancel. It is analytic wherever the formula is."""
    with suppress(NoProofError):
        if len(set((short := factored(formula)).parts())) < len(set(formula.parts())) and not has_switch(short):
            return short
    return formula


def uncancelled(formula: Node) -> Node:
    """A sum that cancels in a tail, such as 1 − tanh², as a product, if each Φ and σ then is a factor of its own."""
    steps = [part for part in formula.parts() if part.op in ("Phi", "sigmoid") and part.free_symbols]
    as_atoms = {part: node(f"step {part.key.hex()}") for part in steps if part.op == "sigmoid"}
    for names in (as_atoms, {}) if 0 < len(steps) <= _MOST_STEPS and len(terms(formula)) > 1 else ():
        with suppress(NoProofError):
            same = replaced(factored(replaced(formula, names)), {name: part for part, name in names.items()})
            sums = (base for base, _ in factors(same) if base.op == "sum")
            if not any(part.op in POSITIVE and part.free_symbols for base in sums for part in base.parts()):
                return same
    return formula


def expanded(formula: Node) -> Node:
    """Multiplied out, if that leaves no sum in a denominator and is not too long."""
    with suppress(NoProofError):
        top, bottom = quotient(formula)
        return as_node(top) / as_node(bottom) if len(bottom) == 1 else formula
    return formula


@lru_cache(maxsize=4096)
def affine_form(formula: Node, *names: str) -> tuple[Node, tuple[Node, ...]] | None:
    """The offset and the slopes, none of which holds these names, if the formula is shown to be affine in them."""
    if degree(formula, *names) is None:
        return None
    origin, slopes = dict.fromkeys(names, ZERO), [derivative(formula, name) for name in names]
    constants = tuple(settled(replaced(slope, origin)) for slope in slopes)
    if all(not slope.has(*names) or is_zero(slope - fixed) for slope, fixed in zip(slopes, constants, strict=True)):
        return replaced(formula, origin), constants
    return None
