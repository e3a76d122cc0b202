"""Derivatives on the tape, and the parts of a formula at whose zeros it may stop being analytic."""

from functools import lru_cache
from typing import NamedTuple

from symglm.errors import NoProofError
from symglm.formula.tape import (
    HALF,
    ONE,
    PI,
    SWITCHES,
    UNDEFINED,
    ZERO,
    Node,
    add,
    apply,
    as_select,
    combination,
    factors,
    product,
    select,
    terms,
)

# Zeros of a higher order than this stay unknown.
HIGHEST_ZERO = 8
_SLOPES = {
    "exp": lambda u: apply("exp", u),
    "log": lambda u: 1 / u,
    "sin": lambda u: apply("cos", u),
    "cos": lambda u: -apply("sin", u),
    "atan": lambda u: 1 / (1 + u * u),
    "asin": lambda u: (1 - u * u) ** -HALF,
    "asinh": lambda u: (1 + u * u) ** -HALF,
    "Phi": lambda u: apply("exp", -u * u / 2) * (2 * PI) ** -HALF,
    "sigmoid": lambda u: apply("sigmoid", u) * apply("sigmoid", -u),
    "softplus": lambda u: apply("sigmoid", u),
}


@lru_cache(maxsize=16384)
def derivative(formula: Node, name: str) -> Node:
    """Right wherever the formula is analytic. It knows nothing of jumps: a step has the derivative 0."""
    if not formula.has(name) or formula.op == "floor":
        return UNDEFINED if formula is UNDEFINED else ZERO
    if formula.op == "name":
        return ONE
    if formula.op == "sum":
        return combination((coefficient, derivative(part, name)) for coefficient, part in terms(formula))
    if formula.op == "product":
        pairs = factors(formula)
        return add(
            count * derivative(base, name) * product((other, n - (other is base)) for other, n in pairs)
            for base, count in pairs
        )
    if formula.op in SWITCHES:
        test, *cases = as_select(formula)
        return select(test, *(derivative(case, name) for case in cases))
    inner = formula.args[0]
    if formula.op == "power":
        exponent = formula.args[1]
        by_exponent = formula * apply("log", inner) * derivative(exponent, name) if exponent.has(name) else ZERO
        return exponent * inner ** (exponent - 1) * derivative(inner, name) + by_exponent
    if formula.op not in _SLOPES:
        raise NoProofError(f"{formula} has no version in ball arithmetic.")
    return _SLOPES[formula.op](inner) * derivative(inner, name)


class Guard(NamedTuple):
    """A formula without switches is analytic wherever none of its guards is zero, nor negative if it `is_radicand`.

    At a zero of a guard that `is_mild`, the formula is still continuous.
    """

    formula: Node
    is_radicand: bool
    is_mild: bool = False


@lru_cache(maxsize=16384)
def guards(formula: Node) -> tuple[Guard, ...]:
    """Those of the inner parts come first. A constant is one too, if it is raised to a variable power."""
    found = []
    for part in (part for part in formula.parts() if part.free_symbols):
        if part.op == "product":
            found += [Guard(base, False) for base, count in factors(part) if count < 0 and base.free_symbols]
        elif part.op in ("log", "power"):
            is_mild = part.op == "power" and part.args[1].op == "number" and part.args[1].data > 0
            found.append(Guard(part.args[0], True, is_mild))
        elif part.op == "asin":
            found += [Guard(1 - part.args[0], True, True), Guard(1 + part.args[0], True, True)]
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=16384)
def has_switch(formula: Node) -> bool:
    return formula.op in SWITCHES or (formula.op != "root" and any(map(has_switch, formula.args)))


@lru_cache(maxsize=16384)
def degree(formula: Node, *names: str) -> int | None:
    """At least the degree in these names, or None unless the formula is a polynomial in them."""
    if not formula.has(*names) or formula.op == "name":
        return int(formula.has(*names))
    degrees = [found for argument in formula.args if (found := degree(argument, *names)) is not None]
    if len(degrees) < len(formula.args):
        return None
    if formula.op == "sum" or (formula.op == "select" and not degrees[0]):
        return max(degrees)
    if formula.op == "product" and all(count > 0 or not own for count, own in zip(formula.data, degrees, strict=True)):
        return sum(count * own for count, own in zip(formula.data, degrees, strict=True))
    return None
