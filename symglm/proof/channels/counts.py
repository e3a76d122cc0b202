"""Poisson counts (docs/guarantees.md, "Counts"): the large ones together are unlikely, and the rest are summed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flint import arb

from symglm.errors import AccuracyError
from symglm.formula.intervals import INTERVALS, span
from symglm.formula.points import compiled
from symglm.formula.precision import float_above
from symglm.formula.tape import ONE, ZERO, Node, Z, apply
from symglm.model.lowering import Branch
from symglm.proof.channels.count_entropy import beyond, mean_count_entropy
from symglm.proof.channels.scores import fisher_of_labels
from symglm.proof.channels.totals import Input, Totals
from symglm.proof.integrals.covers import Covered
from symglm.proof.integrals.means import norm
from symglm.proof.plane.fragments import Fragment, joined, near
from symglm.proof.plane.plane import ACROSS_M, ENTROPY, LINE, Axis, Plane
from symglm.proof.plane.regions import integrate_blurred
from symglm.proof.plane.tails import OutputCode
from symglm.proof.protocol import Observation, Tolerances
from symglm.runtime import checkpoint, reporting_to

_MOST_COUNTS = 1_000_000


def _counts_that_matter(totals: Totals, cells: Sequence[Covered]) -> int:
    highest = max(compiled(cell.formulas[1], ("z",), INTERVALS)(span(*cell.box[0])).high for cell in cells) + 1
    count = math.ceil(min(float_above(highest), _MOST_COUNTS)) + 1
    while count <= _MOST_COUNTS and not beyond(count, highest) < totals.probability / 4:
        count += 1 + math.isqrt(count) // 4
    if count > _MOST_COUNTS:
        raise AccuracyError(f"Counts above {_MOST_COUNTS} matter at this accuracy. Ask for fewer digits.")
    totals.lost += beyond(count, highest)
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


def _add_in_blocks(totals: Totals, cells: Sequence[Covered], count: int) -> None:
    """Many counts share one cloud. The cost grows with the spread of m."""
    sheets = [totals.sheet(cell, arb(1), arb(1)) for cell in cells]
    fragments, blocks = [Fragment.of(sheet, sheet.box) for sheet in sheets], list(_blocks(count))
    probability, by_rate = totals.probability / (8 * len(blocks)), Plane((Axis.ABSENT, Axis.BLURRED), arb(1), 0.0)
    for block in blocks:
        checkpoint(f"count {block.start} of {count}")
        kept = list(joined(near(fragments, (LINE, _rates_near(block, probability)), by_rate)))
        totals.lost += probability
        plane = Plane((totals.law.axis, Axis.COUNTED), totals.law.spread, totals.reach, block)
        with reporting_to(None):
            integrate_blurred(plane, totals.goals.shared_by(len(blocks)), kept, totals.tally)


def _add_one_by_one(totals: Totals, cells: Sequence[Covered], count: int) -> None:
    """Each count is one atom of the output. The cost grows only with the logarithm of the spread of m."""
    for value in range(count):
        checkpoint(f"count {value} of {count}")
        sheets = []
        for cell in cells:
            weight = cell.formulas[1] ** value * apply("exp", -cell.formulas[1])
            if weight is not ZERO:
                part = replace(cell, formulas=(Z, ZERO, weight))
                sheets.append(totals.sheet(part, 1 / arb.fac_ui(value), arb(0)))
        with reporting_to(None):
            totals.add(sheets, Axis.ABSENT, among=count)


def observe_counts(rate: Node, law: Input, tolerances: Tolerances) -> Observation:
    normal, information, fisher = law.normal, tolerances.information, tolerances.fisher
    assert normal is not None
    if law.axis is Axis.SHARP:
        # The Fisher information of a count is rate′²/rate, which is the formula for a weight.
        return Observation(
            arb.nan() if information is None else mean_count_entropy(rate, normal, information),
            arb(0),
            arb.nan() if fisher is None else fisher_of_labels([Branch(rate, ZERO)], normal, fisher),
        )
    totals = Totals(law, [information, None if fisher is None else (fisher * law.v).lower(), None])
    cells = [cell for cell, _ in totals.cells([Branch(ONE, rate)])]
    count = _counts_that_matter(totals, cells)
    (_add_in_blocks if law.spread < 30 * math.sqrt(count) else _add_one_by_one)(totals, cells, count)
    size = norm(rate, 2, normal, ())
    sums = totals.with_tails(OutputCode(squares=[size * size + size]))
    return Observation(sums[ENTROPY], arb(0), (1 - sums[ACROSS_M]) / law.v)
