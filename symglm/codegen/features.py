"""Where a formula may change faster than the nodes of a quadrature can see."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from symglm.algebra.core import ANALYTIC, core_form
from symglm.analysis.roots import RootFinder
from symglm.analysis.slopes import slope_of
from symglm.errors import InputError, NoProofError

# The zeros of a longer formula are left to the program, which is quicker to write than they are to find.
_LONGEST = 40


class Feature(NamedTuple):
    """The formula changes where `measure` changes by 1, around its `centres` and the zeros of the `unsolved`."""

    measure: sp.Expr
    centres: tuple[sp.Expr, ...]
    unsolved: tuple[sp.Expr, ...]


def _zeros(test: sp.Expr, finder: RootFinder) -> list[sp.Expr] | None:
    is_analytic = all(isinstance(part, ANALYTIC) for part in test.atoms(sp.Function, sp.Max, sp.Min))
    with suppress(NoProofError, InputError):
        if is_analytic and sp.count_ops(test) <= _LONGEST:
            return finder.roots(test, -sp.oo, sp.oo)
    return None


def _feature(part: sp.Expr, finder: RootFinder) -> Feature:
    """A function changes with its argument, and a power or a logarithm with the logarithm of its argument."""
    argument, variable = part.args[0], finder.variable
    slope, is_base = slope_of(argument, variable), part.is_Pow or part.func is sp.log
    zeros, turns = _zeros(argument, finder), _zeros(slope, finder)
    # Beyond a parabola, other values of the parameters may bring zeros that the sample lacks.
    is_general = argument.free_symbols == {variable} or not slope.diff(variable).has(variable)
    unsolved = [test for test, found in ((argument, zeros), (slope, turns)) if found is None or not is_general]
    centres = list(dict.fromkeys([*(zeros or ()), *(turns or ())]))
    if part.is_Pow and part.exp.is_Integer:
        # A pole is removable here, and the formula has few digits beside it.
        centres = [centre for centre in centres if centre not in (zeros or ())]
        unsolved = [test for test in unsolved if test is slope]
    measure = sp.log(sp.Abs(argument, evaluate=False), evaluate=False) if is_base else argument
    return Feature(measure, tuple(centres), tuple(unsolved))


def features(formula: sp.Basic, variable: sp.Symbol, sample: Mapping[sp.Symbol, sp.Expr]) -> list[Feature]:
    """Of each function, root and quotient whose argument is in `variable`, and otherwise only in the `sample`."""
    formula = formula.replace(lambda part: part.is_Pow and part.exp.has(variable), lambda power: core_form(power))
    found = (
        _feature(part, RootFinder(variable, sample))
        for part in sp.ordered(formula.atoms(*ANALYTIC, sp.Pow))
        if not (part.is_Pow and part.exp.is_Integer and part.exp > 0)
        and variable in part.args[0].free_symbols
        and part.args[0].free_symbols <= {variable, *sample}
    )
    return [feature for feature in dict.fromkeys(found) if feature.centres or feature.unsolved]
