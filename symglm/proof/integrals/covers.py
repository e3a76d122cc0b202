"""Covers nearly all the mass of independent variables with bounded cells, on which formulas have no switch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

from flint import arb

from symglm import limits
from symglm.errors import NoProofError
from symglm.formula.cells import Cell, cells
from symglm.formula.pieces import TOO_MANY
from symglm.formula.signs import Ends
from symglm.formula.tape import ENDLESS, ONE, Node, bundle
from symglm.proof.integrals.trimming import Trimmer


@dataclass(frozen=True)
class Variable:
    """Its density need not be normalised. `unit` is about its spread."""

    name: str
    density: Node
    low: Node = -ENDLESS
    high: Node = ENDLESS
    unit: Fraction = Fraction(1)


@dataclass(frozen=True)
class Covered:
    """On `box`, in the cell's own variables: the formulas, the density of each variable, and the Jacobian.

    The formulas stay right on `domain`, which contains the box.
    """

    names: tuple[str, ...]
    box: tuple[Ends, ...]
    domain: tuple[Ends, ...]
    formulas: tuple[Node, ...]
    densities: tuple[Node, ...] = ()
    jacobian: Node = ONE


def _own_parts(formula: Node, name: str) -> Iterator[Node]:
    """The largest parts that hold only this variable, outside the cases of a `select`, which may not be real."""
    if formula.free_symbols == {name} and formula.op != "bundle":
        yield formula
    elif formula.has(name):
        for argument in formula.args[:1] if formula.op == "select" else formula.args:
            yield from _own_parts(argument, name)


def cover(formulas: Sequence[Node], variables: Sequence[Variable], tolerance: arb) -> tuple[list[Covered], list[arb]]:
    """Disjoint cells, and for each variable a bound on the integral of its density over what they leave out."""
    whole, names = bundle(*formulas), tuple(variable.name for variable in variables)
    supports, lost = [], []
    for variable in variables:
        trimmer = Trimmer(variable.name, lambda both: both.args[0], tolerance, variable.unit)
        own = formulas if len(variables) == 1 else _own_parts(whole, variable.name)
        supports.append(trimmer.trim(bundle(variable.density, *own), variable.low, variable.high))
        lost.append(trimmer.lost)
    if len(variables) == 1:
        parts = ((part.low, part.high, part.piece, part.piece.formula.args) for part in supports[0])
        return [Covered(names, ((a, b),), ((p.low, p.high),), held[1:], held[:1]) for a, b, p, held in parts], lost
    found = []
    for chosen in product(*supports):
        box = Cell({name: (part.low, part.high) for name, part in zip(names, chosen, strict=True)})
        for resolved, cell in cells(whole, box):
            sides, densities = tuple(cell.box.values()), (cell.on_box(part.piece.formula.args[0]) for part in chosen)
            found.append(
                Covered(names, sides, sides, tuple(map(cell.on_box, resolved.args)), tuple(densities), cell.jacobian)
            )
        if len(found) > limits.PIECES:
            raise NoProofError(TOO_MANY)
    return found, lost
