"""An observation without noise. The mean over y is taken cell by cell, over the points that give each y."""

from math import inf, log

from symglm.codegen.runtime.averages import over_y
from symglm.codegen.runtime.cells import Part, all_cells
from symglm.codegen.runtime.marks import Formula
from symglm.codegen.runtime.masses import AT_ATOM, AT_DENSITY, OVER_Y, Mass, Setting, merged, no_mass
from symglm.codegen.runtime.special import clipped


def observed(at: Setting) -> Mass:
    """The probability of y if it is an atom, or else its density, and the posterior."""
    discrete = at._replace(task=AT_ATOM)
    mass = all_cells(discrete)
    continuous = at._replace(task=AT_DENSITY)
    return all_cells(continuous) if mass.log == -inf else mass


def surprise(seen: Setting, log_weight: float) -> Mass:
    """The information -log p(y|m) and the mean of t, at a y that is met with this weight."""
    mass = all_cells(seen)
    if mass.log == -inf or log_weight == -inf:
        return no_mass()
    return Mass(log_weight, 0.0, 0.0, mass.t, 0.0, 0.0, -mass.log, 0.0)


def atom(part: Part, at: Setting, x: float) -> Mass:
    """A cell on which the output is x."""
    if at.task == AT_DENSITY or (at.task == AT_ATOM and abs(at.y - x) > 4e-15 * abs(x)):
        return no_mass()
    if at.task != OVER_Y:
        return part(at)
    seen = at._replace(y=x, task=AT_ATOM)
    return surprise(seen, part(at).log)


def on_run(mass: Mass, at: Setting, run: int, u: float) -> Mass:
    """A point u of a cell on which the output is monotone. It is remembered, since x may have rounded to a limit."""
    if at.task != OVER_Y:
        return mass
    seen = at._replace(y=mass.x, task=AT_DENSITY, run=run, root=u)
    return surprise(seen, mass.log)


def preimage(rising: Formula, at: Setting, low: float, high: float, y: float) -> float:
    """The u between low and high at which a rising function is y, by bisection. It is infinite if there is none."""
    start = clipped(-1.0, low, max(low, high - 1.0))
    stop = clipped(1.0, min(high, low + 1.0), high)
    while not rising(start, at) < y:
        if start == low or start < -1e100:
            return inf
        start = max(start - 3.0 * (stop - start), low)
    while not rising(stop, at) >= y:
        if stop == high or stop > 1e100:
            return inf
        stop = min(stop + 3.0 * (stop - start), high)
    while stop - start > 2.3e-16 * abs(stop) + 1e-100:
        middle = 0.5 * (start + stop)
        if rising(middle, at) < y:
            start = middle
        else:
            stop = middle
    return stop


def per_unit_y(mass: Mass, log_slope: float, unit: float) -> Mass:
    """A density in units of a variable, as a density in y."""
    return no_mass() if log_slope == -inf else mass._replace(log=mass.log - log_slope - log(unit))


def given_m_by_cells(at: Setting) -> Mass:
    weighing = at._replace(task=OVER_Y)
    return all_cells(weighing)


def at_density(y: float, at: Setting) -> Mass:
    seen = at._replace(y=y, task=AT_DENSITY)
    mass = all_cells(seen)
    return no_mass() if mass.log == -inf else Mass(mass.log, 0.0, 0.0, mass.t, 0.0, 0.0, -mass.log, 0.0)


def given_m_over_y(at: Setting) -> Mass:
    """With several variables in a cell, the density is integrated over y, and only the atoms go cell by cell."""
    weighing = at._replace(task=OVER_Y)
    return merged(all_cells(weighing), over_y(at_density, at, 0.0))
