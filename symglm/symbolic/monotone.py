"""Where a channel rises or falls, which decides what a noiseless output reveals of its input."""

from dataclasses import dataclass, replace
from itertools import pairwise

import sympy as sp

from symglm.algebra.core import SWITCHES, core_form
from symglm.algebra.functions import z
from symglm.algebra.order import is_identically_zero
from symglm.analysis.pieces import intervals_between, sign_between
from symglm.analysis.roots import RootFinder
from symglm.errors import NoProofError
from symglm.symbolic.cells import Cutter, FormulaCell


@dataclass(frozen=True)
class Run:
    """On low < variable < high the cell's value rises strictly if `side` is 1, and falls strictly if it is −1."""

    cell: FormulaCell
    variable: sp.Symbol
    low: sp.Expr
    high: sp.Expr
    side: int

    @property
    def steepness(self) -> sp.Expr:
        return self.side * self.cell.value.diff(self.variable)

    def value_at(self, point: sp.Expr) -> sp.Expr:
        return self.cell.value.xreplace({self.variable: point})


def runs_of(cell: FormulaCell, cutter: Cutter) -> list[Run] | None:
    """The runs of a cell in one variable, from left to right, or None if they were not found."""
    if len(cell.limits) != 1 or cell.is_repeated or cutter.is_blunt:
        return None
    u, low, high = cell.limits[0]
    if any(switch.has(u) for switch in cell.value.atoms(*SWITCHES)):
        return None
    finder = RootFinder(u, cutter.sample)
    runs: list[Run] = []
    try:
        scale, slope = sp.factor_terms(core_form(cell.value).diff(u)).as_independent(u, as_Add=False)
        has_one_sign = slope.free_symbols <= {u} and finder.values(slope, -sp.oo, sp.oo).sign
        for start, end in intervals_between([] if has_one_sign else finder.roots(slope, low, high), low, high, finder):
            side = finder.sign(scale) * sign_between(slope, start, end, finder)
            if runs and runs[-1].side == side:
                start = runs.pop().low
            runs.append(Run(cell, u, start, end, side))
    except NoProofError:
        return None
    if not all(run.side for run in runs):
        return None
    cutter.conditions |= finder.conditions
    return runs


def revealing_runs(cells: list[FormulaCell], start: sp.Expr, cutter: Cutter) -> list[Run] | None:
    """The runs of these cells on z > start, if no two of them were shown to share a value."""
    trial = cutter.scratch()
    finder, runs = RootFinder(z, trial.sample, trial.conditions), []
    try:
        for cell in cells:
            if cell.variables != [z] or cell.is_repeated:
                return None
            _, low, high = cell.limits[0]
            if finder.compare(high, start) <= 0:
                continue
            found = runs_of(replace(cell, limits=((z, start if finder.compare(low, start) < 0 else low, high),)), trial)
            if found is None:
                return None
            runs += found
        for left, right in pairwise(runs):
            if left.side != right.side or finder.compare(left.high, right.low) > 0:
                return None
            step = right.value_at(right.low) - left.value_at(left.high)
            if not is_identically_zero(step) and finder.sign(step) != left.side:
                return None
    except NoProofError:
        return None
    cutter.conditions |= trial.conditions
    return runs


def image(run: Run, cutter: Cutter) -> tuple[sp.Expr, sp.Expr] | None:
    """The least and the greatest value of a run, if putting in its ends gives them."""
    ends = []
    for end in (run.low, run.high):
        value = run.value_at(end)
        sampled = run.cell.value.xreplace(dict(cutter.sample)).xreplace({run.variable: end})
        if sampled in (sp.oo, -sp.oo):
            value = sampled
        elif value.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.AccumBounds):
            return None
        ends.append(value)
    return ends[run.side < 0], ends[run.side > 0]
