"""The Gauss sums of a patch, as products of integer matrices (docs/guarantees.md, lemma 7)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import mul

import numpy as np
from flint import arb, ctx, fmpz, fmpz_mat

from symglm.errors import AccuracyError
from symglm.formula.arrays import balls
from symglm.formula.precision import working_precision
from symglm.proof.integrals import gauss
from symglm.proof.plane.cloud import Cloud
from symglm.proof.plane.scene import ENTROPY, Goals, Tally, entropy_slope
from symglm.runtime import checkpoint

Products = dict[tuple[int, int], list[fmpz_mat]]
"""By cell: p and the first moments at its nodes, and the second moments summed along the columns."""

_MOST_PRODUCTS = 3e10
_ENTRIES_AT_ONCE = 400_000
_MOST_NODES = 6_000_000


@dataclass(frozen=True)
class Panel:
    """Nodes measured from the cloud's origin (None on an absent axis, a range of counts on a counted one)."""

    nodes: list[arb] | range | None
    weights: list[arb]


class _FixedPoint:
    """Rounds balls to integers. `error` bounds the distance of each from its integer."""

    def __init__(self) -> None:
        self.error = arb(1)

    def integers(self, values: list[arb]) -> list[fmpz]:
        self.error = self.error.max(2 + sum(values, arb(0)).rad()).upper()
        if not self.error.is_finite():
            raise AccuracyError("The working precision is too low for this channel.")
        return [ball.mid().floor().unique_fmpz() for ball in values]


def _kernel(panel: Panel, atoms: Sequence[arb], logs: Sequence[arb]) -> list[list[arb]]:
    """By node and atom: exp(log) times the density or probability of the node, given the atom."""
    if panel.nodes is None:
        return [[log.exp() for log in logs]]
    if isinstance(panel.nodes, range):
        first = panel.nodes.start
        shift = arb(first + 1).lgamma()
        rows = [[(log - shift - rate).exp() * rate**first for rate, log in zip(atoms, logs, strict=True)]]
        for count in panel.nodes[1:]:
            rows.append([value * rate / count for value, rate in zip(rows[-1], atoms, strict=True)])
        return rows
    root, shift = arb(2).rsqrt(), (2 * arb.pi()).log() / 2
    terms = [(atom * root, log - shift) for atom, log in zip(atoms, logs, strict=True)]
    return [[(log - (d := node - atom) * d).exp() for atom, log in terms] for node in (n * root for n in panel.nodes)]


