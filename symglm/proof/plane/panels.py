"""Chooses the panels and orders of an outer rule from bounds on tiles (docs/guarantees.md, lemma 2).

Only `Direction.log_errors` and `Plan.log_error` are part of the proof. The choices affect only the cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from symglm.proof.integrals import gauss
from symglm.proof.integrals.gauss import Floats

Edges = NDArray[np.intp]

_MOST_ROUNDS = 12
_LONG_RULE = 200


@dataclass(frozen=True)
class Direction:
    """Bounds on the integrand with one variable complex and the other real.

    `log_sizes[h, i, j]` holds on tile i along this direction, raised to `heights[h]`, and tile j across.
    It is infinite unless the integrand is analytic there. Along, there are `margin` extra tiles at each end.
    """

    log_sizes: Floats
    heights: Floats
    step: float
    margin: int

    def log_errors(self, along: Edges, across: Edges, across_step: float) -> tuple[Floats, Floats]:
        """log C and log ρ by (height, panel along, panel across): with n nodes, a cell errs by C·ρ^(−2n)."""
        by_panel = np.maximum.reduceat(self.log_sizes, across[:-1], axis=2)
        halves = np.diff(along) * self.step / 2
        overhang = np.ceil((np.hypot(halves, self.heights[:, None]) - halves) / self.step + 1e-9).astype(int)
        largest = np.full((len(self.heights), len(halves), len(across) - 1), np.inf)
        for (level, panel), extra in np.ndenumerate(overhang):
            if extra <= self.margin:
                first, last = along[panel] + self.margin - extra, along[panel + 1] + self.margin + extra
                largest[level, panel] = by_panel[level, first:last].max(axis=0)
        log_constant, log_rho = gauss.ellipse(halves, self.heights[:, None])
        return largest + log_constant[..., None] + np.log(np.diff(across) * across_step), log_rho[..., None]


@dataclass(frozen=True)
class Plan:
    """Panel edges (in tiles) and orders on both axes, the cells that get nodes, and the error of all cells."""

    edges: list[Edges]
    orders: list[list[int]]
    active: NDArray[np.bool_]
    log_error: float


@dataclass(frozen=True)
class Planner:
    """`log_real` bounds the integrand on the real tiles. An axis without a direction is summed exactly."""

    log_real: Floats
    steps: Sequence[float]
    directions: Sequence[Direction | None]
    log_tolerance: float

    def _whole(self, edges: Sequence[Edges]) -> Floats:
        """For each cell, a bound on its whole integral."""
        largest = np.maximum.reduceat(np.maximum.reduceat(self.log_real, edges[0][:-1], 0), edges[1][:-1], 1)
        return largest + np.log(np.outer(*(np.diff(e) * step for e, step in zip(edges, self.steps, strict=True))))

    def _log_errors(self, axis: int, edges: Sequence[Edges]) -> tuple[Floats, Floats]:
        direction = self.directions[axis]
        assert direction is not None
        return direction.log_errors(edges[axis], edges[1 - axis], self.steps[1 - axis])

    def _needed(self, axis: int, edges: Sequence[Edges], log_share: float) -> Floats:
        active = np.moveaxis(self._whole(edges) > log_share, axis, 0)
        log_constant, log_rho = self._log_errors(axis, edges)
        return np.where(active, gauss.order_for(log_constant - log_share, log_rho).min(axis=0), 0).max(axis=1)

    def _refined(self, axis: int, edges: list[Edges], log_share: float, highest: float) -> Edges:
        """Halve the panels for which that saves nodes."""
        current = edges[axis]
        middles = (current[:-1] + current[1:]) // 2
        finer = np.union1d(current, middles)
        before = self._needed(axis, edges, log_share)
        after = self._needed(axis, [finer if k == axis else edges[k] for k in (0, 1)], log_share)
        after = np.add.reduceat(after, np.searchsorted(finer, current[:-1]))
        return np.union1d(current, middles[(after < 0.95 * before) | (before > highest)])

    def plan(self, panel_lengths: Sequence[float]) -> Plan | None:
        """Start from panels of about these lengths. None if some cell that matters has no bound."""
        edges = []
        for count, step, length in zip(self.log_real.shape, self.steps, panel_lengths, strict=True):
            panels = min(count, max(1, round(count * step / length)))
            edges.append(np.arange(panels + 1) * count // panels)
        axes = [axis for axis, direction in enumerate(self.directions) if direction is not None]
        log_share = self.log_tolerance - np.log(8.0) * len(axes)
        highest = 24 - 0.7 * self.log_tolerance
        for _ in range(_MOST_ROUNDS):
            before = sum(map(len, edges))
            for axis in axes:
                edges[axis] = self._refined(axis, edges, log_share, highest)
            if sum(map(len, edges)) == before:
                break
        active = self._whole(edges) > log_share
        errors = [self._whole(edges)[~active]]
        orders = [[1] * (len(ends) - 1) for ends in edges]
        for axis in axes:
            needed = self._needed(axis, edges, log_share)
            if needed.max() > 8 * highest:
                return None
            orders[axis] = [gauss.usual_order(order) for order in needed]
            if len(axes) == 1:
                # Computing a long rule costs more than using it, so the long ones are all the same.
                orders[axis] = [max(orders[axis]) if order > _LONG_RULE else order for order in orders[axis]]
            log_constant, log_rho = self._log_errors(axis, edges)
            by_cell = (log_constant - 2 * log_rho * np.array(orders[axis])[:, None]).min(axis=0)
            errors.append(by_cell[np.moveaxis(active, axis, 0)])
        return Plan(edges, orders, active, float(logsumexp(np.concatenate([*errors, [-1e6]]))) + gauss.ROUNDING)


def panel_ends(edges: Edges, step: float) -> list[tuple[float, float]]:
    """Each panel's ends, measured from the first tile. They are exact, since the step has only a few bits."""
    return list(pairwise(float(edge * step) for edge in edges))
