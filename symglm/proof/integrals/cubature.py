"""Builds a product Gauss rule on a box, by bisection, with a proved error (docs/guarantees.md, lemma 2)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from flint import acb, arb

from symglm.errors import AccuracyError, NoProofError
from symglm.formula.arrays import Balls, balls
from symglm.proof.integrals import gauss
from symglm.runtime import checkpoint

Box = tuple[tuple[arb, arb], ...]

_HEIGHTS = (4.0, 2.0, 1.0, 0.5, 0.25)
_COVER = 4
_MOST_BOXES = 8000


def halves(box: Box, axis: int) -> list[Box]:
    low, high = box[axis]
    middle = ((low + high) / 2).mid()
    if not low < middle < high:
        raise NoProofError("The integrand is singular, or varies too fast, near a point.")
    return [(*box[:axis], side, *box[axis + 1 :]) for side in ((low, middle), (middle, high))]


@dataclass(frozen=True)
class Block:
    """A product rule. The nodes of each variable lie along that variable's axis, so that they broadcast."""

    nodes: tuple[Balls, ...]
    weights: Balls

    @staticmethod
    def on(box: Box, orders: Sequence[float]) -> "Block":
        rules = [gauss.legendre(int(order), *ends) for order, ends in zip(orders, box, strict=True)]
        nodes, weights = (np.ix_(*(balls(rule[part]) for rule in rules)) for part in (0, 1))
        return Block(nodes, math.prod(weights, start=balls([arb(1)])))


@dataclass
class Cubature:
    """A rule under construction, good for every integrand that the two bounds hold for.

    `complex_size` bounds the integrand on a complex box and is NaN unless it is analytic there.
    `real_size` bounds it on a real box; where that is negligible the box gets no nodes.
    """

    complex_size: Callable[[Sequence[acb]], arb]
    real_size: Callable[[Box], arb]
    log_tolerance: float
    most_nodes: int
    blocks: list[Block] = field(default_factory=list)
    count: int = 0
    error: arb = field(default_factory=lambda: arb(0))

    def cover(self, box: Box) -> None:
        """Add the box. Each of the smaller boxes that it ends as errs by at most exp(log_tolerance)."""
        pending = [box]
        for _ in range(_MOST_BOXES):
            if not pending:
                return
            checkpoint(f"placing nodes: {self.count} so far" if self.count > 10_000 else None)
            pending += self._add_or_split(pending.pop())
        raise NoProofError("The integrand varies too fast: the quadrature needs too many panels.")

    def _add_or_split(self, box: Box) -> list[Box]:
        log_lengths = [gauss.log_above(high - low) for low, high in box]
        log_whole = gauss.log_above(self.real_size(box)) + sum(log_lengths) + gauss.ROUNDING
        if box and log_whole < self.log_tolerance:
            self.error += arb(log_whole).exp()
            return []
        plans = [self._plan(box, axis, sum(log_lengths)) for axis in range(len(box))]
        orders = [order for order, _ in plans]
        if log_whole > 0:
            # On a wide box the bound may be far too large, which must not excuse a high order.
            centre = tuple(((low + high) / 2,) * 2 for low, high in box)
            log_whole = min(log_whole, max(0, gauss.log_above(self.real_size(centre))))
        highest = 16 - 0.7 * min(0, self.log_tolerance - log_whole)
        if max(orders, default=0) > highest:
            return halves(box, self._axis_to_split(box, orders, log_lengths, highest))
        if self.count + math.prod(orders) > self.most_nodes:
            raise AccuracyError(f"The quadrature needs over {self.most_nodes} nodes. Ask for fewer digits.")
        self.error += sum(arb(log_error).exp() for _, log_error in plans)
        self.blocks.append(Block.on(box, orders))
        self.count += self.blocks[-1].weights.size
        return []

    def _axis_to_split(self, box: Box, orders: list[float], log_lengths: list[float], highest: float) -> int:
        """A high order along one axis may only be the overestimate that the other axes' width causes."""
        if len(box) == 1:
            return 0
        centres = [((low + high) / 2,) * 2 for low, high in box]
        lines = [(*centres[:axis], box[axis], *centres[axis + 1 :]) for axis in range(len(box))]
        alone = [self._plan(line, axis, sum(log_lengths))[0] for axis, line in enumerate(lines)]
        axes = list(range(len(box)))
        if max(alone) <= highest and orders.count(max(orders)) == 1:
            axes.remove(orders.index(max(orders)))
        return max(axes, key=lambda axis: (alone[axis], log_lengths[axis]))

    def _plan(self, box: Box, axis: int, log_volume: float) -> tuple[float, float]:
        """The order along one axis, and the logarithm of the error that it leaves."""
        best = math.inf, math.inf
        for height in _HEIGHTS:
            log_constant, log_rho = gauss.ellipse(1.0, height)
            log_bound = float(log_constant) + log_volume - math.log(2) + self._log_size(box, axis, height)
            needed = float(gauss.order_for(log_bound - self.log_tolerance, log_rho))
            if needed < math.inf:
                order = gauss.usual_order(needed)
                if order > best[0]:
                    break
                best = order, log_bound - 2 * order * float(log_rho)
        return best

    def _log_size(self, box: Box, axis: int, height: float) -> float:
        """Bounds the integrand on the upper half of the ellipse; the lower half is its mirror image.

        The sizes are added, because each may be an integral over other variables of a largest value.
        """
        point = [acb(low.union(high)) for low, high in box]
        low, high = box[axis]
        centre, half = (low + high) / 2, (high - low) / 2
        width = arb(1 + height * height).sqrt() / _COVER
        rows = 2 if height >= 1 else 1
        total = arb(0)
        for row in reversed(range(rows)):
            imaginary = half * arb(2 * row + 1, 1) * (height / (2 * rows))
            for column in range(_COVER):
                point[axis] = acb(centre + half * width * arb(2 * column + 1 - _COVER, 1), imaginary)
                total += self.complex_size(point).abs_upper()
                if not total.is_finite():
                    return math.inf
        return gauss.log_above(total)
