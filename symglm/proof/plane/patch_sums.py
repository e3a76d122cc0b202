"""The Gauss sums of a patch, as products of integer matrices (docs/guarantees.md, lemma 7)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import mul

import numpy as np
from flint import arb, ctx, fmpz, fmpz_mat

from symglm.errors import AccuracyError
from symglm.formula.arrays import Balls, balls
from symglm.formula.precision import working_precision
from symglm.proof.integrals import gauss
from symglm.proof.plane.panels import Panels, Tiles
from symglm.proof.plane.patch_bounds import Cloud
from symglm.proof.plane.plane import ENTROPY, Axis, Goals, Tally
from symglm.runtime import checkpoint

_MOST_PRODUCTS = 3e10
_ENTRIES_AT_ONCE = 400_000
_MOST_NODES = 6_000_000


@dataclass(frozen=True)
class _Nodes:
    """The rule on one panel, from the cloud's origin. An absent axis has no nodes, and a counted one has counts."""

    nodes: list[arb] | range | None
    weights: list[arb]


def _nodes(cloud: Cloud, axis: int, tiles: Tiles, start: int, end: int, order: int) -> _Nodes:
    plane = cloud.plane
    if axis not in plane.blurred:
        return _Nodes(plane.counts[start:end] if plane.axes[axis] is Axis.COUNTED else None, [arb(1)] * (end - start))
    nodes, weights = gauss.legendre(order, tiles.edge(start), tiles.edge(end))
    if axis == 0:
        weights = [weight * plane.weight(node + cloud.origin[0]) for node, weight in zip(nodes, weights, strict=True)]
    return _Nodes(nodes, weights)


def _kernel(panel: _Nodes, atoms: Sequence[arb], logs: Sequence[arb]) -> list[list[arb]]:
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


