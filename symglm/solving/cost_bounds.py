"""Lemma 7 of docs/global-optimum.md: bounds on the least cost. Part of the trusted code of the certificate."""

from collections.abc import Callable

from flint import arb

from symglm.proof.protocol import Tolerances
from symglm.solving.ball_chain import INFINITY, BallChain, State
from symglm.solving.chain import cost, image, inputs
from symglm.solving.fronts import Box


def share_of(chain: BallChain, stage: int, tolerance: arb) -> arb:
    """The error allowed in the I of one stage."""
    return (tolerance / (chain.widths[stage] * 2 * (chain.links + 1))).lower()


def sufficient_signal(
    chain: BallChain, link: int, v: arb | None, r: arb, is_enough: Callable[[float, float], bool]
) -> arb:
    """At most r, and less if floats say that a smaller r and its error are enough."""
    floats = chain.floats
    error = None if v is None else max(float(v.mid()), floats.floor[link - 1])
    trial = 1e4 / floats.rho[link]
    while trial < r and trial < 1 / floats.floor[link]:
        if is_enough(trial, floats.observe(link, error, trial).mmse):
            return arb(trial)
        trial *= 100
    return r


def cost_floor(box: Box, tolerance: arb) -> arb:
    """No fixed point in the box costs less."""
    chain, links = box.chain, box.chain.links
    total, above = arb(0), None
    for link in reversed(range(links)):
        most, least = box.lower.corner[link], box.upper.corner[link]
        r, highest = box.lower.corner[links + link], box.upper.corner[links + link]
        width, allowed = chain.widths[link], share_of(chain, link + 1, tolerance)
        at_least = chain.widths[link + 1] * chain.information(link + 1, least, above, allowed)
        below = box.lower.corner[link - 1] if link else None
        if r * (most - least) < share_of(chain, link, tolerance) / 2:
            at_most = at_least  # I only grows with v.
        else:
            at_most = chain.widths[link + 1] * chain.information(link + 1, most, above, allowed)
            chord = (2 * (at_most - at_least) / (width * (most - least))).mid()
            r = r if not (chord.is_finite() and chord > r) else chord if chord < highest else highest
        if highest == INFINITY:
            r = sufficient_signal(chain, link, below, r, lambda r, mmse: bool(r * mmse < tolerance / 1000))
        total += (at_least - width * r * least / 2).min(at_most - width * r * most / 2)
        above = r
    total += chain.widths[0] * chain.information(0, None, above, share_of(chain, 0, tolerance))
    return total.lower() if total.is_finite() else -INFINITY


def cost_ceiling(chain: BallChain, signals: State, tolerance: arb) -> arb:
    """The best fixed point costs no more, whichever r are given."""
    total, v = arb(0), None
    for link, r in enumerate(signals):
        allowed = share_of(chain, link, tolerance)
        if r == INFINITY:
            total, v = total + chain.widths[link] * chain.information(link, v, r, allowed), arb(0)
            continue
        # The error of v is paid for in the next stage, at the rate r/2.
        finest = (allowed / (r + 1e-3 / chain.rho[link])).lower()
        seen = chain.observe(link, v, r, Tolerances(allowed, finest, None))
        if not seen.mmse.is_finite():
            return INFINITY
        total += chain.widths[link] * (seen.information - r * seen.mmse / 2)
        v = seen.mmse.abs_upper() if seen.mmse.abs_upper() <= chain.top[link] else chain.rho[link]
    last = chain.links
    total += chain.widths[last] * chain.information(last, v, None, share_of(chain, last, tolerance))
    return total.upper() if total.is_finite() else INFINITY


def cost_inside(box: Box, tolerance: arb) -> arb | None:
    """A ball around the cost of every fixed point in the box, from one corner. None if the box is too wide."""
    chain, links, corner = box.chain, box.chain.links, box.lower.corner
    sides = [abs(low - high).upper() for low, high in zip(corner, box.upper.corner, strict=True)]
    area = sum((chain.widths[k] * sides[k] * sides[links + k] / 2 for k in range(links)), arb(0))
    if not (area.is_finite() and area < tolerance / 4):
        return None
    seen = []
    for stage in range(links + 1):
        allowed = share_of(chain, stage, tolerance)
        rough = [
            (allowed / sides[k].max(allowed * unit)).lower()
            for k, unit in ((stage - links, 1e3 / chain.rho[stage % links]), (stage - 1, 1e3 * chain.rho[stage - 1]))
        ]
        wanted = Tolerances(allowed, rough[0] if stage < links else None, rough[1] if stage else None)
        seen.append(chain.observe(stage, *inputs(corner, stage), wanted))
    centre, stepped = cost([stage.information for stage in seen], corner, chain.widths), image(seen, chain.ratios)
    rise = area
    for k in range(links):
        against_v, against_r = (stepped[k] - corner[k]).max(0), (corner[links + k] - stepped[links + k]).max(0)
        rise += chain.widths[k] * (against_v * sides[links + k] + against_r * sides[k]) / 2
    ball = (centre - area).union(centre + rise)
    return ball if ball.is_finite() else None
