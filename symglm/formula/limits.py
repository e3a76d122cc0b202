"""The exact limit of a formula at an end of an interval on which it is analytic."""

from flint import arb

from symglm.formula.calculus import HIGHEST_ZERO, derivative, guards
from symglm.formula.exact import settled, sign
from symglm.formula.growth import growth_beside
from symglm.formula.precision import working_precision
from symglm.formula.tape import ONE, PI, UNDEFINED, ZERO, Node, factors, node, product, rebuilt, replaced

_ENDS = {"atan": (-PI / 2, PI / 2), "sigmoid": (ZERO, ONE), "Phi": (ZERO, ONE)}


def _is_regular(formula: Node, at: dict[str, Node], may_be_mild: bool = False) -> bool:
    return all(sign(replaced(g.formula, at, settled)) or (may_be_mild and g.is_mild) for g in guards(formula))


def _by_continuity(formula: Node, at: dict[str, Node]) -> Node:
    return replaced(formula, at, settled) if _is_regular(formula, at, may_be_mild=True) else UNDEFINED


def _from_arguments(formula: Node, name: str, point: Node, side: int) -> Node:
    """Where the outermost operation is continuous at the limits of its arguments."""
    at = {str(k): limit(argument, name, point, side) for k, argument in enumerate(formula.args)}
    outer = rebuilt(formula, [node(str(k)) if part.has(name) else part for k, part in enumerate(formula.args)])
    return UNDEFINED if UNDEFINED in at.values() else _by_continuity(outer, at)


def _by_derivatives(formula: Node, name: str, point: Node, side: int) -> Node:
    """L'Hôpital's rule, for a quotient of functions that are analytic at the point."""
    top, bottom = (product((base, s * n) for base, n in factors(formula) if s * n > 0) for s in (1, -1))
    for _ in range(HIGHEST_ZERO if _is_regular(top, {name: point}) and _is_regular(bottom, {name: point}) else 0):
        above, below = (replaced(part, {name: point}, settled) for part in (top, bottom))
        if sign(below) or sign(above):
            return above / below if sign(below) else UNDEFINED
        top, bottom = derivative(top, name), derivative(bottom, name)
    return UNDEFINED


def _by_growth(formula: Node, name: str, point: Node, side: int) -> Node:
    """For what decays, and for a bounded function of what grows without bound."""
    with working_precision(256):
        near = growth_beside(formula.args[0] if formula.op in _ENDS else formula, name, point, side, arb(2) ** 60)
    if formula.op in _ENDS:
        return _ENDS[formula.op][near.factor.sign > 0] if near.trend > 0 and near.factor.sign else UNDEFINED
    return ZERO if near.trend < 0 and near.factor.is_bounded else UNDEFINED


def limit(formula: Node, name: str, point: Node, side: int) -> Node:
    """Of a formula without switches in one variable, from this side. UNDEFINED if it is unknown or infinite."""
    found = _by_continuity(formula, {name: point})
    for rule in (_from_arguments, _by_derivatives, _by_growth):
        found = rule(formula, name, point, side) if found is UNDEFINED else found
    return found
