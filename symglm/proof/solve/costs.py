"""Bounds on the cost: Lemma 7 of docs/global-optimum.md, and Lemma 5 of docs/weights.md."""

from collections.abc import Callable, Sequence
from typing import Any

from flint import arb

from symglm.proof.protocol import Tolerances
from symglm.proof.solve.chain import INFINITY, BallChain, State, inputs, require
from symglm.proof.solve.fronts import StateBox
from symglm.proof.solve.spectra import SpectralLaw

Cheaper = Callable[[int, arb | None, arb], arb]
"""Proposes, for a link whose stage reads (v, r), an r that serves as well and costs less. Any r gives a floor."""


def cost(informations: Sequence[Any], state: Sequence[Any] | Any, widths: Sequence[Any]) -> Any:
    """The cost of a state for Gaussian weights, in floats or in balls. A link with v = 0 and r = ∞ adds nothing."""
    links = len(informations) - 1
    total = sum(width * information for width, information in zip(widths, informations, strict=True))
    return total - sum(widths[k] * state[k] * state[links + k] / 2 for k in range(links) if not state[k] == 0)  # noqa: SIM201


def _weighed(chain: BallChain, stage: int, v: arb | None, r: arb | None, tolerance: arb) -> arb:
    return chain.widths[stage] * chain.information(stage, v, r, chain.share(stage, tolerance))


def _informations(chain: BallChain, state: Sequence[arb], tolerance: arb) -> arb:
    return sum(_weighed(chain, k, *inputs(state, k), tolerance) for k in range(chain.links + 1))


def cost_ceiling(chain: BallChain, signals: Sequence[arb], tolerance: arb) -> arb:
    """For Gaussian weights the best fixed point costs no more, whichever r are given."""
    require(chain.is_gaussian and len(signals) == chain.links, "this ceiling needs Gaussian weights, and every r")
    total, v = arb(0), None
    for link, r in enumerate(chain.state_near([*chain.rho, *signals])[chain.links :]):
        if r == INFINITY:
            total, v = total + _weighed(chain, link, v, r, tolerance), arb(0)
            continue
        # The error of v is paid for in the next stage, at the rate r/2.
        allowed = chain.share(link, tolerance)
        seen = chain.observe(link, v, r, Tolerances(allowed, (allowed / (r + 1e-3 / chain.rho[link])).lower(), None))
        total += chain.widths[link] * (seen.information - r * seen.mmse / 2)
        v = seen.mmse.abs_upper() if seen.mmse.abs_upper() <= chain.top[link] else chain.rho[link]
    total += _weighed(chain, chain.links, v, None, tolerance)
    return total.upper() if total.is_finite() else INFINITY


def _gaussian_floor(box: StateBox, tolerance: arb, cheaper: Cheaper) -> arb:
    chain, links = box.chain, box.chain.links
    total, above = arb(0), None
    for link in reversed(range(links)):
        most, least, width = box.lower.corner[link], box.upper.corner[link], chain.widths[link]
        r, highest = box.lower.corner[links + link], box.upper.corner[links + link]
        at_least = at_most = _weighed(chain, link + 1, least, above, tolerance)  # I only grows with v.
        if not r * (most - least) < chain.share(link, tolerance) / 2:
            at_most = _weighed(chain, link + 1, most, above, tolerance)
            chord = (2 * (at_most - at_least) / (width * (most - least))).mid()
            r = r if not (chord.is_finite() and chord > r) else chord if chord < highest else highest
        if highest == INFINITY:
            proposed = cheaper(link, inputs(box.lower.corner, link)[0], r).mid()
            r = proposed if 0 <= proposed <= r else r
        total += (at_least - width * r * least / 2).min(at_most - width * r * most / 2)
        above = r
    return total + _weighed(chain, 0, None, above, tolerance)


