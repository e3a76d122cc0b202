"""The true values of a case, by quadrature of the typed text on panels that shrink around every switch.

The judge sees |z| < 14, and no difference below 1e-100.
"""

import ast
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special, stats

from tests.traps.reader import Reading, parse

# No edge is a round number, so no node falls on a pole.
EDGES = np.r_[-14, -12, -10, -8, -7, np.linspace(-6, 6, 25), 7, 8, 10, 12, 14] + math.e / 100
NODES = chebyshev.chebpts2(17)
CENTRE = 8
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, 16)).T
WEIGHTS = TO_SERIES @ [0 if n % 2 else 2 / (1 - n * n) for n in range(17)]
TO_SLOPES = chebyshev.chebval(NODES, chebyshev.chebder(TO_SERIES.T))
PARTS, NARROWEST, MOST_PANELS, MOST_RECHECKS = 6, 1e-11, 20_000, 16


class UndefinedError(Exception):
    """The formula has no real value on an interval."""


class Truth(NamedTuple):
    """An infinite error means that the judge cannot tell."""

    value: float
    error: float


def _gaussian(z):
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _nodes(low, width):
    return low[:, None] + width[:, None] * (NODES + 1) / 2


def _split(low, width):
    return (low[:, None] + width[:, None] * np.arange(PARTS) / PARTS).ravel(), np.repeat(width / PARTS, PARTS)


def _roughness(values):
    """The size of the last Chebyshev coefficients on each panel."""
    return abs(values @ TO_SERIES[:, -5:]).sum(axis=1)


def _may_switch(reading):
    """The panels on which a switch comes near zero, for how much it varies. That also finds double roots."""
    found = np.zeros(len(reading.values), bool)
    for u in reading.switches:
        low, high = np.fmin.reduce(u, axis=1), np.fmax.reduce(u, axis=1)
        rows = np.flatnonzero(2 * np.fmin.reduce(abs(u), axis=1) < high - low)
        # A steep exponential comes near zero too, but its logarithm is smooth.
        found[rows] |= ~((low[rows] > 0) | (high[rows] < 0)) | ~(_roughness(np.log(abs(u[rows]))) < 1e-3)
    return found


def _integrals(sample, edges, count, tolerance, most_splits):
    """`count` integrals, with errors. `sample` gives the integrand, an error to refine away, and one that stays."""
    low, width = np.tile(edges[:-1], count), np.tile(np.diff(edges), count)
    owner, totals, errors = np.repeat(np.arange(count), len(edges) - 1), np.zeros(count), np.zeros(count)
    size = None
    while len(low):
        values, unresolved, lasting = sample(_nodes(low, width), owner)
        if size is None:
            size = 1 + np.bincount(owner, np.median(abs(values), axis=1) * width)
        error = width * (_roughness(values) + unresolved)
        again = (error > tolerance * size[owner]) & (width > NARROWEST)
        again[np.argsort(-error)[most_splits:]] = False
        totals += np.bincount(owner, ~again * width / 2 * (values @ WEIGHTS), count)
        errors += np.bincount(owner, ~again * (error + width * lasting), count)
        (low, width), owner = _split(low[again], width[again]), np.repeat(owner[again], PARTS)
    return totals, errors + 10 * tolerance * size


def _rechecked(text, variables, reading, rows):
    """How far floats are off on these panels, in a value or its square. mpmath reads some, which stand for the rest."""
    stride = len(rows) // MOST_RECHECKS + 1
    some = rows[::stride]
    centres = {name: np.broadcast_to(x, reading.values.shape)[some, CENTRE] for name, x in variables.items()}
    first, second = np.nan_to_num(reading.values[some, CENTRE]), Reading(text, centres, precise=True).values
    if (lost := np.isnan(second) & np.isnan(reading.values[some]).all(axis=1)).any():
        raise UndefinedError(", ".join(f"{name} = {x[lost][lost.sum() // 2]:.6g}" for name, x in centres.items()))
    return np.repeat(abs(second - first) * (1 + abs(second) + abs(first)), stride)[: len(rows)]


def _over_z(text, others, integrand, tolerance, precise):
    """The mean over z of `integrand(values, nodes)`, at each of the values that `others` lists for its variables."""

    def sample(z, owner):
        variables = {"z": z} | {name: values[owner, None] for name, values in others.items()}
        reading, density = Reading(text, variables, precise), _gaussian(z)
        known, near = np.isfinite(reading.values), _may_switch(reading)
        values = integrand(np.where(known, reading.values, 0), z) * density
        unresolved = (near | known.any(axis=1) & ~known.all(axis=1)) * (density + 4 * abs(values)).max(axis=1)
        # The outermost panels count as error too, for what lies beyond them.
        lasting = 10 * (abs(z[:, CENTRE]) > 12.1) * abs(values).max(axis=1)
        # If the integrand still rises at the very end, anything may lie beyond.
        is_rising = (abs(z).max(axis=1) > 13.9) & (abs(values).argmax(axis=1) == abs(z).argmax(axis=1))
        lasting[is_rising & (lasting > 1)] *= 1e100
        if len(rows := np.flatnonzero(~near & (reading.doubtful | ~known)[:, CENTRE])):
            lasting[rows] += 2 * _rechecked(text, variables, reading, rows) * density[rows].max(axis=1)
        return values, unresolved, lasting

    count = max(map(len, others.values()), default=1)
    return _integrals(sample, EDGES, count, tolerance, (30 if precise else 300) + 15 * count)


