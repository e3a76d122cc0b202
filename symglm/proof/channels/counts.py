"""Poisson counts (docs/guarantees.md, "Counts"): the large ones together are unlikely, and the rest are summed."""

import math
from collections.abc import Iterator, Sequence

import sympy as sp
from flint import arb

from symglm.algebra.functions import z
from symglm.analysis.lowering import Branch
from symglm.errors import AccuracyError
from symglm.formula.compiler import compile_formula
from symglm.formula.intervals import INTERVALS, span
from symglm.formula.precision import float_above
from symglm.proof.channels.count_entropy import beyond, mean_count_entropy
from symglm.proof.channels.plane import Input, Plane
from symglm.proof.channels.scores import InfiniteScoreError, law_jumps, mean_square_score
from symglm.proof.integrals.cells import Cell
from symglm.proof.integrals.means import CentredNormal, norm
from symglm.proof.plane.nearby import Stretch, joined, near
from symglm.proof.plane.regions import LINE, integrate_blurred
from symglm.proof.plane.scene import ACROSS_M, ENTROPY, Axis, Scene
from symglm.proof.plane.tails import Code
from symglm.proof.protocol import Observation, Tolerances
from symglm.runtime import checkpoint, reporting_to

_MOST_COUNTS = 1_000_000


def _fisher_with_z_known(rate: sp.Expr, normal: CentredNormal, tolerance: arb) -> arb:
    # The Fisher information of a count is rate′²/rate, which is the formula for a weight.
    as_weight = (Branch(rate, sp.S.Zero),)
    try:
        return arb.pos_inf() if law_jumps(as_weight) else mean_square_score(as_weight, normal, arb(0), tolerance)
    except InfiniteScoreError:
        return arb.pos_inf()


def _counts_that_matter(plane: Plane, cells: Sequence[Cell]) -> int:
    highest = max(compile_formula(cell.formulas[1], (z,), INTERVALS)(span(*cell.box[0])).high for cell in cells) + 1
    count = math.ceil(min(float_above(highest), _MOST_COUNTS)) + 1
    while count <= _MOST_COUNTS and not beyond(count, highest) < plane.probability / 4:
        count += 1 + math.isqrt(count) // 4
    if count > _MOST_COUNTS:
        raise AccuracyError(f"Counts above {_MOST_COUNTS} matter at this accuracy. Ask for fewer digits.")
    plane.lost += beyond(count, highest)
    return count


def _blocks(count: int) -> Iterator[range]:
    start = 0
    while start < count:
        yield (block := range(start, min(count, start + 32 + 8 * math.isqrt(start))))
        start = block.stop


def _rates_near(block: range, probability: arb) -> tuple[float, float]:
    """From a rate outside these, a count in the block has at most this probability."""
    low, high = float(block.start), float(block.stop)
    while low > 0 and not beyond(block.start, arb(low)) < probability:
        low -= 1 + math.sqrt(block.start) / 2
    while not beyond(block.stop - 1, arb(high)) < probability:
        high += 1 + math.sqrt(block.stop) / 2
    return low if low > 0 else -math.inf, high


def _add_in_blocks(plane: Plane, cells: Sequence[Cell], count: int) -> None:
    """Many counts share one cloud. The cost grows with the spread of m."""
    sheets = [plane.sheet(cell, arb(1), arb(1)) for cell in cells]
    stretches, blocks = [Stretch.of(sheet, sheet.box) for sheet in sheets], list(_blocks(count))
    probability, by_rate = plane.probability / (8 * len(blocks)), Scene((Axis.ABSENT, Axis.BLURRED), arb(1), 0.0)
    for block in blocks:
        checkpoint(f"count {block.start} of {count}")
        kept = list(joined(near(stretches, (LINE, _rates_near(block, probability)), by_rate)))
        plane.lost += probability
        scene = Scene((plane.law.axis, Axis.COUNTED), plane.law.spread, plane.reach, block)
        with reporting_to(None):
            integrate_blurred(scene, plane.goals.shared_by(len(blocks)), kept, plane.tally)


def _add_one_by_one(plane: Plane, cells: Sequence[Cell], count: int) -> None:
    """Each count is one atom of the output. The cost grows only with the logarithm of the spread of m."""
    for value in range(count):
        checkpoint(f"count {value} of {count}")
        sheets = []
        for cell in cells:
            weight = cell.formulas[1] ** value * sp.exp(-cell.formulas[1])
            if weight != 0:
                part = Cell(cell.variables, cell.box, cell.domain, (z, sp.S.Zero, weight), sp.S.One)
                sheets.append(plane.sheet(part, 1 / arb.fac_ui(value), arb(0)))
        with reporting_to(None):
            plane.add(sheets, Axis.ABSENT, among=count)


def observe_counts(rate: sp.Expr, law: Input, tolerances: Tolerances) -> Observation:
    normal, information, fisher = law.normal, tolerances.information, tolerances.fisher
    assert normal is not None
    if law.axis is Axis.SHARP:
        return Observation(
            arb.nan() if information is None else mean_count_entropy(rate, normal, information),
            arb(0),
            arb.nan() if fisher is None else _fisher_with_z_known(rate, normal, fisher),
        )
    plane = Plane(law, [information, None if fisher is None else (fisher * law.v).lower(), None])
    cells = [cell for cell, _ in plane.cells([Branch(sp.S.One, rate)])]
    count = _counts_that_matter(plane, cells)
    (_add_in_blocks if law.spread < 30 * math.sqrt(count) else _add_one_by_one)(plane, cells, count)
    size = norm(rate, 2, normal, ())
    totals = plane.totals(Code(squares=[size * size + size]))
    return Observation(totals[ENTROPY], arb(0), (1 - totals[ACROSS_M]) / law.v)
