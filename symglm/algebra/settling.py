"""Builds SymPy nodes without letting SymPy's floating-point guesses about constants decide anything."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import combinations

import sympy as sp
from sympy.core.relational import Relational

from symglm.algebra.functions import Typed, assemble
from symglm.algebra.order import increasing, sign
from symglm.algebra.taping import ball_of, taped
from symglm.errors import InputError, NoProofError
from symglm.formula import exact
from symglm.formula.precision import working_precision

_PERIODIC = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
# SymPy compares at 100 digits, which is too few to take the whole turns off a larger angle, as in asin(sin(10^110)).
_MOST_RADIANS = 10**50


def floor(number: sp.Expr) -> sp.Integer:
    return sp.Integer(exact.floor(taped(number)))


def _is_irrational(node: sp.Basic) -> bool:
    """Whether it is a real constant that SymPy can only approximate, and that balls can enclose."""
    if not isinstance(node, sp.Expr) or node.free_symbols or node.is_Rational or node.has(sp.oo, -sp.oo, sp.nan):
        return False
    try:
        with working_precision(512):
            return bool(ball_of(node).is_finite())
    except NoProofError:
        return False


def _unreliable(number: sp.Expr) -> InputError:
    return InputError(
        f"The constant {number!s:.80} is too near zero, or cancels too finely, to be simplified safely. "
        "Write it another way."
    )


@lru_cache(maxsize=8192)
def _checked(node: sp.Basic) -> sp.Basic:
    """The node, or 0 for a zero in disguise. SymPy simplifies by the sign it believes in, so that must be right."""
    if not _is_irrational(node):
        return node
    believed = {1: node.is_positive, 0: node.is_zero, -1: node.is_negative}
    try:
        true = sign(node)
    except NoProofError:
        if set(believed.values()) == {None}:
            return node
        raise _unreliable(node) from None
    if true and any(belief is not None and belief != (side == true) for side, belief in believed.items()):
        raise _unreliable(node)
    return node if true else sp.S.Zero


def _offset(formula: sp.Expr) -> sp.Expr:
    return formula.as_independent(*formula.free_symbols, as_Add=True)[0] if formula.free_symbols else formula


def settled(function: Callable[..., sp.Basic], *arguments: sp.Basic, **keywords: sp.Basic) -> sp.Basic:
    """`function(*arguments)`, with every comparison of constants proved."""
    is_relation = isinstance(function, type) and issubclass(function, Relational)
    if function in (sp.floor, sp.ceiling) and _is_irrational(offset := _offset(arguments[0])):
        rounded = floor(offset) if function is sp.floor else -floor(-offset)
        if offset == arguments[0]:
            return rounded
        if (believed := function(offset)).is_Integer and believed != rounded:
            raise _unreliable(offset)
    elif is_relation and _is_irrational(difference := arguments[0] - arguments[1]):
        return function(sp.Integer(sign(difference)), sp.S.Zero)
    elif function in (sp.sign, sp.Heaviside, sp.Abs) and _is_irrational(arguments[0]):
        side = sp.Integer(sign(arguments[0]))
        return side * arguments[0] if function is sp.Abs else function(side, *arguments[1:])
    elif function in (sp.Max, sp.Min):
        flat = [part for given in arguments for part in (given.args if given.func is function else [given])]
        numbers = [part for part in flat if part.is_Rational or _is_irrational(part)]
        best = [(max if function is sp.Max else min)(numbers, key=increasing)] if numbers else []
        arguments = (*(part for part in flat if part not in numbers), *best)
        if len(arguments) == 1:
            return arguments[0]
    if is_relation or function in (sp.Max, sp.Min):
        for first, second in combinations(arguments, 2):
            _checked(_offset(first) - _offset(second))
    elif function in (sp.sign, sp.Heaviside, sp.Abs, sp.sqrt, sp.Pow, sp.log):
        _checked(_offset(arguments[0]))
    return sealed(_checked(assemble(function, *arguments, **keywords)))


def sealed(formula: sp.Basic) -> sp.Basic:
    """The formula, with one atom for a constant that SymPy would fail to compare when it builds the formula again."""
    if isinstance(formula, sp.Max | sp.Min):
        parts = (Typed(taped(a), a) if _is_irrational(a) and not a.is_comparable else a for a in formula.args)
        return formula.func(*parts, evaluate=False)
    angles = (wave.args[0] for wave in formula.atoms(*_PERIODIC)) if formula.is_number else ()
    is_large = any(abs(angle.evalf(5)) > _MOST_RADIANS for angle in angles)
    return Typed(taped(formula), formula) if is_large else formula


def replaced(node: sp.Basic, changes: Mapping[sp.Basic, sp.Expr], variable: sp.Symbol) -> sp.Basic:
    """`xreplace` by way of `settled`. SymPy does not try to simplify the switches in `variable`, which is slow."""
    if node in changes:
        return changes[node]
    arguments = tuple(replaced(argument, changes, variable) for argument in node.args)
    if all(after is before for after, before in zip(arguments, node.args, strict=True)):
        return node
    if isinstance(node, sp.Abs | sp.sign) and arguments[0].has(variable):
        return node.func(*arguments, evaluate=False)
    return settled(node.func, *arguments)