def _law(text):
    """A dictionary of probabilities, or a SciPy distribution."""

    def number(node):
        return Reading(ast.unparse(node), {"z": [0]}).values[0]

    call = parse(text)
    if call.func.id == "discrete":
        return {number(x): number(p) for x, p in zip(call.args[0].keys, call.args[0].values, strict=True)}
    return {
        "bernoulli": lambda p: {1: p, 0: 1 - p},
        "rademacher": lambda p=0.5: {1: p, -1: 1 - p},
        "uniform": lambda low=0, high=1: stats.uniform(low, high - low),
        "normal": lambda mean=0, var=1: stats.norm(mean, math.sqrt(var)),
        "exponential": lambda rate=1: stats.expon(0, 1 / rate),
    }[call.func.id](*map(number, call.args), **{each.arg: number(each.value) for each in call.keywords})


@np.errstate(all="ignore")
def moment(text, random, power=1, precise=False):
    """E f(z, A)^power, for any discrete variables or for one continuous variable."""
    laws = {name: _law(law) for name, law in random.items()}
    if all(isinstance(law, dict) for law in laws.values()):
        atoms = np.array(list(itertools.product(*laws.values())), float)
        weights = [math.prod(each) for each in itertools.product(*(law.values() for law in laws.values()))]
        means, errors = _over_z(text, dict(zip(laws, atoms.T, strict=True)), lambda f, _: f**power, 1e-9, precise)
        return Truth(means @ weights, errors @ weights)
    [(name, law)] = laws.items()
    if precise:
        return Truth(0, math.inf)  # it would take hours

    def sample(a, _):
        found = _over_z(text, {name: a.ravel()}, lambda f, _: f**power, 1e-8, precise)
        means, errors = (each.reshape(a.shape) * law.pdf(a) for each in found)
        return means, 0, errors @ WEIGHTS / 2

    low, high = law.ppf(1e-15), law.isf(1e-15)
    edges = low + (high - low) * np.array([1e-9, 1 / math.pi, 2 / math.pi, 1 - 1e-9])
    [mean], [error] = _integrals(sample, edges, 1, 1e-6, 8)
    return Truth(mean, error)


def _breakpoints(text, precise):
    """The points between which the formula is analytic, or None if they are too many."""
    low, width = EDGES[:-1], np.diff(EDGES)
    while 0 < len(low) < MOST_PANELS and width.max() > NARROWEST / 10:
        near = _may_switch(Reading(text, {"z": _nodes(low, width)}, precise))
        low, width = _split(low[near], width[near])
    return low[np.diff(low, prepend=-np.inf) > 1e-9] if len(low) < MOST_PANELS else None


@np.errstate(all="ignore")
def mean_square_slope(text, precise=False):
    """E f′(z)². It is infinite at a jump, a pole or a cusp as sharp as a square root; up to |z|^0.55 counts as one."""
    [mean], [error] = _over_z(
        text, {}, lambda f, z: (2 * f @ TO_SLOPES / np.ptp(z, axis=1)[:, None]) ** 2, 1e-9, precise
    )
    if (points := _breakpoints(text, precise)) is None:
        return Truth(mean, math.inf)
    # A step of d over a width w adds at least d²/w to the integral of f′².
    wide, narrow = (
        np.ptp(Reading(text, {"z": points[:, None] + [-w, -w / 3, w]}, True).values, axis=1) ** 2 / w
        for w in (1e-5, 1e-10)
    )
    return Truth(math.inf, 0) if (narrow > wide / 3 + 1e-12).any() else Truth(mean, error)


def _entropy_on_cells(text, ends, cells, precise):
    """The entropy if f is linear on each of so many cells a unit; and the mass of the cells that rounding flattens."""
    atoms, arms, flattened = {}, [], 0
    for low, high in itertools.pairwise(ends):
        z = low + (high - low) * np.sin(np.linspace(1e-4, math.pi / 2 - 1e-4, int(cells * (1 + high - low)))) ** 2
        z = np.clip(z, low + 1e-10, high - 1e-10)
        y, mass = Reading(text, {"z": z}, precise).values, special.ndtr(z)
        probes = Reading(text, {"z": np.linspace(low, high, 7)[1:-1] + (high - low) / 100 / math.pi}, True).values
        if np.ptp(probes) == 0:
            atoms[probes[0]] = atoms.get(probes[0], 0) + special.ndtr(high) - special.ndtr(low)
            continue
        direction = np.sign(np.diff(y))
        for first, last in itertools.pairwise([0, *np.flatnonzero(np.diff(direction)) + 1, len(direction)]):
            if abs(direction[first]) == 1 and mass[last] - mass[first] > 1e-10:
                order = slice(None, None, int(direction[first]))
                arms.append((y[first : last + 1][order], direction[first] * mass[first : last + 1][order]))
            else:
                flattened += mass[last] - mass[first]
    knots = np.unique(np.concatenate([[0], *(y for y, _ in arms)]))
    masses = np.maximum(sum((np.diff(np.interp(knots, *arm)) for arm in arms), 0 * knots[1:]), 0)
    return special.entr([*atoms.values(), *masses]).sum() + masses @ np.log(np.diff(knots)), flattened


@np.errstate(all="ignore")
def entropy(text, precise=False):
    """Of f(z), against counting measure on its atoms and Lebesgue measure elsewhere."""
    _over_z(text, {}, lambda f, _: 0 * f, 1e-6, False)
    if (points := _breakpoints(text, precise)) is None:
        return Truth(0, math.inf)
    ends = [-7, *points[abs(points) < 6.9], 7]
    (rough, _), (middle, _), (fine, flattened) = (
        _entropy_on_cells(text, ends, cells // (8 if precise else 1), precise) for cells in (130, 410, 1600)
    )
    return Truth(fine, abs(fine - middle) + abs(middle - rough) / 2 + 1000 * flattened + 1e-7)