class PatchSum:
    """The Gauss sums over the active pairs of panels.

    Every integer carries `bits` fractional bits, and is within `rounding` of its value. A statistic is its coordinate
    over a power of two that makes it at most 1. The rows are the nodes of axis `side`, and carry the weights.
    """

    def __init__(self, goals: Goals, cloud: Cloud, tiles: Sequence[Tiles], panels: Panels) -> None:
        self.goals, self.cloud, axes = goals, cloud, cloud.plane.axes
        self.side = side = int(axes[0] is not Axis.ABSENT and axes[1] is Axis.ABSENT)
        rules = [[_nodes(cloud, axis, tiles[axis], *span) for span in panels.spans(axis)] for axis in (0, 1)]
        self.rows, self.columns = rules[side], rules[1 - side]
        self.pairs = np.argwhere(np.moveaxis(panels.active, side, 0)).tolist()
        sizes = [1.001 * (cloud.sizes[axis] + cloud.radii[axis]) + 0.5 for axis in (0, 1)]
        self.units = {axis: arb(2) ** math.ceil(math.log2(sizes[axis])) for axis in (0, 1) if goals.ratios[1 + axis]}
        self.area = sum(sum(self.rows[i].weights) * sum(self.columns[j].weights) for i, j in self.pairs)
        slope, self.log_floor = goals.lemma_5(gauss.log_above(self.area))
        squares = (8 * self.units.get(axis, 0) ** 2 + cloud.added[axis] for axis in (0, 1))
        self.sensitivity = goals.folded(arb(slope + 1), *squares)
        self.mass, self.heaviest = 1 + cloud.weights.sum() + cloud.weights.size, gauss.log_above(cloud.weights.sum())
        excess = gauss.log_above(256 * self.sensitivity * self.area * self.mass) - goals.log_unit
        self.bits, self.rounding = max(40, math.ceil(excess / math.log(2))), arb(2)
        nodes = sum(len(self.rows[i].weights) * len(self.columns[j].weights) for i, j in self.pairs)
        if nodes > _MOST_NODES or nodes * len(cloud.weights) * (1 + self.bits / 256) > _MOST_PRODUCTS:
            raise AccuracyError("This accuracy would take hours for this channel. Ask for fewer digits.")

    def _integers(self, values: Sequence[arb] | Balls) -> list[fmpz]:
        self.rounding = self.rounding.max(2 + sum(values, arb(0)).rad()).upper()
        if not self.rounding < arb(2) ** (self.bits - 10):
            raise AccuracyError("The inputs are not precise enough for this accuracy.")
        return [ball.mid().floor().unique_fmpz() for ball in values]

    def _kernel(self, axis: int, panel: _Nodes, atoms: slice, log_weights: list[arb] | None = None) -> Balls:
        coordinates, places = self.cloud.coordinates[axis][atoms], self.cloud.places[axis][atoms]
        logs, near = log_weights or [(arb(2) ** self.bits).log()] * len(places), np.arange(len(places))
        if isinstance(panel.nodes, list):
            # The other entries are below one unit, so they stay zero.
            gaps = places - np.clip(places, float(min(panel.nodes, key=float)), float(max(panel.nodes, key=float)))
            near = np.flatnonzero(gaps * gaps / 2 < 1 + self.bits * math.log(2) + bool(log_weights) * self.heaviest)
        rows = _kernel(panel, [coordinates[k] for k in near], [logs[k] for k in near])
        kernel = np.zeros((len(rows), len(places)), dtype=object)
        kernel[:, near] = [self._integers(row) for row in rows]
        return kernel

    def _column_weights(self, panel: int) -> tuple[list[fmpz], arb]:
        """Integers, and the weight that one unit of them stands for."""
        weights = self.columns[panel].weights
        unit = sum(weights, arb(0)).upper() / arb(2) ** (self.bits + len(weights).bit_length())
        return self._integers([weight / unit for weight in weights]), unit

    def _left_factors(self, atoms: slice) -> Iterator[tuple[int, fmpz_mat, fmpz_mat]]:
        """By panel of rows: the weighted kernel above its product with each statistic, and that with each square.

        On a lattice `atoms` are points of the columns' axis, and the other axis is summed here.
        """
        bits, one, is_list = self.bits, arb(2) ** self.bits, self.cloud.is_list
        own = {axis: atoms if is_list or axis != self.side else slice(None) for axis in (0, 1)}
        statistics = {
            axis: balls(self._integers(balls(self.cloud.coordinates[axis][own[axis]]) * (one / unit)))
            for axis, unit in self.units.items()
        }
        weights = np.moveaxis(self.cloud.weights, 0 if is_list else self.side, 0)[..., atoms] * one
        logs = list(np.log(weights)) if is_list else None
        lattice = None if is_list else fmpz_mat([self._integers(row) for row in weights])

        def weighted(rows: Balls) -> Balls:
            return rows if lattice is None else balls((fmpz_mat(rows.tolist()) * lattice).tolist()) >> bits

        for i in sorted({i for i, _ in self.pairs}):
            kernel = self._kernel(self.side, self.rows[i], own[self.side], logs)
            firsts, seconds = [weighted(kernel)], list[Balls]()
            for axis, statistic in statistics.items():
                first = (kernel if axis == self.side else firsts[0]) * statistic >> bits
                for found, rows in ((firsts, first), (seconds, first * statistic >> bits)):
                    found.append(weighted(rows) if axis == self.side else rows)
            yield i, fmpz_mat(np.vstack(firsts).tolist()), fmpz_mat(np.vstack(seconds or [firsts[0][:1]]).tolist())

    def _products(self) -> dict[tuple[int, int], list[fmpz_mat]]:
        """By pair of panels: p and the first moments at its nodes, and the second moments summed along the columns."""
        columns, count = {j for _, j in self.pairs}, len(self.cloud.places[1 - self.side])
        chunk = max(1, _ENTRIES_AT_ONCE // sum(len(self.columns[j].weights) for j in columns))
        products: dict[tuple[int, int], list[fmpz_mat]] = {}
        for start in range(0, count, chunk):
            atoms, right, summed = slice(start, start + chunk), {}, {}
            for j in columns:
                checkpoint(f"summing over {count} atoms: {start / count:.0%}" if count > chunk else None)
                right[j] = fmpz_mat(self._kernel(1 - self.side, self.columns[j], atoms).T.tolist())
                summed[j] = right[j] * fmpz_mat([self._column_weights(j)[0]]).transpose()
            for i, firsts, seconds in self._left_factors(atoms):
                checkpoint()
                for j in (j for row, j in self.pairs if row == i):
                    terms = [firsts * right[j], seconds * summed[j]]
                    products[i, j] = [a + b for a, b in zip(products[i, j], terms, strict=True)] if start else terms
        return products

    def add_to(self, tally: Tally) -> None:
        with working_precision(max(ctx.prec, self.bits + 20)):
            products, unit = self._products(), arb(2) ** (-2 * self.bits)
            # In the products' units: how far p and its first and second moments are from their exact values.
            slip = (8 * self.rounding * self.mass * arb(2) ** self.bits).upper()
            for number, ((i, j), matrices) in enumerate(products.items()):
                checkpoint(f"summing cell {number + 1} of {len(products)}" if self.bits > 128 else None)
                self._add_pair(i, j, matrices, (2 * slip).upper().ceil().unique_fmpz(), tally)
            tally.error += self.area * (4 * slip * unit * self.sensitivity + arb(self.log_floor).exp())

    def _add_pair(self, i: int, j: int, matrices: list[fmpz_mat], lift: fmpz, tally: Tally) -> None:
        rows, totals, count = matrices[0].tolist(), matrices[1].entries(), len(self.rows[i].weights)
        (integers, per_integer), unit = self._column_weights(j), arb(2) ** (-2 * self.bits)
        for row, weight in enumerate(self.rows[i].weights):
            # Lifted, p is positive and at least each |first moment|, as the exact one is.
            density = [value + lift for value in rows[row]]
            if self.goals.ratios[ENTROPY]:
                logs = [(p := unit * value).log() * p for value in density]
                tally.sums[ENTROPY] -= weight * sum(map(mul, logs, self.columns[j].weights))
            for block, (axis, size) in enumerate(self.units.items()):
                means = rows[(1 + block) * count + row]
                squares = sum(w * (m * m // p) for w, m, p in zip(integers, means, density, strict=True))
                variance = (totals[block * count + row] - squares) * (size * size)
                if not self.cloud.added[axis].is_zero():
                    variance -= self.cloud.added[axis] * sum(map(mul, integers, density))
                tally.sums[1 + axis] += weight * (per_integer * unit) * variance
