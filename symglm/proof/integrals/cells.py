"""Splits a formula in several independent variables into boxes on which it is analytic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import sympy as sp
from flint import arb

from symglm import limits
from symglm.algebra.core import SWITCHES
from symglm.algebra.order import compare, rational_between
from symglm.analysis.pieces import Piece, intervals_between, pieces, split
from symglm.analysis.roots import RootFinder
from symglm.errors import NoProofError
from symglm.proof.integrals.trimming import Bundle, Trimmed, Trimmer

Ends = tuple[sp.Expr, sp.Expr]


@dataclass(frozen=True)
class Factor:
    """One variable, with a density that need not be normalised. `unit` is about its spread."""

    variable: sp.Symbol
    density: sp.Expr
    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    unit: sp.Rational = sp.S.One


@dataclass(frozen=True)
class Cell:
    """On `box`, the formulas equal `formulas` in the cell's own variables; `density` includes the Jacobian.

    The formulas stay right on `domain`, which contains the box.
    """

    variables: tuple[sp.Symbol, ...]
    box: tuple[Ends, ...]
    domain: tuple[Ends, ...]
    formulas: tuple[sp.Expr, ...]
    density: sp.Expr


def _is_coupled(formula: sp.Expr, variable: sp.Symbol) -> bool:
    """Whether a breakpoint in `variable` may move with another variable."""
    for switch in formula.atoms(*SWITCHES):
        tests = [case.cond for case in switch.args] if isinstance(switch, sp.Piecewise) else [switch]
        symbols = set().union(*(test.free_symbols for test in tests))
        if switch.has(variable) and symbols - {variable}:
            return True
    return False


def cells(formulas: Sequence[sp.Expr], factors: Sequence[Factor], tolerance: arb) -> tuple[list[Cell], list[arb]]:
    """Disjoint cells, and for each factor a bound on the integral of its density over what they leave out."""
    bundle = Bundle(*formulas)
    if len(factors) == 1:
        (factor,) = factors
        trimmer = Trimmer(factor.variable, lambda both: both.args[0], tolerance, factor.unit)
        parts = trimmer.trim(Bundle(factor.density, bundle), factor.low, factor.high)
        return [_line_cell(factor.variable, part) for part in parts], [trimmer.lost]
    supports, lost = [], []
    for factor in factors:
        own = [node for node in _own_parts(bundle, factor.variable) if node != factor.variable]
        trimmer = Trimmer(factor.variable, lambda both: both.args[0], tolerance, factor.unit)
        supports.append(trimmer.trim(Bundle(factor.density, *own), factor.low, factor.high))
        lost.append(trimmer.lost)
    variables = tuple(factor.variable for factor in factors)
    found: list[Cell] = []
    for chosen in product(*supports):
        density = sp.Mul(*(part.piece.formula.args[0] for part in chosen))
        box = {variable: (part.low, part.high) for variable, part in zip(variables, chosen, strict=True)}
        for formula, ends in _resolved(Bundle(density, *formulas), box):
            sides = tuple(ends[variable] for variable in variables)
            found.append(Cell(variables, sides, sides, formula.args[1:], formula.args[0]))
            if len(found) > limits.PIECES:
                raise NoProofError(f"The channel has more than {limits.PIECES} pieces where it matters.")
    return found, lost


def _line_cell(variable: sp.Symbol, part: Trimmed) -> Cell:
    density, bundle = part.piece.formula.args
    return Cell((variable,), ((part.low, part.high),), ((part.piece.low, part.piece.high),), bundle.args, density)


def _own_parts(node: sp.Basic, variable: sp.Symbol) -> Iterator[sp.Expr]:
    """The largest parts that hold only this variable, outside any Piecewise (where they may not be real)."""
    if node.free_symbols == {variable} and not isinstance(node, Bundle):
        yield node
    elif not isinstance(node, sp.Piecewise):
        for argument in node.args:
            yield from _own_parts(argument, variable)


def _resolved(formula: sp.Expr, box: dict[sp.Symbol, Ends]) -> Iterator[tuple[sp.Expr, dict[sp.Symbol, Ends]]]:
    """Remove the switches, one variable after another."""
    switches = formula.atoms(*SWITCHES)
    variable = next((name for name in box if any(switch.has(name) for switch in switches)), None)
    if variable is None:
        yield formula, box
    elif _is_coupled(formula, variable):
        for piece, outer in _moving_pieces(formula, variable, box):
            if (piece.low + piece.high).free_symbols:
                # Straighten the piece: the variable becomes the fraction of the way across it.
                density, *rest = piece.formula.xreplace(
                    {variable: piece.low + variable * (piece.high - piece.low)}
                ).args
                straight = Bundle(density * (piece.high - piece.low), *rest)
                yield from _resolved(straight, outer | {variable: (sp.S.Zero, sp.S.One)})
            else:
                yield from _resolved(piece.formula, outer | {variable: (piece.low, piece.high)})
    else:
        for piece in pieces(formula, variable, *box[variable]):
            yield from _resolved(piece.formula, box | {variable: (piece.low, piece.high)})


def _moving_pieces(
    formula: sp.Expr, variable: sp.Symbol, box: dict[sp.Symbol, Ends]
) -> Iterator[tuple[Piece, dict[sp.Symbol, Ends]]]:
    """Pieces in `variable` whose ends are formulas in the others, each with the box on which it holds."""
    pending = [box]
    for _ in range(limits.PIECES):
        if not pending:
            return
        outer = pending.pop()
        sample = {name: rational_between(*ends, sp.Rational(3, 7)) for name, ends in outer.items() if name != variable}
        finder = RootFinder(variable, sample)
        found = split(formula, finder, *outer[variable])
        smaller = next(filter(None, (_cut_by(condition, outer) for condition in finder.conditions)), None)
        if smaller:
            pending += smaller
        else:
            yield from ((piece, outer) for piece in found)
    raise NoProofError("The breakpoints cross each other too often.")


def _cut_by(condition: sp.Expr, box: dict[sp.Symbol, Ends]) -> list[dict[sp.Symbol, Ends]]:
    """The box cut wherever the condition may vanish or jump; empty if it does so nowhere inside."""
    if len(condition.free_symbols) > 1:
        raise NoProofError("A breakpoint depends on two continuous random variables at once.")
    (name,) = condition.free_symbols
    finder, (low, high) = RootFinder(name), box[name]
    points = []
    for piece in pieces(condition, name, low, high):
        points += finder.roots(piece.formula, piece.low, piece.high)
        points += [piece.high] if compare(piece.high, high) else []
    return [box | {name: ends} for ends in intervals_between(points, low, high, finder)] if points else []