def _gaussian_inside(box: StateBox, tolerance: arb) -> arb:
    chain, links, corner = box.chain, box.chain.links, box.lower.corner
    sides = [abs(low - high).upper() for low, high in zip(corner, box.upper.corner, strict=True)]
    area = sum((chain.widths[k] * sides[k] * sides[links + k] / 2 for k in range(links)), arb(0))
    if not (area.is_finite() and area < tolerance / 4):
        return arb.nan()
    seen = []
    for stage in range(links + 1):
        allowed = chain.share(stage, tolerance)
        rough = [
            (allowed / sides[k].max(allowed * unit)).lower()
            for k, unit in ((stage - links, 1e3 / chain.rho[stage % links]), (stage - 1, 1e3 * chain.rho[stage - 1]))
        ]
        wanted = Tolerances(allowed, rough[0] if stage < links else None, rough[1] if stage else None)
        seen.append(chain.observe(stage, *inputs(corner, stage), wanted))
    centre, rise = cost([stage.information for stage in seen], corner, chain.widths), area
    for k, ratio in enumerate(chain.ratios):
        against_v, against_r = seen[k].mmse - corner[k], corner[links + k] - ratio * seen[k + 1].fisher
        rise += chain.widths[k] * (against_v.max(0) * sides[links + k] + against_r.max(0) * sides[k]) / 2
    return (centre - area).union(centre + rise)


def _products(box: StateBox, link: int) -> tuple[arb, arb]:
    """The least and the largest s = u·γ. The second is not finite if there is no bound."""
    lower, upper = box.lower, box.upper
    return upper.variances[link] * lower.precisions[link], lower.variances[link] * upper.precisions[link]


def _link_terms(law: SpectralLaw, s: arb, other: arb) -> State:
    """The three terms of G. The first two fall with s, and the last, taken at `other`, grows."""
    means = law.means(s)
    return [means.inputs.log(), law.alpha * means.outputs.log(), law.log_det(other)]


def _spectral_floor(box: StateBox, tolerance: arb) -> arb:
    chain, signals = box.chain, box.lower.corner[box.chain.links :]
    total = _informations(chain, box.upper.corner[: chain.links] + signals, tolerance)
    for link, law in enumerate(chain.laws):
        smallest, largest = _products(box, link)
        floors = [-(signals[link] * box.lower.variances[link]).log1p()]
        if largest.is_finite():
            terms = _link_terms(law, largest, smallest)
            floors += [sum(terms), *terms[:2]]
        else:
            floors += [(1 - law.alpha).log(), law.alpha * (1 - 1 / law.alpha).log()]
        total += chain.widths[link] * max(floor.lower() for floor in floors if floor.is_finite()) / 2
    return total


def _spectral_inside(box: StateBox, tolerance: arb) -> arb:
    chain, lower, upper = box.chain, box.lower, box.upper
    if not all(precision.is_finite() for precision in upper.precisions):
        return arb.nan()
    total = _informations(chain, lower.corner, tolerance)
    for link, law in enumerate(chain.laws):
        (smallest, largest), place = _products(box, link), chain.links + link
        mmse = lower.variances[link] / (1 + lower.corner[place] * lower.variances[link])
        fisher = upper.precisions[link] / (1 + upper.corner[link] * upper.precisions[link])
        low = sum(_link_terms(law, largest, smallest)) - law.alpha * fisher * (lower.corner[link] - upper.corner[link])
        high = sum(_link_terms(law, smallest, largest)) + mmse * (upper.corner[place] - lower.corner[place])
        total += chain.widths[link] * low.union(high) / 2
    return total


def cost_floor(box: StateBox, tolerance: arb, cheaper: Cheaper) -> arb:
    """No fixed point in the box costs less."""
    total = _gaussian_floor(box, tolerance, cheaper) if box.chain.is_gaussian else _spectral_floor(box, tolerance)
    return total.lower() if total.is_finite() else -INFINITY


def cost_inside(box: StateBox, tolerance: arb) -> arb:
    """A ball around the cost of every fixed point in the box, from one corner. NaN if the box is too wide."""
    inside = _gaussian_inside if box.chain.is_gaussian else _spectral_inside
    total = inside(box, tolerance) if box.chain.links else _informations(box.chain, [], tolerance)
    # An infinite I only says that a bound is missing.
    return total if total.is_finite() else arb.nan()