class Sums:
    """The Gauss sums over the active cells.

    The kernels carry `bits` fractional bits each. A statistic is its coordinate over a power of two that
    makes it at most 1. The rows are the nodes of axis `side`.
    """

    def __init__(
        self, goals: Goals, cloud: Cloud, panels: list[list[Panel]], active: list[tuple[int, int]], sizes: list[float]
    ) -> None:
        self.goals, self.cloud = goals, cloud
        self.side = 0 if panels[0][0].nodes is None or panels[1][0].nodes is not None else 1
        self.panels = panels[self.side], panels[1 - self.side]
        self.cells = [(cell[self.side], cell[1 - self.side]) for cell in active]
        self.units = {k: arb(2) ** math.ceil(math.log2(1.001 * sizes[k] + 0.5)) for k in (0, 1) if goals.ratios[1 + k]}
        self.area = sum(sum(self.panels[0][i].weights) * sum(self.panels[1][j].weights) for i, j in self.cells)
        self.log_floor = goals.log_unit - 10 - max(0.0, gauss.log_above(self.area))
        self.sensitivity = goals.ratios[ENTROPY] * arb(entropy_slope(self.log_floor) + 1)
        self.sensitivity += sum(8 * goals.ratios[1 + k] * unit * unit for k, unit in self.units.items())
        assert all(cloud.added[k] <= unit * unit for k, unit in self.units.items())
        self.mass = 1 + cloud.weights.sum() + cloud.weights.size
        excess = gauss.log_above(256 * self.sensitivity * self.area * self.mass) - goals.log_unit
        self.bits = max(40, math.ceil(excess / math.log(2)))
        self.rounding = _FixedPoint()
        self.places = [np.array(side, float) for side in cloud.coordinates]
        self.heaviest = gauss.log_above(cloud.weights.sum())
        nodes = sum(len(self.panels[0][i].weights) * len(self.panels[1][j].weights) for i, j in self.cells)
        if nodes > _MOST_NODES or nodes * len(cloud.weights) * (1 + self.bits / 256) > _MOST_PRODUCTS:
            raise AccuracyError("This accuracy would take hours for this channel. Ask for fewer digits.")

    def _integer_kernel(self, which: int, panel: int, atoms: slice, logs: list[arb]) -> list[list[fmpz]]:
        coordinates = self.cloud.coordinates[self.side if which == 0 else 1 - self.side][atoms]
        nodes, near = self.panels[which][panel].nodes, np.arange(len(logs))
        if isinstance(nodes, list):
            # The other entries are below one unit, so they stay zero.
            places, ends = self.places[self.side if which == 0 else 1 - self.side][atoms], np.array(nodes, float)
            gaps = places - np.clip(places, ends.min(), ends.max())
            near = np.flatnonzero(gaps * gaps / 2 < 1 + self.bits * math.log(2) + (which == 0) * self.heaviest)
        rows = _kernel(self.panels[which][panel], [coordinates[k] for k in near], [logs[k] for k in near])
        kernel = np.zeros((len(rows), len(logs)), dtype=object)
        kernel[:, near] = [self.rounding.integers(row) for row in rows]
        return kernel.tolist()

    def _products_of_pairs(self) -> Products:
        bits, one = self.bits, arb(2) ** self.bits
        rows, columns = (sorted({cell[which] for cell in self.cells}) for which in (0, 1))
        nodes = sum(len(self.panels[1][j].weights) for j in columns)
        chunk, count = max(1, _ENTRIES_AT_ONCE // nodes), len(self.cloud.weights)
        products: Products = {}
        for start in range(0, count, chunk):
            atoms = slice(start, start + chunk)
            logs = [(weight * one).log() for weight in self.cloud.weights[atoms]]
            statistics = [
                self.rounding.integers([value * (one / unit) for value in self.cloud.coordinates[axis][atoms]])
                for axis, unit in self.units.items()
            ]
            right = {}
            for j in columns:
                checkpoint()
                right[j] = fmpz_mat(self._integer_kernel(1, j, atoms, [one.log()] * len(logs))).transpose()
            summed = {j: right[j] * self._column_weights(j) for j in columns}
            for i in rows:
                checkpoint(
                    f"summing over {count} atoms: {start / count + chunk / count * i / (rows[-1] + 1):.0%}"
                    if count > chunk
                    else None
                )
                plain = self._integer_kernel(0, i, atoms, logs)
                firsts = [
                    [a * s >> bits for a, s in zip(row, values, strict=True)] for values in statistics for row in plain
                ]
                repeated = [values for values in statistics for _ in plain]
                seconds = [
                    [a * s >> bits for a, s in zip(*pair, strict=True)] for pair in zip(firsts, repeated, strict=True)
                ]
                left = fmpz_mat(plain + firsts), fmpz_mat(seconds or [[0] * len(logs)])
                for j in (j for row, j in self.cells if row == i):
                    terms = [left[0] * right[j], left[1] * summed[j]]
                    products[i, j] = [a + b for a, b in zip(products[i, j], terms, strict=True)] if start else terms
        return products

    def _kernels_on_lattice(self, axis: int, panel: Panel) -> tuple[slice, list[fmpz_mat]]:
        """The lattice points whose kernel does not round to zero, and it times the statistic to the powers 0, 1, 2."""
        points, band = self.cloud.coordinates[axis], slice(None)
        if panel.nodes is not None:
            reach, nodes = 1 + math.sqrt(1.4 * self.bits), np.array(panel.nodes, float)
            low, high = np.searchsorted(self.places[axis], [nodes.min() - reach, nodes.max() + reach])
            band = slice(max(low - 1, 0), high + 1)
        kernel = balls(_kernel(panel, points[band], [(arb(2) ** self.bits).log()] * len(points[band])))
        powers = [kernel]
        if axis in self.units:
            statistic = balls(points[band]) / self.units[axis]
            powers += [kernel * statistic, kernel * (statistic * statistic)]
        return band, [fmpz_mat([self.rounding.integers(row) for row in power.tolist()]) for power in powers]

    def _products_on_lattice(self) -> Products:
        weights = np.moveaxis(self.cloud.weights, self.side, 0) * arb(2) ** self.bits
        integers = np.array([self.rounding.integers(row) for row in weights.tolist()], dtype=object)
        lefts = {i: self._kernels_on_lattice(self.side, self.panels[0][i]) for i in {i for i, _ in self.cells}}
        products: Products = {}
        for j in {j for _, j in self.cells}:
            checkpoint()
            band, kernels = self._kernels_on_lattice(1 - self.side, self.panels[1][j])
            near, summing = fmpz_mat(integers[:, band].tolist()), self._column_weights(j)
            rights = [near * kernel.transpose() for kernel in kernels[:2]]
            summed = [(near * (kernel.transpose() * summing)).tolist() for kernel in kernels[::2]]
            rights = [right.tolist() for right in rights]
            for i in (i for i, column in self.cells if column == j):
                rows, left = lefts[i]
                plain = fmpz_mat(rights[0][rows])
                firsts = (left[0] * plain).tolist()
                seconds: list[list[fmpz]] = []
                for axis in self.units:
                    if axis == self.side:
                        first, second = left[1] * plain, left[2] * fmpz_mat(summed[0][rows])
                    else:
                        first, second = left[0] * fmpz_mat(rights[1][rows]), left[0] * fmpz_mat(summed[1][rows])
                    firsts, seconds = firsts + first.tolist(), seconds + second.tolist()
                products[i, j] = [fmpz_mat(firsts), fmpz_mat(seconds)]
        return products

    def _column_weights(self, panel: int) -> fmpz_mat:
        weights = self.panels[1][panel].weights
        scale = arb(2) ** (self.bits + len(weights).bit_length()) / sum(weights, arb(0)).upper()
        return fmpz_mat([[weight] for weight in self.rounding.integers([weight * scale for weight in weights])])

    def add_to(self, tally: Tally) -> None:
        with working_precision(max(ctx.prec, self.bits + 20)):
            self._add_to(tally)

    def _add_to(self, tally: Tally) -> None:
        factors = 1 + self.cloud.weights.ndim
        products = self._products_of_pairs() if factors == 2 else self._products_on_lattice()
        if not self.rounding.error < arb(2) ** (self.bits - 10):
            raise AccuracyError("The inputs are not precise enough for this accuracy.")
        unit = arb(2) ** (-factors * self.bits)
        # In the products' units: how far p and its first and second moments are from their exact values.
        slip = (8 * self.rounding.error * self.mass * arb(2) ** ((factors - 1) * self.bits)).upper()
        lift = (2 * slip).upper().ceil().unique_fmpz()
        for number, ((i, j), (moments, seconds)) in enumerate(products.items()):
            checkpoint(f"summing cell {number + 1} of {len(products)}" if self.bits > 128 else None)
            row_weights, column_weights = self.panels[0][i].weights, self.panels[1][j].weights
            rows, totals = moments.tolist(), seconds.entries()
            integers = self._column_weights(j).entries()
            per_integer = sum(column_weights, arb(0)).upper() / arb(2) ** (self.bits + len(column_weights).bit_length())
            for row, weight in enumerate(row_weights):
                # Lifted, p is positive and at least each |first moment|, as the exact one is.
                density = [value + lift for value in rows[row]]
                if self.goals.ratios[ENTROPY]:
                    logs = [(p := unit * value).log() * p for value in density]
                    tally.sums[ENTROPY] -= weight * sum(map(mul, logs, column_weights))
                for block, (axis, size) in enumerate(self.units.items()):
                    means = rows[(1 + block) * len(row_weights) + row]
                    squares = sum(w * (m * m // p) for w, m, p in zip(integers, means, density, strict=True))
                    variance = (totals[block * len(row_weights) + row] - squares) * (size * size)
                    if not self.cloud.added[axis].is_zero():
                        variance -= self.cloud.added[axis] * sum(map(mul, integers, density))
                    tally.sums[1 + axis] += weight * (per_integer * unit) * variance
        tally.error += self.area * (4 * slip * unit * self.sensitivity + arb(self.log_floor).exp())
